package rewrite_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/ccproxy/internal/sim"
)

const latency = time.Second

// fanOut starts eight agents a millisecond apart, and returns how long each took over its first request.
// prepare may change an agent, and returns its context.
func fanOut(t *testing.T, r *rig, prepare func(i int, a *sim.Agent) context.Context) (took [8]time.Duration) {
	var group sync.WaitGroup
	r.provider.Latency = latency
	for i := range took {
		agent, ctx := r.agent.Fork(), t.Context()
		if prepare != nil {
			ctx = prepare(i, agent)
		}
		agent.Tell(fmt.Sprintf("Task %d at %s.", i, time.Now()))
		group.Go(func() {
			start := time.Now()
			_, _ = agent.Step(ctx) // some are meant to fail
			took[i] = time.Since(start)
		})
		time.Sleep(time.Millisecond)
	}
	group.Wait()
	return took
}

// writers counts the requests that wrote at least so many tokens.
func writers(r *rig, tokens int) (n int) {
	for _, req := range r.provider.Requests() {
		if req.Usage.Written() >= tokens {
			n++
		}
	}
	return n
}

func TestColdSiblingsWriteTheirPrefixOnce(t *testing.T) {
	for _, api := range []sim.API{sim.Messages, sim.Bedrock, sim.Converse, sim.Responses} {
		for _, style := range []sim.MarkerStyle{sim.Unmarked, sim.ClaudeCodeMarkers} {
			for _, stream := range []bool{true, false} {
				synctest.Test(t, func(t *testing.T) {
					r := newRig(t, api, stream, func(r *rig) { r.agent.Markers = style })
					if fanOut(t, r, nil); writers(r, 1000) != 1 || r.lastEntry().Wait < latency/2 {
						t.Errorf("%s: %d writers, and the last waited %s", api, writers(r, 1000), r.lastEntry().Wait)
					}
					for _, took := range fanOut(t, r, nil) {
						if took != latency {
							t.Errorf("%s: with a warm prefix, a request took %s", api, took)
						}
					}
				})
			}
		}
	}
}

func TestSharedOpeningIsWrittenOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Messages, true, func(r *rig) { r.agent.Markers = sim.Marked })
		fanOut(t, r, nil)
		before := writers(r, 4000)
		r.agent.Tell(sim.Prose(5000, 7))
		if fanOut(t, r, nil); writers(r, 4000) != before+1 {
			t.Errorf("%d siblings wrote the opening", writers(r, 4000)-before)
		}
	})
}

func TestBadFirstSiblingDelaysOthersNoLongerThanTheWait(t *testing.T) {
	for name, fault := range map[string]*sim.Fault{"stuck": {Stall: time.Minute}, "failed": {Status: http.StatusInternalServerError}, "cancelled": nil} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, sim.Messages, true)
			r.provider.Fault = func(req *sim.Request) *sim.Fault { return map[int]*sim.Fault{0: fault}[req.N] }
			took := fanOut(t, r, func(i int, _ *sim.Agent) context.Context {
				if i > 0 || fault != nil {
					return t.Context()
				}
				ctx, cancel := context.WithTimeout(t.Context(), latency/2)
				t.Cleanup(cancel)
				return ctx
			})
			most := 3 * latency
			if name == "stuck" {
				most = r.config.SiblingWait + latency
			}
			for i := 1; i < len(took); i++ {
				if took[i] > most {
					t.Errorf("%s: sibling %d took %s", name, i, took[i])
				}
			}
		})
	}
}

func TestLeavingWhileWaitingCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Messages, true)
		fanOut(t, r, func(i int, _ *sim.Agent) context.Context {
			ctx, cancel := context.WithTimeout(t.Context(), map[bool]time.Duration{true: time.Hour, false: latency / 2}[i == 0])
			t.Cleanup(cancel)
			return ctx
		})
		if r.wantRequests(1); r.entries[0].Status != 499 {
			t.Errorf("the ledger has status %d", r.entries[0].Status)
		}
	})
}

func TestNobodyWaitsWhereThatGainsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		api    sim.API
		change func(int, *sim.Agent)
	}{
		"an automatic cache": {sim.DeepSeek, func(int, *sim.Agent) {}},
		"other credentials":  {sim.Messages, func(i int, a *sim.Agent) { a.Key = fmt.Sprint("key ", i) }},
		"other cache keys":   {sim.Responses, func(i int, a *sim.Agent) { a.Extra = map[string]string{"prompt_cache_key": fmt.Sprintf(`"%d"`, i)} }},
		"a short prefix":     {sim.Messages, func(_ int, a *sim.Agent) { a.System, a.Tools = "Be brief.", tools[:1] }},
	} {
		synctest.Test(t, func(t *testing.T) {
			for _, took := range fanOut(t, newRig(t, c.api, true), func(i int, a *sim.Agent) context.Context { c.change(i, a); return t.Context() }) {
				if took != latency {
					t.Errorf("%s: a request took %s", name, took)
				}
			}
		})
	}
}

func TestRetryDoesNotStartTheWaitAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Messages, true, func(r *rig) { r.config.SiblingWait, r.agent.Markers = 3*latency/2, sim.Marked })
		r.provider.Fault = func(req *sim.Request) *sim.Fault {
			if req.Markers[0].TTL == time.Hour {
				return &sim.Fault{Status: http.StatusBadRequest, Message: "cache_control.ttl: Extra inputs are not permitted"}
			}
			return nil
		}
		r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(latency)
			r.provider.ServeHTTP(w, req)
		})
		r.restart()
		fanOut(t, r, nil)
		for _, e := range r.entries {
			if e.Status != http.StatusOK || e.Wait > r.config.SiblingWait {
				t.Errorf("status %d after a wait of %s", e.Status, e.Wait)
			}
		}
	})
}

func TestSiblingsDoNotWaitForUnstreamedGeneration(t *testing.T) {
	const generationTime = time.Minute
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Messages, false)
		r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			response := httptest.NewRecorder()
			r.provider.ServeHTTP(response, req)
			time.Sleep(generationTime)
			maps.Copy(w.Header(), response.Header())
			w.Write(response.Body.Bytes())
		})
		var group sync.WaitGroup
		group.Go(func() {
			for i, duration := range fanOut(t, r, nil) {
				if wait := duration - latency - generationTime; wait > 4*time.Second {
					t.Errorf("sibling %d waited %s, expected at most 4s", i, wait)
				}
			}
		})
		time.Sleep(generationTime / 2)
		for i := range 2 {
			agent := r.agent.Fork()
			agent.Tell(fmt.Sprintf("Late task %d.", i))
			group.Go(func() {
				start := time.Now()
				_, err := agent.Step(t.Context())
				if duration := time.Since(start); err != nil || duration != latency+generationTime {
					t.Errorf("late sibling %d took %s with error %v, expected no wait", i, duration, err)
				}
			})
		}
		group.Wait()
		if writerCount := writers(r, 1000); writerCount != 1 {
			t.Errorf("%d requests wrote the prefix, expected 1", writerCount)
		}
	})
}
