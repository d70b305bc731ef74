package wire_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"example.com/ccproxy/internal/dialect/chat"
	"example.com/ccproxy/internal/dialect/converse"
	"example.com/ccproxy/internal/dialect/gemini"
	"example.com/ccproxy/internal/dialect/messages"
	"example.com/ccproxy/internal/dialect/responses"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// turns has a call and its result in each API. Their values are an id, the model's words and the result.
var turns = map[wire.Dialect]string{
	messages.Dialect{}: `{"role":"assistant","content":[{"type":"text","text":%[2]s},{"type":"tool_use","id":"toolu_%[1]s","name":"Read","input":{"path":"a.go"}}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_%[1]s","content":%[3]s}]}`,
	chat.Dialect{}: `{"role":"assistant","content":%[2]s,"tool_calls":[{"id":"call_%[1]s","type":"function","function":{"name":"Read","arguments":"{\"path\":\"a.go\"}"}}]},` +
		`{"role":"tool","tool_call_id":"call_%[1]s","content":%[3]s}`,
	responses.Dialect{}: `{"type":"message","id":"msg_%[1]s","role":"assistant","content":[{"type":"output_text","text":%[2]s}]},` +
		`{"type":"function_call","call_id":"call_%[1]s","name":"Read","arguments":"{\"path\":\"a.go\"}"},{"type":"function_call_output","call_id":"call_%[1]s","output":%[3]s}`,
	gemini.Dialect{}: `{"role":"model","parts":[{"text":%[2]s},{"functionCall":{"id":"%[1]s","name":"Read","args":{"path":"a.go"}},"thoughtSignature":"%[1]s+%[1]s/%[1]s=="}]},` +
		`{"role":"user","parts":[{"functionResponse":{"id":"%[1]s","name":"Read","response":{"output":%[3]s}}}]}`,
	converse.Dialect{}: `{"role":"assistant","content":[{"text":%[2]s},{"toolUse":{"toolUseId":"tooluse_%[1]s","name":"Read","input":{"path":"a.go"}}}]},` +
		`{"role":"user","content":[{"toolResult":{"toolUseId":"tooluse_%[1]s","content":[{"text":%[3]s}]}}]}`,
}

// BenchmarkNewHistory splits 200 turns that were never seen before, with results of two sizes.
func BenchmarkNewHistory(b *testing.B) {
	for d, turn := range turns {
		for _, lines := range []int{0, 70} {
			b.Run(fmt.Sprint(d.API().Name, "/", lines), func(b *testing.B) {
				id, result := rand.Text(), jsonspan.Quote(strings.Repeat("\tif err := f(\"x\"); err != nil {\n", lines))
				one := fmt.Sprintf(turn, id, `"I will look at the next file, since the last one refers to it."`, result)
				body := []byte(`{"` + d.API().History[0] + `":[` + strings.Repeat(one+",", 199) + one + "]}")
				b.SetBytes(int64(len(body)))
				b.ReportAllocs()
				ids, n := bytes.Split(body, []byte(id[:16]))[1:], uint64(0)
				for sp := wire.NewSplitter(); b.Loop(); {
					for _, rest := range ids {
						n++
						binary.LittleEndian.PutUint64(rest, n*0x9e3779b97f4a7c15&0x0f0f0f0f0f0f0f0f+0x4141414141414141) // letters
					}
					var req wire.Request
					if err := sp.Split(d, body, &req, reserveNothing); err != nil || len(req.Messages) < 400 {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
