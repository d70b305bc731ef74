package converse

import (
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// ReadReply implements wire.Dialect.
func (Dialect) ReadReply(_ *wire.Request, body jsonspan.Span) ([]wire.Part, wire.Outcome, bool) {
	f := body.Fields()
	outcome := wire.Outcome{Stop: stopOf(f.Get("stopReason")), Usage: readUsage(f.Get("usage"))}
	content := f.Get("output").Get("message").Get("content")
	return readContent(nil, content, wire.Assistant), outcome, content.IsArray() || outcome.Stop != wire.Unfinished
}

// AssistantText implements wire.Dialect.
func (Dialect) AssistantText(text string) wire.Part {
	return block(wire.Assistant, "text", jsonspan.Quote(text))
}

// RenderReply implements wire.Dialect.
func (Dialect) RenderReply(_ *wire.Request, last jsonspan.Span, rounds [][]wire.Part, end wire.Ending) []byte {
	output := last.Get("output")
	message := jsonspan.Edit(output.Get("message").Raw, jsonspan.Set("role", []byte(`"assistant"`)), jsonspan.Set("content", wire.RawParts(rounds...)))
	return jsonspan.Edit(last.Raw, jsonspan.Set("output", jsonspan.Edit(output.Raw, jsonspan.Set("message", message))), finalStop(last, end), finalUsage(last, end))
}

func stopOf(reason jsonspan.Span) wire.StopReason {
	switch reason.String() {
	case "end_turn", "tool_use":
		return wire.Normal
	case "malformed_tool_use":
		return wire.BadCall
	case "":
		return wire.Unfinished
	default:
		return wire.Interrupted
	}
}

// finalStop returns the stopReason that the client is told, as a change to the object that holds it.
func finalStop(holder jsonspan.Span, end wire.Ending) jsonspan.Field {
	reason := holder.Get("stopReason")
	switch stop := stopOf(reason); {
	case stop != wire.Normal && stop != wire.BadCall:
	case !end.Calls:
		reason = jsonspan.Span{Raw: []byte(`"end_turn"`)}
	case stop == wire.BadCall:
		reason = jsonspan.Span{Raw: []byte(`"tool_use"`)}
	}
	return jsonspan.Set("stopReason", reason.Raw)
}

// finalUsage does the same for the usage.
func finalUsage(holder jsonspan.Span, end wire.Ending) jsonspan.Field {
	usage := end.WithPruned(holder.Get("usage"), []string{"cacheReadInputTokens"}, []string{"totalTokens"})
	if len(end.Rounds) < 2 || !usage.IsObject() {
		return jsonspan.Set("usage", usage.Raw)
	}
	total := usage.Get("totalTokens").Int() + end.Output() - usage.Get("outputTokens").Int()
	return jsonspan.Set("usage", jsonspan.Edit(usage.Raw, jsonspan.Set("outputTokens", jsonspan.Number(end.Output())), jsonspan.Set("totalTokens", jsonspan.Number(total))))
}

func readUsage(v jsonspan.Span) wire.Usage {
	f := v.Fields()
	read, written := f.Get("cacheReadInputTokens"), f.Get("cacheWriteInputTokens")
	u := wire.Usage{Input: f.Get("inputTokens").Int(), Output: f.Get("outputTokens").Int(), Read: read.Int(), Write: written.Int()}
	u.Reported, u.CacheReported = v.IsObject(), read.Exists() || written.Exists()
	for detail := range f.Get("cacheDetails").Elements() {
		if wire.LifetimeOf(detail) == wire.Long {
			u.WriteLong += detail.Get("inputTokens").Int()
		}
	}
	return u
}
