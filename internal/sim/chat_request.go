package sim

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// chatFormat is Chat Completions, in any flavor.
type chatFormat struct{}

func (x *exchange) openAI() bool { return x.API == Chat || x.API == Azure }

func (chatFormat) read(x *exchange) {
	x.readCacheOptions()
	x.readChatTools()
	x.readOpenAIChoice()
	x.headSalt = fmt.Sprint(x.body["parallel_tool_calls"].Raw, compact(x.body["response_format"].Raw), x.body["reasoning_effort"].Str)
	opening := true
	for i, v := range x.body["messages"].Array() {
		message := v.Map()
		role := pick(message["role"].Str == "developer", roleSystem, message["role"].Str)
		opening = opening && role == roleSystem
		x.readChatMessage(message, role, pick(opening, head, i))
	}
	if x.API == OpenRouter && x.traits.Cache == MarkerCache {
		x.checkMarkers(x.body["cache_control"])
	}
	x.checkPrefillFlags()
	x.checkAlternation()
	if call, result := x.pair(pairing{adjacent: true}); call != nil {
		x.refuse("An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. No response for: %s", call.id).param = "messages"
	} else if result != nil {
		x.refuse("Invalid parameter: messages with role 'tool' must be a response to a preceding message with 'tool_calls'.").param = fmt.Sprintf("messages.[%d].role", result.msg)
	}
	if !x.body["messages"].Get("0").Exists() {
		x.refuse("Missing required parameter: 'messages'.").param = "messages"
	} else if present(x.body["stream_options"]) && !x.Stream && x.API != OpenRouter {
		x.refuse("The 'stream_options' parameter is only allowed when 'stream' is enabled.").param = "stream_options"
	}
}

// chatMarker reads either marker. OpenRouter converts between them, and the others ignore cache_control.
func (x *exchange) chatMarker(part fields, path string) time.Duration {
	control := part["cache_control"]
	switch {
	case x.API != OpenRouter:
	case x.traits.Cache == MarkerCache:
		if !present(control) && present(part["prompt_cache_breakpoint"]) {
			control = gjson.Parse(`{"type":"ephemeral"}`)
		}
		return x.marker(control, func() string { return path })
	case x.traits.Cache == BreakpointCache && present(control):
		return halfHour
	}
	return x.breakpoint(part)
}

func (x *exchange) readChatTools() {
	tools := x.body["tools"].Array()
	effort := cmp.Or(x.body["reasoning_effort"].Str, "none")
	switch {
	case !x.openAI():
	case len(tools) > 128:
		r := x.refuse("Invalid 'tools': array too long. Expected an array with maximum length 128, but got an array with length %d instead.", len(tools))
		r.param, r.code = "tools", "array_above_max_length"
	case len(tools) == 0:
	case hasAny(x.Model, "gpt-6-astra", "gpt-6.1", "gpt-6.2"), effort != "none" && hasAny(x.Model, "gpt-5.4", "gpt-5.5", "gpt-5.6", "gpt-6"):
		x.refuse("Function tools with reasoning are not supported for %s in /v1/chat/completions. Use /v1/responses.", x.Model).param = "reasoning_effort"
	}
	for i, v := range tools {
		entry, path := v.Map(), fmt.Sprintf("tools[%d]", i)
		d := &declaration{name: path, line: unmarked(v, "cache_control"), server: true}
		if kind := entry["type"].Str; kind == "function" {
			d = x.function("", entry["function"].Map(), path+".function", pick(x.openAI(), 64, 128))
		} else if strings.Contains(kind, "tool_search") || kind == "namespace" || kind == "" {
			x.refuse("Invalid value: '%s'. Supported values are: 'function' and 'custom'.", kind).param = path + ".type"
		}
		if !x.offer(d, x.chatMarker(entry, path)) && !x.openAI() {
			x.refuse("Tool names must be unique.")
		}
	}
}

// function reads an OpenAI function's definition.
func (x *exchange) function(namespace string, f fields, path string, longest int) *declaration {
	d := declare(namespace, f["name"].Str, f["description"].Str, f["parameters"].Raw)
	if !validName(d.name, longest, "") {
		x.refuse("Invalid '%s.name': expected at most %d characters that match the pattern '^[a-zA-Z0-9_-]+$'.", path, longest).param = path + ".name"
	} else if f["strict"].Bool() && strings.Contains(d.schema, `"additionalProperties":true`) {
		r := x.refuse("Invalid schema for function '%s': 'additionalProperties' is required to be supplied and to be false.", d.name)
		r.param, r.code = path+".parameters", "invalid_function_parameters"
	}
	return d
}

// readOpenAIChoice reads tool_choice as Chat and Responses write it.
func (x *exchange) readOpenAIChoice() {
	choice := x.body["tool_choice"]
	mode := cmp.Or(choice.Str, choice.Get("mode").Str, choice.Get("allowed_tools.mode").Str)
	x.choice = map[string]string{"none": "none", "required": "any"}[mode]
	x.forced = cmp.Or(choice.Get("name").Str, choice.Get("function.name").Str)
	for _, v := range append(append(choice.Get("tools").Array(), choice.Get("allowed_tools.tools").Array()...), choice) {
		name := cmp.Or(v.Get("name").Str, v.Get("function.name").Str)
		if d := x.declared[name]; name != "" && (d == nil || d.deferred) {
			x.refuse("Tool choice '%s' not found in 'tools' parameter.", name).param = "tool_choice"
		}
	}
}

// chatReasoning reads the reasoning of a message or a delta.
func chatReasoning(message fields) (blocks []block) {
	for _, detail := range message["reasoning_details"].Array() {
		blocks = append(blocks, block{kind: kindReasoning, text: detail.Get("text").Str, seal: detail.Get("signature").Str})
	}
	if text := message["reasoning_content"].Str; text != "" {
		blocks = append(blocks, block{kind: kindReasoning, text: text})
	}
	return blocks
}

func chatCall(v gjson.Result) block {
	return block{kind: kindCall, id: v.Get("id").Str, name: v.Get("function.name").Str, args: v.Get("function.arguments").Str}
}

func (x *exchange) readChatMessage(message fields, role string, msg int) {
	var blocks []block
	path := fmt.Sprintf("messages[%d]", max(0, msg))
	for _, b := range chatReasoning(message) {
		if x.API == DeepSeek && b.seal == "" || x.API == OpenRouter && b.seal != "" {
			blocks = append(blocks, b)
		}
	}
	for _, v := range textOrParts(message["content"], "text") {
		part := v.Map()
		b := block{kind: kindText, text: part["text"].Str, mark: x.chatMarker(part, path)}
		if part["type"].Str != "text" {
			delete(part, "prompt_cache_breakpoint")
			b.kind, b.text = kindOther, otherText(part, "cache_control")
		} else if b.text == "" && b.mark > 0 && x.API == OpenRouter {
			x.refuse("%s: cache_control cannot be set for empty text blocks", path)
		}
		blocks = append(blocks, b)
	}
	calls := message["tool_calls"].Array()
	for j, v := range calls {
		b := chatCall(v)
		if blocks = append(blocks, b); x.openAI() && len(b.id) > 40 {
			x.refuse("Invalid '%s.tool_calls[%d].id': string too long. Expected a string with maximum length 40.", path, j).code = "string_above_max_length"
		} else if b.id == "" || v.Get("function.arguments").Type != gjson.String {
			x.refuse("Invalid '%s.tool_calls[%d]': it needs an id, and arguments as a string.", path, j).code = "invalid_type"
		}
	}
	switch {
	case role == "tool":
		role, blocks = roleUser, []block{joinResult(message["tool_call_id"].Str, blocks)}
	case role != roleAssistant && role != roleUser && role != roleSystem:
		x.refuse("Invalid value: '%s' is not a supported role.", role).param = path + ".role"
	case x.openAI() && message["tool_calls"].IsArray() && len(calls) == 0:
		x.refuse("Invalid '%s.tool_calls': empty array. Expected an array with minimum length 1.", path).code = "empty_array"
	case !present(message["content"]) && len(calls) == 0:
		x.refuse("Invalid value for 'content': expected a string, got null.").param = path + ".content"
	case role == roleAssistant && x.API == DeepSeek && len(x.declared) > 0 && !present(message["reasoning_content"]):
		x.refuse("The `reasoning_content` in the thinking mode must be passed back to the API.")
	}
	for j, b := range blocks {
		b.role, b.msg, b.idx = role, msg, j
		x.blocks = append(x.blocks, b)
	}
}

// joinResult makes one result of its content parts.
func joinResult(id string, parts []block) block {
	result := block{kind: kindResult, id: id}
	for i := range parts {
		result.text += pick(i > 0, "\n", "") + parts[i].text
		result.mark = max(result.mark, parts[i].mark)
	}
	return result
}
