package sim

func conversePart(b *block) raw {
	switch {
	case b.kind == kindCall:
		return obj("toolUse", obj("toolUseId", b.id, "name", b.name, "input", raw(pick(b.cut, "{}", b.args))))
	case b.kind == kindResult:
		return obj("toolResult", obj("toolUseId", b.id, "content", list(obj("text", b.text))))
	case b.kind == kindImage:
		return obj("image", obj("format", "png", "source", obj("bytes", b.text)))
	case b.redacted:
		return obj("reasoningContent", obj("redactedContent", b.seal))
	case b.kind == kindReasoning:
		return obj("reasoningContent", obj("reasoningText", obj("text", b.text, "signature", b.seal)))
	default:
		return obj("text", b.text)
	}
}

func (x *exchange) converseUsage() raw {
	u, cached := x.Usage, x.traits.Cache != NoCache
	var details []raw
	if u.WriteLong > 0 {
		details = append(details, obj("ttl", "1h", "inputTokens", u.WriteLong))
	}
	if u.WriteShort > 0 {
		details = append(details, obj("ttl", "5m", "inputTokens", u.WriteShort))
	}
	return obj("inputTokens", u.Input, "outputTokens", u.Output, "totalTokens", u.Prompt()+u.Output,
		"cacheReadInputTokens", when(cached, u.Read), "cacheWriteInputTokens", when(cached, u.Written()), "cacheDetails", when(details != nil, details))
}

func (x *exchange) converseMetrics() raw { return obj("latencyMs", x.provider.Latency.Milliseconds()) }

func (converseFormat) whole(x *exchange) raw {
	var content []raw
	for i := range x.output {
		content = append(content, conversePart(&x.output[i]))
	}
	return obj("output", obj("message", obj("role", roleAssistant, "content", content)), "stopReason", claudeStops[x.stop],
		"usage", x.converseUsage(), "metrics", x.converseMetrics())
}

func (converseFormat) stream(x *exchange) (events []event) {
	add := func(name string, pairs ...any) { events = append(events, event{name: name, data: obj(pairs...)}) }
	add("messageStart", "role", roleAssistant)
	for i, b := range x.output {
		delta := func(key string, value any) {
			add("contentBlockDelta", "contentBlockIndex", i, "delta", obj(key, value))
		}
		switch b.kind {
		case kindCall:
			add("contentBlockStart", "contentBlockIndex", i, "start", obj("toolUse", obj("toolUseId", b.id, "name", b.name)))
			for _, piece := range pieces(b.args) {
				delta("toolUse", obj("input", piece))
			}
		case kindReasoning:
			for _, piece := range pieces(b.text) {
				delta("reasoningContent", obj("text", piece))
			}
			delta("reasoningContent", obj(pick(b.redacted, "redactedContent", "signature"), b.seal))
		default:
			for _, piece := range pieces(b.text) {
				delta("text", piece)
			}
		}
		add("contentBlockStop", "contentBlockIndex", i)
	}
	add("messageStop", "stopReason", claudeStops[x.stop])
	add("metadata", "usage", x.converseUsage(), "metrics", x.converseMetrics())
	return events
}

func (converseFormat) failure(r *refusal) raw { return obj("message", r.message) }

func (f converseFormat) failureEvent(r *refusal) event {
	return event{name: "serviceUnavailableException", data: f.failure(r), failure: true}
}
