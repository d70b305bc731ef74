package converse

import (
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

var bedrock = dt.Endpoint{Dialect: Dialect{}, Path: "/model/us.anthropic.claude-opus-5-5/converse-stream"}

const (
	short = `{"cachePoint":{"type":"default"}}`
	long  = `{"cachePoint":{"type":"default","ttl":"1h"}}`
	tool  = `{"toolSpec":{"name":"a","description":"A.","inputSchema":{"json":{"type":"object"}},"strict":true}}`

	conversation = `{"system":[{"text":"Be brief."},` + long + `],"messages":[
	{"role":"user","content":[` + short + `,{"text":"Hi"},{"document":{"name":"d"}},{"image":{"format":"png"}}]},
	{"role":"assistant","content":[{"reasoningContent":{"reasoningText":{"text":"Hm","signature":"sig"}}},{"reasoningContent":{"redactedContent":"AAEC"}},
		{"toolUse":{"toolUseId":"s1","name":"web","input":{},"type":"server_tool_use"}},{"toolResult":{"toolUseId":"s1","content":[]}},
		{"toolUse":{"toolUseId":"t1","name":"a","input":{"n":1.0}}}]},
	{"role":"user","content":[{"toolResult":{"toolUseId":"t1","content":[{"text":"ok"}]}},` + short + `]}],
	"toolConfig":{"tools":[` + tool + `,` + long + `,{"systemTool":{"name":"web"}}],"toolChoice":{"tool":{"name":"a"}}},"future":1e3}`
)

func TestPaths(t *testing.T) {
	dt.Paths(t, Dialect{}, conversation, map[string]string{
		"/model/amazon.nova-pro-v1:0/converse":                              "amazon.nova-pro-v1:0",
		"/model/arn:aws:bedrock:r:1:inference-profile/us.m/converse-stream": "arn:aws:bedrock:r:1:inference-profile/us.m stream",
		"/model/m/invoke": "",
		"/converse":       "",
	})
}

func TestACachePointIsTheMarkerOfWhatPrecedesIt(t *testing.T) {
	bedrock.RoundTrip(t, conversation)
	req := bedrock.Request(t, conversation)
	dt.Equal(t, req.Choice, wire.Choice{Required: true, Only: []string{"a"}})
	dt.Lines(t, dt.History(req), "user: other cachePoint inner[1 0] volatile", `user: text "Hi" markable`,
		`user: other document {"name":"d"}`, `user: other image {"format":"png"} markable`,
		`assistant: reasoning "Hm" signed`, "assistant: reasoning signed", "assistant: other server_tool_use s1 {} strict",
		"assistant: other toolResult s1 [] settles", `assistant: call a t1 {"n":1.0} markable`, `user: result t1 [{"text":"ok"}] markable short`)
	dt.Lines(t, append(dt.Tools(req), dt.Parts(req.System)...), `a A. {"type":"object"} strict markable long`, "web fixed", `text "Be brief." markable long`)
}

func TestMarkersMove(t *testing.T) {
	const body = `{"messages":[{"role":"user","content":[{"text":"1"},` + short + `,{"text":"2"}]}],"toolConfig":{"toolChoice":{"auto":{}},"tools":[` + tool + `,` + short + `]}}`
	req := bedrock.Request(t, body)
	got := bedrock.Rendered(req, func(v *wire.View) {
		dt.Remark(&v.Messages[0], 0, wire.Unmarked)
		dt.Remark(&v.Messages[0], 1, wire.Short)
		v.Index, v.IndexMark = jsonspan.Quote("index"), wire.Long
		first := req.Catalog.Tools[0]
		first.Mark = wire.Unmarked
		v.Tools = bedrock.RenderTools(req.Catalog, []wire.Tool{first, {Raw: bedrock.Declare("s", "S.", []byte("{}")), Mark: wire.Long}}, nil)
	})
	dt.SameJSON(t, got.Raw, `{"system":[{"text":"index"},`+long+`],"messages":[{"role":"user","content":[{"text":"1"},{"text":"2"},`+short+`]}],
		"toolConfig":{"toolChoice":{"auto":{}},"tools":[`+tool+`,{"toolSpec":{"name":"s","description":"S.","inputSchema":{"json":{}}}},`+long+`]}}`)
	dt.Equal(t, bedrock.Request(t, string(got.Raw)).Messages[0].Sum, req.Messages[0].Sum)
}

func TestHiddenRoundsAlternateAndHoldNoBlankText(t *testing.T) {
	req := bedrock.Request(t, `{"messages":[{"role":"user","content":[{"text":"Hi"}]}]}`)
	got := bedrock.Rendered(req, func(v *wire.View) {
		answer := bedrock.RewriteCall(bedrock.Result(wire.Call{ID: "1"}, "r", true), wire.Call{ID: "2", Name: "a"})
		v.Messages = append(v.Messages, wire.Compose(wire.Assistant, []wire.Part{bedrock.Note("\n\n")}), wire.Compose(wire.User, []wire.Part{answer}))
	})
	dt.SameJSON(t, got.Raw, `{"messages":[{"role":"user","content":[{"text":"Hi"},{"toolResult":{"toolUseId":"2","content":[{"text":"r"}]}}]}]}`)
}

func TestTheModelsOwnFields(t *testing.T) {
	req := bedrock.Request(t, `{"messages":[],"additionalModelRequestFields":{"tools":[{"type":"computer"}],"thinking":{"block_binding":{"prefix_mismatch_behavior":"drop_block"}}}}`)
	dt.Equal(t, []any{req.StandDown, req.OwnsMismatch}, []any{wire.UndeclaredTools, true})
	dt.Equal(t, bedrock.Request(t, `{"promptVariables":{}}`).StandDown, wire.Unreadable)
}
