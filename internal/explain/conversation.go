package explain

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/terminal"
)

// DescribeConversation adds a conversation's latest surface, its turns and its totals to a page.
func DescribeConversation(p *terminal.Page, c *ledger.Conversation) {
	last := &c.Turns[len(c.Turns)-1]
	for i := range slices.Backward(c.Turns) {
		if last = &c.Turns[i]; !last.WarmUp {
			break
		}
	}
	p.Row("Conversation", fmt.Sprintf("%s: %s API, provider %s, model %s", c.ID, last.API, last.Provider, last.Model))
	if c.Earlier > 0 {
		p.Row("Left out", "its first "+terminal.Plural(c.Earlier, "request"))
	}
	describeSurface(p, last.Entry.Surface, last.StandDown, nil)
	p.Row()
	p.Row("Turn", "Time", "Read", "Written", "Uncached", "Output", "Cost", "What happened")
	for i := range c.Turns {
		t := &c.Turns[i]
		p.Row(terminal.Count(c.Earlier+i+1), t.Time.Local().Format("Jan 2 15:04:05"), terminal.Known(t.Usage.Read), terminal.Known(t.Usage.Write),
			terminal.Known(t.Usage.Input), terminal.Known(t.Usage.Output), terminal.Dollars(t.Cost), events(&t.Entry))
	}
	p.Row()
	c.Totals.Describe(p, len(ledger.Causes))
}

func events(e *ledger.Entry) string {
	var all []string
	note := func(happened bool, format string, values ...any) {
		if happened {
			all = append(all, strings.TrimSpace(fmt.Sprintf(format, values...)))
		}
	}
	note(e.Status >= http.StatusBadRequest, "HTTP %d", e.Status)
	note(e.WarmUp, "warm-up")
	if m := e.Miss; m != nil {
		note(true, "miss: %s %s", strings.ToLower(ledger.CauseOf(m.Cause).Title), m.Where)
	}
	note(e.Wait > 0, "waited %.1f s for a sibling", e.Wait.Seconds())
	note(e.HiddenRounds > 0, "%s", terminal.Plural(e.HiddenRounds, "hidden round"))
	note(e.HiddenDuration > 0, "%.1f s in hidden rounds", e.HiddenDuration.Seconds())
	for _, a := range e.Activations {
		note(true, "loaded %s (%s)", a.Tool, a.Trigger)
	}
	for _, query := range e.EmptySearches {
		note(true, "found nothing for %q", query)
	}
	note(e.Pruned > 0, "pruned %s", terminal.Plural(e.Pruned, "token"))
	note(len(e.Recoveries) > 0, "recovery: %s", strings.Join(e.Recoveries, ", "))
	note(e.DroppedReasoning > 0, "dropped %s", terminal.Plural(e.DroppedReasoning, "reasoning block"))
	return strings.Join(all, "; ")
}
