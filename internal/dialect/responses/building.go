package responses

import (
	"bytes"
	"slices"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const (
	functionCall = "function_call"
	textDelta    = "response.output_text.delta"
)

// An identity is what an event says about which item it means. Compatible servers leave out, repeat or
// change each of these, so no one of them decides.
type identity struct {
	kind, id, callID, name string
	outputIndex            int // -1 if absent
}

func readIdentity(item jsonspan.Span, outputIndex int) identity {
	f := item.Fields()
	return identity{f.Get("type").String(), f.Get("id").String(), f.Get("call_id").String(), f.Get("name").String(), outputIndex}
}

// A building is an item whose events are still arriving.
type building struct {
	identity
	index      int // among the round's items
	start      []byte
	args, text jsonspan.Joined
	// opened is false while a call has no name.
	opened, closed bool
	// reindexed says that the item's frames differ in their output_index.
	reindexed bool
	// renamed says that the client knows the item by another id.
	renamed bool
}

// score rates how well an identity matches the item. It is 0 if they have nothing in common.
func (b *building) score(other identity) (score int) {
	if other.kind != b.kind {
		return 0
	}
	if other.callID != "" && other.callID == b.callID {
		score += 4
	}
	if other.id != "" && other.id == b.id {
		score += 2
	}
	if other.outputIndex >= 0 && other.outputIndex == b.outputIndex {
		score++
	}
	return score
}

// isRepeatedBy reports whether an event that adds or finishes an item is a duplicate of this item's.
func (b *building) isRepeatedBy(other identity) bool {
	if other.kind != b.kind || other.callID != b.callID || other.name != b.name {
		return false
	}
	if !wire.Guessable(b.callID) {
		return true
	}
	return other.id == b.id && other.outputIndex == b.outputIndex && (b.outputIndex >= 0 || !wire.Guessable(b.id))
}

// findItem returns the item that an identity matches best, or nil. Of equals, it is the first that is open.
func (s *stream) findItem(other identity) (best *building) {
	bestScore := 0
	for _, b := range s.items {
		score := b.score(other)
		if score == 0 && (b.closed || b.kind != other.kind || other.outputIndex >= 0 && b.outputIndex >= 0) {
			continue
		}
		if best == nil || score > bestScore || score == bestScore && best.closed {
			best, bestScore = b, score
		}
	}
	return best
}

// findItemOfDelta returns the item that an event inside one belongs to, or nil. Of equals, it is the last.
func (s *stream) findItemOfDelta(d *frameData) (best *building) {
	itemID := d.itemID.Bytes()
	bestScore := 0
	for _, b := range s.items {
		if isArgumentsEvent(d.name) && b.kind != functionCall || string(d.name) == textDelta && b.kind != "message" {
			continue
		}
		score := 0
		if len(itemID) > 0 && (string(itemID) == b.id || string(itemID) == b.callID) {
			score += 2
		}
		if d.index >= 0 && d.index == b.outputIndex {
			score++
		}
		if score == 0 && (b.closed || d.index >= 0 && b.outputIndex >= 0) {
			continue
		}
		if score >= bestScore {
			best, bestScore = b, score
		}
	}
	return best
}

func isArgumentsEvent(name []byte) bool { return string(name) == argsDelta || string(name) == argsDone }

func (s *stream) readDelta(events []wire.Event, frame []byte, d *frameData) []wire.Event {
	b := s.findItemOfDelta(d)
	if b == nil && string(d.name) == textDelta { // the server left out output_item.added
		item := jsonspan.Edit([]byte(`{"type":"message","role":"assistant","content":[]}`), jsonspan.Set("id", d.itemID.Raw))
		b = s.addItem(item, d.index)
		events = s.openItem(events, b, item, nil)
	}
	switch {
	case b == nil && !isArgumentsEvent(d.name):
		s.unwritten++
		return append(events, wire.Event{Frame: frame})
	case b == nil || !b.opened || b.closed: // the finished item says it all
		return append(events, wire.Event{Kind: wire.Pending})
	}
	b.reindexed = b.reindexed || d.index != b.outputIndex
	e := wire.Event{Kind: wire.Delta, Index: b.index, Frame: frame}
	switch string(d.name) {
	case argsDelta:
		b.args.Add(d.piece)
		e.Args = []byte(d.piece.String())
	case argsDone:
		e.Args = b.completeArguments(d.piece)
	case textDelta:
		b.text.Add(d.piece)
	}
	s.unwritten++
	return append(events, e)
}

// completeArguments takes a call's whole arguments, and returns the end of them that no delta had.
func (b *building) completeArguments(whole jsonspan.Span) []byte {
	rest, extends := bytes.CutPrefix(whole.Bytes(), jsonspan.SpanOf(b.args.JSON()).Bytes())
	if !extends || len(rest) == 0 {
		return nil
	}
	b.args = nil
	b.args.Add(whole)
	return bytes.Clone(rest)
}

func (s *stream) readItem(events []wire.Event, frame []byte, d *frameData) []wire.Event {
	item := bytes.Clone(d.item.Raw)
	other := readIdentity(d.item, d.index)
	adds := string(d.name) == itemAdded
	b := s.findItem(other)
	switch {
	case b != nil && !b.closed && !adds:
		b.reindexed = b.reindexed || d.index != b.outputIndex
		return s.closeItem(events, b, item, frame)
	case b != nil && b.isRepeatedBy(other):
		return append(events, wire.Event{Kind: wire.Drop, Echoes: s.req.Deferred})
	case !adds:
		return s.closeItem(events, s.addItem(item, d.index), item, frame)
	case other.kind == functionCall && other.name == "":
		s.addItem(item, d.index)
		return append(events, wire.Event{Kind: wire.Pending})
	}
	return s.openItem(events, s.addItem(item, d.index), item, frame)
}

func (s *stream) addItem(item []byte, outputIndex int) *building {
	b := &building{identity: readIdentity(jsonspan.SpanOf(item), outputIndex), index: len(s.items), start: item}
	s.items = append(s.items, b)
	return b
}

// openItem and closeItem take a nil frame for an event that upstream left out. An Open has no Args, since
// deltas may repeat those of output_item.added.
func (s *stream) openItem(events []wire.Event, b *building, item, frame []byte) []wire.Event {
	b.opened = true
	s.client.numbers.Observe(b.index, b.outputIndex)
	s.unwritten++
	return append(events, wire.Event{Kind: wire.Open, Index: b.index, Part: outputPart(jsonspan.SpanOf(item)), Frame: frame})
}

func (s *stream) closeItem(events []wire.Event, b *building, item, frame []byte) []wire.Event {
	if !b.opened {
		events = s.openItem(events, b, item, nil)
	}
	if b.kind == functionCall {
		item = b.fillArguments(item)
		if rest := b.completeArguments(jsonspan.SpanOf(item).Get("arguments")); len(rest) > 0 {
			events = append(events, wire.Event{Kind: wire.Delta, Index: b.index, Args: rest})
		}
	}
	finished := readIdentity(jsonspan.SpanOf(item), b.outputIndex)
	b.name, b.callID = finished.name, finished.callID
	b.closed = true
	s.unwritten++
	return append(events, wire.Event{Kind: wire.Close, Index: b.index, Part: outputPart(jsonspan.SpanOf(item)), Frame: frame})
}

// fillArguments returns a finished call with the arguments of its deltas, if it has none of its own.
func (b *building) fillArguments(item []byte) []byte {
	args := jsonspan.SpanOf(item).Get("arguments")
	if len(b.args) <= len(`"`) || args.IsObject() || args.String() != "" && args.String() != "{}" {
		return item
	}
	return jsonspan.Edit(item, jsonspan.Set("arguments", b.args.JSON()))
}

// assemble returns an item that was never finished, with what its deltas had.
func (b *building) assemble() []byte {
	if b.text == nil {
		return b.start
	}
	return jsonspan.Edit(b.start, jsonspan.Set("content", jsonspan.Array(renderOutputText(jsonspan.SpanOf(b.text.JSON()).String()))), openai.SetText("status", "completed"))
}

// closeItems closes what is open at the final event, from its output or else from the deltas, and adds
// the items that only the output has. A call that was cut off stays open.
func (s *stream) closeItems(events []wire.Event, output jsonspan.Span) []wire.Event {
	isNormal := s.outcome.Stop == wire.Normal
	streamed := slices.Clone(s.items)
	items := slices.Collect(output.Elements())
	for i, b := range pairItems(streamed, items) {
		item := jsonspan.SpanOf(bytes.Clone(items[i].Raw))
		kind := item.Get("type").String()
		switch {
		case !item.IsObject(), !isNormal && kind == functionCall:
		case b == nil && kind == "reasoning" && len(streamed) > 0: // it would follow the item that it must precede
		case b == nil:
			events = s.closeItem(events, s.addItem(item.Raw, -1), item.Raw, nil)
		case !b.closed:
			events = s.closeItem(events, b, item.Raw, nil)
		}
	}
	for _, b := range streamed {
		if !b.closed && (isNormal || b.kind == "message") {
			events = s.closeItem(events, b, b.assemble(), nil)
		}
	}
	return events
}

// pairItems returns the streamed item, or nil, for each item of the final output. Some gateways give the
// output new ids, so what no id pairs is paired by type, in order.
func pairItems(streamed []*building, output []jsonspan.Span) []*building {
	pairs := make([]*building, len(output))
	unpaired := slices.Clone(streamed)
	for _, minScore := range []int{1, 0} {
		for i, item := range output {
			if pairs[i] != nil {
				continue
			}
			other := readIdentity(item, -1)
			found := slices.IndexFunc(unpaired, func(b *building) bool { return b.kind == other.kind && b.score(other) >= minScore })
			if found >= 0 {
				pairs[i] = unpaired[found]
				unpaired = slices.Delete(unpaired, found, found+1)
			}
		}
	}
	return pairs
}
