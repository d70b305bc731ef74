package sim

import "testing"

func TestModelSearchesOnlyWhenTheIndexIsNotEnough(t *testing.T) {
	const shared = "\n  Each signature on the line above also takes (n?:int)"
	for _, c := range []struct{ entries, args, firstCall string }{
		{"get_item(n:int)", `{"n":5}`, "call_tool"},
		{"other(a,b), get_item(a?:x|y,n?:int,…), last", `{"n":5}`, "call_tool"},
		{"get_item()", `{}`, "call_tool"},
		{"get_item()" + shared, `{"n":5}`, "call_tool"},
		{"get_item, other()" + shared, `{"n":5}`, "search_tools"},
		{"get_item", `{}`, "search_tools"},
		{"other(n:int), get_item(a?:m|n,…)", `{"n":5}`, "search_tools"},
		{"get_item(n:any)", `{"n":[{"a":1}]}`, "search_tools"},
	} {
		_, a := bridging(Chat)
		a.System = "Acme (mcp__acme__*): " + c.entries
		a.Tell(Script{{Calls: []Call{{Tool: "mcp__acme__get_item", Args: c.args, Reach: ByIndex}}}}.Prompt())
		equal(t, c.entries, step(t, a).Calls[0].Name, c.firstCall)
	}
}
