package responses

import (
	"slices"
	"strings"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// RenderStored implements wire.ResponseStore. Its tools are the resident ones, since the rest are not stored.
func (Dialect) RenderStored(last jsonspan.Span, turn wire.StoredTurn) []byte {
	changes := []jsonspan.Field{openai.SetText("id", turn.ID)}
	if turn.Output != nil {
		changes = append(changes, jsonspan.Set("output", wire.RawParts(turn.Output)), jsonspan.Delete("output_text"))
	}
	if last.Get("previous_response_id").Exists() {
		changes = append(changes, jsonspan.Set("previous_response_id", quoteOrNull(turn.Previous)))
	}
	instructions, hasIndex := strings.CutSuffix(last.Get("instructions").String(), turn.Index)
	if hasIndex && turn.Index != "" {
		changes = append(changes, jsonspan.Set("instructions", quoteOrNull(strings.TrimSuffix(instructions, "\n\n"))))
	}
	if last.Get("tools").IsArray() {
		var tools [][]byte
		for tool := range last.Get("tools").Elements() {
			if !slices.Contains(turn.ProxyToolNames, tool.Get("name").String()) {
				tools = append(tools, tool.Raw)
			}
		}
		changes = append(changes, jsonspan.Set("tools", jsonspan.Array(tools...)))
	}
	return jsonspan.Edit(last.Raw, changes...)
}

func quoteOrNull(text string) []byte {
	if text == "" {
		return []byte("null")
	}
	return jsonspan.Quote(text)
}

var _ wire.ResponseStore = Dialect{}
