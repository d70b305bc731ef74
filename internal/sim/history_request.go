package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// FallbackCreditToken returns the token that a refusal of a request with messageCount messages would give.
func FallbackCreditToken(messageCount int) string { return fmt.Sprint("fct_", messageCount) }

// checkFallbackToken requires the refused request's messages, and at most one assistant message after them.
func (x *exchange) checkFallbackToken(messages []gjson.Result) {
	token, messageCount := x.body["fallback_credit_token"].Str, len(messages)
	if messageCount > 0 && messages[messageCount-1].Get("role").Str == roleAssistant {
		messageCount--
	}
	if token != "" && token != FallbackCreditToken(messageCount) {
		x.refuse("fallback_credit_token: the request body differs from the refused request")
	}
}

// checkPrefillFlags applies the rule of vLLM and TGI for continue_final_message.
func (x *exchange) checkPrefillFlags() {
	lastRole := x.body["messages"].Get("@reverse.0.role").Str
	if x.body["continue_final_message"].Bool() && lastRole != roleAssistant {
		x.refuse("continue_final_message is set, but the role of the last message is %q.", lastRole)
	}
}

// checkAlternation applies the rule of Mistral's chat templates, and of Llama on Converse: user text
// cannot directly follow a result.
func (x *exchange) checkAlternation() {
	if !strings.Contains(x.Model, pick(x.API == Converse, "llama", "ministral")) {
		return
	}
	for index := 1; index < len(x.blocks); index++ {
		next := &x.blocks[index]
		if x.blocks[index-1].kind != kindResult || next.role != roleUser || next.kind != kindText {
			continue
		}
		if x.API == Converse {
			x.refuse("messages.%d.content: Conversation blocks and tool result blocks cannot be provided in the same turn.", next.msg)
		} else {
			x.refuse("Unexpected role 'user' after role 'tool' in message %d.", next.msg)
		}
	}
}

// checkClientItems requires an output for each call to a built-in tool that the client executes.
func (x *exchange) checkClientItems() {
	items := x.body["input"].Array()
	for index, call := range items {
		kind, callID := call.Get("type").Str, call.Get("call_id").Str
		if !strings.HasSuffix(kind, "_call") || kind == "tool_search_call" || call.Get("execution").Str != "client" {
			continue
		}
		isOutput := func(item gjson.Result) bool {
			return item.Get("type").Str == kind+"_output" && item.Get("call_id").Str == callID
		}
		if !slices.ContainsFunc(items[index:], isOutput) {
			x.refuse("No tool output found for %s %s.", kind, callID).param = "input"
		}
	}
}

// checkToolUpdates requires each function that a configuration_update item refers to to be defined before it.
func (x *exchange) checkToolUpdates() {
	if present(x.body["previous_response_id"]) { // a stored response may define it
		return
	}
	defined := map[string]bool{}
	for index, item := range x.body["input"].Array() {
		switch item.Get("type").Str {
		case "additional_tools":
			for _, d := range x.responsesTools(item.Get("tools"), "", "input") {
				defined[d.id()] = true
			}
		case "configuration_update":
			update := item.Get("tools")
			for _, entry := range slices.Concat(update.Get("add").Array(), update.Get("replace").Array(), update.Get("remove").Array()) {
				defined[entry.Get("definition.name").Str] = true
				reference := pick(entry.Get("reference").Exists(), entry.Get("reference"), entry)
				id := toolID(reference.Get("namespace").Str, reference.Get("name").Str)
				if reference.Get("type").Str == "function" && x.declared[id] == nil && !defined[id] {
					x.refuse("Tool '%s' is not defined.", id).param = fmt.Sprintf("input[%d].tools", index)
				}
			}
		}
	}
}
