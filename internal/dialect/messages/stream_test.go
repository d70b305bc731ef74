package messages

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/bedrock"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const (
	begin = `{"type":"message_start","message":{"id":"m1","type":"message","role":"assistant","content":[],"usage":{"input_tokens":10,"output_tokens":1,` +
		`"cache_read_input_tokens":70,"cache_creation_input_tokens":30,"cache_creation":{"ephemeral_1h_input_tokens":20}}}}` + "\n"
	end = `{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":null,"cache_read_input_tokens":70,"output_tokens":5}}
		{"type":"message_stop"}`

	searching = begin + `{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}
		{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hm"}}
		{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"sig"}}
		{"type":"content_block_stop","index":0}
		{"type":"ping"}
		{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t1","name":"search_tools","input":{}}}
		{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"query\":\"x\"}"}}
		{"type":"content_block_stop","index":1}
		` + end
	// Its last block is never stopped.
	calling = begin + `{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"Fo"}}
		{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"und"}}
		{"type":"content_block_stop","index":0}
		{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t2","name":"call_tool","input":{}}}
		` + end
)

// A platform is where the API is served.
type platform struct {
	dt.Endpoint
	contentType string
	framing     wire.Framing
	option      option.RequestOption
}

var platforms = []platform{
	{firstParty, "text/event-stream", new(wire.SSE), option.WithAPIKey("dummy")},
	{onBedrock, "application/vnd.amazon.eventstream", chunks{}, bedrock.WithConfig(aws.Config{BearerAuthTokenProvider: bedrock.NewStaticBearerTokenProvider("dummy")})},
}

// frames makes a stream of events, one a line.
func (p platform) frames(script string) (stream []byte) {
	for line := range strings.Lines(script) {
		stream = p.framing.AppendFrame(stream, jsonspan.SpanOf([]byte(line)).Get("type").String(), []byte(strings.TrimSpace(line)))
	}
	return stream
}

func (p platform) service(url string) *anthropic.MessageService {
	client := anthropic.NewClient(option.WithoutEnvironmentDefaults(), p.option, option.WithBaseURL(url), option.WithMaxRetries(0))
	return &client.Messages
}

var params = anthropic.MessageNewParams{Model: "m", MaxTokens: 9}

func (p platform) accumulate(t *testing.T, body []byte) (message anthropic.Message, err error) {
	stream := p.service(dt.ServeOK(t, p.contentType, body)).NewStreaming(t.Context(), params)
	for stream.Next() {
		dt.Must(t, message.Accumulate(stream.Current()))
	}
	return message, errors.Join(stream.Err(), stream.Close())
}

func TestSDKAccumulatesASplicedStream(t *testing.T) {
	for _, p := range platforms {
		turn := p.Splice(t, nil, p.frames(searching), p.frames(calling))
		dt.Lines(t, dt.Parts(turn.Parts[0]), `reasoning "Hm" signed`, `call search_tools t1 {"query":"x"} markable`)
		dt.Equal(t, turn.Outcomes[1].Usage, wire.Usage{Input: 10, Read: 70, Write: 30, WriteLong: 20, Output: 5, Reported: true, CacheReported: true})
		message, err := p.accumulate(t, turn.Client)
		dt.Must(t, err)
		dt.SameJSON(t, jsonspan.SpanOf(jsonspan.JSON(message.ToParam())).Get("content").Raw, `[{"type":"thinking","thinking":"Hm","signature":"sig"},{"type":"text","text":"Found"},
			{"type":"tool_use","id":"fresh_id","name":"get_issue","input":{"number":7}}]`)
		u := message.Usage
		dt.Equal(t, []any{message.StopReason, []int64{u.InputTokens, u.CacheReadInputTokens, u.OutputTokens}}, []any{anthropic.StopReasonToolUse, []int64{10, 70, 10}})

		message, err = p.accumulate(t, p.Splice(t, nil, p.frames(searching)).Client)
		dt.Equal(t, []any{message.StopReason, len(message.Content), err}, []any{anthropic.StopReasonEndTurn, 1, nil})
	}
}

func TestSDKReadsASplicedReply(t *testing.T) {
	turn := firstParty.Reply(t, nil,
		`{"content":[{"type":"text","text":"Wait."},{"type":"tool_use","id":"1","name":"search_tools","input":{}}],"stop_reason":"tool_use","usage":{"input_tokens":1,"output_tokens":2}}`,
		`{"content":[{"type":"text","text":"No."}],"stop_reason":"max_tokens","input_transformations":[{"type":"thinking_dropped"}],"usage":{"input_tokens":4,"output_tokens":8}}`)
	dt.Equal(t, turn.Outcomes[1], wire.Outcome{Stop: wire.Interrupted, Dropped: 1, Usage: wire.Usage{Input: 4, Output: 8, Reported: true}})
	message, err := platforms[0].service(dt.ServeOK(t, "application/json", turn.Client)).New(t.Context(), params)
	dt.Must(t, err)
	dt.SameJSON(t, jsonspan.SpanOf(jsonspan.JSON(message.ToParam())).Get("content").Raw, `[{"type":"text","text":"Wait."},{"type":"text","text":"No."}]`)
	const step = `{"type":"message","cache_read_input_tokens":0,"cache_creation_input_tokens":0,`
	dt.SameJSON(t, []byte(message.Usage.RawJSON()), `{"input_tokens":4,"output_tokens":10,"iterations":[`+
		step+`"input_tokens":1,"output_tokens":2},`+step+`"input_tokens":4,"output_tokens":8}]}`)
}

func TestErrorsReachTheSDK(t *testing.T) {
	for _, p := range platforms {
		header := http.Header{}
		_, refused := p.service(dt.Serve(t, 413, header, p.Error(header, 413, "too large"))).New(t.Context(), params)
		_, cut := p.accumulate(t, p.Splice(t, nil, p.frames(searching), p.frames(begin)).Client)
		failing := p.Stream(nil).Fail(nil, 429, p.Error(header, 429, "slow down"))
		_, relayed := p.accumulate(t, p.Splice(t, nil, p.frames(searching), failing).Client)
		for want, err := range map[string]error{"too large": refused, "cut off": cut, "slow down": relayed} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: the error is %v, and should say %q", p.Path, err, want)
			}
		}
	}
}

func FuzzEvents(f *testing.F) {
	firstParty.Fuzz(f, conversation, platforms[0].frames, searching, calling)
}

func FuzzChunks(f *testing.F) {
	onBedrock.Fuzz(f, conversation, platforms[1].frames, searching, calling)
}

func BenchmarkText(b *testing.B) {
	p := platforms[0]
	p.Benchmark(b, conversation, p.frames(begin+`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`),
		p.frames(`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"word"}}`))
}
