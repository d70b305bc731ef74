// Package converse is the dialect of Bedrock's Converse API.
package converse

import (
	"net/http"
	"strings"

	"example.com/ccproxy/internal/wire"
)

// Dialect is Converse and ConverseStream.
type Dialect struct{}

var api = func() *wire.API {
	a := &wire.API{Name: "converse", History: []string{"messages"}, Tools: []string{"toolConfig"}}
	// Bedrock quotes the model's own error, so these are also in the words of Claude's API.
	a.Rejections.Reasoning = []string{"bound to a different conversation", "invalid `signature`", "cannot be modified"}
	a.Rejections.Markers = []string{"prompt caching", "cachepoint", "cache point", "cache_control"}
	a.Rejections.BadCall = []string{"invalid sequence as part of tooluse"}
	return a
}()

// API implements wire.Dialect.
func (Dialect) API() *wire.API { return api }

// Match implements wire.Dialect.
func (Dialect) Match(path string) bool {
	return strings.HasSuffix(strings.TrimSuffix(path, "-stream"), "/converse") && modelIn(path) != ""
}

func modelIn(path string) string { return wire.Between(path, "/model/", "/converse") }

// Error implements wire.Dialect.
func (Dialect) Error(header http.Header, status int, message string) []byte {
	return wire.AWSError(header, status, message)
}

var _ wire.Dialect = Dialect{}
