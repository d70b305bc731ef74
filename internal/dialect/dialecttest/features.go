package dialecttest

import (
	"strings"
	"testing"

	"example.com/ccproxy/internal/wire"
)

// AssertFeatures checks what is read from each body, given as "format", "prefill", the Unsupported reason and
// "-ID" for each withdrawn tool, as far as they apply.
func (e Endpoint) AssertFeatures(t *testing.T, expectedByBody map[string]string) {
	t.Helper()
	for body, expected := range expectedByBody {
		req := e.Request(t, body)
		features := []string{when(req.HasOutputFormat, "format"), when(req.HasPrefill, "prefill"), string(req.Unsupported)}
		for _, id := range req.Withdrawn {
			features = append(features, "-"+id)
		}
		if actual := words(features...); actual != expected {
			t.Errorf("%s: read %q, expected %q", body, actual, expected)
		}
	}
}

// Undeclare returns an edit of a view for a new conversation that does not declare the tools in ids, a
// space-separated list.
func Undeclare(ids string) func(*wire.View) {
	return func(view *wire.View) {
		view.PortableLayout = true
		view.Undeclared = map[string]bool{}
		for id := range strings.FieldsSeq(ids) {
			view.Undeclared[id] = true
		}
	}
}
