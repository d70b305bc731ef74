package wire

import (
	"slices"

	"example.com/ccproxy/internal/jsonspan"
)

// Postscript is the Name of a note of the proxy's that can join the result before it.
const Postscript = "postscript"

// EmptyTurn is the text that stands for a round without output, where the roles must alternate.
const EmptyTurn = "(no reply)"

var blankLine = []byte(`"\n\n"`)

func isPostscript(p Part) bool { return p.Kind == TextPart && p.Name == Postscript }

func isResult(p Part) bool { return p.Kind == Result }

// AlternatesRoles reports whether Render must keep user text from directly following a result: many chat
// templates and Converse models reject that, or drop the turn's reasoning. A provider with native loading
// has no such rule.
func (v *View) AlternatesRoles() bool { return v.PortableLayout && !v.NativeLoading }

// SeparateIndex returns Index as a further block of the system prompt. Some servers concatenate the
// blocks, so it starts with a blank line if the prompt has text before it.
func (v *View) SeparateIndex() []byte {
	if !v.PortableLayout || !slices.ContainsFunc(v.System, func(p Part) bool { return !p.Volatile }) {
		return v.Index
	}
	return slices.Concat([]byte(`"\n\n`), v.Index[len(`"`):])
}

// JoinParagraphs joins JSON strings into one, with a blank line between each two.
func JoinParagraphs(literals ...[]byte) []byte {
	var joined jsonspan.Joined
	for index, literal := range literals {
		if index > 0 {
			joined.Add(jsonspan.Span{Raw: blankLine})
		}
		joined.Add(jsonspan.Span{Raw: literal})
	}
	return joined.JSON()
}

// AppendParagraph returns a list of blocks with text, a JSON string, at the end of the last block. If that has
// no text, the list gains block instead.
func AppendParagraph(blocks jsonspan.Span, text, block []byte) []byte {
	var items [][]byte
	var last jsonspan.Span
	for last = range blocks.Elements() {
		items = append(items, last.Raw)
	}
	kind := last.Get("type")
	if !last.Get("text").IsString() || kind.Exists() && !kind.Is("text") {
		return jsonspan.Array(append(items, block)...)
	}
	items[len(items)-1] = jsonspan.Edit(last.Raw, jsonspan.Set("text", JoinParagraphs(last.Get("text").Raw, text)))
	return jsonspan.Array(items...)
}

// JoinNotes returns history with each Postscript that follows a result moved into that result. appendNote
// returns the Raw of a result with a note at the end of its content, or nil if the result cannot hold text.
// JoinNotes does not modify history.
func JoinNotes(history []Message, appendNote func(result, note Part) []byte) []Message {
	isShared := true
	for index, message := range history {
		if !slices.ContainsFunc(message.Edited, isPostscript) {
			continue
		}
		parts := make([]Part, 0, len(message.Edited))
		for _, part := range message.Edited {
			var joined []byte
			if isPostscript(part) && len(parts) > 0 && isResult(parts[len(parts)-1]) {
				joined = appendNote(parts[len(parts)-1], part)
			}
			if joined == nil {
				parts = append(parts, part)
				continue
			}
			result := &parts[len(parts)-1]
			result.Raw = joined
			result.Body = nil
			result.Mark = max(result.Mark, part.Mark)
		}
		if isShared {
			history = slices.Clone(history)
			isShared = false
		}
		history[index].Edited = parts
	}
	return history
}

// FillEmptyTurns returns history with an assistant message wherever a round without output leaves user text
// directly after a message or result of the proxy's, or a note directly after the client's message. makeTurn
// returns its parts, given the assistant message before it, if any. FillEmptyTurns does not modify history.
func FillEmptyTurns(history []Message, makeTurn func(earlier Message) []Part) []Message {
	var filled []Message
	var previous, earlierTurn Message
	copiedCount := 0
	for index, message := range history {
		if len(message.Edited) == 0 && (message.Edited != nil || message.Raw == nil) { // not rendered
			continue
		}
		ownCount := countOwnParts(message)
		if ownCount > 0 || needsTurnBetween(previous, message) {
			filled = append(filled, history[copiedCount:index]...)
			copiedCount = index + 1
			if ownCount > 0 {
				filled = append(filled, Compose(User, message.Edited[:ownCount:ownCount]))
				message.Edited = message.Edited[ownCount:]
			}
			filled = append(filled, Compose(Assistant, makeTurn(earlierTurn)), message)
		}
		previous = message
		if message.Role == Assistant {
			earlierTurn = message
		}
	}
	if filled == nil {
		return history
	}
	return append(filled, history[copiedCount:]...)
}

// countOwnParts returns how many results and notes of the proxy's start a client's message that has no
// results itself.
func countOwnParts(message Message) int {
	if message.Raw == nil || len(message.Edited) == 0 || !isResult(message.Edited[0]) || message.First == Result ||
		slices.ContainsFunc(message.Outline(), isResult) {
		return 0
	}
	return max(0, slices.IndexFunc(message.Edited, func(p Part) bool { return !isResult(p) && !isPostscript(p) }))
}

func needsTurnBetween(first, next Message) bool {
	if first.Shape == nil || first.Role != User || next.Role != User || first.Raw != nil && next.Raw != nil {
		return false
	}
	return !slices.ContainsFunc(next.Peek(), isResult)
}
