package rewrite_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/sjson"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite"
)

func (r *rig) wantRecovery(want string) {
	r.t.Helper()
	if got := strings.Join(r.lastEntry().Recoveries, ", "); got != want {
		r.t.Fatalf("the recoveries are %q, want %q", got, want)
	}
}

func statusOf(err error) int {
	if refused, ok := errors.AsType[*sim.APIError](err); ok {
		return refused.Status
	}
	return 0
}

func TestLostJournalCostsTheReasoningOnce(t *testing.T) {
	for _, api := range []sim.API{sim.Messages, sim.Converse, sim.OpenRouter} {
		r := newRig(t, api, true)
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		r.shared.Store = journal.NewMemory()
		r.restart()
		r.agent.Tell(searchThenDirect.Prompt())
		r.must(r.agent.Step(t.Context()))
		if got := r.lastReply().Header.Get("X-Ccproxy-Recovery"); got != "reasoning_dropped" || r.lastEntry().DroppedReasoning == 0 {
			t.Errorf("%s: X-Ccproxy-Recovery is %q", api, got)
		}
		refusals := r.provider.Bill().Refusals
		r.restart()
		r.must(r.agent.Finish(t.Context()))
		if got := r.provider.Bill().Refusals; got != refusals {
			t.Errorf("%s: %d more refusals", api, got-refusals)
		}
	}
}

func TestClientsOwnMismatchBehaviourStands(t *testing.T) {
	r := newRig(t, sim.Messages, true)
	r.agent.Betas = []string{"thinking-binding-controls-2026-08-01"}
	r.agent.Extra = map[string]string{"thinking": `{"type":"adaptive","block_binding":{"prefix_mismatch_behavior":"error"}}`}
	r.must(r.agent.Run(t.Context(), searchThenDirect))
	r.agent.System += " Edited."
	if _, err := r.agent.Say(t.Context(), "Again."); statusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), "bound to a different conversation") {
		t.Errorf("the client got %v", err)
	}
}

func TestWhatUpstreamRefusesIsLeftOutAndRemembered(t *testing.T) {
	for _, c := range []struct {
		api               sim.API
		refused, recovery string
	}{
		{sim.Messages, "cache_control", "markers_removed"},
		{sim.Converse, "cachePoint", "markers_removed"},
		{sim.Responses, "prompt_cache_breakpoint", "markers_removed"},
		{sim.Messages, "defer_loading", "native_loading_refused"},
		{sim.Responses, "additional_tools", "native_loading_refused"},
		{sim.Local, "stream_options", "extras_removed"},
		{sim.Gemini, "call_tool", "deferral_refused"},
	} {
		t.Run(c.refused, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, refusals := newRig(t, c.api, true), 0
				r.agent.NoUsage = true
				r.provider.Fault = func(req *sim.Request) *sim.Fault {
					if !strings.Contains(req.Body, `"`+c.refused+`"`) {
						return nil
					}
					refusals++
					return &sim.Fault{Status: http.StatusBadRequest, Message: c.refused + " is not supported"}
				}
				fresh := r.agent.Fork()
				r.agent.Tell(searchThenDirect.Prompt())
				r.must(r.agent.Step(t.Context()))
				r.wantRecovery(c.recovery)
				r.must(r.agent.Finish(t.Context()))
				r.wantCalls(tools[20], tools[40], tools[0])
				r.wantUnharmed()
				r.must(fresh.Fork().Run(t.Context(), searchThenDirect))
				within := refusals
				time.Sleep(time.Hour + time.Minute)
				if r.must(fresh.Run(t.Context(), searchThenDirect)); within != 1 || refusals != 2 {
					t.Errorf("%d refusals within the hour and %d in all, want 1 and 2", within, refusals)
				}
			})
		})
	}
}

// A flakyStore fails while it is down, and counts its reads.
type flakyStore struct {
	journal.Store
	down  atomic.Bool
	reads atomic.Int32
}

func (s *flakyStore) Get(ctx context.Context, keys []wire.Key) ([][]byte, error) {
	if s.reads.Add(1); s.down.Load() {
		return nil, io.ErrClosedPipe
	}
	return s.Store.Get(ctx, keys)
}

func (s *flakyStore) Put(ctx context.Context, entries []journal.Entry) error {
	if s.down.Load() {
		return io.ErrClosedPipe
	}
	return s.Store.Put(ctx, entries)
}

func flakyRig(t *testing.T, api sim.API) (*rig, *flakyStore) {
	store := &flakyStore{Store: journal.NewMemory()}
	return newRig(t, api, true, func(r *rig) { r.shared.Store = store }), store
}

func TestStoreErrorIsNotAMissingRecord(t *testing.T) {
	r, store := flakyRig(t, sim.Messages)
	other := r.agent.Fork()
	r.must(r.agent.Run(t.Context(), searchThenDirect[2:]))
	store.down.Store(true)
	r.must(r.agent.Run(t.Context(), searchThenDirect)) // from memory
	store.down.Store(false)
	r.restart() // writes what waited
	store.down.Store(true)
	if _, err := r.agent.Say(t.Context(), "Again."); statusOf(err) != http.StatusServiceUnavailable {
		t.Errorf("with bound reasoning and no journal, the client got %v", err)
	}
	store.down.Store(false)
	r.must(r.agent.Finish(t.Context()))
	r.wantAppendOnly()

	store.down.Store(true)
	r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))
	r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[50].Call(sim.BySearch))}))
	r.agent = other
	r.must(other.Run(t.Context(), searchThenDirect))
	r.wantDeferral("off; reason=store_unavailable")
	r.wantUnharmed()
}

func TestUnseenTurnsTakeOneRead(t *testing.T) {
	r, store := flakyRig(t, sim.Messages)
	r.must(r.agent.Run(t.Context(), searchThenDirect))
	if n := store.reads.Load(); n != 0 {
		t.Errorf("%d reads for turns that are in memory", n)
	}
	r.restart()
	r.must(r.agent.Run(t.Context(), searchThenDirect))
	if n := store.reads.Load(); n != 2 {
		t.Errorf("%d reads after a restart, want one for the turns and one for their surface", n)
	}
}

func TestSameWordsOfAnotherUserOrRunRestoreNothing(t *testing.T) {
	script := sim.Script{{Text: "Looking.", Search: tools[20].Name}, {Text: "Found it."}}
	r := newRig(t, sim.Chat, true)
	twin := r.agent.Fork()
	r.must(r.agent.Run(t.Context(), script))
	restored := func(a *sim.Agent) bool {
		r.must(a.Run(t.Context(), searchThenDirect[2:]))
		return strings.Contains(r.lastRequest().Body, tools[20].Description[:40])
	}
	borrowed := r.agent.Fork()
	borrowed.Key = "another key"
	if restored(borrowed) || !restored(r.agent) {
		t.Error("a record without ids must go to its own caller, and no other")
	}
	r.must(twin.Run(t.Context(), script))
	if r.restart(); restored(twin) || !restored(r.agent) {
		t.Error("two records under one key must restore nothing, except where a later turn depends on one")
	}
}

// failHiddenRound spoils the first so many tries of a turn's second round.
func failHiddenRound(r *rig, tries int, fault sim.Fault) {
	r.provider.Fault = func(req *sim.Request) *sim.Fault {
		if req.N >= 1 && req.N <= tries {
			return &fault
		}
		return nil
	}
}

func TestHiddenRoundFailures(t *testing.T) {
	for name, c := range map[string]struct {
		tries    int
		fault    sim.Fault
		recovers bool
	}{
		"overloaded twice": {2, sim.Fault{Status: 529}, true},
		"cut at once":      {1, sim.Fault{Cut: true}, true},
		"overloaded":       {3, sim.Fault{Status: 529}, false},
		"refused":          {1, sim.Fault{Status: http.StatusBadRequest}, false},
		"cut":              {3, sim.Fault{Cut: true, After: 3}, false},
	} {
		for _, api := range testsize.SampleUnlessCI(t, sim.APIs, 2) {
			for _, stream := range []bool{true, false} {
				t.Run(name+"/"+string(api), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						r := newRig(t, api, stream)
						failHiddenRound(r, c.tries, c.fault)
						if _, err := r.agent.Run(t.Context(), searchThenDirect); (err == nil) != c.recovers || err != nil && statusOf(err) == 0 {
							t.Fatalf("the client got %v", err)
						}
						r.provider.Fault = nil
						if !c.recovers {
							r.must(r.agent.Finish(t.Context()))
						}
						r.wantCalls(tools[20], tools[40], tools[0])
						r.wantUnharmed()
					})
				})
			}
		}
	}
}

func TestCutInAnUntouchedStreamIsNoCleanEnd(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.provider.Fault = func(*sim.Request) *sim.Fault { return &sim.Fault{Cut: true, After: 2} }
		if _, err := r.agent.Run(t.Context(), searchThenDirect[2:]); err == nil || errors.Is(err, sim.ErrMalformed) {
			t.Errorf("the client got %v", err)
		}
	})
}

func TestLeavingCancelsAHiddenRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Messages, true)
		failHiddenRound(r, 1, sim.Fault{Stall: -1})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := r.agent.Run(ctx, searchThenDirect); err == nil {
			t.Error("the turn ended")
		}
		synctest.Wait()
		r.wantRequests(2)
	})
}

// arrivals returns the longest silence in the response to the agent's next request, and how many pieces it had.
func arrivals(t *testing.T, r *rig) (silence time.Duration, pieces int) {
	req, err := r.agent.Request(t.Context())
	r.must(req, err)
	resp, err := r.agent.Client.Do(req)
	r.must(resp, err)
	defer resp.Body.Close()
	for last, buffer := time.Now(), make([]byte, 1<<20); err == nil; last = time.Now() {
		if _, err = resp.Body.Read(buffer); time.Since(last) > 0 {
			silence, pieces = max(silence, time.Since(last)), pieces+1
		}
	}
	return silence, pieces
}

func TestStreamStaysAliveDuringAHiddenRound(t *testing.T) {
	for _, api := range []sim.API{sim.Messages, sim.Bedrock, sim.Chat, sim.Responses, sim.Gemini} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, api, true)
			r.provider.Latency = 2 * time.Minute
			r.agent.Tell(searchThenDirect.Prompt())
			if silence, _ := arrivals(t, r); silence > 5*time.Second {
				t.Errorf("%s: a silence of %s", api, silence)
			}
			r.must(r.agent.Finish(t.Context()))
		})
	}
}

func TestTextAndSeenCallsStreamAsTheyArrive(t *testing.T) {
	long := sim.Call{Tool: tools[20].Name, Args: strings.Replace(tools[20].Args(), `:"`, `:"`+strings.Repeat(`a \"} `, 100), 1)}
	for _, api := range []sim.API{sim.Messages, sim.Vertex, sim.Chat, sim.Local, sim.Responses, sim.Converse} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, api, true)
			r.agent.Tell(sim.Script{searchThenDirect[0], {Text: "Now a long call.", Calls: []sim.Call{long}}}.Prompt())
			r.must(r.agent.Step(t.Context()))
			r.provider.Gap = 10 * time.Millisecond
			if silence, pieces := arrivals(t, r); silence > 8*r.provider.Gap || pieces < 10 {
				t.Errorf("%s: %d pieces, with a silence of %s", api, pieces, silence)
			}
			r.must(r.agent.Step(t.Context()))
			if got := r.agent.Calls[1].Args; got != long.Args {
				t.Errorf("%s: the arguments are %s", api, got)
			}
		})
	}
}

func TestSwallowedCallGetsOneCorrection(t *testing.T) {
	for _, stream := range []bool{true, false} {
		r, call := newRig(t, sim.Gemini, stream), tools[20].Call(sim.Direct)
		call.ByName = true
		r.must(r.agent.Run(t.Context(), sim.Script{calls(call)}))
		r.wantCalls(tools[20])
		r.wantRequests(3)
		r.wantAppendOnly()
	}
}

func TestRequiredCallThatNeverComesIsAnError(t *testing.T) {
	r := newRig(t, sim.Chat, true, func(r *rig) { r.agent.Extra = map[string]string{"tool_choice": `"required"`} })
	_, err := r.agent.Run(t.Context(), sim.Script{{Search: "zzzz", Forever: true, Stubborn: true}})
	if r.wantRequests(5); err == nil || !strings.Contains(err.Error(), "required to call a tool") {
		t.Errorf("the client got %v", err)
	}
}

func TestSurfaceOutlivesTheTurnThatChoseIt(t *testing.T) {
	for _, restart := range []bool{false, true} {
		r := newRig(t, sim.Chat, true)
		r.must(r.agent.Run(t.Context(), sim.Script{searchThenDirect[2], searchThenDirect[2]}))
		r.config.Policy.Resident = []string{"*"}
		if r.proxy, _ = rewrite.New(r.config, r.state); restart {
			r.restart()
		}
		compacted, _ := sjson.Delete(r.lastReply().Request, "messages.2")
		compacted, _ = sjson.Delete(compacted, "messages.2")
		if _, got := post(t, r, "/v1/chat/completions", nil, []byte(compacted)); !strings.Contains(string(got), "search_tools") {
			t.Errorf("after a restart: %v: the surface was lost with the first turn", restart)
		}
	}
}
