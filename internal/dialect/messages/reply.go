package messages

import (
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// ReadReply implements wire.Dialect.
func (Dialect) ReadReply(_ *wire.Request, body jsonspan.Span) ([]wire.Part, wire.Outcome, bool) {
	f := body.Fields()
	content := f.Get("content")
	return readContent(nil, content), wire.Outcome{
		ID:      f.Get("id").String(),
		Stop:    stopReason(f.Get("stop_reason")),
		Usage:   readUsage(f.Get("usage")),
		Dropped: dropped(f.Get("input_transformations")),
		Session: sessionOf(body),
		Cleared: cleared(f.Get("context_management")),
	}, content.IsArray()
}

// AssistantText implements wire.Dialect.
func (d Dialect) AssistantText(text string) wire.Part { return d.Note(text) }

// RenderReply implements wire.Dialect.
func (Dialect) RenderReply(_ *wire.Request, last jsonspan.Span, rounds [][]wire.Part, end wire.Ending) []byte {
	var blocks [][]byte
	for _, parts := range rounds {
		for _, p := range parts {
			blocks = append(blocks, p.Raw)
		}
	}
	var t tally
	for _, body := range append(end.Earlier[:len(end.Earlier):len(end.Earlier)], last) {
		t.add(body.Get("usage").Raw, body)
	}
	return jsonspan.Edit(last.Raw, append(t.changes(last, end), jsonspan.Set("content", jsonspan.Array(blocks...)), jsonspan.Set("usage", t.usage(end)))...)
}

func stopReason(v jsonspan.Span) wire.StopReason {
	switch v.String() {
	case "":
		return wire.Unfinished
	case "tool_use", "end_turn":
		return wire.Normal
	}
	return wire.Interrupted
}

func dropped(transformations jsonspan.Span) (n int) {
	for t := range transformations.Elements() {
		if t.Get("type").String() == "thinking_dropped" {
			n++
		}
	}
	return n
}

func sessionOf(holder jsonspan.Span) string { return holder.Get("container").Get("id").String() }

func cleared(management jsonspan.Span) (tokens int64) {
	for edit := range management.Get("applied_edits").Elements() {
		if strings.HasPrefix(edit.Get("type").String(), "clear_tool_uses") {
			tokens += edit.Get("cleared_input_tokens").Int()
		}
	}
	return tokens
}

// readUsage counts every iteration. The totals leave out compaction and the advisor, and may leave out a
// model that declined before a fallback.
func readUsage(v jsonspan.Span) wire.Usage {
	var sampled, others wire.Usage
	for step := range v.Get("iterations").Elements() {
		switch step.Get("type").String() {
		case "message", "fallback_message", "":
			sampled.Add(readCounts(step))
		default:
			others.Add(readCounts(step))
		}
	}
	u := readCounts(v)
	if sampled.Prompt() > u.Prompt() {
		sampled.Output = max(sampled.Output, u.Output)
		u = sampled
	}
	u.Add(others)
	return u
}

func readCounts(v jsonspan.Span) wire.Usage {
	f := v.Fields()
	read := f.Get("cache_read_input_tokens")
	return wire.Usage{
		Input:         f.Get("input_tokens").Int(),
		Output:        f.Get("output_tokens").Int(),
		Read:          read.Int(),
		Write:         f.Get("cache_creation_input_tokens").Int(),
		WriteLong:     f.Get("cache_creation").Get("ephemeral_1h_input_tokens").Int(),
		Reported:      v.IsObject(),
		CacheReported: read.Exists(),
	}
}

// A tally gathers what the rounds of a turn say at their ends.
type tally struct {
	usages   [][]byte
	verdicts []byte
}

// add takes a round's usage, and the object that holds its stop_reason.
func (t *tally) add(usage []byte, stop jsonspan.Span) {
	t.usages = append(t.usages, usage)
	t.verdicts = join(t.verdicts, stop.Get("safeguard_results").Raw)
}

// changes returns the changes to the last round's object that holds the stop_reason.
func (t *tally) changes(stop jsonspan.Span, end wire.Ending) []jsonspan.Field {
	var changes []jsonspan.Field
	switch reason := stop.Get("stop_reason").String(); {
	case !end.Calls && (reason == "tool_use" || reason == ""):
		changes = append(changes, jsonspan.Set("stop_reason", []byte(`"end_turn"`)))
	case reason == "":
		changes = append(changes, jsonspan.Set("stop_reason", []byte(`"tool_use"`)))
	}
	if t.verdicts != nil {
		changes = append(changes, jsonspan.Set("safeguard_results", t.verdicts))
	}
	return changes
}

// usage returns the last round's usage, with the output of all and a list of the rounds.
func (t *tally) usage(end wire.Ending) []byte {
	last := end.WithPruned(jsonspan.SpanOf(t.usages[len(t.usages)-1]), []string{"cache_read_input_tokens"}).Raw
	t.usages[len(t.usages)-1] = last
	if len(t.usages) == 1 || len(last) == 0 {
		return last
	}
	var iterations, serverToolUse, outputDetails []byte
	var output int64 // not end.Output, which has the iterations that the API's total leaves out
	for _, usage := range t.usages {
		v := jsonspan.SpanOf(usage)
		output += v.Get("output_tokens").Int()
		serverToolUse = addCounts(serverToolUse, v.Get("server_tool_use"))
		outputDetails = addCounts(outputDetails, v.Get("output_tokens_details"))
		steps := v.Get("iterations").Raw
		if !jsonspan.SpanOf(steps).IsArray() {
			step := []jsonspan.Field{jsonspan.Set("cache_creation", v.Get("cache_creation").Raw)}
			for _, key := range []string{"input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"} {
				step = append(step, jsonspan.Set(key, jsonspan.Number(v.Get(key).Int())))
			}
			steps = jsonspan.Array(block("message", step...).Raw)
		}
		iterations = join(iterations, steps)
	}
	return jsonspan.Edit(last, jsonspan.Set("output_tokens", jsonspan.Number(output)), jsonspan.Set("iterations", iterations),
		jsonspan.Set("server_tool_use", serverToolUse), jsonspan.Set("output_tokens_details", outputDetails))
}

// addCounts adds an object of counts to total, member by member.
func addCounts(total []byte, counts jsonspan.Span) []byte {
	for _, f := range counts.Fields() {
		if f.Value.Index() >= 0 {
			f = jsonspan.Set(f.Key, jsonspan.Number(jsonspan.SpanOf(total).Get(f.Key).Int()+f.Value.Int()))
		}
		total = jsonspan.Edit(total, f)
	}
	return total
}
