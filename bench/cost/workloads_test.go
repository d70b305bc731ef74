package cost_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/ccproxy/internal/sim"
)

// A workload is the shape of some agent work. Steps are 10 seconds apart, and each is about 150 tokens of output.
type workload struct {
	name string
	// A conversation has turns of steps, with pause between the turns. Conversations start apart, or all at once.
	conversations, turns, steps int
	pause, apart                time.Duration
	// withheld is how many withheld tools each conversation uses, and parallel how many calls a step makes.
	withheld, parallel int
	results            [2]int
	// late adds ten tools at every tenth step.
	late bool
	// tools and system are the sizes of the catalog and the system prompt. Without tools, each conversation
	// is one unrelated request of system tokens.
	tools, system int
	// clock puts the time in the system prompt.
	clock bool
}

func agentWork(w workload) workload {
	w.conversations, w.turns, w.parallel, w.tools, w.system = max(w.conversations, 1), max(w.turns, 1), max(w.parallel, 1), 126, 3000
	if w.results == [2]int{} {
		w.results = [2]int{100, 1100}
	}
	return w
}

var (
	steady  = agentWork(workload{name: "steady", steps: 40, withheld: 4})
	short   = agentWork(workload{name: "short", conversations: 20, steps: 4, apart: 10 * time.Minute, withheld: 1})
	paused  = agentWork(workload{name: "paused", turns: 6, steps: 8, pause: 12 * time.Minute, withheld: 4})
	fanout  = agentWork(workload{name: "fanout", conversations: 8, steps: 5, withheld: 1})
	late    = agentWork(workload{name: "late", steps: 30, withheld: 4, late: true})
	wide    = agentWork(workload{name: "wide", steps: 10, parallel: 25})
	long    = agentWork(workload{name: "long", steps: 150, withheld: 4, results: [2]int{500, 3500}})
	oneshot = workload{name: "oneshot", conversations: 50, apart: 10 * time.Second, system: 2000}

	// agentWorkloads is those that the mean is taken over.
	agentWorkloads = []workload{steady, short, paused, fanout, late, wide}
)

var catalog = sim.Catalog(520, 1)

func (w workload) String() string { return w.name }

// script returns the steps of the nth conversation. The last of each turn is the answer.
func (w workload) script(n int) (script sim.Script) {
	random, total := rand.New(rand.NewPCG(uint64(n), 1)), w.turns*(w.steps-1)
	for i, used := 0, 0; i < total; i++ {
		step := sim.Step{Tokens: 150}
		for range w.parallel {
			step.Calls = append(step.Calls, catalog[random.IntN(3)].Call(sim.Direct))
		}
		if used < w.withheld && i >= (2*used+1)*total/(2*w.withheld) {
			tool := catalog[sim.Builtins+random.IntN(w.tools-sim.Builtins)]
			step.Calls[0] = tool.Call(sim.ByIndex)
			used++
		}
		if script = append(script, step); (i+1)%(w.steps-1) == 0 {
			script = append(script, sim.Step{Text: "Done.", Tokens: 150})
		}
	}
	return script
}

// play runs the workload with copies of an agent.
func (w workload) play(ctx context.Context, template sim.Agent) error {
	var group errgroup.Group
	for n := range w.conversations {
		agent := template
		agent.Seed, agent.ResultTokens = uint64(n), w.results
		group.Go(func() error {
			time.Sleep(time.Duration(n) * w.apart)
			if w.tools == 0 {
				_, err := agent.Say(ctx, sim.Prose(w.system, uint64(n)))
				return err
			}
			return w.converse(ctx, &agent, n)
		})
	}
	return group.Wait()
}

func (w workload) converse(ctx context.Context, agent *sim.Agent, n int) error {
	system, script := sim.Prose(w.system, 1), w.script(n)
	agent.Tools, agent.System = catalog[:w.tools], system
	agent.Tell(fmt.Sprintf("Task %d. %s", n, script.Prompt()))
	for turn, step := 0, 0; turn < w.turns; {
		if w.clock {
			agent.System = time.Now().Format(time.RFC3339) + "\n" + system
		}
		if w.late {
			agent.Tools = catalog[:w.tools+10*min(step/10, 2)]
		}
		before := len(agent.Calls)
		reply, err := agent.Step(ctx)
		agent.Replies = nil
		switch {
		case err != nil:
			return err
		case len(reply.Calls) == 0:
			turn, step = turn+1, step+1
			time.Sleep(w.pause)
			agent.Tell("Go on.")
		case len(agent.Calls) > before: // a client's own search takes no time
			step++
			time.Sleep(10 * time.Second)
		}
	}
	if len(agent.Calls) < w.turns*(w.steps-1)*w.parallel {
		return errors.New("the model did not finish its work")
	}
	return nil
}
