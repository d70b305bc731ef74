package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/ccproxy/internal/sim"
)

// A scene is some work for agents, which it gets from newAgent.
type scene struct {
	name string
	// latency passes before each response. Siblings overlap only if there is some.
	latency time.Duration
	play    func(ctx context.Context, newAgent func(seed uint64) *sim.Agent) error
}

var catalog = sync.OnceValue(func() []sim.Tool { return sim.Catalog(126, 1) })

// favourite is the withheld tool that most of the work needs.
const favourite = 9

var scenes = []scene{
	{name: "Five short tasks", play: func(ctx context.Context, newAgent func(uint64) *sim.Agent) error {
		for i := range uint64(5) {
			if err := work(ctx, newAgent(i), fmt.Sprint("Task ", i), 4, map[int]sim.Call{1: callTool(favourite)}); err != nil {
				return err
			}
		}
		return nil
	}},
	{name: "Four subagents at once", latency: 40 * time.Millisecond, play: func(ctx context.Context, newAgent func(uint64) *sim.Agent) error {
		var running sync.WaitGroup
		errs := make([]error, 4)
		for i := range uint64(len(errs)) {
			running.Go(func() {
				errs[i] = work(ctx, newAgent(10+i), fmt.Sprint("Part ", i), 4, map[int]sim.Call{2: callTool([]int{favourite, 24}[i%2])})
			})
		}
		running.Wait()
		return errors.Join(errs...)
	}},
	{name: "Tools that connect midway", play: func(ctx context.Context, newAgent func(uint64) *sim.Agent) error {
		a := newAgent(20)
		a.Tools = catalog()[:104]
		err := work(ctx, a, "Before the calendar", 8, map[int]sim.Call{3: callTool(97)})
		a.Tools = catalog()
		return errors.Join(err, work(ctx, a, "With the calendar", 8, map[int]sim.Call{2: callTool(107)}))
	}},
	{name: "A long task, with a new system prompt", play: func(ctx context.Context, newAgent func(uint64) *sim.Agent) error {
		a := newAgent(30)
		err := work(ctx, a, "Plan", 18, map[int]sim.Call{2: callTool(favourite), 8: callTool(72), 14: callTool(58)})
		a.System += "\nPlanning is over."
		return errors.Join(err, work(ctx, a, "Build", 12, map[int]sim.Call{5: callTool(83)}))
	}},
}

// callTool returns a call to a withheld tool. The model searches first unless the index shows its arguments.
func callTool(index int) sim.Call { return catalog()[index].Call(sim.ByIndex) }

// work runs a turn of so many calls: to the file tools, except at the steps that withheld names.
func work(ctx context.Context, a *sim.Agent, title string, steps int, withheld map[int]sim.Call) error {
	script := make(sim.Script, steps)
	for i := range script {
		call, ok := withheld[i]
		if !ok {
			call = catalog()[i%3].Call(sim.Direct)
		}
		script[i] = sim.Step{Tokens: 150, Calls: []sim.Call{call}}
	}
	_, err := a.Say(ctx, title+". "+script.Prompt())
	return err
}
