package sim

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func stub(name string) Tool { return Tool{name, "", json.RawMessage(`{"type":"object"}`)} }

var (
	wanted  = Tool{"mcp__acme__get_item", "Get.", json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`)}
	itsLine = declare("", wanted.Name, wanted.Description, string(wanted.Schema)).line
)

// bridging returns an agent that does a proxy's work in the open: its catalog is one tool behind a bridge.
func bridging(api API) (*Provider, *Agent) {
	p, a := setUp(api)
	a.Tools, a.System = []Tool{stub("Read"), stub("search_tools"), stub("call_tool")}, "Prose.\nAcme tools (mcp__acme__*): other, get_item"
	a.Execute = func(c Received) string {
		switch query := gjson.Get(c.Args, "query").Str; {
		case c.Name == "Read":
			return "[Pruned. Search for `recall 1` to see it.]"
		case query == wanted.Name:
			return "Found:\n" + itsLine
		case query == "zzzz 3":
			return "Nothing. Search is closed."
		case c.Name == "search_tools":
			return "Nothing."
		case !wanted.Accepts(gjson.Get(c.Args, "arguments").Raw):
			return "Not run: the arguments are wrong.\n" + itsLine
		}
		return "Ran."
	}
	return p, a
}

func TestModelBehindABridge(t *testing.T) {
	const (
		search = `search_tools{"query":"mcp__acme__get_item"}`
		right  = `call_tool{"name":"mcp__acme__get_item","arguments":{"n":5}}`
		read   = "Read{}"
	)
	to := func(c Call) Step { return Step{Calls: []Call{c}} }
	query := func(q string) string { return `search_tools{"query":"` + q + `"}` }
	for name, c := range map[string]struct {
		script Script
		text   string
		calls  []string
	}{
		"search once": {Script{to(wanted.Call(BySearch)), to(wanted.Call(DirectWrong))}, "Done.", []string{search, right, right}},
		"suffix":      {Script{to(Call{Tool: "acme_get_item"})}, "Done.", []string{search, right}},
		"query":       {Script{to(Call{Tool: "get_item", Query: "a thing"})}, "Done.", []string{query("a thing"), search, right}},
		"direct":      {Script{to(wanted.Call(Direct))}, "Done.", []string{right}},
		"wrong":       {Script{to(wanted.Call(DirectWrong))}, "Done.", []string{strings.Replace(right, `"n":5`, `"guessed_key":"guessed value"`, 1), right}},
		"repairable":  {Script{to(wanted.Call(DirectRepairable))}, "Done.", []string{strings.Replace(right, "5", `"5"`, 1), right}},
		"unlisted":    {Script{to(Call{Tool: "secret", Reach: Direct})}, GaveUp + " secret.", []string{query("secret")}},
		"invented":    {Script{to(Call{Tool: "ghost", Reach: Invented})}, "Done.", []string{`call_tool{"name":"ghost","arguments":{}}`}},
		"mixed":       {Script{{Search: "a", Calls: []Call{{Tool: "Read"}}}, {Search: "b"}, {Text: "End."}}, "End.", []string{query("a"), read, query("b")}},
		"forever":     {Script{{Forever: true}}, Closed, []string{query("zzzz 0"), query("zzzz 1"), query("zzzz 2"), query("zzzz 3")}},
		"recall":      {Script{{Recall: true}, to(Call{Tool: "Read"}), {Recall: true}}, "Done.", []string{read, query("recall 1")}},
	} {
		for _, api := range []API{Messages, Local, Responses, Gemini, Converse} {
			_, a := bridging(api)
			equal(t, name, run(t, a, c.script...), c.text)
			var calls []string
			for _, call := range a.Calls {
				calls = append(calls, call.Name+call.Args)
			}
			equal(t, name, calls, c.calls)
			text, _ := a.Say(t.Context(), "Go on.")
			equal(t, name+", afterwards", text, "Done.")
		}
	}
}

func TestStubbornModel(t *testing.T) {
	_, a := bridging(Messages)
	a.Tell(Script{{Forever: true, Stubborn: true}}.Prompt())
	for range 6 {
		equal(t, "calls", len(step(t, a).Calls), 1)
	}
}

func TestAnnouncedTool(t *testing.T) {
	_, a := bridging(Chat)
	a.System = ""
	a.Tell("New tools: mcp__acme__other, mcp__acme__get_item.")
	run(t, a, Step{Calls: []Call{wanted.Call(Direct)}})
	equal(t, "first call", a.Calls[0].Name, "call_tool")
}

func TestUnexpectedToolCall(t *testing.T) {
	_, a := bridging(Gemini)
	call := wanted.Call(Direct)
	call.ByName = true
	run(t, a, Step{Calls: []Call{call}})
	equal(t, "stop", a.Replies[0].Stop, "UNEXPECTED_TOOL_CALL")
	if _, err := a.Say(t.Context(), "Use call_tool for that."); err != nil || len(a.Calls) != 1 {
		t.Errorf("after a correction: %v, %v", a.Calls, err)
	}
}

func TestToolChoiceAndSideRequests(t *testing.T) {
	_, a := setUp(Chat)
	a.Tell(Script{use(Direct, 0)}.Prompt())
	for choice, want := range map[string]int{`"none"`: 0, `"required"`: 1} {
		a.Extra = map[string]string{"tool_choice": choice}
		equal(t, choice, len(step(t, a.Fork()).Calls), want)
	}
	a.Extra = map[string]string{"tool_choice": `{"type":"function","function":{"name":"Bash"}}`}
	equal(t, "forced", step(t, a.Fork()).Calls[0].Name, "Bash")
	a.Extra, a.Tools = nil, nil
	equal(t, "without tools", step(t, a).Stop, "stop")
}

func TestNamesOfRealAgents(t *testing.T) {
	for _, id := range []string{"mcp__acme__get_item", "acme_get_item", "mcp_acme_get_item", "mcp__acme.get_item"} {
		equal(t, id, fit(wanted.Name, id) > 0 && fit("get_item", id) > 0, true)
	}
	equal(t, "part of a word", fit("get_item", "acme_forget_item"), 0)
}

func TestScriptSurvivesACommandLine(t *testing.T) {
	s := varied()
	got, ok := ParseScript(`<prompt>"` + s.Prompt() + `"</prompt>`)
	if equal(t, "script", got, s); !ok || !regexp.MustCompile(`^[\w:-]+$`).MatchString(s.String()) {
		t.Errorf("%s is not one plain word", s)
	}
}

func TestPadding(t *testing.T) {
	_, a := setUp(Messages)
	run(t, a, Step{Tokens: 150, Calls: use(Direct, 0).Calls})
	if n := a.Replies[0].Usage.Output; n < 150 || n > 155 {
		t.Errorf("%d tokens", n)
	}
}

func TestCatalog(t *testing.T) {
	tools := Catalog(10_000, 7)
	equal(t, "a smaller catalog", Catalog(126, 7), tools[:126])
	if text, _ := json.Marshal(tools[:126]); len(text)/4 < 22_000 || len(text)/4 > 24_000 {
		t.Errorf("126 tools have %d tokens", len(text)/4)
	}
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
		if !validName(tool.Name, 64, "") || !tool.Accepts(tool.Args()) || withheld(tool) && tool.Accepts(stringify(tool.Args())) {
			t.Fatalf("%s: %s", tool.Name, tool.Args())
		}
	}
	slices.Sort(names)
	equal(t, "unique names", len(slices.Compact(names)), len(tools))
}
