package wire

import (
	"slices"

	"example.com/ccproxy/internal/jsonspan"
)

// WriteHistory appends to b a list of messages, for an API that wants some neighbours as one message: those for
// which together holds. heads, by Role, and part are as for WriteMessage.
func WriteHistory(b *jsonspan.Body, history []Message, heads *[System + 1]string, together func(first, next Message) bool, part func(Part)) {
	b.Array(func() {
		var open Message
		for _, m := range history {
			switch {
			case len(m.Edited) == 0 && (m.Edited != nil || m.Raw == nil):
			case open.Shape == nil:
				open = m
			case open.Role == m.Role && together(open, m):
				open.Edited = slices.Concat(open.Parts(), m.Parts())
			default:
				WriteMessage(b, open, heads[open.Role], part)
				open = m
			}
		}
		if open.Shape != nil {
			WriteMessage(b, open, heads[open.Role], part)
		}
	})
}

// WriteParts appends to b a list of parts. The function writes one with Item.
func WriteParts(b *jsonspan.Body, parts []Part, part func(Part)) {
	b.Array(func() {
		for _, p := range parts {
			part(p)
		}
	})
}

func blank(p Part) bool { return p.Kind == TextPart && jsonspan.Blank(p.Body) }

// WithoutBlanks takes blank text out of hidden rounds: Claude writes it, and refuses it in a request.
func WithoutBlanks(history []Message) []Message {
	shared := true
	for i := range history {
		if m := &history[i]; m.Raw == nil && m.Role == Assistant && slices.ContainsFunc(m.Edited, blank) {
			if shared {
				history, shared = slices.Clone(history), false
			}
			history[i].Edited = slices.DeleteFunc(m.Parts(), blank)
		}
	}
	return history
}

// WriteMessage appends to b a message as the next item, where the API keeps all parts in one list. An unedited
// message goes as it came. An edited one keeps its other members, and one that the proxy made starts
// with head, such as `{"role":"user","content":`. The function writes one part with Item.
func WriteMessage(b *jsonspan.Body, m Message, head string, part func(Part)) {
	if m.Edited == nil {
		b.Item(m.Raw)
		return
	}
	before, after := []byte(head), closingBrace
	if m.Raw != nil && m.list != (extent{}) {
		before, after = m.Raw[:m.list.at], m.Raw[m.list.end:]
	}
	b.Item(before)
	b.Array(func() {
		for _, p := range m.Edited {
			part(p)
		}
	})
	b.Add(after)
}

// EndsInAssistantText reports whether history ends in assistant text, in a turn without server tools. A
// turn with them was paused by the provider.
func EndsInAssistantText(history []Message) bool {
	from, to := LastTurn(history)
	if to == 0 || to < len(history) || slices.ContainsFunc(history[from:], func(m Message) bool { return m.ServerTool }) {
		return false
	}
	parts := history[to-1].Outline()
	hasCall := slices.ContainsFunc(parts, func(p Part) bool { return p.Kind == CallPart })
	return len(parts) > 0 && parts[len(parts)-1].Kind == TextPart && !hasCall
}
