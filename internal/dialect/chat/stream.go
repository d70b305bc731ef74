package chat

import (
	"bytes"
	"slices"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const done = "[DONE]"

type stream struct {
	wire.SSE
	scanner   jsonspan.FrameScanner
	req       *wire.Request
	usageOurs bool   // the client did not ask for usage
	head      []byte // the first chunk that has an id, less its choices
	rounds    int
	reasoning int64 // tokens, in earlier rounds
	pieces    []piece
	client    client

	// The rest is about the current round.
	id     string
	parts  []*building
	open   []*building
	calls  []*building // with those that have not opened
	usage  []byte
	finish []byte   // the last chunk with a finish_reason, unless the model continued after it
	after  [][]byte // the chunks that follow it
	ended  bool
}

// A piece is what one delta holds for one part: a member's value, or an element of it.
type piece struct {
	key     string
	value   jsonspan.Span
	element bool
}

// Stream implements wire.Dialect.
func (Dialect) Stream(req *wire.Request) wire.Stream {
	return &stream{req: req, usageOurs: !asksForUsage(req)}
}

func (s *stream) Begin() {
	s.rounds++
	s.reasoning += openai.ReasoningTokens(jsonspan.SpanOf(s.usage))
	s.client.begin()
	s.calls = nil
	s.SSE, s.id, s.ended = wire.SSE{}, "", false
	s.parts, s.open, s.usage, s.finish, s.after = nil, nil, nil, nil, nil
}

func (s *stream) Outcome() wire.Outcome {
	o := wire.Outcome{ID: s.id, Usage: openai.ReadUsage(jsonspan.SpanOf(s.usage))}
	if s.ended {
		o.Stop = stopReason(firstChoice(jsonspan.SpanOf(s.finish)))
	}
	return o
}

// A chunk is the members of a frame that matter.
type chunk struct {
	whole, choice, delta, usage jsonspan.Span
	nestedUsage                 jsonspan.Span // see findUsage
	finishes, fails, others     bool          // others: it speaks of further choices
}

func (s *stream) readChunk(data []byte) (c chunk) {
	c.whole = s.scanner.SpanOf(data)
	for key, v := range c.whole.Members() {
		switch string(key) {
		case "id":
			if s.id == "" {
				s.id = v.String()
			}
		case "usage":
			c.usage = v
		case groqKey:
			c.nestedUsage = v.Get("usage")
		case "error":
			c.fails = v.Exists()
		case "choices":
			for choice := range v.Elements() {
				c.others = c.others || c.choice.Exists()
				c.choice = choice
			}
		}
	}
	for key, v := range c.choice.Members() {
		switch string(key) {
		case "index":
			c.others = c.others || v.Index() > 0
		case "usage":
			c.nestedUsage = v
		case "delta":
			c.delta = v
		case "finish_reason":
			c.finishes = !isEmpty(v)
		}
	}
	return c
}

func (s *stream) Read(events []wire.Event, frame []byte) []wire.Event {
	_, data := s.DecodeFrame(frame)
	if s.ended {
		return append(events, wire.Event{Kind: wire.Stop, Frame: frame})
	}
	if string(data) == done {
		if s.finish != nil || len(s.parts)+len(s.calls) > 0 {
			events = s.endRound(events)
		}
		return append(events, wire.Event{Kind: wire.Stop, Frame: frame, Final: true})
	}
	c := s.readChunk(data)
	if c.usage.IsObject() || c.nestedUsage.IsObject() {
		s.keepUsage(findUsage(c.whole))
	}
	if s.head == nil && s.id != "" {
		s.head = jsonspan.Edit(data, jsonspan.Set("choices", []byte("[]")), jsonspan.Delete("usage"), jsonspan.Delete(groqKey), jsonspan.Delete("obfuscation"))
	}
	e := wire.Event{Frame: frame}
	switch {
	case c.fails:
		e.Kind = wire.Failure
	case c.others || !c.whole.IsObject():
	case !c.choice.Exists() && c.usage.IsObject() && s.usageOurs && !c.usage.Get("cost").Exists():
		e.Kind, e.Extra = wire.Drop, true // OpenRouter, which adds the cost, sends usage unasked
	default:
		return s.readDelta(events, frame, &c)
	}
	return append(events, e)
}

// keepUsage replaces the round's usage, except by zeros: some servers put those in every other chunk.
func (s *stream) keepUsage(usage jsonspan.Span) {
	if s.usage == nil || bytes.ContainsAny(usage.Raw, "123456789") {
		s.usage = append(s.usage[:0], usage.Raw...)
	}
}

func (s *stream) End(events []wire.Event) []wire.Event {
	if s.ended || s.finish == nil {
		return events
	}
	return append(s.endRound(events), wire.Event{Kind: wire.Stop})
}

func (s *stream) endRound(events []wire.Event) []wire.Event {
	s.ended = true
	return s.closeParts(s.openPendingCalls(events, nil), s.Outcome().Stop == wire.Normal)
}

func (s *stream) readDelta(events []wire.Event, frame []byte, c *chunk) []wire.Event {
	s.split(c.delta)
	from := len(events)
	for i, p := range s.pieces {
		own := frame
		if len(s.pieces) > 1 || c.finishes {
			own = s.alone(c, i)
		}
		events = s.add(events, p, own)
	}
	if s.finish != nil && slices.ContainsFunc(events[from:], opensCall) {
		s.finish = nil // some servers give a finish_reason with every call
	}
	e := wire.Event{Frame: frame}
	switch {
	case c.finishes:
		e.Kind = wire.Stop
		s.finish = bytes.Clone(c.whole.Raw)
	case len(events) > from:
		return events
	case s.finish != nil || !c.choice.Exists() && c.usage.IsObject():
		e.Kind, s.after = wire.Stop, append(s.after, bytes.Clone(c.whole.Raw))
	}
	return append(events, e)
}

func opensCall(e wire.Event) bool { return e.Kind == wire.Open && e.Part.Kind == wire.CallPart }

// split finds the pieces of a delta, in the order of readAssistant.
func (s *stream) split(delta jsonspan.Span) {
	s.pieces = s.pieces[:0]
	for name, v := range delta.Members() {
		key := memberName(name)
		switch {
		case key == "role":
		case key == "tool_calls" || slices.Contains(reasoningLists, key):
			for element := range v.Elements() {
				if element.IsObject() {
					s.pieces = append(s.pieces, piece{key, element, true})
				}
			}
		case !isEmpty(v), key == "reasoning_content" && v.IsString() && len(s.parts) == 0: // DeepSeek wants even that back
			s.pieces = append(s.pieces, piece{key, v, false})
		}
	}
	slices.SortStableFunc(s.pieces, func(a, b piece) int { return rank(a.key) - rank(b.key) })
}

var members = slices.Concat(reasoningTexts, reasoningLists, []string{"content", "tool_calls", "role", "refusal", "annotations"})

// memberName returns name as a string, without allocating for the usual ones.
func memberName(name []byte) string {
	for _, key := range members {
		if key == string(name) {
			return key
		}
	}
	return string(name)
}

func rank(key string) int { return slices.Index(members, key) }

// alone returns a frame with only the i-th piece of a chunk. The first keeps what belongs to no part.
func (s *stream) alone(c *chunk, i int) []byte {
	var delta []jsonspan.Field
	choice := []jsonspan.Field{jsonspan.Set("finish_reason", null), jsonspan.Delete("native_finish_reason"), jsonspan.Delete("usage")}
	if i == 0 {
		delta = append(delta, jsonspan.Set("role", c.delta.Get("role").Raw))
	} else {
		choice = append(choice, jsonspan.Delete("logprobs"))
	}
	p := s.pieces[i]
	value := p.value.Raw
	if p.element {
		value = jsonspan.Array(value)
	}
	choice = append(choice, jsonspan.Set("delta", jsonspan.Edit(nil, append(delta, jsonspan.Set(p.key, value))...)))
	return s.AppendFrame(nil, "", jsonspan.Edit(c.whole.Raw, jsonspan.Set("choices", jsonspan.Array(jsonspan.Edit(c.choice.Raw, choice...))), jsonspan.Delete("usage"), jsonspan.Delete(groqKey)))
}
