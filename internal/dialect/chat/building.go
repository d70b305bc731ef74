package chat

import (
	"bytes"
	"slices"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A building is a part whose pieces are still arriving.
type building struct {
	key   string // the member of the message that it belongs in
	index int    // among the round's parts; -1 until it opens
	// head is a call or a reasoning entry with the members seen so far, or the value of an unknown member.
	head   []byte
	text   jsonspan.Joined
	closed bool

	id, name string // a call's, or the index and type of a reasoning entry
	slot     int    // upstream's index of a call
	foreign  bool
	// late says that a call's Open stands for several pieces, so none of their frames can be reused.
	late bool
	// repeatsName says that the name came again after complete arguments, which may announce another call.
	repeatsName bool
}

// add appends the events for a piece. frame holds no other piece.
func (s *stream) add(events []wire.Event, p piece, frame []byte) []wire.Event {
	switch p.key {
	case "annotations":
		return append(s.openPendingCalls(events, nil), wire.Event{Kind: wire.Pass, Frame: frame})
	case "tool_calls":
		return s.addCallPiece(events, p.value, frame)
	}
	events = s.openPendingCalls(events, nil)
	var b *building
	if p.element {
		b, events = s.entryOf(events, p)
		b.addEntry(p.value)
	} else {
		if b = s.find(p.key); b == nil {
			b = &building{key: p.key, index: -1}
		}
		b.addValue(p.value)
	}
	if b.index < 0 {
		return s.openPart(events, b, frame)
	}
	return append(events, wire.Event{Kind: wire.Delta, Index: b.index, Frame: frame})
}

func (s *stream) openPart(events []wire.Event, b *building, frame []byte) []wire.Event {
	e := wire.Event{Kind: wire.Open, Index: len(s.parts), Part: b.part(), Frame: frame}
	if e.Part.Kind == wire.TextPart || e.Part.Kind == wire.CallPart {
		events = s.closeParts(events, false)
	}
	if e.Part.Kind == wire.CallPart {
		e.Args = b.arguments()
		s.client.calls.Observe(e.Index, b.slot)
	}
	b.index = e.Index
	s.parts = append(s.parts, b)
	s.open = append(s.open, b)
	return append(events, e)
}

func (s *stream) find(key string) *building {
	for _, b := range s.open {
		if b.key == key {
			return b
		}
	}
	return nil
}

// closeParts closes the open parts. Calls may be interleaved or cut off, so unless the round has ended
// normally, one stays open until its arguments are whole.
func (s *stream) closeParts(events []wire.Event, all bool) []wire.Event {
	s.open = slices.DeleteFunc(s.open, func(b *building) bool {
		if b.closed = all || b.key != "tool_calls" || b.whole(); b.closed {
			events = append(events, wire.Event{Kind: wire.Close, Index: b.index, Part: b.part()})
		}
		return b.closed
	})
	return events
}

// entryOf returns the reasoning entry that a piece belongs to. A signature ends an entry.
func (s *stream) entryOf(events []wire.Event, p piece) (*building, []wire.Event) {
	index, kind := string(p.value.Get("index").Raw), p.value.Get("type").String()
	if b := s.find(p.key); b != nil {
		if b.id == index && b.name == kind && readEntry(p.key, jsonspan.SpanOf(b.head)).Sig == (wire.Key{}) {
			return b, events
		}
		s.open = slices.DeleteFunc(s.open, func(open *building) bool { return open == b })
		events = append(events, wire.Event{Kind: wire.Close, Index: b.index, Part: b.part()})
	}
	return &building{key: p.key, index: -1, id: index, name: kind, head: bytes.Clone(p.value.Raw)}, events
}

func (b *building) addEntry(v jsonspan.Span) {
	for key, member := range v.Members() {
		if slices.Contains(textKeys, string(key)) && member.IsString() {
			b.text.Add(member)
			if jsonspan.SpanOf(b.head).Get(textKeys...).IsString() {
				continue
			}
		}
		if !isEmpty(member) && !bytes.Equal(jsonspan.SpanOf(b.head).Get(string(key)).Raw, member.Raw) {
			b.head = jsonspan.Edit(b.head, jsonspan.Set(string(key), member.Raw))
		}
	}
}

func (b *building) addValue(v jsonspan.Span) {
	switch {
	case !v.IsString() && !isUnknown(b.key):
		b.text.Add(jsonspan.Span{Raw: jsonspan.Quote(wire.Text(v.Raw))})
	case !v.IsString():
		b.head = bytes.Clone(v.Raw)
	case !isUnknown(b.key) || !bytes.Equal(b.text, v.Raw[:len(v.Raw)-1]): // a label is repeated, not continued
		b.text.Add(v)
	}
}

// part returns the part so far, in bytes of its own.
func (b *building) part() wire.Part {
	text := b.text.JSON()
	switch {
	case b.key == "tool_calls":
		kind, argsKey := "function", "arguments"
		if b.foreign {
			kind, argsKey = "custom", "input"
		}
		target := jsonspan.Edit(nil, openai.SetText("name", b.name), jsonspan.Set(argsKey, concat([]byte(`""`), text)))
		call := jsonspan.Edit(nil, openai.SetText("id", b.id), openai.SetText("type", kind), jsonspan.Set(kind, target))
		return readCall(jsonspan.SpanOf(jsonspan.Edit(call, jsonspan.SpanOf(b.head).Fields()...)))
	case slices.Contains(reasoningLists, b.key):
		entry := b.head
		if text != nil {
			entry = jsonspan.Edit(entry, jsonspan.Set(jsonspan.SpanOf(entry).Fields().Find(textKeys...).Key, text))
		}
		return readEntry(b.key, jsonspan.SpanOf(entry))
	case text == nil:
		return memberPart(b.key, b.head)
	}
	return memberPart(b.key, text)
}
