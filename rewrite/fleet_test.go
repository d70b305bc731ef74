package rewrite_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/sim"
)

// A board is a store with a journal.Board that goes by the test's clock. Each Post takes delay.
type board struct {
	journal.Store
	delay time.Duration
	mu    sync.Mutex
	notes map[string][]byte
	until map[string]time.Time
}

func newBoard() *board {
	return &board{Store: journal.NewMemory(), notes: map[string][]byte{}, until: map[string]time.Time{}}
}

func (b *board) note(key string) []byte {
	if !time.Now().Before(b.until[key]) {
		return nil
	}
	return b.notes[key]
}

func (b *board) Claim(_ context.Context, key string, note []byte, ttl time.Duration) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.note(key)
	if old == nil {
		b.notes[key], b.until[key] = note, time.Now().Add(ttl)
	}
	return old, nil
}

func (b *board) Post(_ context.Context, key string, note []byte, ttl time.Duration) error {
	time.Sleep(b.delay)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes[key], b.until[key] = note, time.Now().Add(ttl)
	return nil
}

func (b *board) Peek(_ context.Context, keys ...string) (notes [][]byte, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range keys {
		notes = append(notes, b.note(key))
	}
	return notes, nil
}

// newFleet returns n nodes with one board and one provider. The first one's agent takes them in turn.
func newFleet(t *testing.T, n int, changes ...func(*rig)) (nodes []*rig) {
	store, provider := newBoard(), &sim.Provider{}
	for range n {
		nodes = append(nodes, unboundRig(t, append(changes, func(r *rig) { r.shared.Store, r.provider, r.upstream = store, provider, provider })...))
	}
	var sent atomic.Int64
	nodes[0].agent.Client = sim.Client(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		nodes[int(sent.Add(1)-1)%n].ServeHTTP(w, req)
	}))
	return nodes
}

func TestSiblingsOnTwoNodesWaitForOneWriterOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFleet(t, 2)[0]
		for i, took := range fanOut(t, r, nil) {
			if took > 2*latency+latency/10 {
				t.Errorf("sibling %d took %s", i, took)
			}
		}
		if writers(r, 1000) != 1 {
			t.Errorf("%d siblings wrote the prefix", writers(r, 1000))
		}
	})
}

func TestOnlyTheNodeOfTheLastTurnRenews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := newFleet(t, 2, func(r *rig) { r.config.KeepWarm = true })
		r := nodes[0]
		r.agent.Pause = time.Second
		r.must(r.agent.Run(t.Context(), reads(5)))
		if time.Sleep(5 * time.Minute); r.renewals() != 1 || !nodes[1].lastEntry().WarmUp {
			t.Errorf("%d renewals, and the last node's last entry is %+v", r.renewals(), nodes[1].lastEntry())
		}
	})
}

func TestSlowBoardDoesNotHoldUpAResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newBoard()
		store.delay = time.Second
		r, start := unboundRig(t, func(r *rig) { r.config.KeepWarm, r.shared.Store, r.agent.Stream = true, store, false }), time.Now()
		if r.must(r.agent.Run(t.Context(), reads(2))); time.Since(start) > 0 {
			t.Errorf("the run took %s", time.Since(start))
		}
		time.Sleep(store.delay)
	})
}

func TestFleetClaimsNoGreaterSavingThanOneNode(t *testing.T) {
	var saved [2]float64
	for i, n := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			nodes := newFleet(t, n)
			nodes[0].must(nodes[0].agent.Run(t.Context(), reads(20)))
			for _, node := range nodes {
				for _, e := range node.entries {
					saved[i] += e.SavedUnits
				}
			}
		})
	}
	if saved[0] <= 0 || saved[1] > 1.05*saved[0] || saved[1] < 0.9*saved[0] {
		t.Errorf("one node claims %.0f, and three claim %.0f", saved[0], saved[1])
	}
}

func TestTurnsOnOtherNodesAreNoPauseToPruneIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFleet(t, 3, pruning, func(r *rig) { r.config.TailTTL = "5m" })[0]
		r.agent.Pause = 2 * time.Minute
		if r.must(r.agent.Run(t.Context(), reads(10))); len(r.results("[Pruned")) > 0 {
			t.Errorf("%d results were pruned from a warm cache", len(r.results("[Pruned")))
		}
	})
}

func TestTurnsOnOtherNodesAreNoPauseToBuyALongTailFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFleet(t, 3)[0]
		r.agent.Pause = 2 * time.Minute
		r.must(r.agent.Run(t.Context(), reads(8)))
		if tail := slices.Min(r.lifetimes()); tail != 5*time.Minute {
			t.Errorf("the tail lasts %s", tail)
		}
	})
}
