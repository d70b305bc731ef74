package ledger

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"example.com/ccproxy/internal/terminal"
)

// WriteText writes the totals in a few lines for a terminal, with the advice for the costliest cause of a miss.
func (s *Summary) WriteText(w io.Writer) {
	var p terminal.Page
	s.Describe(&p, 1)
	_ = p.Print(w) // there is nowhere else to say so
}

// Describe adds the totals to a page, with advice for so many causes of misses.
func (s *Summary) Describe(p *terminal.Page, advice int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Requests+s.WarmUps == 0 {
		p.Row("No request to a model has passed through ccproxy yet.")
		return
	}
	c, u := s.Coverage, s.usage()
	row := func(show bool, name, value string) {
		if show {
			p.Row(name, value)
		}
	}
	p.Row("Requests", terminal.Count(s.Requests)+also(s.HiddenRounds, terminal.Plural(s.HiddenRounds, "hidden round"))+
		also(s.WarmUps, terminal.Plural(s.WarmUps, "warm-up"))+also(s.Failed, terminal.Count(s.Failed)+" failed"))
	if s.HiddenRounds > 0 && s.Requests > 0 {
		p.Row("Hidden rounds", s.formatHiddenRounds())
	}
	p.Row("Tokens", fmt.Sprintf("%s read from the cache, %s written, %s uncached, %s output",
		terminal.Known(u.Read), terminal.Known(u.Write), terminal.Known(u.Input), terminal.Known(u.Output))+c.gap(c.Usage, "usage"))
	p.Row("Cache rate", terminal.Percent(s.cacheRate())+c.gap(c.Cache, "cache count"))
	p.Row("Cost", terminal.Dollars(known(s.Cost, c.has(c.Price)))+c.gap(c.Price, "price or usage"))
	row(s.Saved.Estimates > 0, "Saved (estimate)", s.Saved.text())
	row(s.WouldHaveSaved.Estimates > 0, "Would have saved (estimate)", s.WouldHaveSaved.text())
	row(s.Deferred > 0, "Tools deferred", "in "+terminal.Plural(s.Deferred, "request"))
	row(len(s.StandDowns) > 0, "Not deferred", counts(s.StandDowns))
	row(len(s.Activations) > 0, "Tools loaded", counts(s.Activations))
	row(s.EmptySearches > 0, "Empty searches", terminal.Count(s.EmptySearches))
	row(s.Waits > 0, "Sibling waits", fmt.Sprintf("%s, %.1f s in all", terminal.Count(s.Waits), s.WaitSeconds))
	row(s.Pruned > 0, "Pruned", terminal.Plural(s.Pruned, "token"))
	row(len(s.Recoveries) > 0, "Recoveries", counts(s.Recoveries))
	row(s.DroppedReasoning > 0, "Reasoning dropped", terminal.Plural(s.DroppedReasoning, "block"))
	s.describeLosses(p, advice)
}

// formatHiddenRounds returns the hidden rounds per request, and their time as far as it is known.
// Requests must not be 0.
func (s *Summary) formatHiddenRounds() string {
	text := fmt.Sprintf("%.3f per request", *s.getHiddenRoundRate())
	if s.TimedHiddenRounds == 0 {
		return text
	}
	text += fmt.Sprintf(", %.1f s in all", s.HiddenSeconds)
	if untimedCount := s.HiddenRounds - s.TimedHiddenRounds; untimedCount > 0 {
		text += fmt.Sprintf(" (no time for %s)", terminal.Plural(untimedCount, "round"))
	}
	return text
}

func (s *Summary) describeLosses(p *terminal.Page, advice int) {
	causes := slices.SortedFunc(maps.Keys(s.Losses), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.Losses[b].Units, s.Losses[a].Units), cmp.Compare(a, b))
	})
	if len(causes) == 0 {
		return
	}
	p.Row()
	p.Row("Cause of a miss", "Misses", "Tokens", "Extra cost", "Last seen in", "At")
	for _, cause := range causes {
		l := s.Losses[cause]
		p.Row(CauseOf(cause).Title, terminal.Count(l.Misses), terminal.Count(l.Tokens), terminal.Dollars(l.Dollars), l.Conversation, l.Where)
	}
	for _, name := range causes[:min(advice, len(causes))] {
		cause := CauseOf(name)
		p.Row()
		p.Paragraph("", cause.Title+": "+cause.Advice)
	}
}

func also(n int64, text string) string {
	if n == 0 {
		return ""
	}
	return ", " + text
}

// gap says how many entries a sum over n of them leaves out.
func (c Coverage) gap(n int64, what string) string {
	if n >= c.Billable {
		return ""
	}
	return fmt.Sprintf(" (no %s for %s)", what, terminal.Plural(c.Billable-n, "request"))
}

func (s Saving) text() string {
	amount := "the price of " + terminal.Plural(int64(s.Units), "input token")
	if s.Dollars != nil {
		amount = terminal.Dollars(s.Dollars)
	}
	if share := s.Share(); share != nil {
		amount += ", " + terminal.Percent(share) + " of the cost without ccproxy"
	}
	return amount
}

func counts(m map[string]int64) string {
	var parts []string
	for _, name := range slices.SortedFunc(maps.Keys(m), func(a, b string) int { return cmp.Or(cmp.Compare(m[b], m[a]), cmp.Compare(a, b)) }) {
		parts = append(parts, terminal.Count(m[name])+" "+name)
	}
	return strings.Join(parts, ", ")
}
