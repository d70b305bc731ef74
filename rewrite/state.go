package rewrite

import (
	"cmp"
	"net/http"

	"github.com/maypok86/otter/v2"
	"go.uber.org/zap"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/buffer"
	"example.com/ccproxy/rewrite/internal/history"
	"example.com/ccproxy/rewrite/internal/promptcache"
	"example.com/ccproxy/rewrite/internal/response"
)

const (
	defaultMaxBuffered = 1 << 30
	maxMemoBytes       = 320 << 20
)

// Shared is what the proxies of one process have in common. Its zero value is usable.
type Shared struct {
	// Store keeps the journal. Nil means a store in memory, with which running conversations do not survive a restart.
	Store Store
	// Report gets the entry of every request and warm-up. It must not block. Nil discards them.
	Report func(*Entry)
	// Log never gets a credential or a body. Nil discards the log.
	Log *zap.Logger
	// MaxBuffered bounds the bytes held for all requests together. Zero means 1 GiB.
	MaxBuffered int64
}

// State is what outlives a change of configuration. It is safe for concurrent use.
type State struct {
	Shared
	budget   *buffer.Budget
	splitter *wire.Splitter
	memo     *otter.Cache[any, memoEntry]
	journal  *history.Journal
	refusals refusalCache
	tracker  *promptcache.Tracker
	warmer   *promptcache.Warmer
}

type memoEntry struct {
	value any
	size  int
}

// NewState returns a State with empty caches.
func NewState(shared Shared) *State {
	shared.Log = cmp.Or(shared.Log, zap.NewNop())
	shared.MaxBuffered = cmp.Or(shared.MaxBuffered, defaultMaxBuffered)
	if shared.Store == nil {
		shared.Store = journal.NewMemory()
	}
	board, _ := shared.Store.(journal.Board)
	tracker := promptcache.NewTracker(board)
	memo := otter.Must(&otter.Options[any, memoEntry]{
		MaximumWeight: maxMemoBytes,
		Weigher:       func(_ any, entry memoEntry) uint32 { return uint32(entry.size) },
	})
	return &State{
		Shared:   shared,
		budget:   buffer.NewBudget(shared.MaxBuffered),
		splitter: wire.NewSplitter(),
		memo:     memo,
		journal:  history.New(shared.Store, shared.Log),
		refusals: newRefusalCache(),
		tracker:  tracker,
		warmer:   promptcache.NewWarmer(tracker, shared.Log),
	}
}

// Close writes the records that are still queued. It leaves the Store open.
func (s *State) Close() { s.journal.Close() }

// UnsavedRecords returns how many journal records were dropped, or were not stored before their response was sent.
func (s *State) UnsavedRecords() int64 { return s.journal.CountUnsaved() }

// memoize is a plan.Memo.
func (s *State) memoize(key any, size int, build func() any) any {
	entry, isCached := s.memo.GetIfPresent(key)
	if !isCached {
		entry = memoEntry{value: build(), size: size}
		s.memo.Set(key, entry)
	}
	return entry.value
}

func (s *State) report(entry *Entry) {
	if s.Report != nil {
		s.Report(entry)
	}
}

// logFailure logs that r got no whole response from upstream, unless its client left.
func (s *State) logFailure(r *http.Request, err *response.Error) {
	if r.Context().Err() == nil {
		s.Log.Warn("upstream failed", zap.String("path", r.URL.Path), zap.String("error", err.Message))
	}
}
