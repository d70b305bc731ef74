package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/terminal"
)

// A Verdict is the outcome of a check.
type Verdict string

// The verdicts. Unclear means that the run gave no evidence either way.
const (
	OK      Verdict = "ok"
	Fail    Verdict = "FAIL"
	Unclear Verdict = "unclear"
)

// enoughRead is the share of the previous prompt that must come from the cache. Caches work in blocks, and
// some models drop the reasoning of earlier turns.
const enoughRead = 0.85

// A Check is one assumption, and the evidence on it.
type Check struct {
	Name    string
	Verdict Verdict
	Detail  string
}

// A Report is the checks, the comparison, and what they cost.
type Report struct {
	Checks []Check
	Spent  *ledger.Summary

	// comparison is nil if there was none.
	comparison *comparison
}

func (r *Report) add(name string, verdict Verdict, format string, values ...any) {
	r.Checks = append(r.Checks, Check{name, verdict, fmt.Sprintf(format, values...)})
}

// Failed reports whether any check did, or a request of the comparison.
func (r *Report) Failed() bool {
	if r.comparison != nil && r.comparison.hasError() {
		return true
	}
	return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Verdict == Fail })
}

// Describe adds the report to a page.
func (r *Report) Describe(p *terminal.Page) {
	for _, c := range r.Checks {
		p.Row(string(c.Verdict), c.Name, c.Detail)
	}
	if r.comparison != nil {
		if len(r.Checks) > 0 {
			p.Row()
		}
		r.comparison.describe(p)
	}
	if s := r.Spent; s.Coverage.Usage > 0 {
		cost := terminal.Dollars(nil)
		if s.Coverage.Price > 0 {
			cost = terminal.Dollars(&s.Cost)
		}
		p.Row()
		p.Row(fmt.Sprintf("Spent: %s prompt tokens and %s of output; cost %s.", terminal.Count(s.Tokens.Prompt()), terminal.Count(s.Tokens.Output), cost))
	}
}

func (r *Report) judge(whole, deferred, bridged *trial) {
	r.add("Provider answers", OK, "%s", terminal.Plural(len(whole.replies), "response"))
	r.tools("Right tool, all in view", whole, whole, "")
	r.tools("Right tool, deferred", deferred, whole, "try another --loading, or --resident")
	r.tools("Uses the bridge", bridged, whole, "if the bridge is needed, try --loading=append")
	r.cache(whole, deferred)
	r.reasoning(deferred, bridged)
}

// loading returns how the trial loaded tools, or "" if it deferred none.
func (t *trial) loading() string {
	if len(t.entries) == 0 || t.entries[0].Surface == nil {
		return ""
	}
	return t.entries[0].Surface.Loading
}

func (t *trial) totals() *ledger.Summary { return sumEntries(t.entries) }

// tools blames deferral only for doing worse than the baseline.
func (r *Report) tools(name string, t, baseline *trial, advice string) {
	s := t.totals()
	score := fmt.Sprintf("%d of %d tasks", t.right, len(tasks))
	if t.loading() != "" {
		score += fmt.Sprintf(" (%s loading, %s)", t.loading(), terminal.Plural(s.HiddenRounds, "hidden round"))
	}
	switch {
	case t.err != nil:
		r.add(name, Fail, "%v", t.err)
	case len(s.Recoveries) > 0:
		r.add(name, Fail, "%s, but the proxy had to give up: %s", score, strings.Join(slices.Sorted(maps.Keys(s.Recoveries)), ", "))
	case t != baseline && t.loading() == "":
		r.add(name, Unclear, "no tool was withheld: %s", t.entries[0].StandDown)
	case t.right < baseline.right:
		r.add(name, Fail, "%s: %s; %s", score, strings.Join(t.wrong, ", "), advice)
	case t.right < len(tasks):
		r.add(name, Unclear, "%s: %s", score, strings.Join(t.wrong, ", "))
	default:
		r.add(name, OK, "%s", score)
	}
}

// reread returns the share of the previous prompt that was read from the cache, over the chosen responses.
// It is nil if there are none.
func (t *trial) reread(chosen func(i int) bool) *float64 {
	var read, earlier int
	for i := 1; i < min(len(t.replies), len(t.entries)); i++ {
		if previous := t.replies[i-1].Usage.Prompt(); chosen(i) {
			read, earlier = read+min(t.replies[i].Usage.Read, previous), earlier+previous
		}
	}
	if earlier == 0 {
		return nil
	}
	return new(float64(read) / float64(earlier))
}

func (r *Report) cache(whole, t *trial) {
	const name = "Cache hit after a load"
	// A search loads within its own response, and a direct call in the next request.
	share := t.reread(func(i int) bool { return len(t.entries[i].Activations)+len(t.entries[i-1].Activations) > 0 })
	baseline := whole.reread(func(int) bool { return true })
	evidence := terminal.Percent(share) + " of the earlier prompt was read from the cache"
	switch {
	case share == nil:
		r.add(name, Unclear, "no request followed a load")
	case t.totals().CacheRate() == nil:
		r.add(name, Unclear, "the provider reports no cache counts")
	case *share >= enoughRead:
		r.add(name, OK, "%s", evidence)
	case baseline == nil || *baseline < enoughRead:
		r.add(name, Unclear, "%s, but only %s without deferral", evidence, terminal.Percent(baseline))
	default:
		r.add(name, Fail, "%s, against %s without deferral; try another --loading", evidence, terminal.Percent(baseline))
	}
}

func (r *Report) reasoning(trials ...*trial) {
	const name = "Reasoning kept"
	var echoed int
	var dropped int64
	for _, t := range slices.Compact(trials) {
		dropped += t.totals().DroppedReasoning
		for _, reply := range t.replies[:max(len(t.replies)-1, 0)] {
			// Gemini's reasoning comes back as a signature on another part.
			echoed += max(reply.Reasoning, strings.Count(reply.Body, `"thoughtSignature"`))
		}
	}
	switch {
	case dropped > 0:
		r.add(name, Fail, "%s dropped; use --tool-deferral=off with this model", terminal.Plural(dropped, "block"))
	case echoed == 0:
		r.add(name, Unclear, "the model gave no reasoning to send back")
	default:
		r.add(name, OK, "%s sent back, and none refused or reported dropped", terminal.Plural(echoed, "block"))
	}
}
