package sim

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func (messagesFormat) ask(a *Agent, d *draft, h http.Header) (string, raw) {
	var tools, system, messages []raw
	for _, t := range d.tools {
		tools = append(tools, obj("name", t.Name, "description", t.Description, "input_schema", raw(t.Schema),
			"defer_loading", when(t.deferred, true), "cache_control", cacheControl(t.mark)))
	}
	for i := range d.system {
		system = append(system, messagesPart(&d.system[i]))
	}
	for _, message := range d.messages {
		var parts []raw
		for i := range message {
			parts = append(parts, a.messagesPart(&message[i]))
		}
		messages = append(messages, obj("role", message[0].role, "content", a.content(message, parts)))
	}
	betas := a.Betas
	if a.Markers == ClaudeCodeMarkers {
		betas = append(slices.Clip(betas), "claude-code-20250219", "context-management-2025-06-27", "mid-conversation-tool-changes-2026-07-01")
	}
	path, version, bodyBetas := "/v1/messages", "", []raw(nil)
	switch a.API {
	case Bedrock:
		path, version = "/model/"+d.model+pick(a.Stream, "/invoke-with-response-stream", "/invoke"), "bedrock-2023-05-31"
		for _, beta := range betas {
			bodyBetas = append(bodyBetas, raw(appendValue(nil, beta)))
		}
	case Vertex:
		path = "/v1/projects/demo/locations/global/publishers/anthropic/models/" + d.model + pick(a.Stream, ":streamRawPredict", ":rawPredict")
		version = "vertex-2023-10-16"
	default:
		h.Del("Authorization")
		h.Set("X-Api-Key", d.key)
		h.Set("Anthropic-Version", "2023-06-01")
	}
	if len(betas) > 0 && a.API != Bedrock {
		h.Set("Anthropic-Beta", strings.Join(betas, ","))
	}
	return path, obj("model", when(version == "", d.model), "anthropic_version", some(version), "anthropic_beta", when(bodyBetas != nil, bodyBetas),
		"max_tokens", 8192, "system", when(system != nil, system), "tools", when(tools != nil, tools), "messages", messages,
		"cache_control", cacheControl(d.automatic), "stream", when(a.Stream && a.API != Bedrock, true))
}

func (a *Agent) messagesPart(b *block) raw {
	if b.kind != kindResult {
		return messagesPart(b)
	}
	content := pick[any](a.Echo.Blocks, list(obj("type", "text", "text", b.text)), b.text)
	if b.tools != nil {
		var references []raw
		for _, d := range b.tools {
			references = append(references, obj("type", "tool_reference", "tool_name", d.name))
		}
		content = references
	}
	return obj("type", "tool_result", "tool_use_id", b.id, "content", content, "cache_control", cacheControl(b.mark))
}

// readMessagesUsage lets the fields that are present replace what is known.
func (r *Reply) readMessagesUsage(usage gjson.Result) {
	written := r.Usage.Written()
	for path, into := range map[string]*int{
		"input_tokens": &r.Usage.Input, "cache_read_input_tokens": &r.Usage.Read, "output_tokens": &r.Usage.Output,
		"cache_creation_input_tokens": &written, "cache_creation.ephemeral_1h_input_tokens": &r.Usage.WriteLong,
	} {
		if v := usage.Get(path); present(v) {
			*into = int(v.Int())
		}
	}
	r.Usage.WriteLong = min(r.Usage.WriteLong, written)
	r.Usage.WriteShort = written - r.Usage.WriteLong
}

func (messagesFormat) take(r *Reply, body gjson.Result) {
	r.expect(body.Get("type").Str == "message" && body.Get("role").Str == roleAssistant && body.Get("content").IsArray(), "the body is not an assistant's message")
	for _, part := range body.Get("content").Array() {
		r.blocks = append(r.blocks, messagesBlock(part.Map()))
	}
	r.ID = body.Get("id").Str
	r.finish(body.Get("stop_reason").Str, "tool_use", "max_tokens")
	r.readMessagesUsage(body.Get("usage"))
}

func (f messagesFormat) gather(r *Reply, events []event) {
	started, ended := false, false
	for _, e := range events {
		data := gjson.Parse(string(e.data))
		kind, index := data.Get("type").Str, count(data, "index")
		r.expect(kind == e.name, "an event named %q has the type %q", e.name, kind)
		r.expect(!ended, "%s follows message_stop", kind)
		r.expect(kind == "ping" || started != (kind == "message_start"), "%s is out of place: a stream has one message_start, first", kind)
		switch kind {
		case "message_start":
			started = true
			f.take(r, data.Get("message"))
		case "content_block_start":
			r.expect(r.Stop == "", "a block starts after the stop reason")
			r.start(index, messagesBlock(data.Get("content_block").Map()))
		case "content_block_delta":
			delta := data.Get("delta").Map()
			want := map[string]string{"text_delta": kindText, "input_json_delta": kindCall, "thinking_delta": kindReasoning, "signature_delta": kindReasoning}
			b := r.opened(index, want[delta["type"].Str])
			b.text, b.args, b.seal = b.text+delta["text"].Str+delta["thinking"].Str, b.args+delta["partial_json"].Str, b.seal+delta["signature"].Str
		case "content_block_stop":
			r.opened(index, "").open = false
		case "message_delta":
			r.finish(data.Get("delta.stop_reason").Str, "tool_use", "max_tokens")
			r.readMessagesUsage(data.Get("usage"))
		case "message_stop":
			ended = true
		}
	}
	r.expect(ended, "the stream has no message_stop")
}
