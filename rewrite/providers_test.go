package rewrite_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

// A canned is a provider that gives written responses in turn, for what the simulator never says.
type canned struct {
	t       *testing.T
	rig     *rig
	path    string
	head    string // the members of a request other than its history
	replies []string
	got     []gjson.Result
}

// newCanned declares n tools, from acme_op_0 on, each with one integer argument.
func newCanned(t *testing.T, api sim.API, n int, stream bool, replies ...string) *canned {
	form := map[sim.API]struct{ path, head, tool string }{
		sim.Local:     {"/v1/chat/completions", `"tools":[%s]`, `{"type":"function","function":{%s,"parameters":%s}}`},
		sim.Responses: {"/v1/responses", `"tools":[%s]`, `{"type":"function",%s,"parameters":%s}`},
		sim.Messages:  {"/v1/messages", `"tools":[%s]`, `{%s,"input_schema":%s}`},
		sim.Gemini:    {"/v1beta/models/m:generateContent", `"tools":[{"functionDeclarations":[%s]}]`, `{%s,"parametersJsonSchema":%s}`},
	}[api]
	const schema = `{"type":"object","properties":{"n":{"type":"integer"}}}`
	list := []string{fmt.Sprintf(form.tool, `"name":"bash"`, schema)}
	for i := range n {
		list = append(list, fmt.Sprintf(form.tool, fmt.Sprintf(`"name":"acme_op_%d","description":%q`, i, strings.Repeat("Does a thing. ", 40)), schema))
	}
	c := &canned{t: t, path: form.path, replies: replies}
	c.head = fmt.Sprintf(`"model":"m","stream":%t,`+form.head, stream, strings.Join(list, ","))
	c.rig = newRig(t, api, stream, func(r *rig) { r.upstream = c })
	return c
}

func (c *canned) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if !gjson.ValidBytes(body) {
		c.t.Errorf("upstream got broken JSON: %s", body)
	}
	c.got = append(c.got, gjson.ParseBytes(body))
	reply := c.replies[min(len(c.got), len(c.replies))-1]
	if w.Header().Set("Content-Type", "text/event-stream"); reply[0] == '{' {
		w.Header().Set("Content-Type", "application/json")
	}
	for event := range strings.SplitAfterSeq(reply, "\n\n") {
		_, _ = io.WriteString(w, event)
	}
}

// post sends a request with these further members, and returns the response.
func (c *canned) post(members string) string {
	w := httptest.NewRecorder()
	c.rig.ServeHTTP(w, httptest.NewRequest(http.MethodPost, c.path, strings.NewReader("{"+c.head+","+members+"}")))
	return w.Body.String()
}

// wantLast checks the value at a path in the last request upstream.
func (c *canned) wantLast(path, want string) {
	c.t.Helper()
	if got := c.got[len(c.got)-1].Get(path).Raw; got != want {
		c.t.Errorf("upstream's %s is %s, want %s", path, got, want)
	}
}

func wantText(t *testing.T, got, text string, times int) {
	t.Helper()
	if n := strings.Count(got, text); n != times {
		t.Errorf("%s occurs %d times, want %d, in:\n%s", text, n, times, got)
	}
}

func sse(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func chatChunk(delta, finish string) string {
	return fmt.Sprintf(`{"id":"c1","choices":[{"index":0,"delta":{%s},"finish_reason":%q}]}`, delta, finish)
}

func chatCall(id, name, args string) string {
	return fmt.Sprintf(`"tool_calls":[{"index":0,"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]`, id, name, args)
}

func chatReply(message string) string {
	return `{"id":"c1","choices":[{"index":0,"message":{"role":"assistant",` + message + `},"finish_reason":"stop"}]}`
}

func itemEvent(step string, index int, item string) string {
	return fmt.Sprintf(`{"type":"response.output_item.%s","output_index":%d,"item":%s}`, step, index, item)
}

const (
	idA, idB = "call_Aq7Lm2Xv9Rt4Bn6Kp1Zs", "call_Bw3Hy8Cd5Jf0Gu2Ne7Vo"
	sayHi    = `{"role":"user","content":"hi"}`
	chatHi   = `"messages":[` + sayHi + `]`
	findOp   = `{"query":"acme_op_7"}`

	created  = `{"type":"response.created","response":{"id":"resp_1"}}`
	textItem = `{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Hello."}]}`
	callItem = `{"type":"function_call","id":"fc_1","call_id":"` + idA + `","name":"acme_op_7","arguments":"{\"n\":1}"}`
	complete = `{"type":"response.completed","response":{"id":"resp_1","status":"completed","output":[` + textItem + `,` + callItem + `]}}`
)

// chatEcho is a history in which the client has run one call.
func chatEcho(name, result string) string {
	return `"messages":[` + sayHi + `,{"role":"assistant",` + chatCall(idA, name, `{"n":1}`) + `},{"role":"tool","tool_call_id":"` + idA + `","content":` + result + `}]`
}

func TestOddStreamsPassWholeWithoutDeferral(t *testing.T) {
	for api, stream := range map[sim.API]string{
		sim.Local: sse(chatChunk(chatCall(idA, "", ""), ""), chatChunk(chatCall("", "bash", `{"n"`), "tool_calls"),
			chatChunk(chatCall("", "", ":1}"), "tool_calls"), "[DONE]"),
		sim.Responses: sse(created, itemEvent("added", 0, textItem), itemEvent("done", 0, textItem),
			`{"type":"response.content_part.done","output_index":0}`, complete),
	} {
		if got := newCanned(t, api, 3, true, stream).post(chatHi + `,"input":"hi"`); got != stream {
			t.Errorf("%s: the client got\n%s\nwant\n%s", api, got, stream)
		}
	}
}

func TestFinishReasonWithEveryCall(t *testing.T) {
	c := newCanned(t, sim.Local, 40, true,
		sse(chatChunk(chatCall(idA, "bash", `{"n":1}`), "tool_calls"), chatChunk(chatCall(idB, "search_tools", findOp), "tool_calls"), "[DONE]"),
		sse(chatChunk(`"content":"Done."`, "stop"), "[DONE]"))
	wantText(t, c.post(chatHi), "search_tools", 0)
	c.post(chatEcho("bash", `"ok"`))
	c.wantLast(`messages.#(role=="tool")#.tool_call_id`, `["`+idA+`","`+idB+`"]`)

	c.got, c.replies[0] = nil, sse(chatChunk(`"content":"Looking."`, "stop"), chatChunk(chatCall(idB, "search_tools", findOp), "tool_calls"), "[DONE]")
	wantText(t, c.post(chatHi), "Done.", 1)
}

func TestNameRepeatedWithEveryPiece(t *testing.T) {
	c := newCanned(t, sim.Local, 40, true, sse(chatChunk(chatCall(idA, "acme_op_7", `{"n":`), ""), chatChunk(chatCall(idA, "acme_op_7", "1}"), ""),
		chatChunk(chatCall(idA, "acme_op_7", "\n"), ""), chatChunk("", "tool_calls"), "[DONE]"))
	c.post(chatHi)
	c.post(chatEcho("acme_op_7", `"ok"`))
	c.wantLast(`messages.#(role=="tool")#.tool_call_id`, `["`+idA+`"]`)
}

func TestWholeReplyToStreamingRequest(t *testing.T) {
	c := newCanned(t, sim.Local, 40, true, chatReply(chatCall(idB, "search_tools", findOp)),
		chatReply(chatCall(idA, "call_tool", `{"name":"acme_op_7","arguments":{"n":1}}`)))
	got := c.post(chatHi)
	if names := gjson.Get(got, "choices.0.message.tool_calls.#.function.name").Raw; names != `["acme_op_7"]` {
		t.Errorf("the client got %s", got)
	}
}

func TestErrorWithStatusOKInHiddenRound(t *testing.T) {
	c := newCanned(t, sim.Local, 40, true, sse(chatChunk(chatCall(idB, "search_tools", findOp), "tool_calls"), "[DONE]"),
		`{"error":{"message":"out of credit"}}`)
	wantText(t, c.post(chatHi), "out of credit", 1)
}

func TestResponsesCallIsNeverLost(t *testing.T) {
	text := []string{created, itemEvent("added", 0, textItem), itemEvent("done", 0, textItem)}
	direct := strings.NewReplacer(`"resp_1"`, `"resp_1","tools":[{}]`) // a response that repeats its tools is rebuilt
	for name, call := range map[string][]string{
		"one index for all items":  {itemEvent("added", 0, callItem), itemEvent("done", 0, callItem), complete},
		"only in the final output": {complete},
	} {
		t.Run(name, func(t *testing.T) {
			got := newCanned(t, sim.Responses, 40, true, direct.Replace(sse(text...)+sse(call...))).post(`"input":"hi"`)
			wantText(t, got, "response.output_item.done\"", 2)
			wantText(t, got[strings.LastIndex(got, "data:"):], idA, 1)
		})
	}
}

func TestBlankTextIsNotReplayed(t *testing.T) {
	c := newCanned(t, sim.Messages, 40, false,
		`{"content":[{"type":"text","text":""},{"type":"text","text":"\n\n"},{"type":"tool_use","id":"`+idB+`","name":"search_tools","input":`+findOp+`}],"stop_reason":"tool_use"}`,
		`{"content":[{"type":"text","text":"Done."}],"stop_reason":"end_turn"}`)
	wantText(t, c.post(chatHi), "Done.", 1)
	c.wantLast("messages.1.content.#.type", `["tool_use"]`)
}

// Mistral's API and templates refuse a user message straight after a result.
func TestChatNotesJoinTheLastResult(t *testing.T) {
	c := newCanned(t, sim.Local, 40, false, chatReply(chatCall(idA, "acme_op_7", `{"n":1}`)), chatReply(`"content":"Done."`))
	c.post(chatHi)
	for result, path := range map[string]string{`"ok"`: "content", `[{"type":"text","text":"a"},{"type":"text","text":"ok"}]`: "content.1.text"} {
		c.post(chatEcho("acme_op_7", result))
		c.wantLast("messages.#.role", `["system","user","assistant","tool"]`)
		wantText(t, c.got[len(c.got)-1].Get("messages.3."+path).Str, "ok\n\nThese tools are ready.", 1)
	}
}

// Many chat templates demand that the roles alternate.
func TestCorrectionAfterEmptyRoundAlternates(t *testing.T) {
	swallowed := strings.Replace(chatReply(`"content":null`), "{", `{"usage":{"prompt_tokens":900,"completion_tokens":30},`, 1)
	c := newCanned(t, sim.Local, 40, false, swallowed, chatReply(`"content":"Done."`))
	wantText(t, c.post(chatHi), "Done.", 1)
	c.wantLast("messages.#.role", `["system","user","assistant","user"]`)
}

func TestContinuationAfterHiddenRound(t *testing.T) {
	reply := func(part, end string) string {
		return `{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":` + end + `}],"usageMetadata":{"promptTokenCount":900,"candidatesTokenCount":5}}`
	}
	const hi, token = `"contents":[{"role":"user","parts":[{"text":"hi"}]}]`, `"Zm9vYmFyQmF6UXV4MTIzNDU2Nzg5MA=="`
	search := reply(`{"functionCall":{"name":"search_tools","args":`+findOp+`}}`, `"STOP"`)
	c := newCanned(t, sim.Gemini, 40, false, search, reply(`{"text":"First half"}`, `"CONTINUATION","continuationToken":`+token),
		reply(`{"text":"second half"}`, `"STOP"`), search, reply(`{"text":"More."}`, `"STOP"`))
	wantText(t, c.post(hi), token, 1)
	c.rig.restart()
	wantText(t, c.post(hi+`,"continuationToken":`+token), "second half", 1)
	c.wantLast("contents", c.got[1].Get("contents").Raw)
	c.wantLast("continuationToken", token)

	c.post(hi + `,"continuationToken":` + token)
	c.wantLast("contents.#", "5")
	c.wantLast("continuationToken", "")
}

func TestHiddenRoundGoesOnInTheSameContainer(t *testing.T) {
	start := `{"type":"message_start","message":{"id":"msg_1","content":[]}}`
	c := newCanned(t, sim.Messages, 40, true,
		sse(start, `{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"`+idA+`","name":"search_tools","input":`+findOp+`}}`,
			`{"type":"content_block_stop","index":0}`, `{"type":"message_delta","delta":{"stop_reason":"tool_use","container":{"id":"box"}}}`),
		sse(start, `{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`)) // neither has a message_stop
	wantText(t, c.post(chatHi), `"end_turn"`, 1)
	c.wantLast("container", `"box"`)
}
