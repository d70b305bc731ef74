package sim

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// converseFormat is Bedrock's Converse API.
type converseFormat struct{}

func (converseFormat) read(x *exchange) {
	config := x.body["toolConfig"].Map()
	x.readConverseList(config["tools"], roleTools, head, "toolConfig.tools")
	x.readConverseList(x.body["system"], roleSystem, head, "system")
	messages := x.body["messages"].Array()
	for i, v := range messages {
		message := v.Map()
		if !message["content"].Get("0").Exists() {
			x.refuse("The content field in the Message object at messages.%d is empty. Add a ContentBlock object to the content field and try again.", i)
		}
		x.readConverseList(message["content"], message["role"].Str, i, fmt.Sprintf("messages.%d.content", i))
	}
	if len(messages) == 0 || messages[0].Get("role").Str != roleUser {
		x.refuse("A conversation must start with a user message. Try again with a conversation that starts with a user message.")
	} else if messages[len(messages)-1].Get("role").Str == roleAssistant && strings.Contains(x.Model, "claude") && !x.traits.Prefill {
		x.refuse("This model does not support assistant message prefill. The conversation must end with a user message.")
	}
	x.checkAlternation()
	x.checkMarkers(gjson.Result{})
	x.readThinking(x.body["additionalModelRequestFields"].Get("thinking"))
	x.forced = config["toolChoice"].Get("tool.name").Str
	if x.forced != "" || config["toolChoice"].Get("any").Exists() {
		if x.choice, x.historySalt = "any", x.historySalt+"any"+x.forced; x.traits.NoForcing {
			x.refuse("This model doesn't support a toolConfig.toolChoice that forces a call.")
		}
	}
	if b := x.repeatedCall(); b != nil {
		x.refuse("The toolUse blocks at messages.%d.content contain duplicate Ids: %s", b.msg, b.id)
	}
	if call, result := x.pair(pairing{adjacent: true}); call != nil {
		x.refuse("Expected toolResult blocks at messages.%d.content for the following Ids: %s", call.msg+1, call.id)
	} else if result != nil {
		x.refuse("The number of toolResult blocks at messages.%d.content exceeds the number of toolUse blocks of previous turn.", result.msg)
	}
}

// converseBlock reads the blocks that both requests and responses hold.
func converseBlock(part fields) block {
	if call := part["toolUse"].Map(); len(call) > 0 {
		return block{kind: kindCall, id: call["toolUseId"].Str, name: call["name"].Str, args: compact(call["input"].Raw)}
	}
	if thought := part["reasoningContent"]; thought.Exists() {
		hidden := thought.Get("redactedContent").Str
		return block{kind: kindReasoning, text: thought.Get("reasoningText.text").Str, seal: cmp.Or(hidden, thought.Get("reasoningText.signature").Str), redacted: hidden != ""}
	}
	if part["text"].Exists() {
		return block{kind: kindText, text: part["text"].Str}
	}
	return block{kind: kindOther, text: otherText(part, "")}
}

// readConverseList reads tools, system text or a message's content, any of which may hold cache points.
func (x *exchange) readConverseList(elements gjson.Result, role string, msg int, path string) {
	for i, v := range elements.Array() {
		part, path := v.Map(), fmt.Sprint(path, ".", i)
		if len(part) != 1 {
			x.refuse("The object at %s must set exactly one of its keys.", path)
		}
		if point := part["cachePoint"]; point.Exists() {
			x.readCachePoint(point, role, path, i == 0)
			continue
		}
		if spec := part["toolSpec"].Map(); len(spec) > 0 {
			d := declare("", spec["name"].Str, spec["description"].Str, spec["inputSchema"].Get("json").Raw)
			if !validName(d.name, 64, "") {
				x.refuse("Value '%s' at '%s.toolSpec.name' failed to satisfy constraint: Member must match [a-zA-Z0-9_-]{1,64}", d.name, path)
			} else if !x.offer(d, 0) {
				x.refuse("The tool %s is already defined at an earlier place than %s.", d.name, path)
			}
			continue
		}
		b := converseBlock(part)
		if result := part["toolResult"].Map(); len(result) > 0 {
			var inner []block
			for _, v := range result["content"].Array() {
				if inner = append(inner, converseBlock(v.Map())); v.Get("cachePoint").Exists() {
					x.refuse("The object at %s.toolResult.content cannot hold a cachePoint.", path)
				}
			}
			b = joinResult(result["toolUseId"].Str, inner)
		}
		switch paired := b.kind == kindCall || b.kind == kindResult; {
		case b.kind == kindText && strings.TrimSpace(b.text) == "":
			x.refuse("The text field in the ContentBlock object at %s is blank. Add text to the text field, and try again.", path)
		case paired && len(x.declared) == 0:
			x.refuse("The toolConfig field must be defined when using toolUse and toolResult content blocks.")
		case paired && !validName(b.id, 64, ".:"):
			x.refuse("Value '%s' at '%s.toolUseId' failed to satisfy constraint: Member must match [a-zA-Z0-9_.:-]{1,64}", b.id, path)
		case b.kind == kindCall && !gjson.Parse(b.args).IsObject():
			x.refuse("The format of the value at %s.toolUse.input is invalid. Provide a json object for the field and try again.", path)
		case part["toolAddition"].Exists() && x.declared[part["toolAddition"].Get("tool.name").Str] == nil:
			x.refuse("The tool named at %s.toolAddition is not in toolConfig.", path)
		case part["toolRemoval"].Exists() && x.declared[part["toolRemoval"].Get("tool.name").Str] == nil:
			x.refuse("The tool named at %s.toolRemoval is not in toolConfig.", path)
		}
		b.role, b.msg, b.idx = role, msg, i
		x.blocks = append(x.blocks, b)
	}
}

func (x *exchange) readCachePoint(point gjson.Result, role, path string, first bool) {
	ttl := x.marker(point, func() string { return path })
	switch {
	case x.traits.Cache != MarkerCache:
		x.refuse("You invoked an unsupported model or your request did not allow prompt caching.").status = http.StatusForbidden
	case role == roleTools && strings.Contains(x.Model, "nova"):
		x.refuse("Malformed input request: #/toolConfig/tools: extraneous key [cachePoint] is not permitted.")
	case first || len(x.blocks) == 0 || x.blocks[len(x.blocks)-1].kind == kindReasoning:
		x.refuse("The cachePoint at %s has nothing before it that can be cached.", path)
	default:
		x.blocks[len(x.blocks)-1].mark = pick(strings.Contains(x.Model, "gpt-"), halfHour, ttl)
	}
}
