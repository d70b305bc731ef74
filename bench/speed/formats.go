//go:build linux

package main

import (
	"fmt"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/wire"
)

// A format is how one API spells a conversation. In its templates $ID and $SIG are a call's id and
// signature, $NAME and $ARGS the call, $TEXT a JSON string, and $MARK the place of the client's marker.
type format struct {
	name, provider   string
	path, streamPath string
	// open begins a body, up to its history, and stream is the member that asks for a stream.
	open, stream, tool string
	user, marker       string
	// said is a turn of the model's, with its reasoning at $THINK, and result is the answer to its call.
	said, think, result, image string
	// reply is a whole response. A stream is first, then delta again and again, then last.
	reply       string
	first, last []string
	delta       string
}

const (
	messagesCall  = `{"type":"tool_use","id":"toolu_$ID","name":"$NAME","input":$ARGS}`
	messagesThink = `{"type":"thinking","thinking":"The next file should tell.","signature":"$SIG"},`
	messagesUsage = `"usage":{"input_tokens":3,"cache_read_input_tokens":$TOKENS,"cache_creation_input_tokens":900,"output_tokens":150}`
	chatCall      = `"tool_calls":[{"index":0,"id":"call_$ID","type":"function","function":{"name":"$NAME","arguments":$QUOTED}}]`
	chatChunk     = `{"id":"chatcmpl-$ID","object":"chat.completion.chunk","created":1,"model":"gpt-5.5","choices":[`
	chatUsage     = `"usage":{"prompt_tokens":$TOKENS,"completion_tokens":150,"prompt_tokens_details":{"cached_tokens":$TOKENS}}`
	itemThink     = `{"type":"reasoning","id":"rs_$ID","summary":[],"encrypted_content":"$SIG"}`
	itemText      = `{"type":"message","id":"msg_$ID","role":"assistant","content":[{"type":"output_text","text":$TEXT}]}`
	itemCall      = `{"type":"function_call","id":"fc_$ID","call_id":"call_$ID","name":"$NAME","arguments":$QUOTED}`
	response      = `{"id":"resp_$ID","object":"response","status":"completed","output":[` + itemThink + `,` + itemText + `,` + itemCall + `],"usage":{"input_tokens":$TOKENS,"output_tokens":150,"input_tokens_details":{"cached_tokens":$TOKENS}}}`
	geminiCall    = `{"functionCall":{"id":"$ID","name":"$NAME","args":$ARGS},"thoughtSignature":"$SIG"}`
	geminiEnd     = `]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":$TOKENS,"cachedContentTokenCount":$TOKENS,"candidatesTokenCount":150}}`
	geminiStart   = `{"candidates":[{"content":{"role":"model","parts":[`
	converseThink = `{"reasoningContent":{"reasoningText":{"text":"The next file should tell.","signature":"$SIG"}}},`
	converseSaid  = `{"text":$TEXT},{"toolUse":{"toolUseId":"tooluse_$ID","name":"$NAME","input":$ARGS}}]}`
	converseUsage = `"usage":{"inputTokens":3,"cacheReadInputTokens":$TOKENS,"cacheWriteInputTokens":900,"outputTokens":150}`
)

// A frame's template starts with its event's name and a space, if it has one.
var formats = []*format{{
	name: "messages", provider: "anthropic", path: "/v1/messages", streamPath: "/v1/messages", stream: `"stream":true,`,
	open:   `{"model":"claude-opus-5-5","max_tokens":32000,$STREAM"tools":[$TOOLS],"system":[{"type":"text","text":$TEXT$MARK}],"messages":[`,
	tool:   `{"name":"$NAME","description":$TEXT,"input_schema":$ARGS}`,
	user:   `{"role":"user","content":[{"type":"text","text":$TEXT}]}`,
	marker: `,"cache_control":{"type":"ephemeral"}`, think: messagesThink,
	said:   `{"role":"assistant","content":[$THINK{"type":"text","text":$TEXT},` + messagesCall + `]}`,
	result: `{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_$ID","content":$TEXT$MARK}]}`,
	image:  `[{"type":"image","source":{"type":"base64","media_type":"image/png","data":$TEXT}}]`,
	reply:  `{"id":"msg_$ID","type":"message","role":"assistant","model":"claude-opus-5-5","content":[` + messagesThink + `{"type":"text","text":$TEXT},` + messagesCall + `],"stop_reason":"tool_use",` + messagesUsage + `}`,
	first: []string{
		`message_start {"type":"message_start","message":{"id":"msg_$ID","type":"message","role":"assistant","model":"claude-opus-5-5","content":[],` + messagesUsage + `}}`,
		`content_block_start {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"The next file should tell.","signature":""}}`,
		`content_block_delta {"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"$SIG"}}`,
		`content_block_stop {"type":"content_block_stop","index":0}`,
		`content_block_start {"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}`,
	},
	delta: `content_block_delta {"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":" a few words"}}`,
	last: []string{
		`content_block_stop {"type":"content_block_stop","index":1}`,
		`content_block_start {"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"toolu_$ID","name":"$NAME","input":{}}}`,
		`content_block_delta {"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":$QUOTED}}`,
		`content_block_stop {"type":"content_block_stop","index":2}`,
		`message_delta {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":150}}`,
		`message_stop {"type":"message_stop"}`,
	},
}, {
	name: "chat", provider: "openai", path: "/v1/chat/completions", streamPath: "/v1/chat/completions", stream: `"stream":true,"stream_options":{"include_usage":true},`,
	open:   `{"model":"gpt-5.5",$STREAM"tools":[$TOOLS],"messages":[{"role":"system","content":$TEXT},`,
	tool:   `{"type":"function","function":{"name":"$NAME","description":$TEXT,"parameters":$ARGS}}`,
	user:   `{"role":"user","content":$TEXT}`,
	said:   `{"role":"assistant","content":$TEXT,` + chatCall + `}`,
	result: `{"role":"tool","tool_call_id":"call_$ID","content":$TEXT}`,
	reply:  `{"id":"chatcmpl-$ID","object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":$TEXT,` + chatCall + `},"finish_reason":"tool_calls"}],` + chatUsage + `}`,
	first:  []string{chatChunk + `{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}`},
	delta:  chatChunk + `{"index":0,"delta":{"content":" a few words"},"finish_reason":null}]}`,
	last: []string{
		chatChunk + `{"index":0,"delta":{` + chatCall + `},"finish_reason":null}]}`,
		chatChunk + `{"index":0,"delta":{},"finish_reason":"tool_calls"}]}`, chatChunk + `],` + chatUsage + `}`, `[DONE]`,
	},
}, {
	name: "responses", provider: "openai", path: "/v1/responses", streamPath: "/v1/responses", stream: `"stream":true,`,
	open:  `{"model":"gpt-6.2","store":false,$STREAM"tools":[$TOOLS],"input":[{"role":"developer","content":[{"type":"input_text","text":$TEXT}]},`,
	tool:  `{"type":"function","name":"$NAME","description":$TEXT,"parameters":$ARGS}`,
	user:  `{"role":"user","content":[{"type":"input_text","text":$TEXT}]}`,
	think: itemThink + `,`, said: `$THINK` + itemText + `,` + itemCall,
	result: `{"type":"function_call_output","call_id":"call_$ID","output":$TEXT}`,
	reply:  response,
	first: []string{
		`response.created {"type":"response.created","sequence_number":$N,"response":{"id":"resp_$ID","object":"response","status":"in_progress","output":[]}}`,
		`response.output_item.added {"type":"response.output_item.added","sequence_number":$N,"output_index":0,"item":` + itemThink + `}`,
		`response.output_item.done {"type":"response.output_item.done","sequence_number":$N,"output_index":0,"item":` + itemThink + `}`,
		`response.output_item.added {"type":"response.output_item.added","sequence_number":$N,"output_index":1,"item":{"type":"message","id":"msg_$ID","role":"assistant","content":[]}}`,
	},
	delta: `response.output_text.delta {"type":"response.output_text.delta","sequence_number":$N,"item_id":"msg_$ID","output_index":1,"content_index":0,"delta":" a few words"}`,
	last: []string{
		`response.output_item.done {"type":"response.output_item.done","sequence_number":$N,"output_index":1,"item":` + itemText + `}`,
		`response.output_item.added {"type":"response.output_item.added","sequence_number":$N,"output_index":2,"item":` + itemCall + `}`,
		`response.output_item.done {"type":"response.output_item.done","sequence_number":$N,"output_index":2,"item":` + itemCall + `}`,
		`response.completed {"type":"response.completed","sequence_number":$N,"response":` + response + `}`,
	},
}, {
	name: "gemini", provider: "gemini", path: "/v1/models/gemini-3.8-flash:generateContent", streamPath: "/v1/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
	open:   `{"tools":[{"functionDeclarations":[$TOOLS]}],"systemInstruction":{"parts":[{"text":$TEXT}]},"contents":[`,
	tool:   `{"name":"$NAME","description":$TEXT,"parametersJsonSchema":$ARGS}`,
	user:   `{"role":"user","parts":[{"text":$TEXT}]}`,
	said:   `{"role":"model","parts":[{"text":$TEXT},` + geminiCall + `]}`,
	result: `{"role":"user","parts":[{"functionResponse":{"id":"$ID","name":"$NAME","response":{"output":$TEXT}}}]}`,
	reply:  geminiStart + `{"text":$TEXT},` + geminiCall + geminiEnd,
	delta:  geminiStart + `{"text":" a few words"}]}}]}`, last: []string{geminiStart + geminiCall + geminiEnd},
}, {
	name: "converse", provider: "bedrock", path: "/model/anthropic.claude-opus-5-5/converse", streamPath: "/model/anthropic.claude-opus-5-5/converse-stream",
	open:   `{"toolConfig":{"tools":[$TOOLS]},"system":[{"text":$TEXT}$MARK],"messages":[`,
	tool:   `{"toolSpec":{"name":"$NAME","description":$TEXT,"inputSchema":{"json":$ARGS}}}`,
	user:   `{"role":"user","content":[{"text":$TEXT}]}`,
	marker: `,{"cachePoint":{"type":"default"}}`, think: converseThink,
	said:   `{"role":"assistant","content":[$THINK` + converseSaid,
	result: `{"role":"user","content":[{"toolResult":{"toolUseId":"tooluse_$ID","content":[{"text":$TEXT}]}}$MARK]}`,
	reply:  `{"output":{"message":{"role":"assistant","content":[` + converseThink + converseSaid + `},"stopReason":"tool_use",` + converseUsage + `}`,
	first: []string{
		`messageStart {"role":"assistant"}`,
		`contentBlockDelta {"contentBlockIndex":0,"delta":{"reasoningContent":{"signature":"$SIG"}}}`, `contentBlockStop {"contentBlockIndex":0}`,
	},
	delta: `contentBlockDelta {"contentBlockIndex":1,"delta":{"text":" a few words"}}`,
	last: []string{
		`contentBlockStop {"contentBlockIndex":1}`,
		`contentBlockStart {"contentBlockIndex":2,"start":{"toolUse":{"toolUseId":"tooluse_$ID","name":"$NAME"}}}`,
		`contentBlockDelta {"contentBlockIndex":2,"delta":{"toolUse":{"input":$QUOTED}}}`, `contentBlockStop {"contentBlockIndex":2}`,
		`messageStop {"stopReason":"tool_use"}`, `metadata {` + converseUsage + `}`,
	},
}}

func fill(template string, pairs ...string) string {
	return strings.NewReplacer(pairs...).Replace(template)
}

func quote(text string) string { return string(jsonspan.Quote(text)) }

// call returns the values of a template for a turn that calls a tool.
func call(id, name, args string) []string {
	return []string{
		"$ID", id, "$SIG", strings.Repeat(id, 12), "$NAME", name, "$ARGS", args, "$QUOTED", quote(args),
		"$TEXT", quote("I will look at " + id[:6] + " next, since the last file refers to it."),
	}
}

func readCall(id string) []string { return call(id, "Read", `{"file_path":"src/`+id[:8]+`.go"}`) }

// head returns a body up to its history.
func (f *format) head(tools []sim.Tool, system string, stream bool) string {
	var list []string
	for _, t := range tools {
		list = append(list, fill(f.tool, "$NAME", t.Name, "$TEXT", quote(t.Description), "$ARGS", string(t.Schema)))
	}
	open := f.open
	if len(tools) == 0 {
		open = fill(open, `"tools":[$TOOLS],`, "", `"tools":[{"functionDeclarations":[$TOOLS]}],`, "", `"toolConfig":{"tools":[$TOOLS]},`, "")
	}
	if !stream {
		open = fill(open, "$STREAM", "")
	}
	return fill(open, "$STREAM", f.stream, "$TOOLS", strings.Join(list, ","), "$TEXT", quote(system), "$MARK", f.marker)
}

// frames returns a streamed response of so many events.
func (f *format) frames(events int, values []string) (frames [][]byte) {
	var framing wire.Framing = new(wire.SSE)
	if f.name == "converse" {
		framing = wire.EventStream{}
	}
	replacer := strings.NewReplacer(values...)
	add := func(template string) {
		name, data, named := strings.Cut(template, " ")
		if !named || template[0] == '{' {
			name, data = "", template
		}
		frames = append(frames, framing.AppendFrame(nil, name, []byte(strings.Replace(replacer.Replace(data), "$N", fmt.Sprint(len(frames)), 1))))
	}
	for _, template := range f.first {
		add(template)
	}
	for len(frames) < events-len(f.last) {
		add(f.delta)
	}
	for _, template := range f.last {
		add(template)
	}
	return frames
}
