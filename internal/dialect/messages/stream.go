package messages

import (
	"bytes"
	"maps"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

type stream struct {
	wire.Framing
	scanner jsonspan.FrameScanner
	numbers wire.Numbering
	started bool // the client has had its message_start
	earlier tally

	// The rest is about the current round.
	blocks  map[int]*building
	outcome wire.Outcome
	usage   []byte
	delta   []byte // the message_delta events, merged
	last    []byte // the message_stop frame
	ended   bool
}

// Stream implements wire.Dialect.
func (d Dialect) Stream(*wire.Request) wire.Stream {
	s := &stream{Framing: new(wire.SSE), blocks: map[int]*building{}}
	if d.Bedrock {
		s.Framing = chunks{}
	}
	return s
}

func (s *stream) Begin() {
	if s.delta != nil {
		s.earlier.add(s.usage, jsonspan.SpanOf(s.delta).Get("delta"))
	}
	if _, ok := s.Framing.(*wire.SSE); ok {
		s.Framing = new(wire.SSE)
	}
	s.numbers.Begin()
	clear(s.blocks)
	s.ended = false
	s.outcome, s.usage, s.delta, s.last = wire.Outcome{}, nil, nil, nil
}

func (s *stream) Outcome() wire.Outcome {
	o := s.outcome
	o.Usage = readUsage(jsonspan.SpanOf(s.usage))
	if s.ended {
		event := jsonspan.SpanOf(s.delta)
		delta := event.Get("delta")
		o.Session, o.Stop = sessionOf(delta), stopReason(delta.Get("stop_reason"))
		o.Cleared = cleared(event.Get("context_management"))
		if o.Stop == wire.Unfinished && s.last != nil { // a compatible server may give no stop_reason
			o.Stop = wire.Normal
		}
	}
	return o
}

func (s *stream) Read(events []wire.Event, frame []byte) []wire.Event {
	name, data := s.DecodeFrame(frame)
	v := s.scanner.SpanOf(data)
	if len(name) == 0 {
		name = []byte(v.Get("type").String())
	}
	e := wire.Event{Frame: frame}
	switch string(name) {
	case "content_block_delta":
		return append(events, s.readBlockDelta(v, frame))
	case "content_block_start":
		return s.openBlock(events, v.Get("index").Index(), v.Get("content_block"), frame)
	case "content_block_stop":
		return s.readBlockStop(events, v, frame)
	case "message_start":
		return s.readStart(events, v, frame)
	case "message_delta":
		e.Kind = wire.Stop
		s.mergeDelta(v)
	case "message_stop":
		e.Kind, e.Final = wire.Stop, true
		s.last = bytes.Clone(frame)
		events = s.endRound(events)
	case "error":
		e.Kind = wire.Failure
	}
	return append(events, e)
}

// readStart reads message_start. It may hold blocks and a stop_reason, as it does for a programmatic call.
func (s *stream) readStart(events []wire.Event, event jsonspan.Span, frame []byte) []wire.Event {
	message := event.Get("message")
	s.outcome.ID = message.Get("id").String()
	s.outcome.Dropped = dropped(message.Get("input_transformations"))
	s.usage = bytes.Clone(message.Get("usage").Raw)
	if reason := message.Get("stop_reason"); reason.String() != "" {
		s.delta = jsonspan.Wrap("delta", jsonspan.Edit(nil, jsonspan.Set("stop_reason", reason.Raw), jsonspan.Set("container", message.Get("container").Raw)))
	}
	blocks := slices.Collect(message.Get("content").Elements())
	start := wire.Event{Frame: frame}
	switch {
	case s.started:
		start.Kind = wire.Drop
	case len(blocks) > 0:
		empty := jsonspan.Edit(message.Raw, jsonspan.Set("content", jsonspan.Array()))
		start.Frame = s.AppendFrame(nil, "message_start", jsonspan.Edit(event.Raw, jsonspan.Set("message", empty)))
	}
	s.started = true
	events = append(events, start)
	for index, content := range blocks {
		events = s.openBlock(events, index, content, s.sealBlockEvent(nil, wire.Open, index, jsonspan.Set("content_block", content.Raw)))
		events = s.closeBlock(events, index, nil)
	}
	return events
}

func (s *stream) mergeDelta(event jsonspan.Span) {
	s.usage = bytes.Clone(join(s.usage, event.Get("usage").Raw))
	if transformations := event.Get("input_transformations"); transformations.IsArray() {
		s.outcome.Dropped = dropped(transformations)
	}
	delta := join(jsonspan.SpanOf(s.delta).Get("delta").Raw, event.Get("delta").Raw)
	s.delta = jsonspan.Edit(join(s.delta, event.Raw), jsonspan.Set("delta", delta))
}

func (s *stream) openBlock(events []wire.Event, index int, content jsonspan.Span, frame []byte) []wire.Event {
	if b := s.blocks[index]; b != nil && !b.closed {
		events = s.closeBlock(events, index, b.stop)
	}
	start := bytes.Clone(content.Raw)
	s.blocks[index] = &building{start: start, strings: map[string]*jsonspan.Joined{}}
	s.numbers.Observe(index, index)
	return append(events, wire.Event{Kind: wire.Open, Index: index, Part: readBlock(jsonspan.SpanOf(start)), Frame: frame})
}

func (s *stream) readBlockDelta(event jsonspan.Span, frame []byte) wire.Event {
	e := wire.Event{Frame: frame}
	var delta jsonspan.Span
	for key, member := range event.Members() {
		if string(key) == "index" {
			e.Index = member.Index()
		} else if string(key) == "delta" {
			delta = member
		}
	}
	switch b := s.blocks[e.Index]; {
	case b == nil:
	case b.closed:
		e.Kind = wire.Pending
	default:
		e.Kind, e.Args = wire.Delta, b.add(delta)
	}
	return e
}

func (s *stream) readBlockStop(events []wire.Event, event jsonspan.Span, frame []byte) []wire.Event {
	index := event.Get("index").Index()
	switch b := s.blocks[index]; {
	case b == nil || b.closed:
	case jsonspan.SpanOf(wire.Arguments(b.input)).IsString() && !event.Get("incomplete").Bool():
		b.stop = bytes.Clone(frame) // a gateway that translates interleaved calls sends the rest later
	default:
		return s.closeBlock(events, index, frame)
	}
	return append(events, wire.Event{Kind: wire.Pending})
}

// closeBlock takes a nil frame for an event that upstream left out.
func (s *stream) closeBlock(events []wire.Event, index int, frame []byte) []wire.Event {
	b := s.blocks[index]
	part := b.part()
	if part.Kind == wire.CallPart && len(b.input) == 0 && len(jsonspan.SpanOf(part.Body).Fields()) > 0 {
		// The input of content_block_start counts only if no delta replaces it.
		events = append(events, wire.Event{Kind: wire.Delta, Index: index, Args: part.Body})
	}
	if frame == nil {
		frame = s.sealBlockEvent(nil, wire.Close, index)
	}
	*b = building{closed: true}
	return append(events, wire.Event{Kind: wire.Close, Index: index, Part: part, Frame: frame})
}

func (s *stream) End(events []wire.Event) []wire.Event {
	if s.ended || s.delta == nil {
		return events
	}
	return append(s.endRound(events), wire.Event{Kind: wire.Stop}) // some gateways send no message_stop
}

// endRound closes the blocks that have stopped and, at a normal end, those that a compatible server left open.
func (s *stream) endRound(events []wire.Event) []wire.Event {
	s.ended = true
	isNormal := s.Outcome().Stop == wire.Normal
	for _, index := range slices.Sorted(maps.Keys(s.blocks)) {
		if b := s.blocks[index]; !b.closed && (isNormal || b.stop != nil) {
			events = s.closeBlock(events, index, b.stop)
		}
	}
	return events
}

var partEvents = [...]string{wire.Open: "content_block_start", wire.Delta: "content_block_delta", wire.Close: "content_block_stop"}

func (s *stream) Write(dst []byte, e *wire.Event, as *wire.Call) []byte {
	if e.Kind == wire.Pass {
		return append(dst, e.Frame...)
	}
	index := s.numbers.Of(e.Index, as != nil)
	if as == nil && (index == e.Index || len(e.Frame) == 0) {
		return append(dst, e.Frame...)
	}
	changes := []jsonspan.Field{jsonspan.Set("index", jsonspan.Number(index))}
	data := []byte(`{"type":"content_block_delta"}`)
	switch {
	case as != nil && e.Kind == wire.Delta:
		changes = append(changes, jsonspan.Set("delta", block("input_json_delta", jsonspan.Set("partial_json", jsonspan.Quote(string(e.Args)))).Raw))
	case as != nil && e.Kind == wire.Open:
		changes = append(changes, jsonspan.Set("content_block", Dialect{}.RewriteCall(e.Part, wire.Call{ID: as.ID, Name: as.Name, Args: []byte("{}")}).Raw))
		fallthrough
	default:
		_, data = s.DecodeFrame(e.Frame)
	}
	return s.AppendFrame(dst, partEvents[e.Kind], jsonspan.Edit(data, changes...))
}

func (s *stream) WriteText(dst []byte, text string) ([]byte, wire.Part) {
	index := s.numbers.Allocate()
	dst = s.sealBlockEvent(dst, wire.Open, index, jsonspan.Set("content_block", Dialect{}.AssistantText("").Raw))
	dst = s.sealBlockEvent(dst, wire.Delta, index, jsonspan.Set("delta", block("text_delta", jsonspan.Set("text", jsonspan.Quote(text))).Raw))
	return s.sealBlockEvent(dst, wire.Close, index), Dialect{}.AssistantText(text)
}

// sealBlockEvent appends a content block event that upstream did not send.
func (s *stream) sealBlockEvent(dst []byte, kind wire.EventKind, index int, members ...jsonspan.Field) []byte {
	event := block(partEvents[kind], jsonspan.Set("index", jsonspan.Number(index)))
	return s.AppendFrame(dst, partEvents[kind], jsonspan.Edit(event.Raw, members...))
}

func (s *stream) KeepAlive(dst []byte) []byte {
	return s.AppendFrame(dst, "ping", []byte(`{"type":"ping"}`))
}

func (s *stream) Finish(dst []byte, end wire.Ending) []byte {
	delta := jsonspan.SpanOf(s.delta).Get("delta")
	s.earlier.add(s.usage, delta)
	dst = s.AppendFrame(dst, "message_delta", jsonspan.Edit(s.delta,
		jsonspan.Set("type", jsonspan.Quote("message_delta")),
		jsonspan.Set("delta", jsonspan.Edit(delta.Raw, s.earlier.changes(delta, end)...)),
		jsonspan.Set("usage", s.earlier.usage(end))))
	return append(dst, s.last...)
}

func (s *stream) Fail(dst []byte, status int, body []byte) []byte {
	if c, ok := s.Framing.(chunks); ok {
		return c.Fail(dst, status, body)
	}
	return s.AppendFrame(dst, "error", body)
}
