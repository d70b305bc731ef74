package converse

import (
	"bytes"
	"encoding/base64"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A building is a block whose deltas are still arriving.
type building struct {
	kind            string // the member of the block's union
	start           []byte // that member's value in contentBlockStart
	text, signature jsonspan.Joined
	data            []byte   // a call's arguments, redacted reasoning or an image
	items           [][]byte // citations, or a server tool's result
}

// add takes a delta, and returns its piece of a call's arguments.
func (b *building) add(delta jsonspan.Span) (args []byte) {
	for key, v := range delta.Members() {
		switch string(key) {
		case "text":
			b.text.Add(v)
		case "signature":
			b.signature.Add(v)
		case "input":
			args = []byte(v.String())
			b.data = append(b.data, args...)
		case "redactedContent", "bytes":
			b.data, _ = base64.StdEncoding.AppendDecode(b.data, []byte(v.String())) // the client's SDK reports bad base64
		case "toolUse", "reasoningContent", "image", "source":
			args = b.add(v)
		case "citation":
			b.items = append(b.items, bytes.Clone(v.Raw))
		case "toolResult":
			for item := range v.Elements() {
				b.items = append(b.items, bytes.Clone(item.Raw))
			}
		default:
			if string(key) == b.kind && v.IsObject() { // a block of a kind that we do not know
				b.start = jsonspan.Edit(b.start, v.Fields()...)
			}
		}
	}
	return args
}

// part returns the block so far, as a request would carry it.
func (b *building) part() wire.Part {
	kind, value := b.kind, b.text.JSON()
	if value == nil {
		value = []byte(`""`)
	}
	switch kind {
	case "", "text", "citation":
		if kind = "text"; len(b.items) > 0 {
			kind = "citationsContent"
			value = jsonspan.Edit(jsonspan.Wrap("content", jsonspan.Array(jsonspan.Wrap("text", value))), jsonspan.Set("citations", jsonspan.Array(b.items...)))
		}
	case "reasoningContent":
		if len(b.data) > 0 {
			value = jsonspan.Wrap("redactedContent", jsonspan.JSON(b.data))
		} else {
			value = jsonspan.Wrap("reasoningText", jsonspan.Edit(jsonspan.Wrap("text", value), jsonspan.Set("signature", b.signature.JSON())))
		}
	case "toolUse":
		value = jsonspan.Edit(b.start, jsonspan.Set("input", wire.Arguments(b.data)))
	case "toolResult":
		value = jsonspan.Edit(b.start, jsonspan.Set("content", jsonspan.Array(b.items...)))
	case "image":
		value = jsonspan.Edit(b.start, jsonspan.Set("source", jsonspan.Wrap("bytes", jsonspan.JSON(b.data))))
	default:
		value = jsonspan.Edit(b.start)
	}
	return block(wire.Assistant, kind, value)
}
