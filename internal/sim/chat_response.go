package sim

import "cmp"

var chatStops = map[stop]string{stopEnd: "stop", stopCalls: "tool_calls", stopLimit: "length"}

// chatMessage renders an assistant's message, with content as given.
func chatMessage(api API, blocks []block, content any) raw {
	var calls, details []raw
	thought := ""
	for i := range blocks {
		switch b := &blocks[i]; b.kind {
		case kindCall:
			calls = append(calls, obj("id", b.id, "type", "function", "function", obj("name", b.name, "arguments", b.args)))
		case kindReasoning:
			thought, details = thought+b.text, append(details, reasoningDetail(b.text, b.seal, len(details)))
		}
	}
	return obj("role", roleAssistant, "content", content, "reasoning_content", when(api == DeepSeek, thought),
		"reasoning_details", when(api == OpenRouter && details != nil, details), "tool_calls", when(calls != nil, calls))
}

func reasoningDetail(text, seal string, index int) raw {
	return obj("type", "reasoning.text", "text", text, "signature", some(seal), "format", "anthropic-claude-v1", "index", index)
}

func (x *exchange) chatUsage() raw {
	u := x.Usage
	details := obj("cached_tokens", u.Read, "cache_write_tokens", when(x.traits.Cache != AutomaticCache, u.Written()))
	return obj("prompt_tokens", u.Prompt(), "completion_tokens", u.Output, "total_tokens", u.Prompt()+u.Output,
		"prompt_tokens_details", when(x.API != Local && x.API != DeepSeek, details),
		"prompt_cache_hit_tokens", when(x.API == DeepSeek, u.Read), "prompt_cache_miss_tokens", when(x.API == DeepSeek, u.Input))
}

func (chatFormat) whole(x *exchange) raw {
	text := ""
	for i := range x.output {
		text += pick(x.output[i].kind == kindText, x.output[i].text, "")
	}
	choice := obj("index", 0, "message", chatMessage(x.API, x.output, pick[any](text == "", null, text)), "logprobs", null, "finish_reason", chatStops[x.stop])
	return obj("id", x.generateID("chatcmpl-", 0), "object", "chat.completion", "created", x.Time.Unix(), "model", x.Model, "choices", list(choice), "usage", x.chatUsage())
}

func (chatFormat) stream(x *exchange) (events []event) {
	id, asked := x.generateID("chatcmpl-", 0), x.body["stream_options"].Get("include_usage").Bool()
	chunk := func(choices []raw, usage any) {
		events = append(events, event{data: obj("id", id, "object", "chat.completion.chunk", "created", x.Time.Unix(), "model", x.Model, "choices", choices, "usage", usage)})
	}
	delta := func(reason any, pairs ...any) {
		chunk(list(obj("index", 0, "delta", obj(pairs...), "finish_reason", reason)), when(asked, null))
	}
	delta(null, "role", roleAssistant, "content", "")
	calls := 0
	for _, b := range x.output {
		switch {
		case b.kind == kindCall:
			delta(null, "tool_calls", list(obj("index", calls, "id", b.id, "type", "function", "function", obj("name", b.name, "arguments", ""))))
			for _, piece := range pieces(b.args) {
				delta(null, "tool_calls", list(obj("index", calls, "function", obj("arguments", piece))))
			}
			calls++
		case b.kind == kindReasoning && x.API == OpenRouter:
			for _, piece := range pieces(b.text) {
				delta(null, "reasoning", piece, "reasoning_details", list(reasoningDetail(piece, "", 0)))
			}
			delta(null, "reasoning_details", list(reasoningDetail("", b.seal, 0)))
		default:
			for _, piece := range pieces(b.text) {
				delta(null, pick(b.kind == kindText, "content", "reasoning_content"), piece)
			}
		}
	}
	delta(chatStops[x.stop])
	if asked || x.API == OpenRouter {
		chunk(nil, x.chatUsage())
	}
	return append(events, event{data: "[DONE]"})
}

func (chatFormat) failure(r *refusal) raw {
	kind := pick(r.status >= 500, "server_error", pick(r.status == 429, "rate_limit_error", "invalid_request_error"))
	return obj("error", obj("message", r.message, "type", kind, "param", orNull(r.param), "code", orNull(r.code)))
}

func orNull(s string) any { return cmp.Or[any](some(s), null) }

func (f chatFormat) failureEvent(r *refusal) event { return event{data: f.failure(r), failure: true} }
