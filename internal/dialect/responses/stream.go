package responses

import (
	"bytes"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const (
	itemAdded = "response.output_item.added"
	itemDone  = "response.output_item.done"
	argsDelta = "response.function_call_arguments.delta"
	argsDone  = "response.function_call_arguments.done"
)

type stream struct {
	wire.SSE
	scanner   jsonspan.FrameScanner
	req       *wire.Request
	created   []byte // the response as the client first saw it
	rounds    int
	reasoning int64 // tokens, in earlier rounds
	sequence  int   // upstream's number for the frame last read, or -1
	unwritten int   // events read for the client and not written
	client    client

	// The rest is about the current round.
	items   []*building
	outcome wire.Outcome
	end     []byte // the final event
	endName string
}

// Stream implements wire.Dialect.
func (Dialect) Stream(req *wire.Request) wire.Stream {
	return &stream{req: req, client: client{ids: itemIDs{}, output: map[int][]byte{}}}
}

func (s *stream) Begin() {
	s.reasoning += openai.ReasoningTokens(jsonspan.SpanOf(s.end).Get("response").Get("usage"))
	s.rounds++
	s.client.begin(s.rounds > 1)
	s.SSE, s.outcome, s.end, s.items = wire.SSE{}, wire.Outcome{}, nil, nil
}

func (s *stream) Outcome() wire.Outcome { return s.outcome }

// A frameData is the members of an event that matter.
type frameData struct {
	name                          []byte
	index                         int
	item, itemID, piece, response jsonspan.Span
	fails                         bool
}

func (s *stream) readData(name, data []byte) frameData {
	d := frameData{name: name, index: -1}
	s.sequence = -1
	for key, v := range s.scanner.SpanOf(data).Members() {
		switch string(key) {
		case "type":
			if v.IsString() {
				d.name = v.Raw[1 : len(v.Raw)-1]
			}
		case "sequence_number":
			s.sequence = v.Index()
		case "output_index":
			d.index = v.Index()
		case "item":
			d.item = v
		case "item_id":
			d.itemID = v
		case "delta", "arguments":
			d.piece = v
		case "response":
			d.response = v
		case "error":
			d.fails = v.Exists() && len(d.name) == 0
		}
	}
	return d
}

func (s *stream) Read(events []wire.Event, frame []byte) []wire.Event {
	if s.end != nil { // such as a gateway's [DONE]
		s.client.trailer = append(s.client.trailer, frame...)
		return append(events, wire.Event{Kind: wire.Stop, Frame: frame})
	}
	name, data := s.DecodeFrame(frame)
	d := s.readData(name, data)
	e := wire.Event{Frame: frame}
	switch string(d.name) {
	case "response.created", "response.queued", "response.in_progress":
		s.outcome.ID, e.Echoes = d.response.Get("id").String(), echoes(s.req, d.response)
		if s.created == nil {
			s.created = bytes.Clone(d.response.Raw)
		} else if s.rounds > 1 {
			return append(events, wire.Event{Kind: wire.Drop, Frame: frame})
		}
	case itemAdded, itemDone:
		if d.item.IsObject() {
			return s.readItem(events, frame, &d)
		}
	case "response.completed", "response.incomplete":
		s.end, s.endName, s.outcome = bytes.Clone(data), string(d.name), readOutcome(d.response)
		if s.endName == "response.incomplete" {
			s.outcome.Stop = wire.Interrupted
		}
		events = s.closeItems(events, d.response.Get("output"))
		return append(events, wire.Event{Kind: wire.Stop, Frame: frame, Echoes: echoes(s.req, d.response), Final: true})
	case "response.failed", "error":
		return append(events, s.failure(frame, data, &d))
	case "":
		if d.fails {
			return append(events, s.failure(frame, data, &d))
		}
	default:
		if d.index >= 0 || d.itemID.Exists() || d.piece.Exists() {
			return s.readDelta(events, frame, &d)
		}
	}
	s.unwritten++
	return append(events, e)
}

// End appends nothing, since the final event has closed the items.
func (*stream) End(events []wire.Event) []wire.Event { return events }

// failure returns the event for a provider's error, which must fit in with what the client has had.
func (s *stream) failure(frame, data []byte, d *frameData) wire.Event {
	if d.response.IsObject() {
		s.outcome = readOutcome(d.response)
		s.outcome.Stop = wire.Unfinished
	}
	if (s.client.spliced || s.unwritten > 0) && len(d.name) > 0 {
		var changes []jsonspan.Field
		if d.response.IsObject() {
			changes = append(changes, s.response(d.response))
		}
		frame = s.send(nil, string(d.name), data, changes...)
		s.client.failureCount++
	}
	return wire.Event{Kind: wire.Failure, Frame: frame, Final: string(d.name) == "response.failed"}
}
