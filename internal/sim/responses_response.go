package sim

import "cmp"

// outputItem renders the items that both requests and responses hold.
func outputItem(b *block, status any) raw {
	switch {
	case b.kind == kindCall:
		return obj("id", some(b.item), "type", pick(b.freeform, "custom_tool_call", "function_call"), "status", status,
			"call_id", b.id, "name", b.name, "namespace", some(b.namespace), pick(b.freeform, "input", "arguments"), b.args)
	case b.kind == kindReasoning:
		return obj("id", some(b.item), "type", "reasoning", "summary", pick(b.text == "", nil, list(outputPart(b))), "encrypted_content", some(b.seal))
	default:
		return obj("id", some(b.item), "type", "message", "status", status, "role", roleAssistant, "content", pick(b.text == "", nil, list(outputPart(b))))
	}
}

func outputPart(b *block) raw {
	if b.kind == kindReasoning {
		return obj("type", "summary_text", "text", b.text)
	}
	return obj("type", "output_text", "text", b.text, "annotations", list())
}

// store gives the output its item ids, keeps it for previous_response_id, and returns the response's id.
func (x *exchange) store() string {
	id, reasoning, distance := x.generateResponseID(), "", 0
	for i := range x.output {
		b := &x.output[i]
		prefix := pick(b.kind == kindCall, pick(b.freeform, "ctc_", "fc_"), "msg_")
		switch {
		case b.kind == kindReasoning:
			b.item = x.generateID("rs_", i)
			reasoning, distance = b.item, 0
		case reasoning == "", !x.hasRandomIDs():
			b.item = x.generateID(prefix, i)
		default:
			b.item = linkedID(prefix, reasoning, distance)
			distance++
		}
	}
	if x.stored() {
		x.provider.keep(x.chainKey(id), &link{parent: x.link, blocks: x.output, size: x.link.size, response: x.response(id, x.responseStatus())})
	}
	return id
}

func (x *exchange) responseStatus() string {
	return pick(x.stop == stopLimit && !x.Prewarm, "incomplete", "completed")
}

func (x *exchange) response(id, status string) raw {
	var output, dropped []raw
	usage, u := null, x.Usage
	if status != "in_progress" {
		for i := range x.output {
			output = append(output, outputItem(&x.output[i], pick(x.output[i].cut, "incomplete", "completed")))
		}
		split := when(u.WriteLong > 0, obj("ttl_30m_tokens", u.WriteShort, "ttl_12h_tokens", u.WriteLong))
		usage = obj("input_tokens", u.Prompt(),
			"input_tokens_details", obj("cached_tokens", u.Read, "cache_write_tokens", u.Written(), "cache_write_tokens_details", split),
			"output_tokens", u.Output, "output_tokens_details", obj("reasoning_tokens", x.reasoningTokens()), "total_tokens", u.Prompt()+u.Output)
	}
	for _, d := range x.Dropped {
		dropped = append(dropped, obj("type", "reasoning", "id", d.Path, "action", "removed", "reason", d.Reason))
	}
	return obj("id", id, "object", "response", "created_at", x.Time.Unix(), "status", status, "error", null,
		"incomplete_details", pick(status == "incomplete", obj("reason", "max_output_tokens"), null), "model", x.Model,
		"instructions", orNull(x.body["instructions"].Str), "output", output, "parallel_tool_calls", true,
		"previous_response_id", orNull(x.body["previous_response_id"].Str), "store", x.stored(),
		"tool_choice", raw(cmp.Or(x.body["tool_choice"].Raw, `"auto"`)), "tools", raw(cmp.Or(compact(x.body["tools"].Raw), "[]")),
		"usage", usage, "input_transformations", when(dropped != nil, dropped))
}

func (x *exchange) reasoningTokens() (n int) {
	for _, s := range x.Output {
		n += pick(s.Kind == kindReasoning, s.size()/4, 0)
	}
	return n
}

func (responsesFormat) whole(x *exchange) raw {
	if x.Counting {
		return obj("object", "response.input_tokens", "input_tokens", x.Usage.Input)
	}
	return x.response(x.store(), x.responseStatus())
}

func (responsesFormat) stream(x *exchange) (events []event) {
	add := func(name string, pairs ...any) {
		name = "response." + name
		events = append(events, event{name: name, early: len(events) < 2, data: obj(append([]any{"type", name, "sequence_number", len(events)}, pairs...)...)})
	}
	id := x.store()
	opening := x.response(id, "in_progress")
	add("created", "response", opening)
	add("in_progress", "response", opening)
	for i, b := range x.output {
		within := func(name string, pairs ...any) {
			add(name, append([]any{"item_id", b.item, "output_index", i}, pairs...)...)
		}
		empty := b
		empty.text, empty.args, empty.seal = "", "", ""
		add("output_item.added", "output_index", i, "item", outputItem(&empty, "in_progress"))
		if b.kind == kindCall {
			name := pick(b.freeform, "custom_tool_call_input", "function_call_arguments")
			for _, piece := range pieces(b.args) {
				within(name+".delta", "delta", piece)
			}
			within(name+".done", pick(b.freeform, "input", "arguments"), b.args)
		} else if b.text != "" {
			part, text, index, logprobs := "content_part", "output_text", "content_index", any(list())
			if b.kind == kindReasoning {
				part, text, index, logprobs = "reasoning_summary_part", "reasoning_summary_text", "summary_index", nil
			}
			within(part+".added", index, 0, "part", outputPart(&empty))
			for _, piece := range pieces(b.text) {
				within(text+".delta", index, 0, "delta", piece, "logprobs", logprobs)
			}
			within(text+".done", index, 0, "text", b.text, "logprobs", logprobs)
			within(part+".done", index, 0, "part", outputPart(&b))
		}
		add("output_item.done", "output_index", i, "item", outputItem(&b, pick(b.cut, "incomplete", "completed")))
	}
	add(x.responseStatus(), "response", x.response(id, x.responseStatus()))
	return events
}

func (responsesFormat) failure(r *refusal) raw { return chatFormat{}.failure(r) }

func (responsesFormat) failureEvent(r *refusal) event {
	return event{name: "error", failure: true, data: obj("type", "error", "sequence_number", r.sequence, "code", "server_error", "message", r.message, "param", null)}
}
