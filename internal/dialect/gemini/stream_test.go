package gemini

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/genai"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

var (
	events = dt.Endpoint{Dialect: Dialect{}, Path: "/v1/models/m:streamGenerateContent?alt=sse"}
	array  = dt.Endpoint{Dialect: Dialect{}, Path: "/v1/models/m:streamGenerateContent"}
)

// chunk returns a response on one line. One with a reason has usage too.
func chunk(parts, reason string) string {
	candidate, usage := `"content":{"role":"model","parts":[`+parts+`]}`, `{"trafficType":"ON_DEMAND"}`
	if reason != "" {
		candidate += `,"finishReason":"` + reason + `"`
		usage = `{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":5,"thoughtsTokenCount":3,"totalTokenCount":108}`
	}
	return `{"candidates":[{` + candidate + `}],"usageMetadata":` + usage + `,"responseId":"r1"}` + "\n"
}

func sse(blank string) func(string) []byte {
	return func(chunks string) (stream []byte) {
		for line := range strings.Lines(chunks) {
			stream = append(stream, "data: "+strings.TrimSpace(line)+blank...)
		}
		return stream
	}
}

var lf, crlf = sse("\n\n"), sse("\r\n\r\n")

func elements(chunks string) []byte {
	return []byte("[" + strings.ReplaceAll(strings.TrimSpace(chunks), "\n", "\n,\r\n") + "\n]\n")
}

const (
	search = `{"functionCall":{"name":"search_tools","args":{"query":"}]\" \\"}},"thoughtSignature":"c2ln"}`
	bridge = `{"functionCall":{"name":"call_tool","args":{"name":"get_issue"}},"thoughtSignature":"bmV4dA=="}`
)

var (
	searching = chunk(`{"text":"Hm","thought":true}`, "") + chunk(`{"text":"m.","thought":true},{"text":"Let me"}`, "") + chunk(`{"text":" look."},`+search, "STOP")
	calling   = chunk(`{"text":"Found"}`, "") + chunk(`{"text":" it."}`, "") + chunk(bridge+`,{"functionCall":{"name":"ls"}}`, "") + chunk(`{"text":""}`, "STOP")
	streaming = chunk(`{"functionCall":{"name":"call_tool","willContinue":true},"thoughtSignature":"c2ln"}`, "") +
		chunk(`{"functionCall":{"partialArgs":[{"jsonPath":"$.a.b[0]","stringValue":"x\"","willContinue":true}],"willContinue":true}}`, "") +
		chunk(`{"functionCall":{"partialArgs":[{"jsonPath":"$.a.b[0]","stringValue":"y"},{"jsonPath":"$.a.b[1].c","numberValue":2.5},{"jsonPath":"$['it\\'s']","boolValue":false},{"jsonPath":"$.z","nullValue":null}],"willContinue":true}}`, "") +
		chunk(`{"functionCall":{}}`, "STOP")
	overloaded = "{\n  \"error\": {\n    \"code\": 503,\n    \"message\": \"busy\"\n  }\n}\n"
)

func chat(t *testing.T, url string) *genai.Chat {
	client, err := genai.NewClient(t.Context(), &genai.ClientConfig{APIKey: "dummy", Backend: genai.BackendGeminiAPI, HTTPOptions: genai.HTTPOptions{BaseURL: url}})
	dt.Must(t, err)
	c, err := client.Chats.Create(t.Context(), "m", nil, nil)
	dt.Must(t, err)
	return c
}

// receive returns the parts that the SDK keeps for its next request, and the last chunk.
func receive(t *testing.T, stream []byte) (kept []byte, last *genai.GenerateContentResponse, err error) {
	c := chat(t, dt.ServeOK(t, "text/event-stream", stream))
	for last, err = range c.SendMessageStream(t.Context(), genai.Part{Text: "Hi"}) {
		if err != nil {
			return nil, nil, err
		}
	}
	var parts []*genai.Part
	for _, content := range c.History(true) {
		for _, p := range content.Parts {
			if content.Role == genai.RoleModel && string(jsonspan.JSON(p)) != "{}" {
				parts = append(parts, p)
			}
		}
	}
	return jsonspan.JSON(parts), last, nil
}

const recast = `{"functionCall":{"id":"fresh_id","name":"get_issue","args":{"number":7}},"thoughtSignature":"bmV4dA=="}`

func TestSDKReadsASplicedStream(t *testing.T) {
	req := events.Request(t, conversation)
	asArray := array.Splice(t, array.Request(t, conversation), elements(searching), elements(calling))
	parsed, err := jsonspan.Parse(asArray.Client)
	dt.Must(t, err)
	asArray.Client = nil
	for element := range parsed.Elements() { // the SDK asks only for events
		asArray.Client = append(asArray.Client, lf(string(element.Raw))...)
	}
	for _, turn := range []dt.Turn{events.Splice(t, req, lf(searching), lf(calling)), events.Splice(t, req, crlf(searching), lf(calling)), asArray} {
		dt.Lines(t, dt.Parts(turn.Parts[0]), `reasoning "Hmm."`, `text "Let me look."`, `call search_tools {"query":"}]\" \\"} signed`)
		dt.Equal(t, turn.Outcomes[0], wire.Outcome{ID: "r1", Stop: wire.Normal, Usage: wire.Usage{Input: 40, Read: 60, Output: 8, Reported: true, CacheReported: true}})
		kept, last, err := receive(t, turn.Client)
		dt.Must(t, err)
		dt.SameJSON(t, kept, `[{"text":"Hm","thought":true},{"text":"m.","thought":true},{"text":"Let me"},{"text":" look."},
			{"text":"\n\nFound"},{"text":" it."},`+recast+`,{"functionCall":{"name":"ls"}}]`)
		dt.SameJSON(t, jsonspan.JSON(last.UsageMetadata), `{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":10,"thoughtsTokenCount":6,"totalTokenCount":116}`)
		dt.Equal(t, bytes.Count(turn.Client, []byte("finishReason")), 1)
	}
}

func TestSDKReadsASplicedReply(t *testing.T) {
	turn := plain.Reply(t, nil, chunk(`{"text":"Wait."},{"text":""},`+search, "STOP"), chunk(`{"text":"So.","thoughtSignature":"dA=="},`+bridge, "STOP"))
	got, err := chat(t, dt.ServeOK(t, "application/json", turn.Client)).SendMessage(t.Context(), genai.Part{Text: "Hi"})
	dt.Must(t, err)
	dt.SameJSON(t, jsonspan.JSON(got.Candidates[0].Content.Parts), `[{"text":"Wait."},{"text":"\n\n"},{"text":"So.","thoughtSignature":"dA=="},`+recast+`]`)
	dt.Equal(t, [2]int32{got.UsageMetadata.CandidatesTokenCount, got.UsageMetadata.ThoughtsTokenCount}, [2]int32{10, 6})
}

func TestSignedPartsAreNeverMerged(t *testing.T) {
	turn := events.Splice(t, events.Request(t, conversation),
		lf(chunk(`{"text":"a"},{"text":"b","thoughtSignature":"MQ=="},{"text":"c"}`, "")+chunk(`{"text":"","thoughtSignature":"Mg=="}`, "STOP")))
	dt.SameJSON(t, wire.RawParts(turn.Parts...), `[{"text":"a"},{"text":"b","thoughtSignature":"MQ=="},{"text":"c"},{"text":"","thoughtSignature":"Mg=="}]`)
	dt.Equal(t, bytes.Count(turn.Client, []byte("thoughtSignature")), 2)
}

func TestPartialArgs(t *testing.T) {
	req := events.Request(t, conversation)
	turn := events.Splice(t, req, lf(streaming))
	dt.SameJSON(t, wire.RawParts(turn.Parts...), `[{"functionCall":{"name":"call_tool","args":{"a":{"b":["x\"y",{"c":2.5}]},"it's":false,"z":null}},"thoughtSignature":"c2ln"}]`)
	kept, _, err := receive(t, turn.Client)
	dt.Must(t, err)
	dt.SameJSON(t, kept, "["+strings.Replace(recast, "bmV4dA==", "c2ln", 1)+"]")

	own := events.Splice(t, req, lf(strings.Replace(streaming, "call_tool", "edit", 1)))
	dt.Equal(t, bytes.Count(own.Client, []byte("functionCall")), 4)
	gap := events.Splice(t, req, lf(strings.ReplaceAll(streaming, "b[1]", "b[999999999]")))
	dt.Equal(t, jsonspan.SpanOf(gap.Parts[0][0].Body).IsString(), true)
}

func TestStopReasons(t *testing.T) {
	for last, want := range map[string]struct {
		stop wire.StopReason
		told string
	}{
		chunk("", "UNEXPECTED_TOOL_CALL"):                               {wire.BadCall, `"STOP"`},
		`{"candidates":[{"finish_reason":"MALFORMED_FUNCTION_CALL"}]}`:  {wire.BadCall, `"STOP"`},
		`{"candidates":[{"finishReason":1}]}`:                           {wire.Normal, "1"},
		chunk(`{"text":"a"}`, "MAX_TOKENS"):                             {wire.Interrupted, `"MAX_TOKENS"`},
		`{"candidates":[{"finishReason":"CONTINUATION"}]}`:              {wire.Interrupted, `"CONTINUATION"`},
		`{"promptFeedback":{"blockReason":"SAFETY"},"responseId":"r2"}`: {wire.Interrupted, `"SAFETY"`},
	} {
		for _, turn := range []dt.Turn{plain.Reply(t, nil, last), events.Splice(t, events.Request(t, conversation), lf(last))} {
			dt.Equal(t, turn.Outcomes[0].Stop, want.stop)
			if !bytes.Contains(turn.Client, []byte(`eason":`+want.told)) {
				t.Errorf("after %s the client is not told %s: %s", last, want.told, turn.Client)
			}
		}
	}
}

func TestErrorsReachTheSDK(t *testing.T) {
	req, header := events.Request(t, conversation), http.Header{}
	_, refused := chat(t, dt.Serve(t, 429, header, plain.Error(header, 429, "slow"))).SendMessage(t.Context(), genai.Part{Text: "Hi"})
	_, _, bare := receive(t, events.Splice(t, req, crlf(searching), []byte(overloaded)).Client)
	_, _, cut := receive(t, events.Splice(t, req, lf(searching), lf(chunk(`{"text":"a"}`, ""))).Client)
	for code, err := range map[int]error{429: refused, 503: bare, 502: cut} {
		got, _ := errors.AsType[genai.APIError](err)
		dt.Equal(t, got.Code, code)
	}
	turn := array.Splice(t, array.Request(t, conversation), elements(chunk(`{"text":"a"},`+search, "STOP")), []byte("["+overloaded+"]"))
	dt.SameJSON(t, turn.Client, `[{"candidates":[{"content":{"role":"model","parts":[{"text":"a"}]}}],"responseId":"r1"},`+overloaded+"]")
}

func TestArrayCutDoesNotGoBack(t *testing.T) {
	f := framing{array: true}
	data := []byte(`[{"text":"` + strings.Repeat("a", 1<<20))
	dt.Equal(t, f.FrameLength(data), 0)
	copy(data[20:], `"}`) // a search from the start would stop here
	dt.Equal(t, f.FrameLength(append(data, `"}]`...)), len(data)+2)
}

func FuzzEvents(f *testing.F) {
	events.Fuzz(f, conversation, crlf, searching, calling, streaming, overloaded)
}

func FuzzArray(f *testing.F) {
	array.Fuzz(f, conversation, elements, searching, calling, streaming, overloaded)
}

func BenchmarkText(b *testing.B) {
	events.Benchmark(b, conversation, nil, crlf(chunk(`{"text":"word"}`, "")))
}
