package responses

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A client is what the client has been sent.
type client struct {
	numbers  wire.Numbering
	ids      itemIDs
	output   map[int][]byte // by output_index
	sequence int            // the next number
	spliced  bool           // its numbers may differ from upstream's

	// The rest is about the current round.
	argued  map[int]bool
	trailer []byte
	// failureCount is how many sequence numbers went to error events.
	failureCount int
}

func (c *client) begin(later bool) {
	c.numbers.Begin()
	c.sequence -= c.failureCount // a round follows an error only if the client did not get that error
	c.failureCount = 0
	c.spliced, c.argued, c.trailer = later, map[int]bool{}, nil
}

func (s *stream) Write(dst []byte, e *wire.Event, as *wire.Call) []byte {
	c := &s.client
	if e.Kind == wire.Delta && len(e.Frame) == 0 && as == nil { // the Close has these arguments
		return dst
	}
	var index int
	var differs bool // the client's index or id for the item is not the frame's
	if e.Kind != wire.Pass {
		b := s.items[e.Index]
		index = c.numbers.Of(e.Index, as != nil)
		if e.Kind != wire.Delta {
			c.output[index], b.renamed = c.ids.makeDistinct(recastItem(e, as), s.rounds)
		}
		differs = b.reindexed || b.renamed || index != b.outputIndex
	}
	// While each event is written as soon as it is read, upstream's numbers hold.
	s.unwritten--
	if c.spliced = c.spliced || s.unwritten != 0 || as != nil || differs || e.Echoes; !c.spliced && e.Frame != nil {
		c.sequence = max(c.sequence, s.sequence) + 1
		return append(dst, e.Frame...)
	}
	if as == nil && !differs && !e.Echoes && numbered(e.Frame, c.sequence) {
		c.sequence++
		return append(dst, e.Frame...)
	}
	at := jsonspan.Set("output_index", jsonspan.Number(index))
	if as != nil && e.Kind != wire.Open {
		dst = s.writeArgs(dst, e, as, index)
	}
	switch {
	case as != nil && e.Kind == wire.Delta:
		return dst
	case as == nil && e.Frame != nil:
		return s.relay(dst, e, index)
	case e.Kind == wire.Open:
		return s.send(dst, itemAdded, nil, at, jsonspan.Set("item", c.output[index]))
	}
	return s.send(dst, itemDone, nil, at, jsonspan.Set("item", c.output[index]))
}

// recastItem returns the item of an Open or a Close, making the call as instead unless that is nil.
func recastItem(e *wire.Event, as *wire.Call) wire.Part {
	if as == nil {
		return e.Part
	}
	call := *as
	if e.Kind == wire.Open {
		call.Args = []byte{}
	}
	return Dialect{}.RewriteCall(e.Part, call)
}

// numbered reports whether a frame has this sequence number already. Inside a string the quotes would be escaped.
func numbered(frame []byte, n int) bool {
	want := strconv.AppendInt(append(make([]byte, 0, 40), `"sequence_number":`...), int64(n), 10)
	_, rest, found := bytes.Cut(frame, want)
	return found && len(rest) > 0 && (rest[0] == ',' || rest[0] == '}')
}

// relay appends an event of upstream's under the client's numbers.
func (s *stream) relay(dst []byte, e *wire.Event, index int) []byte {
	eventName, data := s.DecodeFrame(e.Frame)
	v := jsonspan.SpanOf(data)
	name := cmp.Or(v.Get("type").String(), string(eventName))
	switch {
	case name == "" || !v.IsObject():
		return append(dst, e.Frame...)
	case e.Echoes:
		return s.send(dst, name, data, s.response(v.Get("response")))
	case e.Kind == wire.Pass:
		return s.send(dst, name, data)
	}
	changes := []jsonspan.Field{jsonspan.Set("output_index", jsonspan.Number(index))}
	switch item := s.client.output[index]; {
	case e.Kind != wire.Delta:
		changes = append(changes, jsonspan.Set("item", item))
	case s.items[e.Index].renamed:
		changes = append(changes, jsonspan.Set("item_id", jsonspan.SpanOf(item).Get("id").Raw))
	}
	return s.send(dst, name, data, changes...)
}

// writeArgs appends the events for the arguments of a call that the client sees in place of the model's.
func (s *stream) writeArgs(dst []byte, e *wire.Event, as *wire.Call, index int) []byte {
	head := jsonspan.Edit(nil, jsonspan.Set("item_id", jsonspan.SpanOf(s.client.output[index]).Get("id").Raw), jsonspan.Set("output_index", jsonspan.Number(index)))
	piece := e.Args
	if e.Kind == wire.Close && !s.client.argued[index] {
		piece = as.Args
	}
	if len(piece) > 0 {
		s.client.argued[index] = true
		dst = s.send(dst, argsDelta, head, jsonspan.Set("delta", jsonspan.Quote(string(piece))))
	}
	if e.Kind == wire.Close {
		dst = s.send(dst, argsDone, head, openai.SetText("name", as.Name), jsonspan.Set("arguments", jsonspan.SpanOf(s.client.output[index]).Get("arguments").Raw))
	}
	return dst
}

func (s *stream) WriteText(dst []byte, text string) ([]byte, wire.Part) {
	part := Dialect{}.AssistantText(text)
	outputIndex := s.client.numbers.Allocate()
	s.client.output[outputIndex] = part.Raw
	index := jsonspan.Set("output_index", jsonspan.Number(outputIndex))
	emptyItem := jsonspan.Edit(part.Raw, openai.SetText("status", "in_progress"), jsonspan.Set("content", jsonspan.Array()))
	position := jsonspan.Edit(nil, openai.SetText("item_id", part.ID), index, jsonspan.Set("content_index", jsonspan.Number(0)))
	logprobs := jsonspan.Set("logprobs", jsonspan.Array())
	dst = s.send(dst, itemAdded, nil, index, jsonspan.Set("item", emptyItem))
	dst = s.send(dst, "response.content_part.added", position, jsonspan.Set("part", renderOutputText("")))
	dst = s.send(dst, "response.output_text.delta", position, jsonspan.Set("delta", jsonspan.Quote(text)), logprobs)
	dst = s.send(dst, "response.output_text.done", position, jsonspan.Set("text", jsonspan.Quote(text)), logprobs)
	dst = s.send(dst, "response.content_part.done", position, jsonspan.Set("part", renderOutputText(text)))
	return s.send(dst, itemDone, nil, index, jsonspan.Set("item", part.Raw)), part
}

// send appends an event with the next sequence number.
func (s *stream) send(dst []byte, name string, data []byte, changes ...jsonspan.Field) []byte {
	own := []jsonspan.Field{openai.SetText("type", name), jsonspan.Set("sequence_number", jsonspan.Number(s.client.sequence))}
	s.client.sequence++
	s.client.spliced = true
	return s.AppendFrame(dst, name, jsonspan.Edit(data, append(own, changes...)...))
}

// response returns the member for a round's response as the client is to see it: under the first
// round's id, with the items that were written.
func (s *stream) response(v jsonspan.Span, changes ...jsonspan.Field) jsonspan.Field {
	for _, f := range jsonspan.SpanOf(s.created).Fields() {
		if f.Key == "id" || f.Key == "created_at" {
			changes = append(changes, f)
		}
	}
	var output [][]byte
	for _, index := range slices.Sorted(maps.Keys(s.client.output)) {
		output = append(output, s.client.output[index])
	}
	return jsonspan.Set("response", rebuild(v, jsonspan.Array(output...), s.req, changes...))
}

// KeepAlive appends the provider's own event for it. Codex does not count a comment as a sign of life.
func (s *stream) KeepAlive(dst []byte) []byte {
	if s.created == nil { // SDKs want response.created first
		return append(dst, ": keep-alive\n\n"...)
	}
	return s.send(dst, "keepalive", nil)
}

func (s *stream) Finish(dst []byte, end wire.Ending) []byte {
	last := jsonspan.SpanOf(s.end).Get("response")
	usage := jsonspan.Set("usage", openai.TotalUsage(last.Get("usage"), s.reasoning, end))
	return append(s.send(dst, cmp.Or(s.endName, "response.completed"), s.end, s.response(last, usage)), s.client.trailer...)
}

// Fail appends both of the API's endings, as the provider does. Some clients read the error from the
// event itself, some from its member, and some only from the failed response.
func (s *stream) Fail(dst []byte, _ int, body []byte) []byte {
	detail := jsonspan.SpanOf(openai.ErrorDetail(body))
	reason := jsonspan.Edit(nil,
		openai.SetText("code", cmp.Or(detail.Get("code").String(), "server_error")),
		jsonspan.Set("message", detail.Get("message").Raw))
	dst = s.send(dst, "error", reason, jsonspan.Set("param", []byte("null")), jsonspan.Set("error", jsonspan.Edit(detail.Raw, jsonspan.SpanOf(reason).Fields()...)))
	if s.created == nil {
		return dst
	}
	return s.send(dst, "response.failed", nil, s.response(jsonspan.SpanOf(s.created), openai.SetText("status", "failed"), jsonspan.Set("error", reason)))
}
