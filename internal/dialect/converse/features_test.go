package converse

import (
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/wire"
)

var featureEndpoint = dt.Endpoint{Dialect: Dialect{}, Path: "/model/m/converse"}

const removalRequest = `{"messages":[{"role":"system","content":[{"toolRemoval":{"tool":{"name":"a"}}},{"cachePoint":{"type":"default"}}]}]}`

func TestFeatures(t *testing.T) {
	featureEndpoint.AssertFeatures(t, map[string]string{
		`{"messages":[{"role":"assistant","content":[{"text":"{"}]}]}`:                 "prefill",
		`{"messages":[],"outputConfig":{"effort":"low"}}`:                              "",
		`{"messages":[],"outputConfig":{"textFormat":{}}}`:                             "format",
		`{"messages":[],"additionalModelRequestFields":{"fallbacks":[{"model":"m"}]}}`: "server_fallback",
		removalRequest: "-a",
	})
}

func TestLaterRoundHasNoTokens(t *testing.T) {
	req := featureEndpoint.Request(t, `{"messages":[],"additionalModelRequestFields":{"fallback_credit_token":"t","top_k":1}}`)
	dt.SameJSON(t, featureEndpoint.Rendered(req, func(view *wire.View) { view.Later = true }).Raw, `{"messages":[],"additionalModelRequestFields":{"top_k":1}}`)
}

func TestRemovalOfUndeclaredToolBecomesText(t *testing.T) {
	req := featureEndpoint.Request(t, removalRequest)
	dt.SameJSON(t, featureEndpoint.Rendered(req, dt.Undeclare("b")).Raw, removalRequest)
	dt.SameJSON(t, featureEndpoint.Rendered(req, dt.Undeclare("a")).Raw,
		`{"messages":[{"role":"system","content":[{"text":"The tool a is no longer available."},{"cachePoint":{"type":"default"}}]}]}`)
}
