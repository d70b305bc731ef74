package wire

import (
	"bytes"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
)

// Text returns the text of a JSON string, or of the "text" members in a list of blocks.
func Text(raw []byte) string {
	v := jsonspan.SpanOf(raw)
	if !v.IsArray() {
		return v.String()
	}
	var b strings.Builder
	for block := range v.Elements() {
		b.WriteString(block.Get("text").String())
	}
	return b.String()
}

// Arguments returns argument text as the value for an API that wants an object: itself if it is one, an
// empty one if there is no text, and else a string.
func Arguments(text []byte) []byte {
	if len(bytes.TrimSpace(text)) == 0 {
		return []byte("{}")
	}
	if v, err := jsonspan.Parse(text); err == nil && v.IsObject() {
		return v.Raw
	}
	return jsonspan.Quote(string(text))
}
