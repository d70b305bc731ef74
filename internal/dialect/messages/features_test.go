package messages

import (
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/wire"
)

var featureEndpoint = dt.Endpoint{Dialect: Dialect{}, Path: "/v1/messages"}

func formatToolChange(kind, name string) string {
	return `{"type":"tool_` + kind + `","tool":{"type":"tool_reference","name":"` + name + `"}}`
}

func formatSystemMessage(blocks string) string {
	return `{"messages":[{"role":"user","content":"Hi"},{"role":"system","content":[` + blocks + `]}]}`
}

func TestFeatures(t *testing.T) {
	const prefill = `"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"{"}]`
	changes := formatToolChange("removal", "a") + "," + formatToolChange("removal", "b") + "," + formatToolChange("addition", "a")
	featureEndpoint.AssertFeatures(t, map[string]string{
		`{` + prefill + `}`:                                             "prefill",
		`{"fallback_credit_token":"t",` + prefill + `}`:                 "",
		`{"resumption":{"type":"enabled","token":"t"},` + prefill + `}`: "resumption",
		`{"messages":[{"role":"assistant","content":[{"type":"server_tool_use","id":"s"},{"type":"text","text":"a"}]}]}`: "",
		`{"resumption":{"type":"disabled"},"fallbacks":[],"output_config":{"effort":"low"}}`:                             "",
		`{"fallbacks":"default","output_config":{"format":{}}}`:                                                          "format server_fallback",
		formatSystemMessage(changes): "-b",
		formatSystemMessage(`{"type":"compaction","tool_changes":[` + changes + `]}`): "-b",
	})
}

func TestLaterRoundHasNoTokens(t *testing.T) {
	req := featureEndpoint.Request(t, `{"messages":[],"fallback_credit_token":"t","resumption":{"type":"enabled","token":"t"}}`)
	dt.SameJSON(t, featureEndpoint.Rendered(req, func(view *wire.View) { view.Later = true }).Raw, `{"messages":[],"resumption":{"type":"enabled"}}`)
}

func TestChangeToUndeclaredToolBecomesText(t *testing.T) {
	req := featureEndpoint.Request(t, formatSystemMessage(formatToolChange("removal", "a")+","+formatToolChange("removal", "b")+","+formatToolChange("addition", "a")))
	dt.SameJSON(t, featureEndpoint.Rendered(req, dt.Undeclare("a")).Raw, formatSystemMessage(
		`{"type":"text","text":"The tool a is no longer available."},`+formatToolChange("removal", "b")+`,{"type":"text","text":"The tool a is available."}`))
}

func TestBlocksAreReadByType(t *testing.T) {
	const extra = `"name":"n","content":"c","data":"d","tool_use_id":"u"`
	req := featureEndpoint.Request(t, `{"messages":[{"role":"assistant","content":[
		{"type":"text","text":"a","id":"i","signature":"s","caller":{},`+extra+`},
		{"type":"widget","id":"i","signature":"s","toolset_name":"t",`+extra+`},
		{"type":"tool_use","id":"i","input":{},"text":"a",`+extra+`},
		{"type":"thinking","thinking":"t","text":"a",`+extra+`}]}]}`)
	dt.Lines(t, dt.Parts(req.Messages[0].Parts()), `text "a" markable`, "other widget", "call n i {} markable", `reasoning "t"`)
}

func TestNoteJoinsAResultOnlyInThePortableLayout(t *testing.T) {
	const separate = `,{"type":"text","text":"Note."}`
	for _, c := range []struct {
		isPortable                     bool
		content, expectedContent, rest string
	}{
		{false, `"ok"`, `"ok"`, separate},
		{true, `"ok"`, `"ok\n\nNote."`, ""},
		{true, `[{"type":"text","text":"ok"}]`, `[{"type":"text","text":"ok\n\nNote."}]`, ""},
		{true, `[{"type":"image"}]`, `[{"type":"image"}` + separate + `]`, ""},
		{true, `[{"type":"tool_reference"}]`, `[{"type":"tool_reference"}]`, separate},
	} {
		const head = `{"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":`
		body := featureEndpoint.Rendered(featureEndpoint.Request(t, head+c.content+`}]}]}`), func(view *wire.View) {
			view.PortableLayout = c.isPortable
			view.Messages[0].Edited = append(view.Messages[0].Parts(), featureEndpoint.Note("Note."))
		})
		dt.SameJSON(t, body.Raw, head+c.expectedContent+`}`+c.rest+`]}]}`)
	}
}
