package gemini

import (
	"bytes"
	"net/url"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// In a stream, the Frame of a part's event is a chunk that holds its piece alone, or nil.
type stream struct {
	framing
	scanner    jsonspan.FrameScanner
	thoughts   int64 // the thought tokens of earlier rounds
	spoke, gap bool  // the client has had text; it had it before this round, and none since
	round
}

type round struct {
	id    string
	usage []byte
	last  response // the last chunk with a finishReason
	ended bool
	// hasUnfinished says that a chunk without a finishReason had parts, and continued that parts followed one.
	hasUnfinished, continued bool
	next                     int // the index of the next part

	// The open part is a run of plain text, or a call whose arguments are streamed.
	run     wire.Kind
	text    jsonspan.Joined
	partial *partialCall
}

// Stream implements wire.Dialect.
func (Dialect) Stream(req *wire.Request) wire.Stream {
	query, _ := url.ParseQuery(req.RawQuery) // the valid parameters are kept
	return &stream{array: query.Get("alt") != "sse" && query.Get("$alt") != "sse"}
}

func (s *stream) Begin() {
	s.thoughts += thoughtsIn(jsonspan.SpanOf(s.usage))
	s.gap, s.cutter, s.round = s.spoke, cutter{}, round{}
}

func (s *stream) Outcome() wire.Outcome {
	o := wire.Outcome{ID: s.id, Resumes: s.last.resumes(), Usage: readUsage(jsonspan.SpanOf(s.usage))}
	if s.ended {
		o.Stop = s.last.stop()
	}
	return o
}

func (s *stream) Read(events []wire.Event, frame []byte) []wire.Event {
	data := s.open(frame)
	r, before := readResponse(s.scanner.SpanOf(data)), len(events)
	if r.failure.Exists() {
		ending := s.framing // a copy, as the engine may not send it
		return append(events, wire.Event{Kind: wire.Failure, Frame: ending.Fail(nil, 0, data)})
	}
	if s.id == "" {
		s.id = r.id.String()
	}
	hasUsage := bytes.Contains(r.usage.Raw, []byte("ount")) // Vertex sends early ones without a count
	if hasUsage {
		s.usage = append(s.usage[:0], r.usage.Raw...)
	}
	stop := r.stop()
	var held jsonspan.Span
	alone := true
	for part := range r.parts.Elements() {
		if held.Exists() {
			events, alone = s.readPart(events, held, r.bare(held)), false
		}
		held = part
	}
	switch { // what the chunk says beside its parts goes with the last of them, or with the round's end
	case !held.Exists():
	case stop != wire.Unfinished:
		events = s.readPart(events, held, r.bare(held))
	case alone:
		events = s.readPart(events, held, data)
	default:
		events = s.readPart(events, held, r.with(jsonspan.Array(held.Raw)))
	}
	if len(events) > before {
		s.hasUnfinished = s.hasUnfinished || stop == wire.Unfinished
		s.continued = s.continued || s.last.whole.Exists()
	}
	switch {
	case s.array && string(data) == "]":
		return append(s.End(events), wire.Event{Kind: wire.Stop, Final: true})
	case stop != wire.Unfinished:
		s.last = readResponse(jsonspan.SpanOf(bytes.Clone(data)))
	case len(events) > before:
		return events
	case !s.last.whole.Exists():
		return append(events, wire.Event{Frame: data})
	default:
		s.extendLast(&r)
	}
	return append(events, wire.Event{Kind: wire.Stop, Final: hasUsage && !s.array && s.trustsFinish()})
}

// trustsFinish reports whether a finishReason can stand for the terminator that server-sent events lack.
// Some servers put one in every chunk of text, and taking that for the end would truncate the response.
func (s *stream) trustsFinish() bool {
	return !s.continued && (s.hasUnfinished || s.run == wire.Other)
}

// extendLast adds to the finishing chunk what a later one says of the candidate, such as its grounding.
func (s *stream) extendLast(later *response) {
	members := slices.DeleteFunc(later.candidate.Fields(), func(f jsonspan.Field) bool { return s.last.candidate.Get(f.Key).Exists() })
	if len(members) > 0 {
		s.last = readResponse(jsonspan.SpanOf(s.last.with(noParts, members...)))
	}
}

func (s *stream) End(events []wire.Event) []wire.Event {
	if s.ended || !s.last.whole.Exists() {
		return events
	}
	s.ended = true
	if s.last.stop() == wire.Normal || s.partial == nil {
		events = s.close(events, nil)
	}
	return append(events, wire.Event{Kind: wire.Stop})
}

// bare returns a chunk with this part, and of the rest only what identifies the response.
func (r *response) bare(part jsonspan.Span) []byte {
	content := jsonspan.Edit([]byte(`{"role":"model"}`), jsonspan.Set("parts", jsonspan.Array(part.Raw)))
	candidate := jsonspan.Edit(jsonspan.Wrap("content", content), jsonspan.Set("index", r.candidate.Get("index").Raw))
	return jsonspan.Edit(r.whole.Raw, jsonspan.Set("candidates", jsonspan.Array(candidate)), jsonspan.Delete("usageMetadata"), jsonspan.Delete("usage_metadata"))
}

func (s *stream) readPart(events []wire.Event, v jsonspan.Span, chunk []byte) []wire.Event {
	p, plain := readPart(v)
	e := wire.Event{Kind: wire.Delta, Index: s.next - 1, Frame: chunk}
	switch {
	case plain && len(p.Body) == 2: // empty text is no part: Vertex refuses it in a request
		return events
	case plain && p.Kind == s.run:
		s.text.Add(jsonspan.Span{Raw: p.Body})
		return append(events, e)
	case s.partial != nil && p.Kind == wire.Other && p.Name == callPiece:
		if s.partial.add(v) {
			return append(events, e)
		}
		return s.close(events, chunk)
	}
	events = s.close(events, nil)
	p = p.Clone()
	e.Kind, e.Index, e.Part = wire.Open, s.next, p
	s.next++
	switch {
	case plain:
		s.run, s.text = p.Kind, s.text[:0]
		s.text.Add(jsonspan.Span{Raw: p.Body})
		return append(events, e)
	case p.Kind == wire.CallPart && v.Get("functionCall", "function_call").Get("willContinue", "will_continue", "partialArgs", "partial_args").Exists():
		if s.partial = new(partialCall); s.partial.add(v) {
			return append(events, e)
		}
		e.Frame = nil
		return s.close(append(events, e), chunk)
	case p.Kind == wire.CallPart:
		e.Args, e.Frame = arguments(p), nil
		return append(events, e, wire.Event{Kind: wire.Close, Index: e.Index, Part: p, Frame: chunk})
	}
	return append(events, e, wire.Event{Kind: wire.Close, Index: e.Index, Part: p})
}

func arguments(call wire.Part) []byte {
	if len(call.Body) == 0 {
		return []byte("{}")
	}
	return call.Call().Args
}

// close ends the open part, if there is one.
func (s *stream) close(events []wire.Event, chunk []byte) []wire.Event {
	e := wire.Event{Kind: wire.Close, Index: s.next - 1, Frame: chunk}
	switch {
	case s.partial != nil: // the pieces are not JSON text, so the arguments come at once
		e.Part = s.partial.whole()
		events = append(events, wire.Event{Kind: wire.Delta, Index: e.Index, Args: arguments(e.Part)})
	case s.run == wire.Reasoning:
		e.Part = partOf(jsonspan.Edit(jsonspan.Wrap("text", s.text.JSON()), jsonspan.Set("thought", []byte("true"))))
	case s.run == wire.TextPart:
		e.Part = partOf(jsonspan.Wrap("text", s.text.JSON()))
	default:
		return events
	}
	s.run, s.partial = wire.Other, nil
	return append(events, e)
}

func (s *stream) Write(dst []byte, e *wire.Event, as *wire.Call) []byte {
	chunk := e.Frame
	holding := func(parts ...wire.Part) []byte {
		r := readResponse(jsonspan.SpanOf(e.Frame))
		return r.with(wire.RawParts(parts))
	}
	switch {
	case as != nil && e.Kind != wire.Close: // a call goes out whole
		return dst
	case as != nil:
		chunk = holding(Dialect{}.RewriteCall(e.Part, *as))
	case e.Kind == wire.Open && speaks(e.Part):
		if s.gap {
			chunk = holding(afterBlankLine(e.Part)...)
		}
		s.spoke, s.gap = true, false
	case len(chunk) == 0 && e.Kind == wire.Pass:
		return s.KeepAlive(dst)
	case len(chunk) == 0:
		return dst
	}
	return s.seal(dst, chunk)
}

func (s *stream) WriteText(dst []byte, text string) ([]byte, wire.Part) {
	part := Dialect{}.AssistantText(text)
	written := part
	if s.spoke {
		written = afterBlankLine(part)[0]
	}
	return s.seal(dst, s.last.bare(jsonspan.SpanOf(written.Raw))), part
}

func (s *stream) Finish(dst []byte, end wire.Ending) []byte {
	last := s.last
	last.usage = jsonspan.SpanOf(s.usage)
	return s.end(s.seal(dst, last.final(noParts, s.thoughts+thoughtsIn(last.usage), end)))
}
