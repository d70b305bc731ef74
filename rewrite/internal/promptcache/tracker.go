package promptcache

import (
	"github.com/maypok86/otter/v2"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/wire"
)

const maxTraceBytes = 8 << 20

// A Tracker holds what a process knows about providers' caches. It is safe for concurrent use.
type Tracker struct {
	// Alternative models the caches as the requests that were not sent would have left them.
	Alternative *Cache
	Stats       *PrefixStats

	// actual models the caches as they are.
	actual *Cache
	gate   *Gate
	// board is nil unless the process is part of a fleet.
	board journal.Board
	// traces has the last request of each conversation.
	traces *otter.Cache[string, *cachemark.Trace]
}

// NewTracker returns a Tracker that has seen no request. board may be nil.
func NewTracker(board journal.Board) *Tracker {
	actual := NewCache()
	traces := otter.Must(&otter.Options[string, *cachemark.Trace]{
		MaximumWeight: maxTraceBytes,
		Weigher:       func(_ string, trace *cachemark.Trace) uint32 { return uint32(trace.Size()) },
		Executor:      func(maintenance func()) { maintenance() },
	})
	return &Tracker{Alternative: NewCache(), Stats: NewPrefixStats(), actual: actual, gate: NewGate(actual), board: board, traces: traces}
}

// GetLastRequest returns the last request of conversation that this process served, or nil. messages is the
// history of the current request. If it shows turns that other nodes served since, the trace is Overtaken.
func (t *Tracker) GetLastRequest(conversation string, messages []wire.Message) *cachemark.Trace {
	trace, _ := t.traces.GetIfPresent(conversation)
	if trace == nil || len(messages)-1-wire.CountAfterLastTurnStart(messages) <= trace.Messages() {
		return trace
	}
	overtaken := *trace
	overtaken.Overtaken = true
	return &overtaken
}

// Observe records trace as the last request of conversation.
func (t *Tracker) Observe(conversation string, trace *cachemark.Trace) {
	t.traces.Set(conversation, trace)
}
