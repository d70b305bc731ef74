package deferral

import (
	"slices"
	"strings"

	"example.com/ccproxy/internal/wire"
)

// loaderPhrases occur in the definition of a tool that loads other tools, and seldom in one that searches anything else.
var loaderPhrases = []string{
	"defer", "select:", "load", "schemas", "tool schema", "definitions", "tool definition", "callable",
	"activate", "withheld", "available tools", "tools available", "additional tools", "more tools", "mcp tool", "tool_call",
}

// ClientDefers reports whether the tools show that the client withholds some by itself.
func ClientDefers(tools []wire.Tool) bool {
	for i := range tools {
		if tools[i].Defers || isToolLoader(&tools[i], tools) {
			return true
		}
	}
	return false
}

// isToolLoader reports whether t is a client's own tool search. Its name is not enough, since an
// ordinary tool may have it: its definition, or a dispatcher beside it, has to say so too.
func isToolLoader(t *wire.Tool, tools []wire.Tool) bool {
	if !builtIn(t) || !strings.EqualFold(t.Name, "ToolSearch") && !strings.EqualFold(t.Name, "tool_search") {
		return false
	}
	hasDispatcher := slices.ContainsFunc(tools, func(other wire.Tool) bool { return other.Name == "tool_call" })
	return t.Description == "" || hasDispatcher || containsAnyPhrase(strings.ToLower(t.Description+" "+string(t.Schema)), loaderPhrases)
}
