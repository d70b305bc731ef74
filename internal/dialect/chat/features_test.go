package chat

import (
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/wire"
)

var featureEndpoint = dt.Endpoint{Dialect: Dialect{}, Path: "/v1/chat/completions"}

func TestFeatures(t *testing.T) {
	const messages = `"messages":[{"role":"assistant","content":"{"}]`
	featureEndpoint.AssertFeatures(t, map[string]string{
		`{"response_format":{"type":"text"},"grammar":"",` + messages + `}`: "",
		`{"continue_final_message":true,` + messages + `}`:                  "prefill",
		`{"model":"anthropic/claude-haiku-4.5",` + messages + `}`:           "prefill",
		`{"messages":[{"role":"assistant","content":"{","prefix":true}]}`:   "prefill",
		`{"response_format":{"type":"json_object"},` + messages + `}`:       "format",
		`{"guided_json":{"type":"object"},` + messages + `}`:                "format",
		`{"modalities":["text","audio"],` + messages + `}`:                  "audio_output",
	})
}

func TestLaterRoundKeepsPrefillFlagsOnlyWithThePrefill(t *testing.T) {
	for role, expected := range map[string]bool{"assistant": true, "tool": false} {
		req := featureEndpoint.Request(t, `{"continue_final_message":true,"messages":[{"role":"`+role+`","content":"a"}]}`)
		body := featureEndpoint.Rendered(req, func(view *wire.View) { view.Later = true })
		dt.Equal(t, body.Get("continue_final_message").Bool(), expected)
	}
}
