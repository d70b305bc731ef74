package chat

import (
	"slices"
	"strings"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

func firstChoice(body jsonspan.Span) jsonspan.Span {
	for choice := range body.Get("choices").Elements() {
		return choice
	}
	return jsonspan.Span{}
}

// ReadReply implements wire.Dialect.
func (Dialect) ReadReply(_ *wire.Request, body jsonspan.Span) ([]wire.Part, wire.Outcome, bool) {
	choice := firstChoice(body)
	message := choice.Get("message")
	parts := readAssistant(nil, message)
	for _, m := range message.Fields() {
		if isUnknown(m.Key) && !isEmpty(m.Value) {
			parts = append(parts, memberPart(m.Key, m.Value.Raw))
		}
	}
	outcome := wire.Outcome{ID: body.Get("id").String(), Stop: stopReason(choice), Usage: openai.ReadUsage(findUsage(body))}
	return parts, outcome, message.IsObject()
}

// isUnknown reports whether a member of a response's message has no part of its own kind, and yet
// belongs in a request that replays the message.
func isUnknown(key string) bool {
	switch key {
	case "role", "content", "tool_calls", "annotations":
		return false
	}
	return !slices.Contains(reasoningTexts, key) && !slices.Contains(reasoningLists, key)
}

func isEmpty(v jsonspan.Span) bool {
	return !v.Exists() || len(v.Raw) == 2 && (v.IsString() || v.IsArray() || v.IsObject())
}

// AssistantText implements wire.Dialect.
func (Dialect) AssistantText(text string) wire.Part {
	return memberPart("content", jsonspan.Quote(text))
}

// RenderReply implements wire.Dialect.
func (Dialect) RenderReply(_ *wire.Request, last jsonspan.Span, rounds [][]wire.Part, end wire.Ending) []byte {
	var parts []wire.Part
	var spoke bool
	var calls int
	for _, round := range rounds {
		gap := spoke
		for _, p := range round {
			switch {
			case p.Kind == wire.TextPart:
				if gap {
					p = p.WithBody(concat(blankLine, p.Body))
				}
				spoke, gap = true, false
			case p.Kind == wire.CallPart:
				if jsonspan.SpanOf(p.Raw).Get("index").Exists() {
					p.Raw = jsonspan.Edit(p.Raw, jsonspan.Set("index", jsonspan.Number(calls)))
				}
				calls++
			}
			parts = append(parts, p)
		}
	}
	choice := firstChoice(last)
	var message jsonspan.Body
	writeAssistant(openai.Writer{Body: &message, Spelling: spelling}, mergeAnnotations(choice.Get("message"), end.Earlier), parts)
	choices := jsonspan.Array(jsonspan.Edit(choice.Raw, jsonspan.Set("message", message.Bytes()), finishReason(choice, end)))
	return totalUsage(jsonspan.Edit(last.Raw, jsonspan.Set("choices", choices)), openai.EarlierReasoning(end), end)
}

// mergeAnnotations returns the last round's message with the annotations of the earlier rounds before its own.
func mergeAnnotations(message jsonspan.Span, earlier []jsonspan.Span) []byte {
	var annotations [][]byte
	for _, body := range earlier {
		for annotation := range firstChoice(body).Get("message").Get("annotations").Elements() {
			annotations = append(annotations, annotation.Raw)
		}
	}
	if len(annotations) == 0 {
		return message.Raw
	}
	for annotation := range message.Get("annotations").Elements() {
		annotations = append(annotations, annotation.Raw)
	}
	return jsonspan.Edit(message.Raw, jsonspan.Set("annotations", jsonspan.Array(annotations...)))
}

// stopReason reads a finished choice. Servers end a turn of calls with "stop", or with no reason at all.
func stopReason(choice jsonspan.Span) wire.StopReason {
	reason := strings.ToLower(choice.Get("finish_reason").String())
	native := reason + strings.ToLower(choice.Get("native_finish_reason").String())
	if strings.Contains(native, "malformed_function_call") || strings.Contains(native, "unexpected_tool_call") {
		return wire.BadCall
	}
	switch reason {
	case "", "stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "tool_use":
		return wire.Normal
	}
	return wire.Interrupted
}

// finishReason returns the reason that the client is given for the last round's choice.
func finishReason(choice jsonspan.Span, end wire.Ending) jsonspan.Field {
	reason := choice.Get("finish_reason").String()
	switch stop := stopReason(choice); {
	case stop == wire.Interrupted:
	case !end.Calls:
		reason = "stop"
	case reason == "" || stop == wire.BadCall:
		reason = "tool_calls"
	}
	return openai.SetText("finish_reason", reason)
}
