package sim

import "cmp"

var claudeStops = map[stop]string{stopEnd: "end_turn", stopCalls: "tool_use", stopLimit: "max_tokens"}

// messagesPart renders the blocks that both requests and responses hold.
func messagesPart(b *block) raw {
	switch {
	case b.kind == kindCall:
		return obj("type", "tool_use", "id", b.id, "name", b.name, "input", raw(pick(b.cut, "{}", b.args)), "cache_control", cacheControl(b.mark))
	case b.kind == kindImage:
		return obj("type", "image", "source", obj("type", "base64", "media_type", "image/png", "data", b.text), "cache_control", cacheControl(b.mark))
	case b.redacted:
		return obj("type", "redacted_thinking", "data", b.seal)
	case b.kind == kindReasoning:
		return obj("type", "thinking", "thinking", b.text, "signature", b.seal)
	default:
		return obj("type", "text", "text", b.text, "cache_control", cacheControl(b.mark))
	}
}

func messagesUsage(u Usage, split bool) raw {
	return obj("input_tokens", u.Input, "cache_creation_input_tokens", u.Written(), "cache_read_input_tokens", u.Read,
		"cache_creation", when(split, obj("ephemeral_5m_input_tokens", u.WriteShort, "ephemeral_1h_input_tokens", u.WriteLong)),
		"output_tokens", u.Output)
}

func (x *exchange) appliedEdits() any {
	edit := obj("type", "clear_tool_uses_20250919", "cleared_tool_uses", x.cleared, "cleared_input_tokens", x.clearedBytes/4)
	return when(x.clearing.Exists(), obj("applied_edits", pick(x.cleared > 0, list(edit), nil)))
}

func (x *exchange) message(content []raw, reason any, u Usage, edits any) raw {
	var dropped []raw
	for _, d := range x.Dropped {
		dropped = append(dropped, obj("type", "thinking_dropped", "path", d.Path, "reason", d.Reason))
	}
	return obj("id", x.generateID("msg_", 0), "type", "message", "role", roleAssistant, "model", x.Model, "content", content,
		"stop_reason", reason, "stop_sequence", null, "usage", messagesUsage(u, true),
		"input_transformations", when(x.beta(bindingBeta), dropped), "context_management", edits)
}

func (messagesFormat) whole(x *exchange) raw {
	if x.Counting {
		return obj("input_tokens", x.Usage.Input)
	}
	var content []raw
	for i := range x.output {
		content = append(content, messagesPart(&x.output[i]))
	}
	return x.message(content, claudeStops[x.stop], x.Usage, x.appliedEdits())
}

func (messagesFormat) stream(x *exchange) (events []event) {
	add := func(name string, pairs ...any) {
		events = append(events, event{name: name, data: obj(append([]any{"type", name}, pairs...)...)})
	}
	opening := x.Usage
	opening.Output = 1
	add("message_start", "message", x.message(nil, null, opening, nil))
	for i, b := range x.output {
		deltas := func(kind, key string, values ...string) {
			for _, value := range values {
				add("content_block_delta", "index", i, "delta", obj("type", kind, key, value))
			}
		}
		empty := block{kind: b.kind, id: b.id, name: b.name, args: "{}"}
		add("content_block_start", "index", i, "content_block", messagesPart(pick(b.redacted, &b, &empty)))
		if i == 0 && x.API != Bedrock {
			add("ping")
		}
		switch {
		case b.redacted:
		case b.kind == kindReasoning:
			deltas("thinking_delta", "thinking", pieces(b.text)...)
			deltas("signature_delta", "signature", b.seal)
		case b.kind == kindCall:
			deltas("input_json_delta", "partial_json", append([]string{""}, pieces(b.args)...)...)
		default:
			deltas("text_delta", "text", pieces(b.text)...)
		}
		add("content_block_stop", "index", i)
	}
	add("message_delta", "delta", obj("stop_reason", claudeStops[x.stop], "stop_sequence", null),
		"usage", messagesUsage(x.Usage, false), "context_management", x.appliedEdits())
	add("message_stop")
	return events
}

func (messagesFormat) failure(r *refusal) raw {
	kind := map[int]string{
		400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error",
		404: "not_found_error", 409: "conflict_error", 413: "request_too_large", 429: "rate_limit_error",
		504: "timeout_error", statusOverloaded: "overloaded_error",
	}[r.status]
	detail := obj("type", cmp.Or(kind, "api_error"), "message", r.message, "details", when(r.code != "", obj("error_code", r.code)))
	return obj("type", "error", "error", detail, "request_id", newID("req_"))
}

func (f messagesFormat) failureEvent(r *refusal) event {
	return event{name: "error", data: f.failure(r), failure: true}
}
