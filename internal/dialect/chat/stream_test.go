package chat

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	sdk "github.com/openai/openai-go/v4"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	ot "example.com/ccproxy/internal/dialect/openai/openaitest"
	"example.com/ccproxy/internal/wire"
)

func delta(id, members string) string {
	return `{"id":"` + id + `","object":"chat.completion.chunk","choices":[{"index":0,"delta":{` + members + `},"finish_reason":null}]}`
}

func ending(id, members, reason string) string {
	return strings.Replace(delta(id, members), `"finish_reason":null`, `"finish_reason":"`+reason+`"`, 1)
}

func usage(id string, prompt int) string {
	return fmt.Sprintf(`{"id":%q,"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":5}}`, id, prompt)
}

func lines(all ...string) string { return strings.Join(all, "\n") }

var (
	searching = lines(
		delta("r1", `"role":"assistant","content":"","reasoning_content":""`),
		delta("r1", `"reasoning_content":"hm","reasoning_details":[{"type":"reasoning.text","text":"h","index":0}]`),
		delta("r1", `"reasoning_details":[{"type":"reasoning.text","text":"m","index":0}]`),
		delta("r1", `"reasoning_details":[{"type":"reasoning.text","signature":"sig","index":0}]`),
		delta("r1", `"content":"Look \ud83d"`), delta("r1", `"content":"\ude00"`),
		delta("r1", `"tool_calls":[{"index":0,"id":"s","type":"function","function":{"name":"search_tools","arguments":""},"extra_content":{"k":1}}]`),
		delta("r1", `"tool_calls":[{"index":0,"function":{"arguments":"{}"}}]`),
		ending("r1", "", "tool_calls"), usage("r1", 100), done)
	// Interleaved calls, of which one is the proxy's and one is bridged.
	calling = lines(
		`{"id":"","choices":[],"prompt_filter_results":[]}`,
		delta("r2", `"role":"assistant","content":"Found."`),
		delta("r2", `"tool_calls":[{"index":0,"id":"s2","function":{"name":"search_tools","arguments":"{}"}}]`),
		delta("r2", `"tool_calls":[{"index":1,"id":"a","function":{"name":"read","arguments":"{\"p\":"}}]`),
		delta("r2", `"tool_calls":[{"index":2,"id":"call_0","function":{"name":"call_tool","arguments":"{}"}}]`),
		delta("r2", `"tool_calls":[{"index":1,"function":{"arguments":"1}"}}]`),
		ending("r2", "", "tool_calls"), usage("r2", 200), done)
	// No role, ids, indexes or last frame, and everything in the chunk that says "stop".
	terse = lines(ending("r3", `"content":"Hi","tool_calls":[{"function":{"name":"search_tools","arguments":{}}},{"function":{"name":"read","arguments":{"p":1}}},{"function":{"name":"read","arguments":"{}"}}]`, "stop"))
)

func splice(t *testing.T, options string, rounds ...string) dt.Turn {
	var streams [][]byte
	for _, round := range rounds {
		streams = append(streams, ot.Lines(round))
	}
	return d.Splice(t, d.Request(t, `{"messages":[],"stream_options":{`+options+`}}`), streams...)
}

// seen returns the response as the SDK's accumulator puts it together.
func seen(t *testing.T, turn dt.Turn) string {
	t.Helper()
	chunks, err := ot.Decode[sdk.ChatCompletionChunk](turn.Client)
	var acc sdk.ChatCompletionAccumulator
	for _, chunk := range chunks {
		if !acc.AddChunk(chunk) {
			t.Fatalf("the SDK refuses %s", chunk.RawJSON())
		}
	}
	if err != nil || bytes.Count(turn.Client, []byte(`"role"`)) != 1 || bytes.Count(turn.Client, []byte(done)) != 1 || bytes.Contains(turn.Client, []byte("search_tools")) {
		t.Fatalf("%v in\n%s", err, turn.Client)
	}
	choice := acc.Choices[0]
	text := fmt.Sprintf("%s %q %s %d+%d", acc.ID, strings.ReplaceAll(choice.Message.Content, "\ufffd", ""), choice.FinishReason, acc.Usage.PromptTokens, acc.Usage.CompletionTokens)
	for _, call := range choice.Message.ToolCalls {
		text += fmt.Sprintf(" %s:%s:%s%s", call.ID, call.Type, call.Function.Name, call.Function.Arguments)
	}
	return text
}

func TestSplicedStreams(t *testing.T) {
	for want, turn := range map[string]dt.Turn{
		`r1 "Look \n\nFound." tool_calls 200+10 a:function:read{"p":1} fresh_id:function:get_issue{"number":7}`: splice(t, `"include_usage":true`, searching, calling),

		`r1 "Look \n\nLook " stop 0+0`:                            splice(t, "", searching, searching),
		`r3 "Hi" stop 0+0 :function:read{"p":1} :function:read{}`: splice(t, "", terse),
		`r "" length 0+0 a:function:read{"p`:                      splice(t, "", lines(ending("r", `"tool_calls":[{"id":"a","function":{"name":"read","arguments":"{\"p"}}]`, "length"))),
	} {
		if got := seen(t, turn); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestHiddenRoundIsReplayedWhole(t *testing.T) {
	turn := splice(t, "", searching)
	if o := turn.Outcomes[0]; o.ID != "r1" || o.Stop != wire.Normal || o.Usage.Input != 100 || o.Usage.CacheReported {
		t.Errorf("%+v", o)
	}
	req := ot.Post(t, d, `{"messages":[]}`)
	req.View.Messages = []wire.Message{wire.Compose(wire.Assistant, turn.Parts[0])}
	req.SendsHistory(t, `[{"role":"assistant","content":"Look \ud83d\ude00","reasoning_content":"hm",
		"reasoning_details":[{"type":"reasoning.text","text":"hm","index":0,"signature":"sig"}],
		"tool_calls":[{"id":"s","type":"function","function":{"name":"search_tools","arguments":"{}"},"extra_content":{"k":1}}]}]`)
}

func TestFailures(t *testing.T) {
	for want, second := range map[string]string{
		"overloaded": lines(`{"id":"r2","error":{"message":"overloaded"},"choices":[{"delta":{},"finish_reason":"error"}]}`),
		"cut off":    lines(delta("r2", `"content":"a"`)),
	} {
		if _, err := ot.Decode[sdk.ChatCompletionChunk](splice(t, "", searching, second).Client); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzStream(f *testing.F) { d.Fuzz(f, `{"messages":[]}`, ot.Lines, searching, calling, terse) }

func BenchmarkTextEvent(b *testing.B) {
	text := delta("chatcmpl-0123456789abcdefghij", `"content":" word"`)
	ot.Relay(b, d, text, text)
}

func TestCallsAreNeitherMergedNorDoubled(t *testing.T) {
	piece := func(index int, id, name, args string) string {
		return delta("r", fmt.Sprintf(`"tool_calls":[{"index":%d,"id":%q,"function":{"name":%q,"arguments":%q}}]`, index, id, name, args))
	}
	for expected, chunks := range map[string][]string{
		`a:read{"p":1} a:read{"p":2}`: {piece(0, "a", "read", `{"p":1}`), piece(0, "a", "read", `{"p":2}`)},
		`:read{"p":1} :read{"p":1}`:   {piece(0, "", "read", ""), piece(0, "", "", `{"p":1}`), piece(0, "", "read", ""), piece(0, "", "", `{"p":1}`)},
		`a:read{} b:write{}`:          {piece(0, "a", "read", "{}"), piece(0, "b", "write", "{}"), piece(0, "a", "read", "{}")},
		`a:read{"p":{"q":1}}`:         {piece(0, "a", "read", `{"p":`), piece(0, "a", "read", `{"q":1}`), piece(0, "a", "read", "}")},
		`a:read{"p":3}`:               {piece(0, "a", "re", ""), piece(0, "a", "read", ""), piece(0, "", "", "{}"), piece(0, "", "", `{"p":3}`)},
	} {
		var calls []string
		for _, p := range splice(t, "", lines(append(chunks, done)...)).Parts[0] {
			calls = append(calls, fmt.Sprintf("%s:%s%s", p.ID, p.Name, p.Call().Args))
		}
		if got := strings.Join(calls, " "); got != expected {
			t.Errorf("got %s, expected %s", got, expected)
		}
	}
}

func TestCallOpensWhenItsNameIsUnambiguous(t *testing.T) {
	req := d.Request(t, `{"messages":[],"tools":[{"type":"function","function":{"name":"search"}},{"type":"function","function":{"name":"read"}}]}`)
	req.ProxyToolNames = []string{"search_tools"}
	for name, expected := range map[string]wire.EventKind{"read": wire.Open, "search_tools": wire.Open, "search": wire.Pending, "re": wire.Pending} {
		s := d.Stream(req)
		s.Begin()
		events := s.Read(nil, ot.Lines(delta("r", `"tool_calls":[{"index":0,"id":"a","function":{"name":"`+name+`"}}]`)))
		if events[0].Kind != expected {
			t.Errorf("%s: got event kind %d, expected %d", name, events[0].Kind, expected)
		}
	}
}

func TestNestedUsageIsReadAndTotaled(t *testing.T) {
	const counts = `"usage":{"prompt_tokens":100,"completion_tokens":12}`
	finish := ending("r", `"content":"Hi"`, "stop")
	for _, chunk := range []string{strings.Replace(finish, `"index"`, counts+`,"index"`, 1), `{"x_groq":{` + counts + "}," + finish[1:]} {
		turn := splice(t, "", searching, lines(chunk, done))
		if u := turn.Outcomes[1].Usage; u.Input != 100 || u.Output != 12 || !bytes.Contains(turn.Client, []byte(`"completion_tokens":17`)) {
			t.Errorf("%+v in\n%s", u, turn.Client)
		}
	}
}

func TestAnnotationsOfHiddenRoundAreKept(t *testing.T) {
	body := `{"choices":[{"message":{"content":"Hi","annotations":[{"type":"url_citation"}]}}]}`
	if got := d.Reply(t, d.Request(t, `{"messages":[]}`), body, body).Client; bytes.Count(got, []byte("url_citation")) != 2 {
		t.Errorf("expected the annotations of both rounds in %s", got)
	}
}
