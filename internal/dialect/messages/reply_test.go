package messages

import (
	"testing"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

func TestEveryIterationIsCountedOnce(t *testing.T) {
	const counts = `"input_tokens":100,"output_tokens":10`
	for _, kinds := range [][2]string{{"message", "advisor_message"}, {"compaction", "message"}, {"message", "fallback_message"}} {
		u := readUsage(jsonspan.SpanOf([]byte(`{` + counts + `,"iterations":[{"type":"` + kinds[0] + `",` + counts + `},{"type":"` + kinds[1] + `",` + counts + `}]}`)))
		if u.Input != 200 || u.Output != 20 {
			t.Errorf("%v: got %+v, expected 200 input and 20 output tokens", kinds, u)
		}
	}
}

func TestClientUsageAddsUpTheRounds(t *testing.T) {
	body := jsonspan.SpanOf([]byte(`{"content":[],"stop_reason":"end_turn","usage":{"output_tokens":10,"server_tool_use":{"web_search_requests":1},
		"iterations":[{"type":"advisor_message","output_tokens":50}]}}`))
	usage := jsonspan.SpanOf(Dialect{}.RenderReply(nil, body, nil, wire.Ending{Earlier: []jsonspan.Span{body}})).Get("usage")
	if usage.Get("output_tokens").Int() != 20 || usage.Get("server_tool_use").Get("web_search_requests").Int() != 2 {
		t.Errorf("expected 20 output tokens and 2 searches in %s", usage.Raw)
	}
}
