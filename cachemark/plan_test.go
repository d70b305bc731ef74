package cachemark_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

var profile = &models.Profile{Markers: "cache_control", ToolMarkers: true, Lookback: 20, ShortMinutes: 5, LongMinutes: 60}

// parts reads a letter for each part: t takes a marker and x does not; s and l have the client's short or
// long one, and n has a short one inside it.
func parts(letters string) (list []wire.Part) {
	for _, c := range letters {
		p := wire.Part{Kind: wire.TextPart, Raw: []byte(`"text"`), Markable: c != 'x'}
		if p.Had = map[rune]wire.Lifetime{'s': wire.Short, 'l': wire.Long}[c]; c == 'n' {
			p.Inner[wire.Short] = 1
		}
		p.Mark = p.Had
		list = append(list, p)
	}
	return list
}

// viewOf reads a system prompt and then messages, in turn the user's and the assistant's, between spaces.
func viewOf(picture string, index bool) *wire.View {
	words := strings.Split(picture, " ")
	view := &wire.View{System: parts(words[0])}
	for i, word := range words[1:] {
		view.Messages = append(view.Messages, wire.Compose([]wire.Role{wire.User, wire.Assistant}[i%2], parts(word)))
	}
	if index {
		view.Index = jsonspan.Quote("index")
	}
	return view
}

// draw is the reverse of viewOf, with the tools first and the index as the last system block.
func draw(plan cachemark.Plan, marks cachemark.Marks, view *wire.View) string {
	letters := func(list ...wire.Part) (word string) {
		for _, p := range list {
			word += map[bool]string{true: "n"}[p.Inner[wire.Short] > 0] + string("tsl"[p.Mark])
		}
		return word
	}
	tools := wire.Part{Mark: plan.Tools.Had}
	if marks.RaiseTools {
		tools.Mark = wire.Long
	}
	words := []string{letters(tools, wire.Part{Mark: marks.LastTool}), letters(view.System...)}
	if view.Index != nil {
		words[1] += letters(wire.Part{Mark: view.IndexMark})
	}
	for _, m := range view.Messages {
		words = append(words, letters(m.Peek()...))
	}
	return strings.Join(words, " ")
}

func usual() cachemark.Plan {
	return cachemark.Plan{Profile: profile, Tools: cachemark.Tools{Bytes: 9000, Open: true}, ForTools: wire.Long, Head: wire.Long, Tail: wire.Short}
}

func TestPlans(t *testing.T) {
	wide := strings.Repeat("t", 25)
	for _, c := range []struct {
		name, view, want string
		change           func(*cachemark.Plan)
	}{
		{name: "a client without markers gets four", view: "t t t t", want: "tl tl s t s"},
		{name: "the client's are kept, and raised in the head", view: "s t t s", want: "tl ll t t s"},
		{name: "a head alone gains the tail", view: "s t t t", want: "tl ll t t s"},
		{name: "the previous tail comes first if it is out of reach", view: "s t " + wide + " s", want: "tt ll s " + wide + " s"},
		{name: "the tail walks back to a block that takes a marker", view: "t tx", want: "tl tl st"},
		{name: "with no such block there is none", view: "t xx", want: "tl tl tt"},
		{name: "with four, the one on the system prompt moves to the index", view: "ss t s s", want: "tt ltl t s s"},
		{name: "nothing short goes before a long one", view: "t t t l", want: "tl tl l t l"},
		{name: "nothing long goes after a nested short one", view: "t n t t", want: "tl tl nt t s", change: func(p *cachemark.Plan) { p.Tail = wire.Long }},
		{name: "the provider's own takes a slot", view: "ss t t t", want: "tt lll t t t", change: func(p *cachemark.Plan) { p.Auto = wire.Short }},
		{name: "a hidden round takes the oldest in the history", view: "ls s s t t t", want: "tt ltl t s t t s", change: func(p *cachemark.Plan) { p.Hidden = true }},
		{name: "siblings part at the opening", view: "s tts", want: "tt ll tss", change: func(p *cachemark.Plan) { p.SharedPrefixEnd = &cachemark.Block{Part: 1} }},
	} {
		plan, view := usual(), viewOf(c.view, true)
		if c.change != nil {
			c.change(&plan)
		}
		if got := draw(plan, plan.Apply(view), view); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

// Whatever legal markers a client sets, the result is legal, and no lifetime of its own gets shorter.
func TestAnyPlanIsLegal(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	life := func() wire.Lifetime { return wire.Lifetime(r.IntN(3)) }
	legal := func(picture string, auto wire.Lifetime) bool {
		marks := strings.NewReplacer("t", "", "x", "", " ", "", "n", "s").Replace(picture) + []string{"", "s", "l"}[auto]
		return len(marks) <= cachemark.Slots && !strings.Contains(marks, "sl")
	}
	for range 20000 {
		words := make([]string, 2+r.IntN(5))
		for i := range words {
			for range 1 + r.IntN(3) {
				words[i] += string("ttttttxxsln"[r.IntN(11-map[bool]int{true: 1}[i == 0])])
			}
		}
		plan := cachemark.Plan{Profile: profile, ForTools: life(), Head: life(), Tail: life(), Hidden: r.IntN(2) == 0, Auto: life() * wire.Lifetime(r.IntN(2))}
		plan.Tools = cachemark.Tools{Bytes: 9000, Had: life(), Open: r.IntN(2) == 0}
		plan.Tools.Marked = min(int(plan.Tools.Had), 1)
		picture := strings.Join(words, " ")
		view := viewOf(picture, r.IntN(2) == 0)
		before := draw(plan, cachemark.Marks{}, view)
		if !legal(before, plan.Auto) {
			continue
		}
		after := draw(plan, plan.Apply(view), view)
		ineligible := slices.ContainsFunc(view.Messages, func(m wire.Message) bool {
			return slices.ContainsFunc(m.Peek(), func(p wire.Part) bool { return p.Mark != wire.Unmarked && (!p.Markable || p.Mark < p.Had) })
		})
		count := func(picture string) int { return strings.Count(picture, "s") + strings.Count(picture, "l") }
		if !legal(after, plan.Auto) || ineligible || strings.Count(after, "l") < strings.Count(before, "l") || count(after) < count(before) {
			t.Fatalf("%q became %q under %+v", before, after, plan)
		}
	}
}
