package llamacpp

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

var responsesAPI = api{
	name:         "responses",
	path:         "/v1/responses",
	buildRequest: buildResponsesRequest,
	buildResult: func(callID, text string) object {
		return object{"type": "function_call_output", "call_id": callID, "output": text}
	},
	parseReply: parseResponsesReply,
	usagePaths: usagePaths{[]string{"input_tokens"}, "input_tokens_details.cached_tokens", "output_tokens"},
}

func buildResponsesRequest(tools []sim.Tool, history []any) object {
	var functions []object
	for _, tool := range tools {
		functions = append(functions, object{"type": "function", "name": tool.Name, "description": tool.Description, "parameters": tool.Schema})
	}
	return object{"store": false, "tools": functions, "instructions": systemPrompt, "input": history}
}

func parseResponsesReply(t *testing.T, events []gjson.Result) reply {
	var parsed reply
	for _, item := range getMember(events[len(events)-1], "response.output", "output").Array() {
		parsed.echo = append(parsed.echo, json.RawMessage(item.Raw))
		switch item.Get("type").Str {
		case "message":
			parsed.text += item.Get("content.0.text").Str
		case "function_call":
			parsed.addCall(item.Get("call_id").Str, item.Get("name").Str, item.Get("arguments").Str)
		}
	}
	if len(events) > 1 {
		checkStreamedCalls(t, events, parsed.calls)
	}
	return parsed
}

// checkStreamedCalls checks that a client that reads item events gets the calls of the final output, once each.
func checkStreamedCalls(t *testing.T, events []gjson.Result, expected []call) {
	var addedNames []string
	var done reply
	for _, event := range events {
		item := event.Get("item")
		if item.Get("type").Str != "function_call" {
			continue
		}
		if event.Get("type").Str == "response.output_item.added" {
			addedNames = append(addedNames, item.Get("name").Str)
		} else {
			done.addCall(item.Get("call_id").Str, item.Get("name").Str, item.Get("arguments").Str)
		}
	}
	hasName := func(c call, name string) bool { return c.name == name }
	if !slices.Equal(done.calls, expected) || !slices.EqualFunc(expected, addedNames, hasName) {
		t.Errorf("the stream adds the calls %v and completes %v, but its final output has %v", addedNames, done.calls, expected)
	}
}
