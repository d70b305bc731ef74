package sim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// messagesFormat is Anthropic's Messages API, on any platform.
type messagesFormat struct{}

const (
	attribution = "x-anthropic-billing-header:"
	bindingBeta = "thinking-binding-controls-"
	// deferralNote stands for the 93 tokens that the first deferred tool adds to the prefix.
	deferralNote = 93
)

func (messagesFormat) read(x *exchange) {
	x.readMessagesTools()
	for i, part := range textOrParts(x.body["system"], "text") {
		b := x.readMessagesBlock(part.Map(), roleSystem, head, i)
		if i > 0 || !strings.HasPrefix(b.text, attribution) {
			x.blocks = append(x.blocks, b)
		}
	}
	x.readMessagesHistory()
	x.checkMarkers(x.body["cache_control"])
	x.readThinking(x.body["thinking"])
	x.readMessagesSettings()
}

// textOrParts expands the shorthand by which a string stands for one text part.
func textOrParts(content gjson.Result, kind string) []gjson.Result {
	if content.Type != gjson.String {
		return content.Array()
	}
	if content.Str == "" {
		return nil
	}
	return []gjson.Result{gjson.Parse(`{"type":"` + kind + `","text":` + content.Raw + `}`)}
}

func (x *exchange) beta(prefix string) bool {
	inBody := x.body["anthropic_beta"].Raw + x.body["additionalModelRequestFields"].Get("anthropic_beta").Raw
	return strings.Contains(strings.Join(x.Header.Values("Anthropic-Beta"), ",")+inBody, prefix)
}

func (x *exchange) messagesTool(v gjson.Result, path string) *declaration {
	t := v.Map()
	d := declare("", t["name"].Str, t["description"].Str, t["input_schema"].Raw)
	switch kind := t["type"].Str; {
	case kind != "" && kind != "custom":
		d.name, d.line, d.server = pick(d.name == "", kind+t["mcp_server_name"].Str, d.name), unmarked(v, "cache_control"), true
	case !validName(d.name, 128, ""):
		x.refuse("%s.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'", path)
	case t["input_schema"].Get("type").Str != "object":
		x.refuse("%s.custom.input_schema.type: Input should be 'object'", path)
	}
	d.deferred = t["defer_loading"].Bool()
	return d
}

func (x *exchange) readMessagesTools() {
	tools, deferred := x.body["tools"].Array(), 0
	for i, v := range tools {
		path := fmt.Sprint("tools.", i)
		d := x.messagesTool(v, path)
		mark := x.marker(v.Get("cache_control"), func() string { return path })
		if !x.offer(d, mark) {
			x.refuse("tools: Tool names must be unique.")
		}
		if d.deferred {
			deferred++
		}
		if d.deferred && mark > 0 {
			x.refuse("Tool '%s' cannot have both defer_loading=true and cache_control set.", d.name)
		} else if d.deferred && !x.traits.Deferral {
			x.refuse("%s.custom.defer_loading: Extra inputs are not permitted", path)
		}
	}
	switch {
	case deferred == 0:
	case deferred == len(tools):
		x.refuse("At least one tool must have defer_loading=false. All tools cannot be deferred.")
	case deferred > 10_000:
		x.refuse("tools: at most 10000 tools may be deferred").code = "available_tools_limit_exceeded"
	default:
		x.blocks = slices.Insert(x.blocks, 0, block{role: roleTools, kind: kindOther, msg: head, text: strings.Repeat("note", deferralNote)})
	}
}

// messagesBlock reads the blocks that both requests and responses hold.
func messagesBlock(part fields) block {
	switch part["type"].Str {
	case "text":
		return block{kind: kindText, text: part["text"].Str}
	case "thinking":
		return block{kind: kindReasoning, text: part["thinking"].Str, seal: part["signature"].Str}
	case "redacted_thinking":
		return block{kind: kindReasoning, seal: part["data"].Str, redacted: true}
	case "tool_use":
		return block{kind: kindCall, id: part["id"].Str, name: part["name"].Str, args: compact(part["input"].Raw)}
	default:
		return block{kind: kindOther}
	}
}

func (x *exchange) readMessagesBlock(part fields, role string, msg, idx int) block {
	path := func() string {
		return pick(msg == head, fmt.Sprint("system.", idx), fmt.Sprintf("messages.%d.content.%d", msg, idx))
	}
	b, kind := messagesBlock(part), part["type"].Str
	b.role, b.msg, b.idx = role, msg, idx
	switch {
	case kind == "tool_result":
		x.readToolResult(&b, part, path)
	case kind == "tool_addition", kind == "tool_removal":
		x.readToolChange(&b, part, path)
	case kind == "tool_reference":
		x.refuse("%s: Input tag 'tool_reference' found using 'type' does not match any of the expected tags", path())
	case b.kind == kindOther:
		b.text = otherText(part, "cache_control")
	case b.kind == kindText && b.text == "" && present(part["cache_control"]):
		x.refuse("%s.text: cache_control cannot be set for empty text blocks", path())
	case b.kind == kindText && strings.TrimSpace(b.text) == "":
		x.refuse("%s: text content blocks must %s", path(), pick(b.text == "", "be non-empty", "contain non-whitespace text"))
	case b.kind == kindCall && !validName(b.id, 1<<20, ""):
		x.refuse("%s.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'", path())
	case b.kind == kindCall && !part["input"].IsObject():
		x.refuse("%s.tool_use.input: Input should be a valid dictionary", path())
	}
	if (b.kind == kindCall || b.kind == kindReasoning) && role != roleAssistant || b.kind == kindResult && role != roleUser {
		x.refuse("%s: `%s` blocks are not allowed in `%s` messages", path(), kind, role)
	}
	if mark := x.marker(part["cache_control"], path); mark > 0 {
		b.mark = mark
		if b.kind == kindReasoning || kind == "fallback" || kind == "mcp_tool_listing" {
			x.refuse("%s.%s.cache_control: Extra inputs are not permitted", path(), kind)
		}
	}
	return b
}

// otherText renders a part that the simulator does not interpret.
func otherText(part fields, marker string) string {
	var members []string
	for key, value := range part {
		if key != marker {
			members = append(members, key+":"+compact(value.Raw))
		}
	}
	slices.Sort(members)
	return strings.Join(members, " ")
}

func (x *exchange) readToolResult(b *block, part fields, path func() string) {
	b.kind, b.id = kindResult, part["tool_use_id"].Str
	if content := part["content"]; content.Type == gjson.String {
		b.text = content.Str
		return
	}
	var texts []string
	for _, v := range part["content"].Array() {
		inner := v.Map()
		b.mark = max(b.mark, x.marker(inner["cache_control"], path))
		switch inner["type"].Str {
		case "text":
			if texts = append(texts, inner["text"].Str); inner["text"].Str == "" {
				x.refuse("%s: text content blocks must be non-empty", path())
			}
		case "tool_reference":
			if d := x.declared[inner["tool_name"].Str]; d != nil {
				b.tools = append(b.tools, d)
			} else {
				x.refuse("Tool reference '%s' not found in available tools", inner["tool_name"].Str)
			}
		default:
			texts = append(texts, otherText(inner, "cache_control"))
		}
	}
	if len(b.tools) > 0 && len(texts) > 0 {
		x.refuse("%s: tool_reference blocks cannot be mixed with other content in a tool_result", path())
	} else if len(b.tools) > 0 && !x.traits.Deferral {
		x.refuse("%s: tool_reference blocks are not supported on this model", path())
	}
	b.text = strings.Join(texts, "\n") + lines(b.tools)
}

func (x *exchange) readToolChange(b *block, part fields, path func() string) {
	kind, tool := part["type"].Str, part["tool"].Map()
	inline := x.beta("inline-tools-") && x.API == Messages
	d := x.declared[tool["name"].Str]
	switch form := tool["type"].Str; {
	case !inline && (form == "tool_definition" || !x.beta("mid-conversation-tool-changes-")):
		x.refuse("%s: Input tag '%s' found using 'type' does not match any of the expected tags", path(), kind)
	case b.role != roleSystem || b.msg == head:
		x.refuse("%s: `%s` blocks are only allowed in `system` messages", path(), kind)
	case form == "tool_definition":
		d = x.messagesTool(tool["definition"], path())
		x.declared[d.name] = d
		if b.mark = x.marker(tool["definition"].Get("cache_control"), path); b.mark > 0 && present(part["cache_control"]) {
			x.refuse("%s: cache_control may be set on the block or in its definition, not both", path())
		}
	case form != "tool_reference":
		d = &declaration{name: form, line: compact(part["tool"].Raw), server: true}
	case d == nil:
		x.refuse("%s: tool '%s' not found in available tools", path(), tool["name"].Str).code = "tool_reference_unresolved"
	}
	if d != nil {
		added := kind == "tool_addition"
		b.kind, b.text, b.tools = pick(added, kindLoad, kindRemoval), pick(added, d.line, d.name), []*declaration{d}
	}
}

func (x *exchange) readMessagesHistory() {
	previous, messages := "", x.body["messages"].Array()
	for i, v := range messages {
		message := v.Map()
		role, parts := message["role"].Str, textOrParts(message["content"], "text")
		switch {
		case role == roleSystem && !x.traits.SystemMessages, role != roleSystem && role != roleUser && role != roleAssistant:
			x.refuse("messages.%d: Unexpected role %q. This model takes \"user\" and \"assistant\".", i, role)
		case role == roleSystem && len(parts) == 0:
			continue
		case role == roleSystem && previous != roleUser && previous != roleSystem, role == roleUser && previous == roleSystem:
			x.refuse("messages.%d: a `system` message must follow a `user` message, and be last or precede an `assistant` message", i)
		case len(parts) == 0:
			x.refuse("messages.%d: all messages must have non-empty content except for the optional final assistant message", i)
		}
		for j, part := range parts {
			b := x.readMessagesBlock(part.Map(), role, i, j)
			if b.mark > 0 && message["clear_at"].Str == "next_user_message" {
				x.refuse("messages.%d: cache_control cannot be set on a message with clear_at", i)
			}
			x.blocks = append(x.blocks, b)
		}
		previous = role
	}
	if thread := x.body["thread"]; thread.Get("type").Str == "continue" {
		if present(x.body["tools"]) || present(x.body["system"]) {
			x.refuse("thread: `system` and `tools` cannot be set when continuing a thread")
		}
		r := x.refuse("thread: the previous message was not found")
		r.status, r.code = http.StatusNotFound, "thread_not_found"
	}
	if len(messages) == 0 {
		x.refuse("messages: at least one message is required")
	}
	x.checkFallbackToken(messages)
	x.checkAlternation()
	if b := x.repeatedCall(); b != nil {
		x.refuse("messages.%d.content.%d: `tool_use` ids must be unique", b.msg, b.idx)
	}
	if call, result := x.pair(pairing{adjacent: true}); call != nil {
		x.refuse("messages.%d: `tool_use` ids were found without `tool_result` blocks immediately after: %s.", call.msg, call.id)
	} else if result != nil {
		x.refuse("messages.%d.content.%d: unexpected `tool_use_id` found in `tool_result` blocks: %s.", result.msg, result.idx, result.id)
	}
	// A paused turn ends in a server tool's block, and may be resumed.
	if previous == roleAssistant && !x.traits.Prefill && !x.Counting && x.refusal == nil && x.blocks[len(x.blocks)-1].kind != kindOther {
		x.refuse("This model does not support assistant message prefill. The conversation must end with a user message.")
	}
}

func (x *exchange) readThinking(thinking gjson.Result) {
	kind, bound := thinking.Get("type").Str, x.traits.Binding != Unbound
	behavior := thinking.Get("block_binding.prefix_mismatch_behavior").Str
	switch {
	case bound && (kind == "enabled" || kind == "disabled" && !strings.Contains(x.Model, "haiku")):
		x.refuse("\"thinking.type.%s\" is not supported for this model.", kind)
	case behavior != "" && (!x.beta(bindingBeta) || kind == "disabled" || kind == "between_tools"):
		x.refuse("thinking.%s.block_binding: Extra inputs are not permitted", kind)
	}
	x.thinks, x.dropMismatch = pick(kind == "", x.thinks, kind != "disabled"), behavior == "drop_block"
	x.historySalt += fmt.Sprint(x.thinks, thinking.Get("budget_tokens").Raw)
}

func (x *exchange) readMessagesSettings() {
	choice, manual := x.body["tool_choice"], x.body["thinking"].Get("type").Str == "enabled"
	x.forced = choice.Get("name").Str
	if kind := choice.Get("type").Str; kind != "auto" {
		x.choice = pick(kind == "tool", "any", kind)
	}
	x.historySalt += fmt.Sprint(x.choice, x.forced, choice.Get("disable_parallel_tool_use").Bool(), x.body["output_config"].Get("effort").Str)
	limit := x.body["max_tokens"]
	x.Prewarm = limit.Raw == "0"
	for _, edit := range x.body["context_management"].Get("edits").Array() {
		if kind := edit.Get("type").Str; strings.HasPrefix(kind, "clear_") && !x.beta("context-management-") {
			x.refuse("context_management: Extra inputs are not permitted")
		} else if strings.HasPrefix(kind, "clear_tool_uses") {
			x.clearing = edit
		} else if strings.HasPrefix(kind, "clear_thinking") && x.clearing.Exists() {
			x.refuse("context_management: `clear_thinking_20251015` must be the first edit")
		}
	}
	var unwanted []string
	if version := x.Header.Get("Anthropic-Version") + x.body["anthropic_version"].Str; strings.Contains(version, "2026-10-21") {
		unwanted = []string{"temperature", "top_p", "top_k"}
	}
	if x.API == Bedrock {
		unwanted = append(unwanted, "model", "stream", "cache_control")
	}
	for _, key := range unwanted {
		if present(x.body[key]) {
			x.refuse("%s: Extra inputs are not permitted", key)
		}
	}
	switch {
	case !x.Counting && !present(limit):
		x.refuse("max_tokens: Field required")
	case x.API != Messages && !present(x.body["anthropic_version"]):
		x.refuse("anthropic_version: Field required")
	case x.choice == "any" && (x.traits.NoForcing || manual):
		x.refuse("tool_choice: type \"tool\" and \"any\" are not supported for this model.")
	case x.forced != "" && x.declared[x.forced] == nil:
		x.refuse("Tool '%s' not found in provided tools", x.forced)
	case x.Prewarm && (x.Stream || manual || x.choice == "any" || x.body["output_config"].Get("format").Exists()):
		x.refuse("max_tokens: 0 cannot be used with stream, manual thinking, an output format or a forced tool_choice")
	}
}

func cacheControl(ttl time.Duration) any {
	return when(ttl > 0, obj("type", "ephemeral", "ttl", when(ttl == time.Hour, "1h")))
}
