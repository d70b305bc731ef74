package messages

import (
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

var (
	firstParty = dt.Endpoint{Dialect: Dialect{}, Path: "/v1/messages?beta=true"}
	onBedrock  = dt.Endpoint{Dialect: Dialect{Bedrock: true}, Path: "/model/anthropic.claude-opus-5-5/invoke-with-response-stream"}
)

const (
	short = `"cache_control":{"type":"ephemeral"}`
	long  = `"cache_control":{"type":"ephemeral","ttl":"1h"}`

	conversation = `{"anthropic_version":"v","system":[{"type":"text","text":"x-anthropic-billing-header: 1"},{"type":"text","text":"Be brief.",` + long + `}],"messages":[
	{"role":"user","content":[{"type":"image","source":{"url":"u"}},{"type":"text","text":" "}]},
	{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"sig"},{"type":"redacted_thinking","data":"d"},{"type":"future"},
		{"type":"server_tool_use","id":"s1","name":"web","input":{}},{"type":"web_search_tool_result","tool_use_id":"s1","content":[]},
		{"type":"tool_use","id":"t1","name":"a","input":{"n":1.0}},{"type":"tool_use","id":"t2","name":"a","input":{},"caller":{"type":"code_execution"}}]},
	{"role":"user","content":[{"type":"tool_result","tool_use_id":"t1","content":[{"type":"text","text":"ok",` + short + `}]}]},
	{"role":"system","content":[{"type":"text","text":"Note",` + short + `}]}],
	"tools":[{"name":"a","description":"A.","input_schema":{"properties":{"cache_control":{}}},` + long + `},{"type":"web_search_1","name":"web"},{"name":"b","defer_loading":true}],"future":1e3}`
)

func TestPaths(t *testing.T) {
	const vertex = "/v1/projects/p/locations/l/publishers/anthropic/models/"
	dt.Paths(t, Dialect{}, `{"model":"m"}`, map[string]string{
		"/anthropic/v1/messages": "m", "/v1/messages/count_tokens": "m count", vertex + "count-tokens:rawPredict": "m count",
		"/v1/messages/batches": "", "/v1/threads/1/messages": "",
	})
	dt.Paths(t, Dialect{}, `{"stream":true}`, map[string]string{
		vertex + "claude-opus-4-5@20251101:streamRawPredict": "claude-opus-4-5@20251101 stream", "/publishers/meta/models/m:rawPredict": "",
	})
	dt.Paths(t, onBedrock.Dialect, conversation, map[string]string{
		"/model/us.m-v1:0/invoke": "us.m-v1:0", onBedrock.Path: "anthropic.claude-opus-5-5 stream", "/model/m/converse": "",
	})
	dt.Equal(t, onBedrock.Request(t, `{"messages":[]}`).StandDown, wire.Unreadable)
}

func TestOnlyEligibleBlocksAreMarkable(t *testing.T) {
	onBedrock.RoundTrip(t, conversation)
	req := firstParty.Request(t, conversation)
	dt.Lines(t, dt.Tools(req), `a A. {"properties":{"cache_control":{}}} markable long`, "web fixed", "b defers")
	dt.Lines(t, append(dt.Parts(req.System), dt.History(req)...), `text "x-anthropic-billing-header: 1" volatile`, `text "Be brief." markable long`,
		`user: other image {"url":"u"} markable`, `user: text " "`, `assistant: reasoning "" signed`, "assistant: reasoning signed", "assistant: other future",
		"assistant: other server_tool_use s1 {} strict", "assistant: other web_search_tool_result s1 [] settles",
		`assistant: call a t1 {"n":1.0} markable`, "assistant: call a t2 {} markable strict foreign",
		`user: result t1 [{"type":"text","text":"ok",`+short+`}] markable inner[1 0]`, `system: text "Note" markable short`)
}

func TestMarkersMove(t *testing.T) {
	req := firstParty.Request(t, `{"system":"S","messages":[{"role":"user","content":"1"},{"content":[{"type":"text","text":"2",`+short+`},
		{"type":"text","text":"3","cache_control":null},{"type":"text","text":"4","cache_control":{"type":"ephemeral","scope":"x"}}],"role":"assistant"}]}`)
	got := firstParty.Rendered(req, func(v *wire.View) {
		v.Index, v.IndexMark = jsonspan.Quote("index"), wire.Long
		dt.Remark(&v.Messages[0], 0, wire.Short)
		for part, mark := range []wire.Lifetime{wire.Unmarked, wire.Short, wire.Long} {
			dt.Remark(&v.Messages[1], part, mark)
		}
	})
	dt.SameJSON(t, got.Raw, `{"system":[{"type":"text","text":"S"},{"type":"text","text":"index",`+long+`}],"messages":[
		{"role":"user","content":[{"type":"text","text":"1",`+short+`}]},{"role":"assistant","content":[{"type":"text","text":"2"},
		{"type":"text","text":"3",`+short+`},{"type":"text","text":"4","cache_control":{"type":"ephemeral","scope":"x","ttl":"1h"}}]}]}`)
	for i, m := range firstParty.Request(t, string(got.Raw)).Messages {
		dt.Equal(t, m.Sum, req.Messages[i].Sum)
	}
}

func TestNativeLoading(t *testing.T) {
	tools := []wire.Tool{{Name: "a", Raw: firstParty.Declare("a", "A.", []byte("{}")), Withheld: true, Mark: wire.Long}}
	dt.SameJSON(t, firstParty.RenderTools(nil, tools, nil), `[{"name":"a","description":"A.","input_schema":{},"defer_loading":true}]`)

	req := firstParty.Request(t, `{"messages":[{"role":"user","content":"1"}]}`)
	req.Profile.SystemMessages = true
	dt.SameJSON(t, wire.RawParts(firstParty.Load(req, tools, &wire.Call{ID: "s"})), `[{"type":"tool_result","tool_use_id":"s","content":[{"type":"tool_reference","tool_name":"a"}]}]`)
	dt.Equal(t, firstParty.Load(req, tools, nil), nil)

	req.Header.Set("Anthropic-Beta", betaToolChanges)
	additions := firstParty.Load(req, tools, nil)
	req.Header.Set("Anthropic-Beta", "other")
	add := func(v *wire.View) { v.Messages[0].Edited = append(additions, v.Messages[0].Parts()...) }
	dt.SameJSON(t, firstParty.Rendered(req, add).Raw, `{"messages":[{"role":"user","content":[{"type":"text","text":"1"}]},
		{"role":"system","content":[{"type":"tool_addition","tool":{"type":"tool_reference","name":"a"}}]}]}`)
	dt.Equal(t, req.Header.Get("Anthropic-Beta"), "other,"+betaToolChanges)

	req = onBedrock.Request(t, `{"anthropic_version":"v","anthropic_beta":["other"],"messages":[{"role":"user","content":"1"}]}`)
	dt.SameJSON(t, onBedrock.Rendered(req, add).Get("anthropic_beta").Raw, `["other","`+betaToolChanges+`"]`)
}

func TestWarmingAndClearing(t *testing.T) {
	req := firstParty.Request(t, `{"messages":[],"stream":true,"max_tokens":9,"context_management":{"edits":[{"type":"clear_thinking"}]}}`)
	got := firstParty.Rendered(req, func(v *wire.View) { v.Warm, v.Clear = true, &wire.Clearing{Trigger: 3, AtLeast: 2, Keep: 1} })
	dt.SameJSON(t, got.Raw, `{"messages":[],"max_tokens":0,"context_management":{"edits":[{"type":"clear_thinking"},{"type":"clear_tool_uses_20250919","exclude_tools":[],
		"trigger":{"type":"input_tokens","value":3},"clear_at_least":{"type":"input_tokens","value":2},"keep":{"type":"tool_uses","value":1}}]}}`)
	dt.Equal(t, req.Header.Get("Anthropic-Beta"), betaClearing)

	req = firstParty.Request(t, `{"tool_choice":{"type":"tool","name":"a"},"thread":{},`+long+`}`)
	dt.Equal(t, []any{req.Choice, req.NoWarm, req.StandDown, req.Auto}, []any{wire.Choice{Required: true, Only: []string{"a"}}, true, wire.Thread, wire.Long})
}
