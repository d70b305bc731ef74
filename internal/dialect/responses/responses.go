// Package responses is the dialect of OpenAI's Responses API. Each item of the input is a message. An
// item of the model's is one part, whose Raw is the whole item.
package responses

import (
	"strings"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/wire"
)

// Dialect is the Responses API.
type Dialect struct{ openai.Shared }

const (
	countPath   = "/input_tokens"
	compactPath = "/compact"
)

var spelling = &openai.Spelling{Text: "input_text", Media: []string{"input_image", "input_file"}, Output: "output", Head: `"type":"message",`}

var api = &wire.API{
	Name: "responses", History: []string{"input"}, Tools: []string{"tools"}, Loads: true, Unsign: unsign,
	Rejections: wire.Rejections{
		Reasoning: []string{"invalid_encrypted_content", "encrypted content", "without its required following item"},
		Markers:   []string{"prompt_cache_breakpoint", "prompt_cache_options"},
		Loading:   []string{"additional_tools"},
		Extras:    []string{"prompt_cache_key"},
		BadCall:   openai.BadCallErrors,
	},
}

// API implements wire.Dialect.
func (Dialect) API() *wire.API { return api }

// Match implements wire.Dialect.
func (Dialect) Match(path string) bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.TrimSuffix(path, countPath), compactPath), "/responses")
}

func compacts(req *wire.Request) bool { return strings.HasSuffix(req.Path, compactPath) }

var _ wire.Dialect = Dialect{}
