package chat

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A callPiece is one element of a delta's tool_calls.
type callPiece struct {
	slot     int // upstream's index, or -1
	id, name string
	args     jsonspan.Span // a JSON string
	foreign  bool
	others   []jsonspan.Field
}

func readCallPiece(v jsonspan.Span) callPiece {
	p := callPiece{slot: -1}
	for key, member := range v.Members() {
		switch {
		case isEmpty(member):
		case string(key) == "index":
			p.slot = member.Index()
		case string(key) == "id":
			p.id = member.String()
		case string(key) == "function" || string(key) == "custom":
			p.foreign = string(key) == "custom"
			p.name = member.Get("name").String()
			p.args = member.Get("arguments", "input")
		default:
			p.others = append(p.others, jsonspan.Set(string(key), member.Raw))
		}
	}
	if p.args.IsObject() {
		p.args = jsonspan.SpanOf(jsonspan.Quote(string(p.args.Raw)))
	}
	return p
}

// startsObject reports whether the piece's arguments could be the first of a call.
func (p *callPiece) startsObject() bool {
	return bytes.HasPrefix(bytes.TrimSpace(p.args.Bytes()), []byte("{"))
}

// addCallPiece appends the events for a piece of a call. frame holds no other piece.
func (s *stream) addCallPiece(events []wire.Event, v jsonspan.Span, frame []byte) []wire.Event {
	p := readCallPiece(v)
	b := s.findCall(&p)
	switch {
	case b != nil && b.isRepeatedBy(&p):
		return append(events, wire.Event{Kind: wire.Drop, Echoes: s.req.Deferred})
	case b == nil || !b.isContinuedBy(&p):
		b = s.beginCall(&p, b)
	case b.closed: // only whitespace or a repeated name can follow complete arguments
		b.repeatsName = b.repeatsName || p.name != ""
		return append(events, wire.Event{Kind: wire.Pending})
	}
	events = s.openPendingCalls(events, b)
	b.addCall(&p)
	switch {
	case b.index >= 0:
		return append(events, wire.Event{Kind: wire.Delta, Index: b.index, Args: []byte(p.args.String()), Frame: frame})
	case !s.hasCompleteName(b):
		b.late = true
		return append(events, wire.Event{Kind: wire.Pending})
	}
	return s.openPart(events, b, frame)
}

// findCall returns the call that a piece most likely belongs to, or nil. Some servers give every call the
// same index, or none.
func (s *stream) findCall(p *callPiece) *building {
	var latest *building
	for _, b := range slices.Backward(s.calls) {
		if p.slot >= 0 && p.slot != b.slot {
			continue
		}
		if p.id == "" || p.id == b.id {
			return b
		}
		latest = cmp.Or(latest, b)
	}
	return latest
}

// beginCall starts the call whose first piece is p. previous is the call that had its index before, or nil.
func (s *stream) beginCall(p *callPiece, previous *building) *building {
	b := &building{key: "tool_calls", index: -1, slot: p.slot, head: []byte("{}")}
	if previous != nil && previous.repeatsName && p.name == "" && p.id == "" {
		b.name = previous.name
		b.late = true
	}
	s.calls = append(s.calls, b)
	return b
}

// isRepeatedBy reports whether a piece says a complete call again. Two equal calls without ids are two calls.
func (b *building) isRepeatedBy(p *callPiece) bool {
	isSameCall := p.id != "" && p.id == b.id || p.id == "" && p.name == "" && !b.repeatsName
	if !isSameCall || p.name != "" && p.name != b.name || !p.startsObject() || !b.whole() {
		return false
	}
	earlier, later := jsontext.Value(b.arguments()).Clone(), jsontext.Value(p.args.Bytes()).Clone()
	return earlier.Compact() == nil && later.Compact() == nil && bytes.Equal(earlier, later)
}

// isContinuedBy reports whether a piece is part of this call, not the start of the next.
func (b *building) isContinuedBy(p *callPiece) bool {
	isSameID := p.id == "" || b.id == "" || p.id == b.id
	switch {
	case b.name == "" && !b.foreign:
		return true
	case p.name == "" && isSameID:
		return !b.repeatsName || !p.startsObject()
	case p.name == "":
		return !b.whole()
	case !isSameID: // some servers make up an id for every chunk
		return p.name == b.name && !isEmpty(p.args) && !p.startsObject()
	case b.index < 0:
		return true
	case p.name != b.name:
		return b.hasArguments() && !b.whole()
	}
	return !p.startsObject() || !b.whole()
}

func (b *building) addCall(p *callPiece) {
	b.id = cmp.Or(b.id, p.id)
	b.foreign = b.foreign || p.foreign
	if len(p.others) > 0 {
		b.head = jsonspan.Edit(b.head, p.others...)
	}
	switch {
	case b.index >= 0:
		b.repeatsName = b.repeatsName || p.name != "" && isEmpty(p.args) && b.whole()
	case strings.HasPrefix(p.name, b.name): // the first fragment, or the name so far
		b.name = p.name
	default:
		b.name += p.name
	}
	if string(b.text) == `"{}` && p.startsObject() { // a placeholder for the arguments
		b.text = nil
	}
	b.text.Add(p.args)
}

// hasCompleteName reports whether no further fragment of a call's name is to be expected.
func (s *stream) hasCompleteName(b *building) bool {
	if b.name == "" || b.foreign {
		return b.foreign
	}
	var isKnown, isPrefix bool
	compare := func(name string) {
		isKnown = isKnown || name == b.name
		isPrefix = isPrefix || name != b.name && strings.HasPrefix(name, b.name)
	}
	for _, name := range s.req.ProxyToolNames {
		compare(name)
	}
	if catalog := s.req.Catalog; catalog != nil {
		for i := range catalog.Tools {
			compare(catalog.Tools[i].Name)
		}
	}
	if b.hasArguments() {
		return isKnown || !isPrefix || b.whole()
	}
	return isKnown && !isPrefix
}

// openPendingCalls opens the named calls other than current that wait for more of their names.
func (s *stream) openPendingCalls(events []wire.Event, current *building) []wire.Event {
	for _, b := range s.calls {
		if b != current && b.index < 0 && b.name != "" {
			events = s.openPart(events, b, nil)
		}
	}
	return events
}

func (b *building) hasArguments() bool { return len(b.text) > len(`"`) }

func (b *building) arguments() []byte { return wire.Part{Body: b.text.JSON()}.Call().Args }

// whole reports whether a call's arguments are a complete object.
func (b *building) whole() bool {
	if !bytes.HasSuffix(bytes.TrimRight(b.text, ` \nrt`), []byte("}")) { // whitespace is escaped here
		return false
	}
	_, err := jsonspan.Parse(b.arguments())
	return err == nil
}
