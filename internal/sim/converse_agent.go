package sim

import (
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

func withCachePoint(elements []raw, element raw, ttl time.Duration) []raw {
	if elements = append(elements, element); ttl == 0 {
		return elements
	}
	return append(elements, obj("cachePoint", obj("type", "default", "ttl", when(ttl == time.Hour, "1h"))))
}

func (converseFormat) ask(a *Agent, d *draft, _ http.Header) (string, raw) {
	parts := func(blocks []block) (out []raw) {
		for i := range blocks {
			out = withCachePoint(out, conversePart(&blocks[i]), blocks[i].mark)
		}
		return out
	}
	var tools, messages []raw
	for _, t := range d.tools {
		tools = withCachePoint(tools, obj("toolSpec", obj("name", t.Name, "description", t.Description, "inputSchema", obj("json", raw(t.Schema)))), t.mark)
	}
	for _, message := range d.messages {
		messages = append(messages, obj("role", message[0].role, "content", parts(message)))
	}
	return "/model/" + d.model + pick(a.Stream, "/converse-stream", "/converse"), obj("system", when(d.system != nil, parts(d.system)),
		"messages", messages, "toolConfig", when(tools != nil, obj("tools", tools)), "inferenceConfig", obj("maxTokens", 8192))
}

func (r *Reply) readConverseUsage(usage gjson.Result) {
	long := count(usage, `cacheDetails.#(ttl=="1h").inputTokens`)
	r.Usage = Usage{
		Input: count(usage, "inputTokens"), Read: count(usage, "cacheReadInputTokens"), Output: count(usage, "outputTokens"),
		WriteShort: count(usage, "cacheWriteInputTokens") - long, WriteLong: long,
	}
}

func (converseFormat) take(r *Reply, body gjson.Result) {
	r.expect(body.Get("output.message.role").Str == roleAssistant, "the body is not an assistant's message")
	for _, part := range body.Get("output.message.content").Array() {
		r.blocks = append(r.blocks, converseBlock(part.Map()))
	}
	r.finish(body.Get("stopReason").Str, "tool_use", "max_tokens")
	r.readConverseUsage(body.Get("usage"))
}

func (converseFormat) gather(r *Reply, events []event) {
	ended := false
	for n, e := range events {
		data := gjson.Parse(string(e.data))
		index := count(data, "contentBlockIndex")
		r.expect(!ended && (n == 0) == (e.name == "messageStart") && (r.Stop != "") == (e.name == "metadata"), "%s is out of place", e.name)
		switch e.name {
		case "contentBlockStart":
			r.start(index, converseBlock(data.Get("start").Map()))
		case "contentBlockDelta":
			delta := data.Get("delta")
			kind, thought := converseBlock(delta.Map()).kind, delta.Get("reasoningContent").Map()
			if index >= len(r.blocks) && kind != kindCall { // Only a call has a start event.
				r.start(index, block{kind: kind, redacted: thought["redactedContent"].Exists()})
			}
			b := r.opened(index, kind)
			b.text, b.args = b.text+delta.Get("text").Str+thought["text"].Str, b.args+delta.Get("toolUse.input").Str
			b.seal += thought["signature"].Str + thought["redactedContent"].Str
		case "contentBlockStop":
			r.opened(index, "").open = false
		case "messageStop":
			r.finish(data.Get("stopReason").Str, "tool_use", "max_tokens")
		case "metadata":
			ended = true
			r.readConverseUsage(data.Get("usage"))
		}
	}
	r.expect(ended, "the stream has no metadata")
}
