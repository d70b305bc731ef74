package rewrite_test

import (
	"context"
	"sync/atomic"
	"testing"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/internal/wire"
)

// A flushableStore can lose all its entries without an error, as Redis does on a restart without persistence.
type flushableStore struct {
	memory atomic.Pointer[journal.Memory]
}

func (s *flushableStore) flushAll()    { s.memory.Store(journal.NewMemory()) }
func (s *flushableStore) Close() error { return nil }

func (s *flushableStore) Get(ctx context.Context, keys []wire.Key) ([][]byte, error) {
	return s.memory.Load().Get(ctx, keys)
}

func (s *flushableStore) Put(ctx context.Context, entries []journal.Entry) error {
	return s.memory.Load().Put(ctx, entries)
}

func TestConversationBegunAfterDataLossSurvivesARestart(t *testing.T) {
	for _, api := range testsize.SampleUnlessFull(t, sim.APIs, 3) {
		t.Run(string(api), func(t *testing.T) {
			store := new(flushableStore)
			store.flushAll()
			r := newRig(t, api, true, func(r *rig) { r.shared.Store = store })
			r.must(r.agent.Fork().Run(t.Context(), searchThenDirect[1:]))
			store.flushAll()

			r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))
			beforeRestart := r.lastRequest()
			r.restart()
			r.must(r.agent.Say(t.Context(), sim.Script{}.Prompt()))
			r.wantUnharmed()
			if err := r.lastRequest().Extends(beforeRestart); err != nil {
				t.Error(err)
			}
		})
	}
}
