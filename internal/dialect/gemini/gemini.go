// Package gemini is the dialect of generateContent, on the Gemini API and on Vertex. Its REST form takes
// every field in camelCase or snake_case, and one object in the place of a list.
package gemini

import (
	"cmp"
	"iter"
	"net/http"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// Dialect is generateContent, streamGenerateContent and countTokens.
type Dialect struct{}

const (
	generate = ":generateContent"
	streamed = ":streamGenerateContent"
	count    = ":countTokens"
)

var api = func() *wire.API {
	a := &wire.API{Name: "gemini", History: []string{"contents"}, Tools: []string{"tools"}, DropsReasoning: true, OneText: true, MaxTools: 512, Unsign: unsign, WaiveSignature: waiveSignature}
	a.Rejections.UnsignedCall = []string{"missing a thought_signature", "missing a `thought_signature`"}
	a.Rejections.Reasoning = []string{"thought signature", "thought_signature", "thoughtsignature"}
	return a
}()

// API implements wire.Dialect.
func (Dialect) API() *wire.API { return api }

// Match implements wire.Dialect.
func (Dialect) Match(path string) bool {
	return strings.HasSuffix(path, generate) || strings.HasSuffix(path, streamed) || strings.HasSuffix(path, count)
}

var statusNames = map[int]string{
	http.StatusBadRequest:            "INVALID_ARGUMENT",
	http.StatusRequestEntityTooLarge: "INVALID_ARGUMENT",
	http.StatusTooManyRequests:       "RESOURCE_EXHAUSTED",
	http.StatusBadGateway:            "UNAVAILABLE",
	http.StatusServiceUnavailable:    "UNAVAILABLE",
	http.StatusGatewayTimeout:        "DEADLINE_EXCEEDED",
}

// Error implements wire.Dialect.
func (Dialect) Error(header http.Header, status int, message string) []byte {
	header.Set("Content-Type", "application/json")
	return jsonspan.Wrap("error", jsonspan.Edit(jsonspan.Wrap("code", jsonspan.Number(status)),
		jsonspan.Set("message", jsonspan.Quote(message)), jsonspan.Set("status", jsonspan.Quote(cmp.Or(statusNames[status], "INTERNAL")))))
}

// repeated yields the elements of a repeated field.
func repeated(v jsonspan.Span) iter.Seq[jsonspan.Span] {
	return func(yield func(jsonspan.Span) bool) {
		if !v.IsObject() || yield(v) {
			v.Elements()(yield)
		}
	}
}

var _ wire.Dialect = Dialect{}
