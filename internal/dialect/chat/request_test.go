package chat

import (
	"slices"
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	ot "example.com/ccproxy/internal/dialect/openai/openaitest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const (
	path         = "/v1/chat/completions"
	conversation = `{"model":"m","seed":12345678901234567890,"messages":[` +
		`{"role":"system","content":"Be brief."},` +
		`{"role":"user","name":"u","content":[{"type":"text","text":"Hi \u00e9"},{"type":"image_url","image_url":{"url":"data:x"}}]},` +
		`{"role":"assistant","content":null,"reasoning_content":"hm","x":1.0,"tool_calls":[{"id":"c1","type":"function","function":{"name":"a","arguments":"{}"},"extra_content":{"google":{"thought_signature":"s"}}}]},` +
		`{"role":"tool","tool_call_id":"c1","content":"ok"},` +
		`{"role":"assistant","content":"","function_call":{"name":"old","arguments":"{}"}},` +
		`{"role":"function","name":"old","content":"ok"}],"functions":[{"name":"old"}]}`
)

var d = dt.Endpoint{Dialect: Dialect{}, Path: path}

func TestRoundTrip(t *testing.T) {
	req := ot.Post(t, d, conversation)
	dt.Equal(t, string(d.Rendered(req.Request, func(*wire.View) {}).Raw), conversation)
	for i, m := range req.View.Messages {
		if len(m.Outline()) > 0 {
			req.View.Messages[i].Edited = m.Parts()
		}
	}
	req.Sends(t, conversation)
	if call := req.Messages[1].Parts()[1]; req.Catalog != nil || len(req.System) != 1 || call.Sig != wire.KeyOf("s") || d.API().Unsign(call).Sig != (wire.Key{}) {
		t.Errorf("read %+v, with the call %+v", req, call)
	}
}

func TestStandingDown(t *testing.T) {
	for body, want := range map[string]wire.Reason{
		`{"messages":[],"n":1}`:                       "",
		`{"messages":[],"n":2}`:                       wire.ManyChoices,
		`{"messages":"hello"}`:                        wire.Unreadable,
		`{"messages":[{"role":"system","tools":[]}]}`: wire.ClientDefers,
	} {
		if req := ot.Post(t, dt.Endpoint{Dialect: d, Path: "/openai/deployments/mine/chat/completions"}, body); req.StandDown != want || req.Model != "mine" {
			t.Errorf("%s: %q for model %q", body, req.StandDown, req.Model)
		}
	}
}

func TestIndexEndsTheLastSystemMessage(t *testing.T) {
	const user = `{"role":"user","content":"u"}`
	for given, want := range map[string]string{
		``: `{"role":"system","content":"I"},`,
		`{"role":"system","content":"a"},{"role":"developer","content":"b"},`: `{"role":"system","content":"a"},{"role":"developer","content":"b\n\nI"},`,
		`{"role":"system","content":[{"type":"text","text":"a"}]},`:           `{"role":"system","content":[{"type":"text","text":"a"},{"type":"text","text":"I"}]},`,
	} {
		req := ot.Post(t, d, `{"messages":[`+given+user+`]}`)
		req.View.Index = jsonspan.Quote("I")
		req.SendsHistory(t, `[`+want+user+`]`)
	}
}

func TestMarkers(t *testing.T) {
	for form, marker := range map[string]string{"cache_control": `"cache_control":{"type":"ephemeral"}`, "breakpoint": `"prompt_cache_breakpoint":{"mode":"explicit"}`} {
		req := ot.Post(t, d, `{"messages":[{"role":"system","content":"s"},{"role":"user","content":"u"},{"role":"tool","content":"r"}]}`)
		req.Profile.Markers, req.View.Index, req.View.IndexMark = form, jsonspan.Quote("I"), wire.Short
		dt.Remark(&req.View.Messages[0], 0, wire.Short)
		dt.Remark(&req.View.Messages[1], 0, wire.Short)
		marked := func(role, text string) string {
			return `{"role":"` + role + `","content":[{"type":"text","text":"` + text + `",` + marker + `}]}`
		}
		body := `{"messages":[` + marked("system", `s\n\nI`) + "," + marked("user", "u") + "," + marked("tool", "r") + `]}`
		req.Sends(t, body)

		again := ot.Post(t, d, body)
		for i, m := range again.Messages {
			if m.Sum != req.Messages[i].Sum || m.Outline()[0].Had != wire.Short || again.OwnCaching != (form == "breakpoint") {
				t.Errorf("%s: message %d reads back as %+v", form, i, m.Outline())
			}
		}
	}
}

func TestClientMarkers(t *testing.T) {
	req := ot.Post(t, d, `{"cache_control":{"type":"ephemeral","ttl":"1h"},
		"tools":[{"type":"function","function":{"name":"a"},"cache_control":{"type":"ephemeral"}},{"type":"custom","custom":{"name":"b"}}],
		"messages":[{"role":"system","content":[{"type":"text","text":"s","cache_control":{"type":"ephemeral"}}]},
		{"role":"user","content":"u","cache_control":{"type":"ephemeral"}},{"role":"user","content":" "}]}`)
	if p := req.Messages[0].Outline()[0]; req.Auto != wire.Long || p.Inner[wire.Short] != 1 || p.Markable || req.Messages[1].Outline()[0].Markable {
		t.Errorf("auto %d, part %+v", req.Auto, p)
	}
	tools := slices.Clone(req.Catalog.Tools)
	if tools[0].Had != wire.Short || tools[0].Fixed || !tools[1].Fixed || tools[1].Name != "b" {
		t.Errorf("%+v", tools)
	}
	tools[0].Mark, req.View.System[0].Mark, req.View.Messages = wire.Long, wire.Long, nil
	dt.SameJSON(t, d.RenderTools(req.Catalog, tools[:1], req.Profile), `[{"type":"function","function":{"name":"a"},"cache_control":{"type":"ephemeral","ttl":"1h"}}]`)
	req.SendsHistory(t, `[{"role":"system","content":[{"type":"text","text":"s","cache_control":{"type":"ephemeral","ttl":"1h"}}]}]`)
}

func TestExtras(t *testing.T) {
	req := ot.Post(t, d, `{"messages":[],"stream":true,"stream_options":{"x":1}}`)
	req.View.Extras, req.View.CacheKey = true, "k"
	req.Sends(t, `{"messages":[],"stream":true,"stream_options":{"x":1,"include_usage":true},"prompt_cache_key":"k"}`)
}

func TestNotesDoNotComeBetweenResults(t *testing.T) {
	req := ot.Post(t, d, `{"messages":[{"role":"tool","tool_call_id":"ours","name":"real","content":"1"},{"role":"tool","tool_call_id":"b","content":"2"}]}`)
	restored := d.RewriteCall(req.View.Messages[0].Parts()[0], wire.Call{ID: "call_0", Name: "call_tool"})
	req.View.Messages[0].Edited = []wire.Part{d.Result(wire.Call{Name: "search_tools"}, "found", false), restored, d.Note("note")}
	req.SendsHistory(t, `[{"role":"tool","name":"search_tools","content":"found"},
		{"role":"tool","tool_call_id":"call_0","name":"call_tool","content":"1\n\nnote"},
		{"role":"tool","tool_call_id":"b","content":"2"}]`)
}

func TestSubtractedEcho(t *testing.T) {
	req := ot.Post(t, d, `{"messages":[{"role":"assistant","reasoning_content":"hidden","content":"One.\n\nTwo.",
		"reasoning_details":[{"type":"t","text":"a"},{"type":"t","signature":"s1"},{"type":"t","text":"b","signature":"s2"}]}]}`)
	parts := req.View.Messages[0].Parts()
	if len(parts) != 4 || parts[1].Sig != wire.KeyOf("s1") {
		t.Fatalf("%+v", parts)
	}
	req.View.Messages[0].Edited = []wire.Part{parts[2], parts[3].WithBody([]byte(`"Two."`))}
	req.SendsHistory(t, `[{"role":"assistant","reasoning_content":"","content":"Two.","reasoning_details":[{"type":"t","text":"b","signature":"s2"}]}]`)
}

func TestReplies(t *testing.T) {
	const hidden = `{"role":"assistant","content":"One.","reasoning_content":"hm","tool_calls":[{"id":"c","function":{"name":"search_tools","arguments":"{}"}}],"extra_content":{"k":1}}`
	first := jsonspan.SpanOf([]byte(`{"choices":[{"message":` + hidden + `,"finish_reason":"stop"}],"usage":{"prompt_tokens":10,"completion_tokens":3}}`))
	last := jsonspan.SpanOf([]byte(`{"id":"2","choices":[{"message":{"role":"assistant","content":"Two.","tool_calls":[{"function":{"name":"search_tools"}}]},"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":20,"completion_tokens":4,"total_tokens":24}}`))
	req := ot.Post(t, d, `{"messages":[]}`)
	a, outcomeA, ok := d.ReadReply(req.Request, first)
	b, outcomeB, _ := d.ReadReply(req.Request, last)
	if !ok || outcomeA.Stop != wire.Normal || outcomeB.ID != "2" {
		t.Fatal(ok, outcomeA, outcomeB)
	}
	req.View.Messages = []wire.Message{wire.Compose(wire.Assistant, a)}
	req.SendsHistory(t, `[`+hidden+`]`)
	end := wire.Ending{Rounds: []wire.Usage{outcomeA.Usage, outcomeB.Usage}, Earlier: []jsonspan.Span{first}}
	dt.SameJSON(t, d.RenderReply(req.Request, last, [][]wire.Part{a[:2], b[:1]}, end),
		`{"id":"2","choices":[{"message":{"role":"assistant","content":"One.\n\nTwo.","reasoning_content":"hm"},"finish_reason":"stop"}],"usage":{"prompt_tokens":20,"completion_tokens":7,"total_tokens":27}}`)
}
