package cachemark_test

import (
	"reflect"
	"testing"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/wire"
)

func TestNewPlan(t *testing.T) {
	const none, short, long = wire.Unmarked, wire.Short, wire.Long
	recent := cachemark.PrefixHint{IsKnown: true, Age: time.Minute}
	unused := cachemark.PrefixHint{UnusedWrites: 2}
	afterPause := cachemark.PrefixHint{IsKnown: true, Age: 10 * time.Minute, UnusedWrites: 9}
	changedTools := &cachemark.Trace{Tools: []cachemark.ToolSum{{ID: "a"}}}
	changedTools.Follow(new(cachemark.Trace), profile, time.Time{})

	type result struct {
		tools, head, tail wire.Lifetime
		sharedPrefixEnd   *cachemark.Block
	}
	beforeLastText := &cachemark.Block{Part: 1}
	for name, c := range map[string]struct {
		hasNoTools bool
		input      cachemark.PlanInput
		hints      cachemark.Hints
		expected   result
	}{
		"new prefixes":           {expected: result{long, long, short, beforeLastText}},
		"a configured long tail": {input: cachemark.PlanInput{Tail: long}, expected: result{long, long, long, beforeLastText}},
		"unused system writes":   {hints: cachemark.Hints{Head: unused}, expected: result{long, short, short, beforeLastText}},
		"unused tool writes":     {hints: cachemark.Hints{Tools: unused}, expected: result{short, short, short, beforeLastText}},
		"a return after a pause": {hints: cachemark.Hints{Head: afterPause}, expected: result{long, long, short, beforeLastText}},
		"a shared block":         {hints: cachemark.Hints{LastSharedBlock: &cachemark.Block{}}, expected: result{long, long, short, &cachemark.Block{}}},
		"a shared tail":          {hints: cachemark.Hints{LastSharedBlock: &cachemark.Block{Part: 2}}, expected: result{long, long, short, beforeLastText}},
		"volatile tools":         {input: cachemark.PlanInput{Past: changedTools}},
		"a volatile system":      {input: cachemark.PlanInput{Past: changedTools}, hints: cachemark.Hints{Tools: recent}, expected: result{tools: long}},
		"a new one-off":          {hasNoTools: true},
		"a repeated one-off":     {hasNoTools: true, hints: cachemark.Hints{Head: recent}, expected: result{none, short, none, nil}},
	} {
		c.input.View = viewOf("t ttt", false)
		c.input.Source = &cachemark.Source{Profile: profile}
		if !c.hasNoTools {
			c.input.Source.Tools.Bytes = 9000
		}
		plan := cachemark.NewPlan(c.input, c.hints)
		actual := result{plan.ForTools, plan.Head, plan.Tail, plan.SharedPrefixEnd}
		if !reflect.DeepEqual(actual, c.expected) {
			t.Errorf("%s: got %+v, expected %+v", name, actual, c.expected)
		}
	}
}
