package rewrite_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/sim"
)

const secretOutput = "the client's own output"

func pruning(r *rig) {
	n := 0
	r.config.Prune = true
	r.agent.Execute = func(call sim.Received) string {
		n++
		return fmt.Sprintf("%s %d of %s: %s", secretOutput, n, call.Tool, sim.Prose(3000, uint64(n)))
	}
}

// results returns the results in the last prompt that start with prefix.
func (r *rig) results(prefix string) []sim.Segment {
	return slices.DeleteFunc(slices.Clone(r.lastRequest().Prompt), func(s sim.Segment) bool { return s.Kind != "result" || !strings.Contains(s.Text, prefix) })
}

// A discreetStore fails the test if it is given the client's tool output.
type discreetStore struct {
	journal.Store
	t *testing.T
}

func (s discreetStore) Put(ctx context.Context, entries []journal.Entry) error {
	for _, e := range entries {
		if bytes.Contains(e.Value, []byte(secretOutput)) || len(e.Value) > 10000 {
			s.t.Errorf("the journal got %.200s", e.Value)
		}
	}
	return s.Store.Put(ctx, entries)
}

func TestPrunedResultsStayPutAndCanBeRecalled(t *testing.T) {
	for api, model := range map[sim.API]string{sim.Messages: "claude-opus-5", sim.Local: "", sim.Responses: "gpt-6.1-sol", sim.Gemini: "gemini-3.8-flash", sim.Converse: "anthropic.claude-opus-5"} {
		t.Run(string(api), func(t *testing.T) {
			r := newRig(t, api, true, pruning, func(r *rig) {
				r.agent.Model, r.config.PruneSpare, r.shared.Store = model, []string{"write"}, discreetStore{r.shared.Store, t}
			})
			r.must(r.agent.Run(t.Context(), slices.Concat(sim.Script{calls(tools[1].Call(sim.Direct))}, reads(24))))
			stubs, sent, told := len(r.results("[Pruned")), r.lastRequest().Usage.Prompt(), r.lastReply().Usage.Prompt()
			if stubs < 10 || stubs > 18 || len(r.results("of Write")) != 1 || r.lastEntry().Pruned < 30000 {
				t.Fatalf("%d stubs, %d spared results and %d tokens pruned", stubs, len(r.results("of Write")), r.lastEntry().Pruned)
			}
			if told < 25*3000 || sent > told-30000 {
				t.Errorf("the client was told of %d tokens, and the model saw %d", told, sent)
			}
			before := r.lastRequest()
			r.config.Prune = false
			r.restart()
			r.must(r.agent.Run(t.Context(), slices.Concat(sim.Script{{Recall: true}}, reads(2))))
			r.must(nil, r.lastRequest().Extends(before))
			if r.wantUnharmed(); len(r.results(secretOutput+" 2 ")) != 1 {
				t.Error("the oldest result did not come back")
			}
		})
	}
}

func TestColdCacheIsPrunedSooner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := unboundRig(t, pruning)
		r.must(r.agent.Run(t.Context(), reads(9)))
		warm := len(r.results("[Pruned"))
		time.Sleep(2 * time.Hour)
		if r.must(r.agent.Say(t.Context(), "Go on.")); warm != 0 || len(r.results("[Pruned")) == 0 {
			t.Errorf("%d stubs while warm, and %d when cold", warm, len(r.results("[Pruned")))
		}
	})
}

func TestBoundReasoningIsPrunedByTheProviderOrNotAtAll(t *testing.T) {
	for api, clears := range map[sim.API]bool{sim.Messages: true, sim.Responses: false, sim.Converse: false} {
		r := newRig(t, api, true, pruning)
		r.must(r.agent.Run(t.Context(), slices.Concat(searchThenDirect, reads(22), searchThenDirect[:1])))
		r.wantUnharmed()
		r.wantRequests(28) // the loaded tool was not cleared
		if pruned := r.lastEntry().Pruned; (pruned > 0) != clears || len(r.results("[Pruned")) > 0 || r.lastReply().Usage.Prompt() < 26*3000 {
			t.Errorf("%s: %d tokens pruned, and the client was told of %d", api, pruned, r.lastReply().Usage.Prompt())
		}
	}
}

func TestAutomaticCacheIsNeverTakenForCold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Local, true, pruning, lastingCache)
		r.must(r.agent.Run(t.Context(), reads(9)))
		time.Sleep(20 * time.Minute)
		if r.must(r.agent.Say(t.Context(), "Go on.")); len(r.results("[Pruned")) > 0 {
			t.Errorf("%d results were pruned from a warm cache", len(r.results("[Pruned")))
		}
	})
}
