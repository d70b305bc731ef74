package messages

import (
	"bytes"
	"maps"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A building is a block whose deltas are still arriving.
type building struct {
	start     []byte
	strings   map[string]*jsonspan.Joined
	input     []byte
	citations [][]byte
	stop      []byte // a content_block_stop frame that came before the input was complete
	closed    bool
}

// add takes a delta, and returns its piece of a call's arguments.
func (b *building) add(delta jsonspan.Span) (args []byte) {
	for key, v := range delta.Members() {
		switch string(key) {
		case "type":
		case "partial_json":
			args = []byte(v.String())
			if len(args) > 0 && string(b.input) == "{}" { // a placeholder, which the SDKs replace too
				b.input = nil
			}
			b.input = append(b.input, args...)
		case "citation":
			b.citations = append(b.citations, bytes.Clone(v.Raw))
		default: // text, thinking, signature and a compaction's content extend the member of that name
			joined := b.strings[string(key)]
			if joined == nil {
				joined = new(jsonspan.Joined)
				joined.Add(jsonspan.SpanOf(b.start).Get(string(key)))
				b.strings[string(key)] = joined
			}
			joined.Add(v)
		}
	}
	return args
}

func (b *building) part() wire.Part {
	var changes []jsonspan.Field
	for _, key := range slices.Sorted(maps.Keys(b.strings)) {
		if text := b.strings[key].JSON(); text != nil {
			changes = append(changes, jsonspan.Set(key, text))
		}
	}
	if len(b.input) > 0 {
		changes = append(changes, jsonspan.Set("input", wire.Arguments(b.input)))
	}
	if len(b.citations) > 0 {
		changes = append(changes, jsonspan.Set("citations", jsonspan.Array(b.citations...)))
	}
	return readBlock(jsonspan.SpanOf(jsonspan.Edit(b.start, changes...)))
}
