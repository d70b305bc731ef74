package llamacpp

import (
	"cmp"
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

var messagesAPI = api{
	name: "messages",
	path: "/v1/messages",
	buildRequest: func(tools []sim.Tool, history []any) object {
		return object{"max_tokens": 200, "tools": tools, "system": []object{{"type": "text", "text": systemPrompt}}, "messages": history}
	},
	buildResult: func(callID, text string) object {
		return object{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": callID, "content": text}}}
	},
	parseReply: parseMessagesReply,
	usagePaths: usagePaths{[]string{"input_tokens", "cache_read_input_tokens"}, "cache_read_input_tokens", "output_tokens"},
}

// A contentBlock is a block's start, and the deltas that followed it.
type contentBlock struct {
	start  gjson.Result
	deltas string
}

func collectContentBlocks(t *testing.T, events []gjson.Result) []contentBlock {
	var blocks []contentBlock
	for _, event := range events {
		index := int(event.Get("index").Int())
		switch event.Get("type").Str {
		case "message":
			for _, block := range event.Get("content").Array() {
				blocks = append(blocks, contentBlock{start: block})
			}
		case "content_block_start":
			if index != len(blocks) {
				t.Fatalf("a block starts at index %d, expected %d", index, len(blocks))
			}
			blocks = append(blocks, contentBlock{start: event.Get("content_block")})
		case "content_block_delta":
			if index >= len(blocks) {
				t.Fatalf("a delta has index %d, but only %d blocks have started", index, len(blocks))
			}
			blocks[index].deltas += getMember(event, "delta.text", "delta.thinking", "delta.partial_json").Str
		}
	}
	return blocks
}

func parseMessagesReply(t *testing.T, events []gjson.Result) reply {
	var parsed reply
	content := []object{}
	for _, block := range collectContentBlocks(t, events) {
		switch block.start.Get("type").Str {
		case "thinking":
			content = append(content, object{"type": "thinking", "thinking": block.start.Get("thinking").Str + block.deltas, "signature": ""})
		case "text":
			text := block.start.Get("text").Str + block.deltas
			parsed.text += text
			content = append(content, object{"type": "text", "text": text})
		case "tool_use":
			id := block.start.Get("id").Str
			name := block.start.Get("name").Str
			input := cmp.Or(block.deltas, block.start.Get("input").Raw)
			parsed.addCall(id, name, input)
			content = append(content, object{"type": "tool_use", "id": id, "name": name, "input": json.RawMessage(input)})
		}
	}
	parsed.echo = []any{object{"role": "assistant", "content": content}}
	return parsed
}
