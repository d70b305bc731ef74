package sdk

import (
	"fmt"
	"slices"
	"strings"
)

var quirkSuites = []quirkSuite{
	{"chat", openChat, chatQuirks},
	{"responses", openResponses(false), responsesQuirks},
	{"messages", openMessages(firstParty), messagesQuirks},
	{"gemini", openGenai(geminiAPI), geminiQuirks},
}

// citedURL must reach the client once from every stream that has it.
const citedURL = "https://example.com/cited"

func (c call) getHead() string { return c.args[:len(c.args)/2] }
func (c call) getTail() string { return c.args[len(c.args)/2:] }

func chatChunk(delta, finishReason string) string {
	return fmt.Sprintf(`{"id":"c1","object":"chat.completion.chunk","choices":[{"index":0,"delta":{%s},"finish_reason":%q}]}`, delta, finishReason)
}

func chatCallDelta(index int, id, name, args string) string {
	return fmt.Sprintf(`"tool_calls":[{"index":%d,"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]`, index, id, name, args)
}

func chatCallChunk(index int, id, name, args string) string {
	return chatChunk(chatCallDelta(index, id, name, args), "")
}

func chatStream(chunks ...string) []string {
	return slices.Concat([]string{chatChunk(`"role":"assistant"`, "")}, chunks, []string{chatChunk("", "tool_calls"), "[DONE]"})
}

func renderChat(c call) []string {
	return chatStream(chatCallChunk(0, c.id, c.name, ""), chatCallChunk(0, "", "", c.getHead()), chatCallChunk(0, "", "", c.getTail()))
}

const chatCitation = `"annotations":[{"type":"url_citation","url_citation":{"url":"` + citedURL + `"}}]`

var chatQuirks = []quirk{
	{name: "regular", render: renderChat},
	{name: "late close", render: renderChat, closesLate: true},
	{name: "unterminated last event", render: renderChat, isUnterminated: true},
	{name: "no terminator", render: func(c call) []string {
		return slices.DeleteFunc(renderChat(c), func(data string) bool { return data == "[DONE]" })
	}},
	{name: "annotations before text", text: "Hi.", render: func(c call) []string {
		return chatStream(chatChunk(`"content":"",`+chatCitation, ""), chatChunk(`"content":"Hi."`, ""), chatCallChunk(0, c.id, c.name, c.args))
	}},
	{name: "annotations with the call and finish_reason", render: func(c call) []string {
		return []string{chatChunk(chatCitation+","+chatCallDelta(0, c.id, c.name, c.args), "tool_calls"), "[DONE]"}
	}},
	{name: "citations in a chunk without choices", render: func(c call) []string {
		return chatStream(`{"id":"c1","choices":[],"citations":["`+citedURL+`"]}`, chatCallChunk(0, c.id, c.name, c.args))
	}},
	{name: "finish_reason inside the arguments", render: func(c call) []string {
		return chatStream(chatChunk(chatCallDelta(0, c.id, c.name, c.getHead()), "tool_calls"), chatCallChunk(0, "", "", c.getTail()))
	}},
	{name: "finish_reason in every chunk", text: "Hi there.", render: func(c call) []string {
		return chatStream(chatChunk(`"content":"Hi "`, "stop"), chatChunk(`"content":"there."`, "stop"),
			chatChunk(chatCallDelta(0, c.id, c.name, ""), "tool_calls"), chatChunk(chatCallDelta(0, "", "", c.args), "tool_calls"))
	}},
	{name: "finish_reason with each call", hasSibling: true, render: func(c call) []string {
		return chatStream(chatChunk(chatCallDelta(0, siblingCall.id, siblingCall.name, siblingCall.args), "tool_calls"), chatCallChunk(1, c.id, c.name, c.args))
	}},
	{name: "name in fragments", render: func(c call) []string {
		return chatStream(chatCallChunk(0, c.id, c.name[:1], ""), chatCallChunk(0, "", c.name[1:3], ""), chatCallChunk(0, "", c.name[3:], ""), chatCallChunk(0, "", "", c.args))
	}},
	{name: "name and arguments in fragments", hasSibling: true, render: func(c call) []string {
		return chatStream(chatCallChunk(0, siblingCall.id, siblingCall.name[:2], ""), chatCallChunk(0, "", siblingCall.name[2:], siblingCall.args),
			chatCallChunk(1, c.id, c.name[:3], c.getHead()), chatCallChunk(1, "", c.name[3:], c.getTail()))
	}},
	{name: "name after the arguments", render: func(c call) []string {
		return chatStream(chatCallChunk(0, c.id, "", c.args), chatCallChunk(0, "", c.name, ""))
	}},
	{name: "new id in every chunk", render: func(c call) []string {
		return chatStream(chatCallChunk(0, c.id, c.name, ""), chatCallChunk(0, "other_1", "", c.getHead()), chatCallChunk(0, "other_2", "", c.getTail()))
	}},
	{name: "interleaved calls", hasSibling: true, render: func(c call) []string {
		return chatStream(chatCallChunk(0, siblingCall.id, siblingCall.name, ""), chatCallChunk(1, c.id, c.name, c.getHead()),
			chatCallChunk(0, "", "", siblingCall.args), chatCallChunk(1, "", "", c.getTail()))
	}},
	{name: "repeated call", breaksSDK: true, isRepaired: true, render: func(c call) []string {
		return chatStream(chatCallChunk(0, c.id, c.name, c.args), chatCallChunk(0, c.id, c.name, c.args))
	}},
	{name: "call repeated in the finishing chunk", breaksSDK: true, isRepaired: true, render: func(c call) []string {
		return []string{chatCallChunk(0, c.id, c.name, c.getHead()), chatCallChunk(0, "", "", c.getTail()),
			chatChunk(chatCallDelta(0, c.id, c.name, " "+c.args), "tool_calls"), "[DONE]"}
	}},
}

const (
	responseCreated = `{"type":"response.created","response":{"id":"resp_1"}}`
	reasoningItem   = `{"type":"reasoning","id":"rs_1","summary":[]}`
	emptyTextItem   = `{"type":"message","id":"msg_1","role":"assistant","content":[]}`
	textItem        = `{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Hi."}]}`
	noIndex         = -1
)

func callItem(c call, args string) string {
	return fmt.Sprintf(`{"type":"function_call","id":"fc_%s","call_id":%q,"name":%q,"arguments":%q}`, c.id, c.id, c.name, args)
}

func responseEvent(name string, index int, members string) string {
	if index != noIndex {
		members = fmt.Sprintf(`"output_index":%d,%s`, index, members)
	}
	return fmt.Sprintf(`{"type":"response.%s",%s}`, name, members)
}

func itemAdded(index int, item string) string {
	return responseEvent("output_item.added", index, `"item":`+item)
}
func itemDone(index int, item string) string {
	return responseEvent("output_item.done", index, `"item":`+item)
}

func argumentsDelta(index int, c call, delta string) string {
	return responseEvent("function_call_arguments.delta", index, fmt.Sprintf(`"item_id":"fc_%s","delta":%q`, c.id, delta))
}

func textDelta(index int) string {
	return responseEvent("output_text.delta", index, `"item_id":"msg_1","content_index":0,"delta":"Hi."`)
}

func responseCompleted(items ...string) string {
	return `{"type":"response.completed","response":{"id":"resp_1","status":"completed","output":[` + strings.Join(items, ",") + `]}}`
}

func callEvents(index int, c call) []string {
	return []string{itemAdded(index, callItem(c, "")), argumentsDelta(index, c, c.getHead()), argumentsDelta(index, c, c.getTail()), itemDone(index, callItem(c, c.args))}
}

// responseStream returns a response with these events, whose output is the call alone.
func responseStream(c call, events ...string) []string {
	return slices.Concat([]string{responseCreated}, events, []string{responseCompleted(callItem(c, c.args))})
}

func renderResponses(c call) []string { return responseStream(c, callEvents(0, c)...) }

// renderTwoCalls returns a response with siblingCall and c at these indexes.
func renderTwoCalls(siblingIndex, index int) func(call) []string {
	return func(c call) []string {
		return slices.Concat([]string{responseCreated}, callEvents(siblingIndex, siblingCall), callEvents(index, c),
			[]string{responseCompleted(callItem(siblingCall, siblingCall.args), callItem(c, c.args))})
	}
}

var responsesQuirks = []quirk{
	{name: "regular", render: renderResponses},
	{name: "late close", render: renderResponses, closesLate: true},
	{name: "unterminated last event", render: renderResponses, isUnterminated: true, breaksSDK: true},
	{name: "one output_index for all items", hasSibling: true, render: renderTwoCalls(0, 0)},
	{name: "output_index from 1", hasSibling: true, render: renderTwoCalls(1, 2)},
	{name: "no output_index and all items finished last", text: "Hi.", open: openResponseEvents, render: func(c call) []string {
		return []string{responseCreated, itemAdded(noIndex, reasoningItem), itemAdded(noIndex, emptyTextItem), textDelta(noIndex),
			itemAdded(noIndex, callItem(c, "")), argumentsDelta(noIndex, c, c.args),
			itemDone(noIndex, reasoningItem), responseEvent("output_text.done", noIndex, `"item_id":"msg_1","content_index":0,"text":"Hi."`),
			itemDone(noIndex, textItem), itemDone(noIndex, callItem(c, c.args)), responseCompleted(reasoningItem, textItem, callItem(c, c.args))}
	}},
	{name: "no output_index and two calls finished last", hasSibling: true, open: openResponseEvents, render: func(c call) []string {
		first, second := callEvents(noIndex, siblingCall), callEvents(noIndex, c)
		return slices.Concat([]string{responseCreated}, first[:3], second[:3], first[3:], second[3:],
			[]string{responseCompleted(callItem(siblingCall, siblingCall.args), callItem(c, c.args))})
	}},
	{name: "new item id in every event", render: func(c call) []string {
		events := renderResponses(c)
		for i := range events {
			events[i] = strings.ReplaceAll(events[i], `"fc_`, fmt.Sprintf(`"fc_%d`, i))
		}
		return events
	}},
	{name: "arguments in output_item.added and in deltas", render: func(c call) []string {
		return responseStream(c, itemAdded(0, callItem(c, c.args)), argumentsDelta(0, c, c.args), itemDone(0, callItem(c, c.args)))
	}},
	{name: "last delta missing", render: func(c call) []string {
		return responseStream(c, itemAdded(0, callItem(c, "")), argumentsDelta(0, c, c.getHead()), itemDone(0, callItem(c, c.args)))
	}},
	{name: "name only in output_item.done", render: func(c call) []string {
		return responseStream(c, itemAdded(0, callItem(call{id: c.id}, "")), argumentsDelta(0, c, c.args), itemDone(0, callItem(c, c.args)))
	}},
	{name: "no output_item.added", text: "Hi.", render: func(c call) []string {
		return []string{responseCreated, textDelta(0), itemDone(0, textItem), argumentsDelta(1, c, c.args), itemDone(1, callItem(c, c.args)),
			responseCompleted(textItem, callItem(c, c.args))}
	}},
	{name: "no output_item.done", render: func(c call) []string { return responseStream(c, callEvents(0, c)[:3]...) }},
	{name: "event after output_item.done", render: func(c call) []string {
		late := responseEvent("function_call_arguments.done", 0, fmt.Sprintf(`"item_id":"fc_%s","arguments":%q`, c.id, c.args))
		return responseStream(c, append(callEvents(0, c), late)...)
	}},
	{name: "second call only in the final output", hasSibling: true, render: func(c call) []string {
		return slices.Concat([]string{responseCreated}, callEvents(0, siblingCall),
			[]string{responseCompleted(callItem(siblingCall, siblingCall.args), callItem(c, c.args))})
	}},
	{name: "repeated call", isRepaired: true, render: func(c call) []string {
		return responseStream(c, slices.Concat(callEvents(0, c), callEvents(0, c))...)
	}},
}

const (
	messageStart = `{"type":"message_start","message":{"id":"msg_1","role":"assistant","content":[],"usage":{"input_tokens":9}}}`
	messageDelta = `{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":5}}`
	messageStop  = `{"type":"message_stop"}`
)

func toolUseBlock(c call, input string) string {
	return fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":%s}`, c.id, c.name, input)
}

func blockStart(index int, c call, input string) string {
	return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, index, toolUseBlock(c, input))
}

func inputDelta(index int, delta string) string {
	return fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"input_json_delta","partial_json":%q}}`, index, delta)
}

func blockStop(index int) string {
	return fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, index)
}

func messageStream(events ...string) []string {
	return slices.Concat([]string{messageStart}, events, []string{messageDelta, messageStop})
}

func renderMessages(c call) []string {
	return messageStream(blockStart(0, c, "{}"), inputDelta(0, c.getHead()), inputDelta(0, c.getTail()), blockStop(0))
}

var messagesQuirks = []quirk{
	{name: "regular", render: renderMessages},
	{name: "late close", render: renderMessages, closesLate: true},
	{name: "unterminated last event", render: renderMessages, isUnterminated: true},
	{name: "no message_stop", render: func(c call) []string { return renderMessages(c)[:6] }},
	{name: "no content_block_stop", render: func(c call) []string { return messageStream(blockStart(0, c, "{}"), inputDelta(0, c.args)) }},
	{name: "repeated content_block_stop", render: func(c call) []string {
		return messageStream(blockStart(0, c, "{}"), inputDelta(0, c.args), blockStop(0), blockStop(0))
	}},
	{name: "input in content_block_start", render: func(c call) []string { return messageStream(blockStart(0, c, c.args), blockStop(0)) }},
	{name: "placeholder before the input", render: func(c call) []string {
		return messageStream(blockStart(0, c, "{}"), inputDelta(0, "{}"), inputDelta(0, c.args), blockStop(0))
	}},
	{name: "stop_reason inside the input", render: func(c call) []string {
		return messageStream(blockStart(0, c, "{}"), inputDelta(0, c.getHead()), messageDelta, inputDelta(0, c.getTail()), blockStop(0))
	}},
	{name: "stop_reason with each call", hasSibling: true, render: func(c call) []string {
		return messageStream(blockStart(0, siblingCall, siblingCall.args), blockStop(0), messageDelta, blockStart(1, c, c.args), blockStop(1))
	}},
	{name: "content_block_stop inside the input", breaksSDK: true, render: func(c call) []string {
		return messageStream(blockStart(0, c, "{}"), inputDelta(0, c.getHead()), blockStop(0), inputDelta(0, c.getTail()))
	}},
	{name: "whole message in message_start", render: func(c call) []string {
		return []string{strings.Replace(messageStart, "[]", "["+toolUseBlock(c, c.args)+`],"stop_reason":"tool_use"`, 1), messageStop}
	}},
}

const (
	geminiStop  = `,"finishReason":"STOP"`
	geminiUsage = `,"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":5}`
)

func geminiChunk(part, candidateMembers, members string) string {
	return `{"candidates":[{"content":{"role":"model","parts":[` + part + `]}` + candidateMembers + `}]` + members + `}`
}

func functionCallPart(c call) string {
	return fmt.Sprintf(`{"functionCall":{"id":%q,"name":%q,"args":%s}}`, c.id, c.name, c.args)
}

func renderGemini(c call) []string {
	return []string{geminiChunk(functionCallPart(c), geminiStop, geminiUsage)}
}

var geminiQuirks = []quirk{
	{name: "regular", render: renderGemini},
	{name: "late close", render: renderGemini, closesLate: true},
	{name: "unterminated last event", render: renderGemini, isUnterminated: true},
	{name: "usage after finishReason", render: func(c call) []string {
		return []string{geminiChunk(functionCallPart(c), geminiStop, ""), "{" + geminiUsage[1:] + "}"}
	}},
	{name: "finishReason in every chunk", text: "Hi there.", hasSibling: true, render: func(c call) []string {
		return []string{geminiChunk(`{"text":"Hi "}`, geminiStop, geminiUsage), geminiChunk(`{"text":"there."}`, geminiStop, geminiUsage),
			renderGemini(siblingCall)[0], renderGemini(c)[0]}
	}},
	{name: "grounding after finishReason", hasSibling: true, render: func(c call) []string {
		return []string{geminiChunk(functionCallPart(siblingCall)+","+functionCallPart(c), geminiStop, ""),
			geminiChunk(`{"text":""}`, `,"groundingMetadata":{"groundingChunks":[{"web":{"uri":"`+citedURL+`"}}]}`, geminiUsage)}
	}},
}
