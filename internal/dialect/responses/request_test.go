package responses

import (
	"slices"
	"strings"
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	ot "example.com/ccproxy/internal/dialect/openai/openaitest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const (
	path      = "/v1/responses"
	reasoning = `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"secret"}`
	call      = `{"type":"function_call","id":"fc_1","call_id":"c1","name":"find","namespace":"crm","arguments":"{}"}`
	result    = `{"type":"function_call_output","call_id":"c1","output":"ok"}`
	marker    = `"prompt_cache_breakpoint":{"mode":"explicit"}`

	conversation = `{"model":"m","instructions":"Be brief.","store":false,"input":[` +
		`{"type":"message","id":"one","role":"developer","content":[{"type":"input_text","text":"a"},{"type":"input_text","text":"b"}]},` +
		`{"id":"one","role":"user","content":"Hi"},` + reasoning + `,` +
		`{"type":"message","id":"one","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"Sure"}]},` + call + `,` +
		`{"type":"custom_tool_call","id":"one","call_id":"c2","name":"patch","input":"x"},` + result + `,` +
		`{"type":"custom_tool_call_output","id":"one","call_id":"c2","output":[]},{"type":"agent_message","id":"one","content":[1.0]}]}`
)

var d = dt.Endpoint{Dialect: Dialect{}, Path: path}

func TestRoundTrip(t *testing.T) {
	req := ot.Post(t, d, conversation)
	dt.Equal(t, string(d.Rendered(req.Request, func(*wire.View) {}).Raw), conversation)
	sibling := ot.Post(t, d, strings.ReplaceAll(conversation, `"one"`, `"two"`))
	var roles []wire.Role
	for i, m := range req.Messages {
		req.View.Messages[i].Edited, roles = m.Parts(), append(roles, m.Role)
		if m.Sum != sibling.Messages[i].Sum {
			t.Errorf("the id of item %d changes its sum", i)
		}
	}
	req.Sends(t, conversation)
	if !slices.Equal(roles, []wire.Role{0, 1, 1, 1, 1, 0, 0, 0}) || len(req.System) != 3 || req.Stored || req.Auto != wire.Short {
		t.Errorf("roles %v in %+v", roles, req)
	}
	if c := req.Messages[3].Parts()[0].Call(); c.ID != "c1" || c.Namespace != "crm" || !req.Messages[4].Outline()[0].Foreign {
		t.Errorf("%+v", c)
	}
}

func TestStandingDown(t *testing.T) {
	for members, want := range map[string]wire.Reason{
		`"input":"hi"`:       "",
		`"input":5`:          wire.Unreadable,
		`"conversation":"c"`: wire.Conversation,
		`"background":true`:  wire.Background,
		`"input":[{"type":"additional_tools","role":"developer","tools":[]}]`: wire.ClientDefers,
		`"input":[{"type":"tool_search_output","tools":[]}]`:                  wire.ClientDefers,
	} {
		req := ot.Post(t, dt.Endpoint{Dialect: d, Path: path + countPath}, "{"+members+"}")
		if req.StandDown != want || !req.Count {
			t.Errorf("%s: %+v", members, req)
		}
	}
}

func TestIndexAndBreakpoints(t *testing.T) {
	req := ot.Post(t, d, `{"instructions":"i","input":[{"role":"developer","content":"s"},`+result+`]}`)
	req.View.Index, req.View.IndexMark, req.View.System[1].Mark = jsonspan.Quote("I"), wire.Short, wire.Short
	dt.Remark(&req.View.Messages[0], 0, wire.Short)
	marked := func(text string) string { return `[{"type":"input_text","text":"` + text + `",` + marker + `}]` }
	body := `{"instructions":"i","input":[{"role":"developer","content":` + marked("s") + `},
		{"type":"message","role":"developer","content":` + marked("I") + `},
		{"type":"function_call_output","call_id":"c1","output":` + marked("ok") + `}]}`
	req.Sends(t, body)
	if again := ot.Post(t, d, body); req.System[0].Markable || req.OwnCaching || !again.OwnCaching {
		t.Error("instructions take no marker, and a client's breakpoints are its own caching")
	}
}

func TestStringInputAndWarmUp(t *testing.T) {
	req := ot.Post(t, d, `{"input":"hi","stream":true}`)
	req.SendsHistory(t, `"hi"`)
	req.View.Index, req.View.Warm, req.View.CacheKey = jsonspan.Quote("I"), true, "k"
	req.Sends(t, `{"input":[{"type":"message","role":"developer","content":[{"type":"input_text","text":"I"}]},
		{"role":"user","content":"hi"}],"prompt_cache_key":"k","prompt_cache_options":{"prewarm":true}}`)
}

func TestStoredChain(t *testing.T) {
	req := ot.Post(t, d, `{"previous_response_id":"seen","input":[{"role":"developer","content":"late"}]}`)
	if req.Previous != "seen" || !req.Stored || req.System != nil {
		t.Errorf("%+v", req)
	}
	req.View.Previous = "last"
	req.Sends(t, `{"previous_response_id":"last","input":[{"role":"developer","content":"late"}]}`)
}

func TestNamespaces(t *testing.T) {
	const a, b, web = `{"type":"function","name":"a"}`, `{"type":"function","name":"b"}`, `{"type":"web_search"}`
	crm := func(members string) string {
		return `{"type":"namespace","name":"crm","description":"d","tools":[` + members + `]}`
	}
	req := ot.Post(t, d, `{"tools":[`+crm(a+","+b)+","+web+","+a+`],"input":[`+result+","+result+`]}`)
	tools := req.Catalog.Tools
	if len(tools) != 4 || tools[1].ID() != "crm.b" || tools[1].Fixed || !tools[2].Fixed {
		t.Fatalf("%+v", tools)
	}
	own := wire.Tool{Raw: d.Declare("s", "d", []byte("{}"))}
	dt.SameJSON(t, d.RenderTools(req.Catalog, []wire.Tool{tools[0], tools[2], own}, req.Profile),
		`[`+crm(a)+","+web+`,{"type":"function","strict":false,"name":"s","description":"d","parameters":{}}]`)

	req.View.Messages[0].Edited = append(req.View.Messages[0].Parts(), d.Load(req.Request, []wire.Tool{tools[1], tools[3]}, &wire.Call{ID: "s"})...)
	req.SendsHistory(t, `[`+result+`,{"type":"function_call_output","call_id":"s","output":"Loaded, and ready to call: crm.b, a"},`+
		result+`,{"type":"additional_tools","role":"developer","tools":[`+crm(b)+","+a+`]}]`)
}

func TestNamespaceIsRestored(t *testing.T) {
	original := itemPart(jsonspan.SpanOf([]byte(call)))
	bare := d.RewriteCall(original, wire.Call{ID: "x", Name: "find"})
	dt.SameJSON(t, bare.Raw, `{"type":"function_call","id":"fc_1","call_id":"x","name":"find","arguments":"{}"}`)
	if back := d.RewriteCall(bare, original.Call()); back.Namespace != "crm" || back.ID != "c1" {
		t.Errorf("%s", back.Raw)
	}
}

func TestPairing(t *testing.T) {
	const stub = `{"type":"reasoning","id":"rs_2","summary":[]}`
	unpaired := strings.Replace(call, `"id":"fc_1",`, "", 1)
	for given, want := range map[string]string{
		reasoning + "," + call:                   reasoning + "," + call,
		call:                                     unpaired,
		stub + "," + call:                        unpaired,
		reasoning + "," + call + "," + reasoning: reasoning + "," + call,
	} {
		req := ot.Post(t, d, `{"store":false,"input":[]}`)
		parts, _, _ := d.ReadReply(req.Request, jsonspan.SpanOf([]byte(`{"output":[`+given+`]}`)))
		req.View.Messages = []wire.Message{wire.Compose(wire.Assistant, parts)}
		req.SendsHistory(t, "["+want+"]")
	}
}

func TestCompactionGetsNoTextOfOurs(t *testing.T) {
	const user = `{"role":"user","content":"hi"}`
	req := ot.Post(t, dt.Endpoint{Dialect: d, Path: path + compactPath}, `{"input":[`+user+`]}`)
	req.View.Index, req.View.Tools = jsonspan.Quote("I"), []byte("[]")
	req.View.Messages[0].Edited = append([]wire.Part{d.Note("note")}, req.View.Messages[0].Parts()...)
	req.Sends(t, `{"input":[`+user+`]}`)
}

func TestReply(t *testing.T) {
	req := ot.Post(t, d, `{"input":"hi"}`)
	last := jsonspan.SpanOf([]byte(`{"id":"r","status":"completed","previous_response_id":"hidden","output":[` + reasoning + "," + call + `],
		"input_transformations":[{"type":"reasoning","action":"removed"}],"usage":{"input_tokens":9,"output_tokens":2,"total_tokens":11}}`))
	parts, o, ok := d.ReadReply(req.Request, last)
	if !ok || o.Stop != wire.Normal || o.Dropped != 1 || parts[0].Sig != wire.KeyOf("secret") {
		t.Fatal(ok, o, parts)
	}
	dt.SameJSON(t, d.RenderReply(req.Request, last, [][]wire.Part{parts[:1], nil}, wire.Ending{Rounds: []wire.Usage{{Output: 3}, o.Usage}}),
		`{"id":"r","status":"completed","previous_response_id":null,"output":[`+reasoning+`],
		"input_transformations":[{"type":"reasoning","action":"removed"}],"usage":{"input_tokens":9,"output_tokens":5,"total_tokens":14}}`)
}
