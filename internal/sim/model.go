package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// patience is how many responses the model spends on one step, and maxRefusals how often one call
// may be refused.
const (
	patience    = 10
	maxRefusals = 3
)

// A model is the scripted model during one request.
type model struct {
	*view
	x      *exchange
	script Script
	// at is the current step, and progress what the history shows of it.
	at int
	progress
	// closed and corrected say that the latest messages closed search, or told how to make a call.
	closed, corrected bool
}

type progress struct {
	responses int
	queries   []string
	done      map[int]bool
	refusals  map[int]int
}

func (m *model) advance() {
	m.at++
	m.progress = progress{done: map[int]bool{}, refusals: map[int]int{}}
}

// generate writes the model's response.
func (x *exchange) generate() {
	m := &model{view: newView(x), x: x, at: -1}
	m.advance()
	scripted := m.recollect()
	step, calls := m.decide()
	if !scripted {
		step.Text = "OK."
	}
	if x.forced != "" || x.choice == "any" && len(calls) == 0 {
		calls = m.obey(calls)
	}
	m.write(step, calls)
}

// recollect finds the script and replays the history after it. It reports whether there is a script.
func (m *model) recollect() (found bool) {
	start := len(m.blocks)
	for !found && start > 0 {
		start--
		if b := &m.blocks[start]; b.role == roleUser && b.kind == kindText {
			m.script, found = ParseScript(b.text)
		}
	}
	if !found {
		return false
	}
	for rest := m.blocks[start+1:]; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(b block) bool { return b.role != roleAssistant })
		if n == 0 {
			b := &rest[0]
			m.closed = m.closed || strings.Contains(b.text, "Search is closed")
			m.corrected = m.corrected || b.kind == kindText && hasAny(b.text, "call_tool", "Not run")
			rest = rest[1:]
			continue
		}
		n = pick(n < 0, len(rest), n)
		for m.at < len(m.script) && !m.replay(rest[:n]) {
			m.advance()
		}
		m.closed, rest = false, rest[n:]
	}
	return true
}

// replay counts a past response towards the current step. It returns false if the model had left
// that step out.
func (m *model) replay(response []block) bool {
	step := &m.script[m.at]
	searches, calls, gaveUp := 0, 0, false
	for i := range response {
		switch b := &response[i]; {
		case b.kind == kindText:
			gaveUp = gaveUp || strings.Contains(b.text, GaveUp)
		case b.kind != kindCall:
		case m.search != nil && b.name == m.search.name:
			searches++
			m.queries = append(m.queries, strings.TrimPrefix(gjson.Get(b.args, "query").Str, "select:"))
		default:
			calls++
			m.credit(step, b)
		}
	}
	m.responses++
	finished := false
	switch {
	case step.Forever:
		if searches == 0 && (m.responses == 1 || calls > 0) {
			return false
		}
		finished = searches == 0
	case len(step.Calls) == 0 && (step.Search != "" || step.Recall):
		if searches == 0 {
			return false
		}
		finished = true
	case len(step.Calls) == 0:
		finished = searches+calls == 0
	case m.pending(step) == nil && calls == 0 && searches == 0 && m.responses == 1:
		return false
	default:
		finished = gaveUp || m.pending(step) == nil || step.Cut && searches == 0
	}
	if finished {
		m.advance()
	}
	return true
}

// credit matches a past call with one of the step's.
func (m *model) credit(step *Step, past *block) {
	target, best := m.target(past), -1
	for i, c := range step.Calls {
		// A client may have dropped the namespace, so either name may be the longer.
		if !m.done[i] && fit(c.Tool, target)+fit(target, c.Tool) > 0 && (best < 0 || m.refusals[i] < m.refusals[best] && past.refused) {
			best = i
		}
	}
	switch {
	case best < 0:
	case past.refused && step.Calls[best].Reach != Invented:
		m.refusals[best]++
	default:
		m.done[best] = true
	}
}

// pending returns the step's calls that are still to be made.
func (m *model) pending(step *Step) (indexes []int) {
	for i, c := range step.Calls {
		impossible := c.Reach == Invented && m.bridge == nil && !m.x.traits.Undeclared && !c.ByName
		if !m.done[i] && !impossible {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// decide returns what to say and which calls to make.
func (m *model) decide() (Step, []block) {
	for ; m.at < len(m.script); m.advance() {
		step := m.script[m.at]
		switch {
		case len(step.Calls) == 0 && step.Search == "" && !step.Forever && !step.Recall:
			step.Text = cmp.Or(step.Text, "Done.")
			return step, nil
		case m.closed && !step.Stubborn:
			return Step{Text: Closed}, nil
		case m.x.choice == "none" || len(m.callable) == 0:
			return Step{Text: "I have no tools to use here."}, nil
		}
		calls, stuck := m.plan(&step)
		if stuck != "" {
			return Step{Text: GaveUp + " " + stuck + "."}, nil
		}
		if len(calls) > 0 {
			return step, calls
		}
	}
	return Step{Text: "Done."}, nil
}

// plan returns the step's next calls, or the name of a tool that the model cannot reach.
func (m *model) plan(step *Step) (calls []block, stuck string) {
	var queries []string
	for _, i := range m.pending(step) {
		c := step.Calls[i]
		if m.responses >= patience || m.refusals[i] >= maxRefusals {
			return nil, c.Tool
		}
		seen := m.find(c.Tool)
		if call, ok := m.reach(c, seen, m.refusals[i] == 0); ok {
			calls = append(calls, call)
			continue
		}
		untried := slices.DeleteFunc([]string{c.Query, cmp.Or(seen.id, c.Tool)}, func(q string) bool {
			return q == "" || slices.Contains(m.queries, q)
		})
		if m.search == nil || len(untried) == 0 {
			return nil, c.Tool
		}
		if !slices.Contains(queries, untried[0]) {
			queries = append(queries, untried[0])
		}
	}
	switch {
	case m.search == nil:
	case len(queries) > 0:
		calls = nil
	case step.Forever:
		queries = []string{fmt.Sprint(cmp.Or(step.Search, "zzzz"), " ", m.responses)}
	case step.Recall && m.prunedQuery() != "":
		queries = []string{m.prunedQuery()}
	case step.Search != "" && !slices.Contains(m.queries, step.Search):
		queries = []string{step.Search}
	}
	var searches []block
	for _, query := range queries {
		if m.search.name == "ToolSearch" && strings.Contains(query, "__") {
			query = "select:" + query
		}
		searches = append(searches, callTo(m.search, string(obj("query", query))))
	}
	return append(searches, calls...), ""
}

// reach returns the call to make now, if there is one.
func (m *model) reach(c Call, seen sighting, first bool) (block, bool) {
	args := c.Args
	switch {
	case c.Reach == Invented:
		seen = sighting{id: c.Tool}
	case seen.schema != nil:
		args = cmp.Or(args, sampleArgs(seen.schema.schema))
	case !first || seen.id == "" || c.Reach == BySearch:
		return block{}, false
	case c.Reach == ByIndex && !seen.signature.covers(args):
		return block{}, false
	case c.Reach == DirectWrong:
		args = `{"guessed_key":"guessed value"}`
	case c.Reach == DirectRepairable:
		args = stringify(args)
	}
	args = cmp.Or(args, "{}")
	byName := c.ByName && seen.schema == nil && !m.corrected
	switch {
	case seen.callable:
		return callTo(seen.schema, args), true
	case m.bridge != nil && !byName:
		return callTo(m.bridge, string(obj("name", seen.id, "arguments", raw(args)))), true
	default:
		return callTo(&declaration{name: seen.id}, args), byName || m.x.traits.Undeclared
	}
}

func callTo(d *declaration, args string) block {
	return block{kind: kindCall, name: d.name, namespace: pick(d.selfNamed, d.name, d.namespace), args: args, freeform: d.freeform}
}

// stringify puts an object's numbers and booleans in quotes.
func stringify(args string) string {
	var pairs []any
	gjson.Parse(args).ForEach(func(key, value gjson.Result) bool {
		scalar := value.Type == gjson.Number || value.IsBool()
		pairs = append(pairs, key.Str, pick[any](scalar, value.Raw, raw(value.Raw)))
		return true
	})
	return string(obj(pairs...))
}

// obey makes the call that tool_choice demands.
func (m *model) obey(planned []block) []block {
	ids := slices.Sorted(maps.Keys(m.callable))
	if m.x.forced != "" {
		ids = []string{m.x.forced}
		if at := slices.IndexFunc(planned, func(b block) bool { return b.name == m.x.forced }); at >= 0 {
			return planned[at : at+1]
		}
	}
	if len(ids) == 0 {
		return nil
	}
	d := cmp.Or(m.callable[ids[0]], &declaration{name: ids[0]})
	return []block{callTo(d, sampleArgs(d.schema))}
}

// write lays out the response.
func (m *model) write(step Step, calls []block) {
	x := m.x
	x.stop = pick(len(calls) > 0, stopCalls, stopEnd)
	searching := len(calls) > 0 && m.search != nil && calls[len(calls)-1].name == m.search.name
	thought := block{kind: kindReasoning, text: cmp.Or(step.Think, fmt.Sprintf("This is step %d.", m.at+1))}
	// Only Claude's own formats and Responses can hide reasoning, or put more blocks where they like.
	ordered := !slices.Contains([]API{Chat, Azure, OpenRouter, DeepSeek, Local, Gemini}, x.API)
	if step.Redacted && ordered {
		thought.text, thought.redacted = "", true
	}
	size := len(thought.text) + len(step.Text) + len(step.After)
	for i := range calls {
		c := &calls[i]
		c.id = x.callID(i)
		size += c.segment().size()
		if x.API == Gemini && m.callable[c.name] == nil {
			x.stop = stopUnexpected
		}
	}
	if missing := step.Tokens - size/4; missing > 0 && (!searching || step.PadSearch) {
		step.Text = strings.TrimSpace(step.Text + " " + Prose(missing, uint64(m.at)))
	}
	if step.Cut && len(calls) > 0 && !searching {
		last := &calls[len(calls)-1]
		last.cut, last.args = true, strings.ToValidUTF8(last.args[:len(last.args)*3/4], "")
		x.stop, step.Text, step.After = stopLimit, cmp.Or(step.Text, "Here it comes."), ""
	}
	if x.API == Gemini {
		calls = slices.DeleteFunc(calls, func(c block) bool { return c.cut || x.stop == stopUnexpected })
	}
	add := func(wanted bool, blocks ...block) {
		for _, b := range pick(wanted, blocks, nil) {
			b.role = roleAssistant
			x.output = append(x.output, b)
		}
	}
	// Gemini signs every first call, and DeepSeek's clients must have reasoning to bring back.
	thinks := x.thinks && (!step.NoThink || x.API == Gemini || x.API == DeepSeek)
	add(thinks && x.stop != stopUnexpected, thought)
	add(step.Text != "", block{kind: kindText, text: step.Text})
	add(thinks && ordered && step.Rethink && step.Text != "" && len(calls) > 0, block{kind: kindReasoning, text: "On second thought, yes."})
	add(true, calls...)
	add(step.After != "", block{kind: kindText, text: step.After})
}

func (x *exchange) callID(n int) string {
	switch {
	case x.traits.NoCallIDs:
		return ""
	case x.API == Local:
		return fmt.Sprint("call_", n)
	default:
		return newID(cmp.Or(map[API]string{Messages: "toolu_", Vertex: "toolu_vrtx_", Bedrock: "toolu_bdrk_", Converse: "tooluse_"}[x.API], "call_"))
	}
}
