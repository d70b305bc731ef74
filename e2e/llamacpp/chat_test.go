package llamacpp

import (
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

var chatAPI = api{
	name:         "chat",
	path:         "/v1/chat/completions",
	buildRequest: buildChatRequest,
	buildResult: func(callID, text string) object {
		return object{"role": "tool", "tool_call_id": callID, "content": text}
	},
	parseReply: parseChatReply,
	usagePaths: usagePaths{[]string{"prompt_tokens"}, "prompt_tokens_details.cached_tokens", "completion_tokens"},
}

func buildChatRequest(tools []sim.Tool, history []any) object {
	var functions []object
	for _, tool := range tools {
		function := object{"name": tool.Name, "description": tool.Description, "parameters": tool.Schema}
		functions = append(functions, object{"type": "function", "function": function})
	}
	system := object{"role": "system", "content": systemPrompt}
	return object{"tools": functions, "messages": append([]any{system}, history...)}
}

func parseChatReply(_ *testing.T, events []gjson.Result) reply {
	type partialCall struct{ id, name, arguments string }
	var parsed reply
	var reasoning string
	var partialCalls []partialCall
	for _, event := range events {
		delta := getMember(event, "choices.0.delta", "choices.0.message")
		parsed.text += delta.Get("content").Str
		reasoning += delta.Get("reasoning_content").Str
		for _, fragment := range delta.Get("tool_calls").Array() {
			if id := fragment.Get("id").Str; id != "" {
				partialCalls = append(partialCalls, partialCall{id: id})
			}
			last := &partialCalls[len(partialCalls)-1]
			last.name += fragment.Get("function.name").Str
			last.arguments += fragment.Get("function.arguments").Str
		}
	}
	var toolCalls []object
	for _, c := range partialCalls {
		parsed.addCall(c.id, c.name, c.arguments)
		toolCalls = append(toolCalls, object{"id": c.id, "type": "function", "function": object{"name": c.name, "arguments": c.arguments}})
	}
	message := object{"role": "assistant", "content": parsed.text}
	if reasoning != "" {
		message["reasoning_content"] = reasoning
	}
	if toolCalls != nil {
		message["tool_calls"] = toolCalls
	}
	parsed.echo = []any{message}
	return parsed
}
