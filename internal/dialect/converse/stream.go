package converse

import (
	"bytes"
	"maps"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const (
	blockStart = "contentBlockStart"
	blockDelta = "contentBlockDelta"
	blockStop  = "contentBlockStop"
	blockIndex = "contentBlockIndex"
)

type stream struct {
	wire.EventStream
	scanner jsonspan.FrameScanner
	numbers wire.Numbering
	started bool // the client has had its messageStart

	// The rest is about the current round.
	blocks         map[int]*building
	stop, metadata jsonspan.Span // the payloads of those events
}

// Stream implements wire.Dialect.
func (Dialect) Stream(*wire.Request) wire.Stream { return &stream{blocks: map[int]*building{}} }

func (s *stream) Begin() {
	s.stop, s.metadata = jsonspan.Span{}, jsonspan.Span{}
	clear(s.blocks)
	s.numbers.Begin()
}

func (s *stream) Outcome() wire.Outcome {
	return wire.Outcome{Stop: stopOf(s.stop.Get("stopReason")), Usage: readUsage(s.metadata.Get("usage"))}
}

func (s *stream) Read(events []wire.Event, frame []byte) []wire.Event {
	name, data := s.DecodeFrame(frame)
	kind := wire.Pass
	switch string(name) {
	case blockStart, blockDelta, blockStop:
		return s.readBlock(events, string(name) == blockStop, s.scanner.SpanOf(data), frame)
	case "messageStart":
		if s.started {
			kind = wire.Drop
		}
		s.started = true
	case "messageStop":
		kind, s.stop = wire.Stop, jsonspan.SpanOf(bytes.Clone(data))
		if stopOf(s.stop.Get("stopReason")) == wire.Normal {
			for _, index := range slices.Sorted(maps.Keys(s.blocks)) {
				events = s.close(events, index, nil)
			}
		}
	case "metadata":
		kind, s.metadata = wire.Stop, jsonspan.SpanOf(bytes.Clone(data))
	default:
		if bytes.HasPrefix(name, []byte(wire.Exception)) {
			kind = wire.Failure
		}
	}
	final := kind == wire.Stop && s.stop.Exists() && s.metadata.Exists()
	return append(events, wire.Event{Kind: kind, Frame: frame, Final: final})
}

// End appends nothing, since messageStop has closed the blocks.
func (*stream) End(events []wire.Event) []wire.Event { return events }

// readBlock reads an event of a block. Text and reasoning have no contentBlockStart, so whichever event
// comes first opens the block.
func (s *stream) readBlock(events []wire.Event, stop bool, payload jsonspan.Span, frame []byte) []wire.Event {
	var start, delta jsonspan.Span
	e := wire.Event{Kind: wire.Delta, Frame: frame}
	for key, v := range payload.Members() {
		switch string(key) {
		case blockIndex:
			e.Index = v.Index()
		case "start":
			start = v
		case "delta":
			delta = v
		}
	}
	b := s.blocks[e.Index]
	if b == nil {
		kind, v := member(start)
		if len(kind) == 0 {
			kind, _ = member(delta)
		}
		b = &building{kind: string(kind), start: bytes.Clone(v.Raw)}
		s.blocks[e.Index] = b
		s.numbers.Observe(e.Index, e.Index)
		e.Kind, e.Part = wire.Open, b.part()
	}
	if !stop {
		e.Args = b.add(delta)
		return append(events, e)
	}
	if e.Kind == wire.Open {
		e.Frame = nil
		events = append(events, e)
	}
	return s.close(events, e.Index, frame)
}

func (s *stream) close(events []wire.Event, index int, frame []byte) []wire.Event {
	defer delete(s.blocks, index)
	return append(events, wire.Event{Kind: wire.Close, Index: index, Part: s.blocks[index].part(), Frame: frame})
}

func (s *stream) Write(dst []byte, e *wire.Event, as *wire.Call) []byte {
	if e.Kind == wire.Pass {
		return append(dst, e.Frame...)
	}
	at := s.numbers.Of(e.Index, as != nil)
	var name, data []byte
	switch {
	case as != nil && e.Kind == wire.Open:
		_, call := member(jsonspan.SpanOf(Dialect{}.RewriteCall(e.Part, wire.Call{ID: as.ID, Name: as.Name}).Raw))
		name, data = []byte(blockStart), jsonspan.Wrap("start", jsonspan.Wrap("toolUse", jsonspan.Edit(call.Raw, jsonspan.Delete("input"))))
	case as != nil && e.Kind == wire.Delta:
		name, data = []byte(blockDelta), jsonspan.Wrap("delta", jsonspan.Wrap("toolUse", jsonspan.Wrap("input", jsonspan.Quote(string(e.Args)))))
	case len(e.Frame) == 0 && e.Kind == wire.Close:
		name = []byte(blockStop)
	case len(e.Frame) == 0 || at == e.Index:
		return append(dst, e.Frame...)
	default:
		name, data = s.DecodeFrame(e.Frame)
	}
	return s.AppendFrame(dst, string(name), jsonspan.Edit(data, jsonspan.Set(blockIndex, jsonspan.Number(at))))
}

func (s *stream) WriteText(dst []byte, text string) ([]byte, wire.Part) {
	part := Dialect{}.AssistantText(text)
	index := jsonspan.Wrap(blockIndex, jsonspan.Number(s.numbers.Allocate()))
	dst = s.AppendFrame(dst, blockDelta, jsonspan.Edit(index, jsonspan.Set("delta", part.Raw)))
	return s.AppendFrame(dst, blockStop, index), part
}

// KeepAlive appends nothing: Converse has no such event, and the SDK hands an unknown one to its caller.
func (*stream) KeepAlive(dst []byte) []byte { return dst }

func (s *stream) Finish(dst []byte, end wire.Ending) []byte {
	dst = s.AppendFrame(dst, "messageStop", jsonspan.Edit(s.stop.Raw, finalStop(s.stop, end)))
	if s.metadata.Exists() {
		dst = s.AppendFrame(dst, "metadata", jsonspan.Edit(s.metadata.Raw, finalUsage(s.metadata, end)))
	}
	return dst
}
