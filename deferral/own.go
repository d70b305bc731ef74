package deferral

import (
	"strconv"
	"strings"

	"example.com/ccproxy/internal/wire"
)

// Names is what the proxy's own two tools are called.
type Names struct{ Search, Bridge string }

// OwnNames returns names that none of the client's tools has, in any letter case.
func OwnNames(tools []wire.Tool) Names {
	return Names{Search: freeName("search_tools", tools), Bridge: freeName("call_tool", tools)}
}

func freeName(usual string, tools []wire.Tool) string {
	taken := map[string]bool{}
	for i := range tools {
		if name := tools[i].Name; len(name) >= len(usual) && strings.EqualFold(name[len(name)-len(usual):], usual) {
			taken[strings.ToLower(name)] = true
		}
	}
	name := usual
	if taken[name] {
		name = "ccproxy_" + usual
	}
	for n := 2; taken[name]; n++ {
		name = "ccproxy" + strconv.Itoa(n) + "_" + usual
	}
	return name
}

// SearchTool returns the tool by which the model finds and loads withheld tools.
func (n Names) SearchTool() wire.Tool {
	return wire.Tool{
		Name:        n.Search,
		Description: "Find tools that are available but not defined here, and load their definitions. Search before you conclude that no tool fits.",
		Schema: []byte(`{"type":"object","properties":{"query":{"type":"string",` +
			`"description":"The names of all the tools to load, separated by commas, or a few keywords for what you need to do"}},"required":["query"]}`),
	}
}

// BridgeTool returns the tool through which the model calls one that is not declared. Servers that
// compile a schema into a grammar close an object unless it says additionalProperties. Without an empty
// properties member, Gemma's chat template renders that keyword as the name of a property.
func (n Names) BridgeTool() wire.Tool {
	return wire.Tool{
		Name:        n.Bridge,
		Description: "Call a tool that is not defined here: one from the tool index, or one that " + n.Search + " found.",
		Schema: []byte(`{"type":"object","properties":{"name":{"type":"string","description":"The tool's full name"},` +
			`"arguments":{"type":"object","description":"Its arguments, as its signature or input_schema says",` +
			`"properties":{},"additionalProperties":true}},` +
			`"required":["name","arguments"]}`),
	}
}
