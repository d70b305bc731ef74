package chat

import (
	"slices"
	"strings"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// arrangeHistory returns the view's messages in the form that strict servers accept.
func arrangeHistory(req *wire.Request, view *wire.View) []wire.Message {
	if !view.AlternatesRoles() {
		return view.Messages
	}
	// Google's API requires the name, and a gateway in front of it may not supply one.
	history := nameResults(view.Messages, strings.Contains(req.Model, "gemini"))
	return wire.FillEmptyTurns(history, makeEmptyTurn)
}

// makeEmptyTurn keeps reasoning_content if the earlier turn has it, since DeepSeek then requires it.
func makeEmptyTurn(earlier wire.Message) []wire.Part {
	const reasoning = "reasoning_content"
	parts := []wire.Part{memberPart("content", jsonspan.Quote(wire.EmptyTurn))}
	if earlier.Shape != nil && slices.ContainsFunc(earlier.Peek(), func(p wire.Part) bool { return p.Namespace == reasoning }) {
		parts = append(parts, memberPart(reasoning, []byte(`""`)))
	}
	return parts
}

// nameResults returns history with a name on each of the proxy's results if the client's latest result up to
// there has one, or if there is none and isDefault is set. Later messages never affect earlier bytes.
func nameResults(history []wire.Message, isDefault bool) []wire.Message {
	var turn, clientResult wire.Message
	isShared := true
	for index, message := range history {
		if message.Role == wire.Assistant {
			turn = message
		} else if message.First == wire.Result && message.Raw != nil {
			clientResult = message
		}
		if turn.Shape == nil || !slices.ContainsFunc(message.Edited, isUnnamedResult) {
			continue
		}
		needsName := isDefault
		if clientResult.Shape != nil {
			needsName = clientResult.Outline()[0].Name != ""
		}
		if !needsName {
			continue
		}
		if isShared {
			history = slices.Clone(history)
			isShared = false
		}
		history[index].Edited = copyCallNames(message.Parts(), turn.Peek())
	}
	return history
}

func isUnnamedResult(p wire.Part) bool { return p.Kind == wire.Result && p.Name == "" }

// copyCallNames gives each unnamed result in reply the name of its call in turn, and returns reply.
func copyCallNames(reply, turn []wire.Part) []wire.Part {
	for index, result := range reply {
		callIndex := slices.IndexFunc(turn, func(p wire.Part) bool { return p.Kind == wire.CallPart && p.ID == result.ID })
		if isUnnamedResult(result) && callIndex >= 0 {
			reply[index] = readResult(jsonspan.SpanOf(jsonspan.Edit(result.Raw, openai.SetText("name", turn[callIndex].Name))))
			reply[index].Mark = result.Mark
		}
	}
	return reply
}
