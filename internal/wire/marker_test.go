package wire_test

import (
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

func TestMarkedChangesOnlyTheMarker(t *testing.T) {
	const short, long = `"cache_control":{"type":"ephemeral"}`, `"cache_control":{"type":"ephemeral","ttl":"1h"}`
	for object, expected := range map[string]string{
		`{"text": "access_control"}`:                `{"text": "access_control",` + long + `}`,
		`{"a":1,"cache_control":null}`:              `{"a":1,` + long + `}`,
		`{"a": 1,` + short + `}`:                    `{"a": 1,` + long + `}`,
		`{` + short + `}`:                           `{` + long + `}`,
		`{` + short + `,"a":{"b":1,` + short + `}}`: `{` + long + `,"a":{"b":1,` + short + `}}`,
	} {
		var b jsonspan.Body
		wire.WriteMarked(&b, []byte(object), wire.LifetimeOf(jsonspan.SpanOf([]byte(object)).Get("cache_control")), wire.Long)
		dt.Equal(t, string(b.Bytes()), expected)
	}
}
