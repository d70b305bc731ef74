package responses

import (
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const (
	updateTools = `"tools":[{"type":"function","name":"a"},{"type":"function","name":"b"},{"type":"namespace","name":"crm","tools":[{"type":"function","name":"c"}]}]`
	referenceA  = `{"type":"function","name":"a"}`
	referenceB  = `{"type":"function","name":"b"}`
)

func formatUpdateRequest(update string) string {
	return `{` + updateTools + `,"input":[{"type":"configuration_update",` + update + `}]}`
}

func TestFeatures(t *testing.T) {
	d.AssertFeatures(t, map[string]string{
		`{"text":{"format":{"type":"text"}}}`:                                                                           "",
		`{"text":{"format":{"type":"json_schema"}}}`:                                                                    "format",
		`{"multi_agent":{"enabled":true}}`:                                                                              "multi_agent",
		formatUpdateRequest(`"text":{"format":{"type":"json_schema"}}`):                                                 "format",
		formatUpdateRequest(`"tools":{"remove":[` + referenceA + `,{"type":"namespace","name":"crm"}]}`):                "-a -crm.c",
		formatUpdateRequest(`"tools":{"replace":[{"reference":` + referenceA + `},{"definition":` + referenceB + `}]}`): "-crm.c",
	})
}

func TestUpdateRefersToDeclaredToolsOnly(t *testing.T) {
	const (
		removedNote = `{"type":"message","role":"user","content":"The tool a is no longer available."}`
		addedNote   = `{"type":"message","role":"user","content":"The tool a is available."}`
		search      = `{"type":"function","name":"search_tools"}`
	)
	for update, expected := range map[string]string{
		`{"remove":[` + referenceA + `]}`:                    removedNote,
		`{"remove":[` + referenceA + `,` + referenceB + `]}`: removedNote + `,{"type":"configuration_update","tools":{"remove":[` + referenceB + `]}}`,
		`{"replace":[{"reference":` + referenceA + `}]}`:     addedNote + `,{"type":"configuration_update","tools":{"replace":[{"reference":` + search + `}]}}`,
	} {
		body := d.Rendered(d.Request(t, formatUpdateRequest(`"tools":`+update)), func(view *wire.View) {
			dt.Undeclare("a crm.c")(view)
			view.Tools = []byte(`[` + referenceB + `,` + search + `]`)
		})
		dt.SameJSON(t, body.Get("input").Raw, `[`+expected+`]`)
	}
}

func TestIndexEndsTheClientsSystemMessage(t *testing.T) {
	body := d.Rendered(d.Request(t, `{"input":[{"role":"system","content":"Be brief."}]}`), func(view *wire.View) {
		view.PortableLayout = true
		view.Index = jsonspan.Quote("Index.")
	})
	dt.SameJSON(t, body.Raw, `{"input":[{"role":"system","content":"Be brief.\n\nIndex."}]}`)
}
