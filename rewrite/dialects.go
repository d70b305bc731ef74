package rewrite

import (
	"example.com/ccproxy/internal/dialect/chat"
	"example.com/ccproxy/internal/dialect/converse"
	"example.com/ccproxy/internal/dialect/gemini"
	"example.com/ccproxy/internal/dialect/messages"
	"example.com/ccproxy/internal/dialect/responses"
	"example.com/ccproxy/internal/wire"
)

// dialects is every API that the proxy reads.
var dialects = []wire.Dialect{
	messages.Dialect{},
	messages.Dialect{Bedrock: true},
	chat.Dialect{},
	responses.Dialect{},
	gemini.Dialect{},
	converse.Dialect{},
}

// findDialect returns the dialect of a POST to path, or nil.
func findDialect(path string) wire.Dialect {
	for _, d := range dialects {
		if d.Match(path) {
			return d
		}
	}
	return nil
}
