package sim

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A MarkerStyle is where an Agent puts cache markers, on the APIs and models that take them.
type MarkerStyle int

// The styles.
const (
	Unmarked          MarkerStyle = iota
	Marked                        // the last system block and the last message
	OpencodeMarkers               // the system block and each of the last two messages
	ClaudeCodeMarkers             // two system blocks and the last message, with its attribution block and system messages
	ToolMarkers                   // the last tool, the system block and the last message
	AutomaticMarker               // the top-level field
)

// MarkerStyles lists every style.
var MarkerStyles = []MarkerStyle{Unmarked, Marked, OpencodeMarkers, ClaudeCodeMarkers, ToolMarkers, AutomaticMarker}

// A draft is an Agent's request before an API has spelt it.
type draft struct {
	model, key string
	traits     Traits
	tools      []draftTool
	system     []block
	messages   [][]block
	automatic  time.Duration
	// callable maps what the model may call to its name in Agent.Tools.
	callable map[string]string
}

type draftTool struct {
	Tool
	namespace string
	deferred  bool
	mark      time.Duration
}

func (a *Agent) claude() bool { return a.API == Messages || a.API == Vertex || a.API == Bedrock }

func (a *Agent) claudeCode() bool { return a.claude() && a.Markers == ClaudeCodeMarkers }

func (a *Agent) defers() bool { return a.Defers && (a.claude() || a.API == Responses) }

func (a *Agent) draft() *draft {
	d := &draft{model: cmp.Or(a.Model, a.API.Model()), key: cmp.Or(a.Key, "sim-key"), callable: map[string]string{}}
	d.traits = traitsOf(a.API, d.model)
	notice := block{role: pick(a.claudeCode() && d.traits.SystemMessages, roleSystem, roleUser), kind: kindText}
	if a.identity == "" {
		a.identity = newID("")
		if a.claudeCode() {
			notice.text = "The working folder is /srv/project."
			a.add(notice)
		}
	}
	if a.defers() {
		if notice.text = a.announce(); notice.text != "" {
			a.add(notice)
		}
	}
	texts := []string{a.System, a.index}
	if a.claudeCode() {
		texts = append([]string{attribution + " cc_version=2.1." + a.identity[:3] + ";", "You are a coding agent."}, texts...)
	}
	for _, text := range texts {
		if text != "" {
			d.system = append(d.system, block{role: roleSystem, kind: kindText, text: text})
		}
	}
	a.declare(d)
	d.messages = slices.Clone(a.transcript)
	if d.traits.Cache == MarkerCache || d.traits.Cache == BreakpointCache {
		a.mark(d)
	}
	return d
}

func withheld(t Tool) bool { return strings.HasPrefix(t.Name, "mcp__") }

func (a *Agent) searchName() string { return pick(a.claudeCode(), "ToolSearch", "search_tools") }

func (a *Agent) declare(d *draft) {
	tools := a.Tools
	if a.defers() {
		tools = append(slices.Clip(tools), Tool{a.searchName(), "Find tools by name or purpose, and load them.",
			json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`)})
	}
	if a.defers() && a.claudeCode() {
		d.tools = append(d.tools, draftTool{Tool: Tool{"DeferredToolPlaceholder", "Never call this.", json.RawMessage(`{"type":"object"}`)}, deferred: true})
	}
	for _, t := range tools {
		out := draftTool{Tool: t, deferred: a.defers() && withheld(t)}
		if namespace, name, ok := strings.CutLast(t.Name, "__"); ok && a.Namespaces && a.API == Responses && !out.deferred {
			out.namespace, out.Name = namespace, name
		}
		d.callable[toolID(out.namespace, out.Name)] = t.Name
		switch {
		case out.deferred && a.API == Responses:
			d.callable[toolID(t.Name, t.Name)] = t.Name
		case out.deferred && a.claudeCode() && !slices.Contains(a.found, t.Name):
		default:
			d.tools = append(d.tools, out)
		}
	}
}

func (a *Agent) mark(d *draft) {
	ttl := pick(a.Long, time.Hour, fiveMinutes)
	system, messages := 1, 1
	switch a.Markers {
	case Unmarked:
		return
	case AutomaticMarker:
		if a.API == Messages || a.API == Vertex || a.API == OpenRouter {
			d.automatic = ttl
			return
		}
		system = 0
	case OpencodeMarkers:
		messages = 2
	case ClaudeCodeMarkers:
		system = 2
	case ToolMarkers:
		for i, t := range slices.Backward(d.tools) {
			if !t.deferred {
				d.tools[i].mark = ttl
				break
			}
		}
	case Marked:
	}
	for i := max(pick(a.claudeCode(), 1, 0), len(d.system)-system); i < len(d.system); i++ {
		d.system[i].mark = ttl
	}
	for i := max(0, len(d.messages)-messages); i < len(d.messages); i++ {
		message := slices.Clone(d.messages[i])
		message[len(message)-1].mark, d.messages[i] = ttl, message
	}
}

// content returns a message's parts, or the string that stands for a single unmarked text.
func (a *Agent) content(message []block, parts []raw) any {
	if b := &message[0]; len(message) == 1 && b.kind == kindText && b.mark == 0 && !a.Echo.Blocks {
		return b.text
	}
	return parts
}

// announce returns the text that names the withheld tools which the model has not been told of.
// The first of them go into the index instead, except as Claude Code.
func (a *Agent) announce() string {
	var fresh []string
	for _, t := range a.Tools {
		if withheld(t) && !slices.Contains(a.named, t.Name) {
			fresh = append(fresh, t.Name)
		}
	}
	if fresh == nil {
		return ""
	}
	a.named = append(a.named, fresh...)
	if a.index != "" || a.claudeCode() || len(a.Replies) > 0 {
		return "These tools can be loaded with " + a.searchName() + ":\n" + strings.Join(fresh, "\n")
	}
	a.index = "Load these tools with " + a.searchName() + "."
	last := ""
	for _, full := range fresh {
		server, name, _ := strings.CutLast(full, "__")
		a.index += pick(server == last, ", ", "\nTools ("+server+"__*): ") + name
		last = server
	}
	return ""
}

// answer gives the result of a call that a deferring agent handles itself: a search, or a guess at
// the arguments of a tool that was never loaded.
func (a *Agent) answer(call Received) (text string, loaded []*declaration) {
	if call.Tool != a.searchName() {
		at := slices.IndexFunc(a.Tools, func(t Tool) bool { return t.Name == call.Tool })
		if at >= 0 && withheld(a.Tools[at]) && !slices.Contains(a.found, call.Tool) && !a.Tools[at].Accepts(call.Args) {
			return "Not run: the arguments do not fit. Load the tool first.", nil
		}
		return "", nil
	}
	query := strings.TrimPrefix(gjson.Get(call.Args, "query").Str, "select:")
	hits := slices.DeleteFunc(slices.Clone(a.Tools), func(t Tool) bool { return !withheld(t) || fit(query, t.Name) == 0 })
	if len(hits) == 0 {
		hits = slices.DeleteFunc(slices.Clone(a.Tools), func(t Tool) bool {
			return !withheld(t) || slices.ContainsFunc(strings.Fields(query), func(word string) bool { return !strings.Contains(t.Name, word) })
		})
	}
	for _, t := range hits[:min(5, len(hits))] {
		a.found, loaded = append(a.found, t.Name), append(loaded, declare("", t.Name, t.Description, string(t.Schema)))
	}
	return pick(loaded == nil, "No tool matches.", "Loaded."), loaded
}
