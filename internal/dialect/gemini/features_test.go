package gemini

import (
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
)

func TestFeatures(t *testing.T) {
	const contents = `"contents":[{"role":"model","parts":[{"text":"{"}]}]`
	dt.Endpoint{Dialect: Dialect{}, Path: "/v1beta/models/m:generateContent"}.AssertFeatures(t, map[string]string{
		`{` + contents + `}`:                                                             "prefill",
		`{"continuationToken":"t",` + contents + `}`:                                     "",
		`{"contents":[],"generationConfig":{"responseMimeType":"text/plain"}}`:           "",
		`{"contents":[],"generation_config":{"response_mime_type":"application/json"}}`:  "format",
		`{"contents":[],"generationConfig":{"responseFormat":[{"text":{"schema":{}}}]}}`: "format",
	})
}
