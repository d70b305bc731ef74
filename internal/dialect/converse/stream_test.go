package converse

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// frames makes a stream of lines, each an event's name and its payload.
func frames(script string) (stream []byte) {
	for line := range strings.Lines(script) {
		name, payload, _ := strings.Cut(strings.TrimSpace(line), " ")
		stream = wire.EventStream{}.AppendFrame(stream, name[:min(len(name), 100)], []byte(payload))
	}
	return stream
}

const (
	usage = `"usage":{"inputTokens":10,"outputTokens":5,"totalTokens":115,"cacheReadInputTokens":70,"cacheWriteInputTokens":30,` +
		`"cacheDetails":[{"ttl":"1h","inputTokens":20},{"ttl":"5m","inputTokens":10}]}`
	begin = "messageStart {\"role\":\"assistant\"}\n"
	end   = "messageStop {\"stopReason\":\"tool_use\"}\nmetadata {" + usage + "}"

	searching = begin + `contentBlockDelta {"contentBlockIndex":0,"delta":{"reasoningContent":{"text":"Hm"}},"p":"abc"}
		contentBlockDelta {"contentBlockIndex":0,"delta":{"reasoningContent":{"signature":"sig"}}}
		contentBlockStop {"contentBlockIndex":0}
		contentBlockStart {"contentBlockIndex":1,"start":{"toolUse":{"toolUseId":"t1","name":"search_tools"}}}
		contentBlockDelta {"contentBlockIndex":1,"delta":{"toolUse":{"input":"{\"query\":"}}}
		contentBlockDelta {"contentBlockIndex":1,"delta":{"toolUse":{"input":"\"x\"}"}}}
		contentBlockStop {"contentBlockIndex":1}
		` + end
	calling = begin + `contentBlockDelta {"contentBlockIndex":0,"delta":{"text":"Found"}}
		contentBlockStop {"contentBlockIndex":0}
		contentBlockStart {"contentBlockIndex":1,"start":{"toolUse":{"toolUseId":"t2","name":"call_tool"}}}
		` + end
	served = begin + `contentBlockDelta {"contentBlockIndex":0,"delta":{"reasoningContent":{"redactedContent":"AA=="}}}
		contentBlockDelta {"contentBlockIndex":0,"delta":{"reasoningContent":{"redactedContent":"AQI="}}}
		contentBlockStart {"contentBlockIndex":1,"start":{"toolUse":{"toolUseId":"s1","name":"web","type":"server_tool_use"}}}
		contentBlockStart {"contentBlockIndex":2,"start":{"toolResult":{"toolUseId":"s1","status":"success"}}}
		contentBlockDelta {"contentBlockIndex":2,"delta":{"toolResult":[{"text":"page"}]}}
		contentBlockDelta {"contentBlockIndex":3,"delta":{"text":"See"}}
		contentBlockDelta {"contentBlockIndex":3,"delta":{"citation":{"title":"T"}}}
		contentBlockStart {"contentBlockIndex":4,"start":{"image":{"format":"png"}}}
		contentBlockDelta {"contentBlockIndex":4,"delta":{"image":{"source":{"bytes":"AAEC"}}}}
		` + end
)

func client(url string) *bedrockruntime.Client {
	return bedrockruntime.New(bedrockruntime.Options{Region: "us-east-1", BaseEndpoint: &url, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")})
}

// receive describes each event that the SDK hands to its caller.
func receive(t *testing.T, stream []byte) (lines []string, err error) {
	out, err := client(dt.ServeOK(t, "application/vnd.amazon.eventstream", stream)).ConverseStream(t.Context(), &bedrockruntime.ConverseStreamInput{ModelId: new("m")})
	dt.Must(t, err)
	for event := range out.GetStream().Events() {
		line := fmt.Sprintf("%T", event)
		switch e := event.(type) {
		case *types.ConverseStreamOutputMemberMessageStart:
			line = string(e.Value.Role)
		case *types.ConverseStreamOutputMemberContentBlockStart:
			call := e.Value.Start.(*types.ContentBlockStartMemberToolUse).Value
			line = fmt.Sprint(*e.Value.ContentBlockIndex, " start ", *call.Name, " ", *call.ToolUseId)
		case *types.ConverseStreamOutputMemberContentBlockDelta:
			line = fmt.Sprint(*e.Value.ContentBlockIndex, " ", strings.NewReplacer(`{"Value":`, "", `{"Input":`, "").Replace(strings.TrimRight(string(jsonspan.JSON(e.Value.Delta)), "}")))
		case *types.ConverseStreamOutputMemberContentBlockStop:
			line = fmt.Sprint(*e.Value.ContentBlockIndex, " stop")
		case *types.ConverseStreamOutputMemberMessageStop:
			line = string(e.Value.StopReason)
		case *types.ConverseStreamOutputMemberMetadata:
			line = fmt.Sprint("tokens ", *e.Value.Usage.InputTokens, *e.Value.Usage.OutputTokens, *e.Value.Usage.TotalTokens)
		}
		lines = append(lines, line)
	}
	return lines, out.GetStream().Close()
}

func TestSDKReadsASplicedStream(t *testing.T) {
	turn := bedrock.Splice(t, nil, frames(searching), frames(calling))
	dt.SameJSON(t, wire.RawParts(turn.Parts[0]), `[{"reasoningContent":{"reasoningText":{"text":"Hm","signature":"sig"}}},
		{"toolUse":{"toolUseId":"t1","name":"search_tools","input":{"query":"x"}}}]`)
	dt.Equal(t, turn.Outcomes[0], wire.Outcome{Stop: wire.Normal, Usage: wire.Usage{Input: 10, Read: 70, Write: 30, WriteLong: 20, Output: 5, Reported: true, CacheReported: true}})
	lines, err := receive(t, turn.Client)
	dt.Must(t, err)
	dt.Lines(t, lines, "assistant", `0 "Hm"`, `0 "sig"`, "0 stop", `1 "Found"`, "1 stop",
		"2 start get_issue fresh_id", `2 "{\"num"`, `2 "ber\":"`, `2 "7}"`, "2 stop", "tool_use", "tokens 10 10 120")
}

func TestOtherBlocksAreWholeAtTheStop(t *testing.T) {
	dt.SameJSON(t, wire.RawParts(bedrock.Splice(t, nil, frames(served)).Parts...), `[{"reasoningContent":{"redactedContent":"AAEC"}},
		{"toolUse":{"toolUseId":"s1","name":"web","type":"server_tool_use","input":{}}},
		{"toolResult":{"toolUseId":"s1","status":"success","content":[{"text":"page"}]}},
		{"citationsContent":{"content":[{"text":"See"}],"citations":[{"title":"T"}]}},{"image":{"format":"png","source":{"bytes":"AAEC"}}}]`)
}

func TestSDKReadsASplicedReply(t *testing.T) {
	reply := func(block, reason string) string {
		return `{"output":{"message":{"role":"assistant","content":[` + block + `]}},"stopReason":"` + reason + `",` + usage + `}`
	}
	for reason, want := range map[string]struct {
		stop wire.StopReason
		told types.StopReason
	}{"tool_use": {wire.Normal, "end_turn"}, "malformed_tool_use": {wire.BadCall, "end_turn"}, "max_tokens": {wire.Interrupted, "max_tokens"}} {
		turn := bedrock.Reply(t, nil, reply(`{"text":"Wait."},{"toolUse":{"toolUseId":"1","name":"search_tools","input":{}}}`, "tool_use"), reply(`{"text":"No."}`, reason))
		got, err := client(dt.ServeOK(t, "application/json", turn.Client)).Converse(t.Context(), &bedrockruntime.ConverseInput{ModelId: new("m")})
		dt.Must(t, err)
		dt.SameJSON(t, jsonspan.JSON(got.Output), `{"Value":{"Role":"assistant","Content":[{"Value":"Wait."},{"Value":"No."}]}}`)
		dt.Equal(t, []any{turn.Outcomes[1].Stop, got.StopReason, *got.Usage.OutputTokens}, []any{want.stop, want.told, int32(10)})
	}
}

func TestErrorsReachTheSDK(t *testing.T) {
	header := http.Header{}
	_, refused := client(dt.Serve(t, 400, header, bedrock.Error(header, 400, "too deep"))).Converse(t.Context(), &bedrockruntime.ConverseInput{ModelId: new("m")})
	_, relayed := receive(t, bedrock.Splice(t, nil, frames(searching), frames(begin+`exception:throttlingException {"message":"slow"}`)).Client)
	_, cut := receive(t, bedrock.Splice(t, nil, frames(searching), frames(begin)).Client)
	if !errors.As(refused, new(*types.ValidationException)) || !errors.As(relayed, new(*types.ThrottlingException)) || !errors.As(cut, new(*types.InternalServerException)) {
		t.Errorf("refused: %v\nrelayed: %v\ncut: %v", refused, relayed, cut)
	}
}

func FuzzStream(f *testing.F) { bedrock.Fuzz(f, conversation, frames, searching, calling, served) }

func BenchmarkText(b *testing.B) {
	bedrock.Benchmark(b, conversation, frames(begin), frames(`contentBlockDelta {"contentBlockIndex":0,"delta":{"text":"word"}}`))
}
