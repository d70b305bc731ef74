package sim

import (
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

func (chatFormat) ask(a *Agent, d *draft, h http.Header) (string, raw) {
	var tools, messages []raw
	for _, t := range d.tools {
		tools = append(tools, obj("type", "function", "function", obj("name", t.Name, "description", t.Description, "parameters", raw(t.Schema)),
			"cache_control", when(d.traits.Cache == MarkerCache, cacheControl(t.mark))))
	}
	for _, message := range append([][]block{d.system}, d.messages...) {
		texts := slices.DeleteFunc(slices.Clone(message), func(b block) bool { return b.kind != kindText && b.kind != kindImage })
		switch {
		case len(message) == 0:
		case message[0].role == roleAssistant:
			messages = append(messages, chatMessage(a.API, message, a.openAIContent(d, texts, "text")))
		case message[0].kind != kindResult:
			messages = append(messages, obj("role", message[0].role, "content", a.openAIContent(d, texts, "text")))
		default:
			for i := range message {
				messages = append(messages, obj("role", "tool", "tool_call_id", message[i].id, "content", a.openAIContent(d, message[i:i+1], "text")))
			}
		}
	}
	path := pick(a.API == OpenRouter, "/api/v1/chat/completions", "/v1/chat/completions")
	if a.API == Azure {
		path = "/openai/deployments/" + d.model + "/chat/completions?api-version=2025-04-01-preview"
		h.Del("Authorization")
		h.Set("Api-Key", d.key)
	}
	return path, obj("model", d.model, "messages", messages, "tools", when(tools != nil, tools), "cache_control", cacheControl(d.automatic),
		"stream", when(a.Stream, true), "stream_options", when(a.Stream && !a.NoUsage, obj("include_usage", true)))
}

// openAIContent renders texts as Chat and Responses take them, with the model's kind of marker.
func (a *Agent) openAIContent(d *draft, texts []block, kind string) any {
	if len(texts) == 0 {
		return null
	}
	if len(texts) == 1 && texts[0].kind != kindImage && texts[0].mark == 0 && !a.Echo.Blocks {
		return texts[0].text
	}
	var parts []raw
	for _, b := range texts {
		if b.kind == kindImage {
			parts = append(parts, a.renderOpenAIImage(b.text))
			continue
		}
		breakpoint := obj("mode", "explicit", "ttl", when(b.mark == time.Hour && a.API == Responses, "12h"))
		parts = append(parts, obj("type", kind, "text", b.text, "cache_control", when(d.traits.Cache == MarkerCache, cacheControl(b.mark)),
			"prompt_cache_breakpoint", when(b.mark > 0 && d.traits.Cache == BreakpointCache, breakpoint)))
	}
	return parts
}

func (a *Agent) renderOpenAIImage(encoded string) raw {
	url := "data:image/png;base64," + encoded
	if a.API == Responses {
		return obj("type", "input_image", "image_url", url)
	}
	return obj("type", "image_url", "image_url", obj("url", url))
}

// readOpenAIUsage reads usage whose input count includes what was read and written.
func (r *Reply) readOpenAIUsage(usage gjson.Result, input, output string) {
	details := usage.Get(input + "_details")
	long := count(details, "cache_write_tokens_details.ttl_12h_tokens")
	r.Usage = Usage{
		Read: max(count(details, "cached_tokens"), count(usage, "prompt_cache_hit_tokens")), Output: count(usage, output),
		WriteShort: count(details, "cache_write_tokens") - long, WriteLong: long, WriteHalfDay: long,
	}
	r.Usage.Input = count(usage, input) - r.Usage.Prompt()
}

func (chatFormat) take(r *Reply, body gjson.Result) {
	message := body.Get("choices.0.message").Map()
	r.expect(count(body, "choices.#") == 1 && message["role"].Str == roleAssistant, "the body does not hold one assistant's message")
	r.ID, r.blocks = body.Get("id").Str, append(chatReasoning(message), block{kind: kindText, text: message["content"].Str})
	for _, call := range message["tool_calls"].Array() {
		r.expect(call.Get("type").Str == "function", "a call has no type")
		r.blocks = append(r.blocks, chatCall(call))
	}
	r.finish(body.Get("choices.0.finish_reason").Str, "tool_calls", "length")
	r.readOpenAIUsage(body.Get("usage"), "prompt_tokens", "completion_tokens")
}

func (chatFormat) gather(r *Reply, events []event) {
	var thoughts, calls []block
	text, role, ended := block{kind: kindText}, "", false
	for _, e := range events {
		r.expect(!ended, "a chunk follows [DONE]")
		if ended = e.data == "[DONE]"; ended {
			continue
		}
		chunk := gjson.Parse(string(e.data))
		r.expect(r.ID == "" || r.ID == chunk.Get("id").Str, "the id changes from %s to %s", r.ID, chunk.Get("id").Str)
		r.ID = chunk.Get("id").Str
		if usage := chunk.Get("usage"); present(usage) {
			r.readOpenAIUsage(usage, "prompt_tokens", "completion_tokens")
		}
		choice := chunk.Get("choices.0")
		if !choice.Exists() {
			r.expect(r.Stop != "", "a chunk with no choices comes before the finish reason")
			r.expect(gjson.Get(r.Request, "stream_options.include_usage").Bool() || r.usageUnasked, "a usage chunk that was not asked for")
			continue
		}
		r.expect(r.Stop == "", "a choice follows the finish reason")
		delta := choice.Get("delta").Map()
		role, text.text = role+delta["role"].Str, text.text+delta["content"].Str
		for _, b := range chatReasoning(delta) {
			if last := len(thoughts) - 1; last >= 0 && thoughts[last].seal == "" {
				thoughts[last].text, thoughts[last].seal = thoughts[last].text+b.text, b.seal
			} else {
				thoughts = append(thoughts, b)
			}
		}
		for _, v := range delta["tool_calls"].Array() {
			b, index := chatCall(v), count(v, "index")
			if index >= 0 && index < len(calls) {
				r.expect(b.id == "" || b.id == calls[index].id, "call %d changes its id", index)
				calls[index].name, calls[index].args = calls[index].name+b.name, calls[index].args+b.args
				continue
			}
			r.expect(index == len(calls) && v.Get("type").Str == "function", "call %d starts with no type, or where %d is due", index, len(calls))
			calls = append(calls, b)
		}
		r.finish(choice.Get("finish_reason").Str, "tool_calls", "length")
	}
	for i := range calls {
		calls[i].open = r.Stop == ""
	}
	r.blocks = slices.Concat(thoughts, []block{text}, calls)
	r.expect(role != "", "no chunk gives the role")
	r.expect(ended, "the stream has no [DONE]")
}
