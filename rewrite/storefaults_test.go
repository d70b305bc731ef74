package rewrite_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/sim"
)

// A hookedStore calls beforePut for each batch, and stores the batch unless that returns an error.
type hookedStore struct {
	journal.Store
	beforePut func([]journal.Entry) error
}

func (s hookedStore) Put(ctx context.Context, entries []journal.Entry) error {
	if err := s.beforePut(entries); err != nil {
		return err
	}
	return s.Store.Put(ctx, entries)
}

// captureLog restarts the proxy with a log that the test can read.
func captureLog(r *rig) *observer.ObservedLogs {
	core, logs := observer.New(zap.InfoLevel)
	r.shared.Log = zap.New(core)
	r.restart()
	return logs
}

func TestCorruptEntryIsAMissingEntry(t *testing.T) {
	for name, test := range map[string]struct{ marker, corrupt string }{
		"truncated record":   {`"rounds":`, `{"v":1,"record":{"rounds":[{"par`},
		"mistyped record":    {`"rounds":`, `{"v":1,"record":{"rounds":7}}`},
		"truncated tool set": {`"surface":{`, `{"v":1,"surface":{`},
		"empty tool set":     {`"surface":{`, `{"v":1,"surface":{}}`},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, []sim.API{sim.Messages, sim.Chat}, func(t *testing.T, r *rig) {
				var corrupted journal.Entry
				r.shared.Store = hookedStore{r.shared.Store, func(entries []journal.Entry) error {
					for _, entry := range entries {
						if corrupted.Value == nil && bytes.Contains(entry.Value, []byte(test.marker)) {
							corrupted = journal.Entry{Key: entry.Key, Value: []byte(test.corrupt)}
						}
					}
					return nil
				}}
				logs := captureLog(r)
				r.must(r.agent.Run(t.Context(), searchThenDirect[:2]))
				r.restart()
				r.must(nil, r.shared.Store.Put(t.Context(), []journal.Entry{corrupted}))

				r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[50].Call(sim.BySearch))}))
				r.wantCalls(tools[20], tools[40], tools[50])
				assertEqual(t, "the corruption is logged", logs.FilterMessageSnippet("corrupt").Len() > 0, true)

				recovered := r.lastRequest()
				r.restart()
				r.must(r.agent.Say(t.Context(), "Continue."))
				r.must(nil, r.lastRequest().Extends(recovered))
			})
		})
	}
}

// A streamed turn saves its record again before each call. The retry of a failed save must not undo a later one.
func TestQueuedWriteDoesNotOverwriteANewerRecord(t *testing.T) {
	for _, api := range dialectAPIs {
		for failingWrite := 1; failingWrite <= 2; failingWrite++ {
			t.Run(fmt.Sprintf("%s/write %d", api, failingWrite), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := newRig(t, api, true, useShortCatalog, useBridge)
					writeCount := 0
					r.shared.Store = hookedStore{r.shared.Store, func([]journal.Entry) error {
						writeCount++
						if writeCount == failingWrite {
							return io.ErrClosedPipe
						}
						return nil
					}}
					r.restart()
					r.agent.Tell(sim.Script{calls(tools[20].Call(sim.BySearch), tools[40].Call(sim.Direct), tools[50].Call(sim.Direct))}.Prompt())
					r.must(r.agent.Step(t.Context()))
					time.Sleep(time.Second)
					assertEqual(t, "a write followed the failed one", writeCount > failingWrite, true)

					r.restart()
					r.must(r.agent.Finish(t.Context()))
					r.wantCalls(tools[20], tools[40], tools[50])
					wantText(t, fmt.Sprint(r.lastRequest().Prompt), " call_tool \"{", 3)
					r.wantAppendOnly()
				})
			})
		}
	}
}

func TestUnsavedRecordIsLoggedAndCounted(t *testing.T) {
	runInEachMode(t, []sim.API{sim.Messages}, func(t *testing.T, r *rig) {
		store := &flakyStore{Store: r.shared.Store}
		r.shared.Store = store
		logs := captureLog(r)
		r.must(r.agent.Run(t.Context(), searchThenDirect[2:]))
		assertEqual(t, "UnsavedRecords with a working store", r.state.UnsavedRecords(), 0)

		store.down.Store(true)
		r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))
		time.Sleep(time.Second)
		assertEqual(t, "UnsavedRecords after one turn with a hidden round", r.state.UnsavedRecords(), 1)
		assertEqual(t, "the count of logged errors", logs.FilterLevelExact(zap.ErrorLevel).Len(), 1)

		store.down.Store(false)
		time.Sleep(time.Second)
		assertEqual(t, "the count of logged recoveries", logs.FilterMessageSnippet("can be written again").Len(), 1)
		assertSearchIsReplayed(t, r)
	})
}
