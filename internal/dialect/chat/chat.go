// Package chat is the dialect of OpenAI's Chat Completions, and of the servers that speak it: Azure,
// OpenRouter, DeepSeek, Google, vLLM, llama.cpp and Ollama.
//
// An assistant message spreads its parts over several members. A part that belongs in neither content
// nor tool_calls has the name of its member as its Namespace.
package chat

import (
	"strings"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// Dialect is the Chat Completions API.
type Dialect struct{ openai.Shared }

var spelling = &openai.Spelling{Text: "text", Output: "content"}

// The members that hold reasoning: as one string, and as a list of entries that may be signed.
var (
	reasoningTexts = []string{"reasoning_content", "reasoning"}
	reasoningLists = []string{"reasoning_details", "thinking_blocks"}
)

var api = func() *wire.API {
	a := &wire.API{Name: "chat", History: []string{"messages"}, Tools: []string{"tools"}, DropsReasoning: true, OneText: true, ShortID: 9, MaxTools: 128, Unsign: unsign, WaiveSignature: waiveSignature}
	a.Rejections.Extras = []string{"stream_options", "include_usage", "prompt_cache_key"}
	a.Rejections.Markers = []string{"prompt_cache_breakpoint", "cache_control"}
	a.Rejections.UnsignedCall = []string{"missing a thought_signature", "missing a `thought_signature`"}
	a.Rejections.Reasoning = []string{"thought signature", "thought_signature", "invalid `signature`", "bound to a different conversation", "encrypted content"}
	a.Rejections.BadCall = openai.BadCallErrors
	return a
}()

// API implements wire.Dialect.
func (Dialect) API() *wire.API { return api }

// Match implements wire.Dialect.
func (Dialect) Match(path string) bool { return strings.HasSuffix(path, "/chat/completions") }

// unsign gives a call that Google signed the value that skips its check: a call with none is refused.
func unsign(p wire.Part) wire.Part {
	if p.Kind != wire.CallPart || p.Sig == (wire.Key{}) {
		return p
	}
	return waiveSignature(p)
}

func waiveSignature(p wire.Part) wire.Part {
	skip := []byte(`{"google":{"thought_signature":"` + skipSignature + `"}}`)
	return readCall(jsonspan.SpanOf(jsonspan.Edit(p.Raw, jsonspan.Set("extra_content", skip))))
}

const skipSignature = "skip_thought_signature_validator"

var _ wire.Dialect = Dialect{}
