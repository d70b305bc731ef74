// Package promptcache holds what the process knows about providers' prompt caches: the entries that they
// are likely to have, the requests that are writing one, and how often prefixes return. The policy that
// uses this state is in package cachemark.
package promptcache

import (
	"time"

	"github.com/maypok86/otter/v2"
)

const maxTableEntries = 1 << 15

// A table is a bounded, concurrent map from the hash of a prefix to a value with a TTL. Without TTLs, otter's
// admission policy would keep entries that were once popular in preference to new ones.
type table[V any] struct {
	entries *otter.Cache[uint64, tableEntry[V]]
}

type tableEntry[V any] struct {
	value V
	ttl   time.Duration
}

func newTable[V any]() table[V] {
	entries := otter.Must(&otter.Options[uint64, tableEntry[V]]{
		MaximumSize:      maxTableEntries,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[uint64, tableEntry[V]]) time.Duration { return e.Value.ttl }),
		Executor:         func(maintain func()) { maintain() },
	})
	entries.StopAllGoroutines() // writes remove expired entries, so a table needs no Close
	return table[V]{entries}
}

// get returns the value for sum. It does not affect eviction.
func (t table[V]) get(sum uint64) (V, bool) {
	entry, ok := t.entries.GetEntryQuietly(sum)
	return entry.Value.value, ok
}

func (t table[V]) set(sum uint64, value V, ttl time.Duration) {
	t.entries.Set(sum, tableEntry[V]{value, ttl})
}
