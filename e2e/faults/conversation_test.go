package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

// attemptHeader tells the rig which request of a client an upstream request belongs to.
const attemptHeader = "X-Attempt"

const finished = "Finished."

// An attempt is one request of a client, with all its rounds.
type attempt struct {
	// base is the last round of the last response that the client saw complete.
	base *sim.Request
	// fault, if set, may spoil a round.
	fault func(round int) *sim.Fault

	mu     sync.Mutex
	last   *sim.Request
	rounds int
}

// watch holds every upstream request to the promise that the provider's view only grows.
func (r *rig) watch(req *sim.Request) *sim.Fault {
	found, _ := r.attempts.Load(req.Header.Get(attemptHeader))
	a, ok := found.(*attempt)
	if !ok {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, earlier := range []*sim.Request{a.base, a.last} {
		if earlier != nil && !r.lossy {
			if err := req.Extends(earlier); err != nil {
				r.t.Errorf("%s: the provider's view was edited: %v", req.API, err)
			}
		}
	}
	a.last = &sim.Request{N: req.N, Prompt: req.Prompt}
	if a.rounds++; a.fault != nil {
		return a.fault(a.rounds - 1)
	}
	return nil
}

// A conversation is an agent whose upstream requests are watched.
type conversation struct {
	*sim.Agent
	rig       *rig
	id, turns int
	base      *sim.Request
	// rounds is how many requests the last attempt sent upstream.
	rounds int
	// deferral is what the proxy last said of its tools.
	deferral string
}

func (r *rig) converse(api sim.API) *conversation {
	return &conversation{rig: r, id: int(r.serial.Add(1)), Agent: &sim.Agent{
		API: api, URL: r.nodes[0].URL, Client: &http.Client{Transport: r}, Header: http.Header{},
		Key: planted, Tools: tools, System: system, Stream: true,
	}}
}

// try sends the transcript once, by way of send.
func (c *conversation) try(fault func(int) *sim.Fault, send func() (*sim.Reply, error)) (*sim.Reply, error) {
	a, id := &attempt{base: c.base, fault: fault}, strconv.FormatInt(c.rig.serial.Add(1), 10)
	c.rig.attempts.Store(id, a)
	defer c.rig.attempts.Delete(id)
	c.Header.Set(attemptHeader, id)
	reply, err := send()
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.Replies, c.rounds = nil, a.rounds; err == nil && reply.Stop != "" {
		c.base, c.deferral = a.last, reply.Header.Get("X-Ccproxy-Deferral")
		c.rig.steps.Add(1)
		c.rig.hidden.Add(int64(a.rounds - 1))
	}
	return reply, err
}

// step gets one response.
func (c *conversation) step() (*sim.Reply, error) {
	ctx, cancel := context.WithTimeout(c.rig.t.Context(), 2*time.Minute)
	defer cancel()
	for {
		reply, err := c.try(nil, func() (*sim.Reply, error) { return c.Step(ctx) })
		_, unanswered := errors.AsType[*url.Error](err)
		again := c.rig.retries && status(err)/100 != 4 || c.rig.redials && unanswered && c.rounds == 0
		if err == nil || !again || ctx.Err() != nil {
			return reply, err
		}
		c.rig.retried.Add(1)
		time.Sleep(20 * time.Millisecond)
	}
}

// status returns the status of an API's error, and 0 for any other.
func status(err error) int {
	if refused, ok := errors.AsType[*sim.APIError](err); ok {
		return refused.Status
	}
	return 0
}

// begin gives the model a step to take, and then to finish.
func (c *conversation) begin(step sim.Step) {
	c.Calls = nil
	c.Tell(fmt.Sprintf("Task %d. %s", c.id, sim.Script{step, {Text: finished}}.Prompt()))
}

// finish takes steps until the turn ends, and reports whether the agent got just the calls of step.
func (c *conversation) finish(step sim.Step) bool {
	for {
		time.Sleep(c.Pause)
		reply, err := c.step()
		if err != nil {
			c.rig.t.Errorf("%s: a turn failed: %v", c.API, err)
			return false
		}
		if len(reply.Calls) > 0 {
			continue
		}
		right := strings.HasSuffix(reply.Text, finished) && slices.EqualFunc(c.Calls, step.Calls,
			func(got sim.Received, want sim.Call) bool { return got.Tool == want.Tool })
		if !right {
			c.rig.t.Errorf("%s: a turn ended with %q after the calls %v, want %v", c.API, reply.Text, c.Calls, step.Calls)
		}
		return right
	}
}

// turn runs a turn in which something is hidden: a search, a refused call, or half of a mixed response.
func (c *conversation) turn() bool {
	c.turns++
	tool := tools[sim.Builtins+(7*c.id+c.turns)%(len(tools)-sim.Builtins)]
	step := []sim.Step{
		{Text: "Looking.", Calls: []sim.Call{tool.Call(sim.BySearch)}},
		{Calls: []sim.Call{tool.Call(sim.DirectWrong)}},
		{Calls: []sim.Call{tool.Call(sim.BySearch)}, Tokens: 150},
		{Search: tool.Name, Calls: []sim.Call{tools[0].Call(sim.Direct)}},
	}[(c.id+c.turns)%4]
	c.begin(step)
	return c.finish(step)
}

// wantDeferral checks what the proxy last did with the tools: "withheld=", or a reason to stand down.
func (c *conversation) wantDeferral(want string) {
	c.rig.t.Helper()
	if !strings.Contains(c.deferral, want) {
		c.rig.t.Errorf("%s: the deferral is %q, want %q", c.API, c.deferral, want)
	}
}

// conversations starts one conversation on each API, and runs a turn of each.
func (r *rig) conversations() (all []*conversation) {
	for _, api := range apis {
		all = append(all, r.converse(api))
	}
	turns(all)
	return all
}

// turns runs a turn of each conversation, all at once.
func turns(all []*conversation) {
	var group sync.WaitGroup
	for _, c := range all {
		group.Go(func() { c.turn() })
	}
	group.Wait()
}

// load keeps so many conversations of four turns going, until stop lets them finish the turn they are
// in. Each agent pauses before each request, on average for as long as given.
func (r *rig) load(agents int, pause time.Duration) (stop func()) {
	var group sync.WaitGroup
	var stopped atomic.Bool
	going := func() bool { return !stopped.Load() && !r.t.Failed() }
	for i := range agents {
		group.Go(func() {
			// The first conversations differ in length, so that they do not all start again together.
			for length := 1 + i%4; going(); length = 4 {
				c := r.converse(apis[i%len(apis)])
				c.Pause = pause/2 + pause*time.Duration(i)/time.Duration(agents)
				for c.turns < length && going() {
					c.turn()
				}
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		if group.Wait(); r.hidden.Load() == 0 {
			r.t.Error("the load had no hidden round")
		}
		r.t.Logf("%d responses, %d hidden rounds, %d requests sent again", r.steps.Load(), r.hidden.Load(), r.retried.Load())
	})
	r.t.Cleanup(stop)
	return stop
}

// progress waits until clients have seen so many more responses complete.
func (r *rig) progress(steps int) {
	r.t.Helper()
	goal := r.steps.Load() + int64(steps)
	harness.Eventually(r.t, "the load goes on", func() bool { return r.steps.Load() >= goal || r.t.Failed() })
	if r.t.Failed() {
		r.t.FailNow()
	}
}
