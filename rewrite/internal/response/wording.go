package response

import (
	"fmt"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
)

// roundLimitMessage is the only text of the proxy's that a client receives.
const roundLimitMessage = "I could not find or call a suitable tool within the limit of five attempts."

// The proxy's answers to the model's calls.
const (
	earlierRefusalMessage = "Not run, because an earlier call in the same reply was refused. Make this call again if you still need it."
	searchClosedMessage   = "Search is closed for this reply. Call a tool whose schema you have, or answer the user."
	noQueryMessage        = `Not run: the search needs {"query": "..."}, with a tool's name or a few words on what it should do.`
	badEnvelopeMessage    = `Not run: give {"name": "<tool>", "arguments": {...}}, as valid JSON.`
	noMatchMessage        = "No tool matches. Try other words for the action or the service, or a name from the tool index."
)

func formatAlreadyInView(ids []string) string {
	return "You already have the schema of these matches: " + plan.JoinNames(ids) + "."
}

func formatArgumentFault(id, fault string) string {
	return fmt.Sprintf("Not run: the arguments for %s do not fit its schema. %s", id, fault)
}

func formatRemovedTool(id string) string {
	return fmt.Sprintf("Not run: %s is no longer available.", jsonspan.Quote(id))
}

func formatUnknownTool(toolSet *record.ToolSet, id string) string {
	return fmt.Sprintf("Not run: no tool is named %s. Use a full name from the tool index, or find one with %s.", jsonspan.Quote(id), toolSet.Search.Name)
}

func formatNotPermitted(id string) string {
	return fmt.Sprintf("Not run: %s may not be called in this reply.", id)
}

func formatCallByName(id string) string {
	return fmt.Sprintf("Not run: call %s directly, by its own name.", id)
}

// formatCorrection returns the note that follows a call which the provider swallowed or rejected.
func formatCorrection(toolSet *record.ToolSet) string {
	text := "Not run: your last call was malformed, or named a function that is not declared. " + toolSet.Search.Name + " gives the schema of any tool in the tool index."
	if toolSet.Bridge != nil {
		text += " Call those tools through " + toolSet.Bridge.Name + "."
	}
	return text
}
