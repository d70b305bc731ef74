// Package messages is the dialect of Anthropic's Messages API, also as Vertex, Foundry and Bedrock serve it.
package messages

import (
	"net/http"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// Dialect is the Messages API.
type Dialect struct {
	// Bedrock selects InvokeModel, which has the model in its path, betas in its body and a binary stream.
	Bedrock bool
}

var api = func() *wire.API {
	a := &wire.API{Name: "messages", History: []string{"messages"}, Tools: []string{"tools"}, Loads: true, DeclaresWithheld: true}
	a.Rejections.Reasoning = []string{"bound to a different conversation", "invalid `signature`", "blocks in the latest assistant message cannot be modified"}
	a.Rejections.Markers = []string{"cache_control", "prompt caching"}
	a.Rejections.Loading = []string{"defer_loading", "tool_reference", "available_tools_limit_exceeded"}
	return a
}()

// API implements wire.Dialect.
func (Dialect) API() *wire.API { return api }

// Match implements wire.Dialect.
func (d Dialect) Match(path string) bool {
	if d.Bedrock {
		return strings.Contains(path, "/model/") && (strings.HasSuffix(path, "/invoke") || strings.HasSuffix(path, bedrockStream))
	}
	if strings.Contains(path, "/publishers/anthropic/") {
		return strings.HasSuffix(path, ":rawPredict") || strings.HasSuffix(path, ":streamRawPredict")
	}
	return strings.HasSuffix(strings.TrimSuffix(path, "/count_tokens"), "/messages") && !strings.Contains(path, "/threads/")
}

var errorTypes = map[int]string{
	http.StatusBadRequest:            "invalid_request_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusGatewayTimeout:        "timeout_error",
	529:                              "overloaded_error",
}

// Error implements wire.Dialect.
func (d Dialect) Error(header http.Header, status int, message string) []byte {
	if d.Bedrock {
		return wire.AWSError(header, status, message)
	}
	kind, ok := errorTypes[status]
	if !ok {
		kind = "api_error"
	}
	header.Set("Content-Type", "application/json")
	return jsonspan.Edit([]byte(`{"type":"error"}`), jsonspan.Set("error", jsonspan.Edit(nil, jsonspan.Set("type", jsonspan.Quote(kind)), jsonspan.Set("message", jsonspan.Quote(message)))))
}

var _ wire.Dialect = Dialect{}
