// Package history is the engine's access to the journal. Load returns the records of one conversation as an
// immutable snapshot, and a Writer stores the record of a turn. One cache stands in front of the store, and
// one ordered queue carries every write.
package history

import (
	"bytes"
	"errors"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"go.uber.org/zap"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

const (
	maxCacheBytes      = 64 << 20
	cacheEntryOverhead = 256
	// valueTTL is how long a cached value is used without a read of the store. A read renews its retention.
	valueTTL = time.Hour
	// absentTTL is how long a key is taken to have no value.
	absentTTL = 5 * time.Minute
)

// A Journal is safe for concurrent use.
type Journal struct {
	store        journal.Store
	log          *zap.Logger
	cache        *otter.Cache[wire.Key, *cacheEntry]
	queue        *writeQueue
	unsavedCount atomic.Int64
}

// A cacheEntry is the immutable state of one key. If data is nil, the key has no value.
type cacheEntry struct {
	record.Value
	// data is the encoded Value. It is empty but not nil if different values were written under the key.
	data []byte
	// isOnce is journal.Entry.Once, for a value that this process wrote.
	isOnce bool
	// writtenAt is when this process wrote the value. It is zero for one that it read.
	writtenAt time.Time
	// expiresAt is when the store must be read again. Until that succeeds, the entry is still used.
	expiresAt time.Time
}

func (e *cacheEntry) isConflict() bool { return e.data != nil && len(e.data) == 0 }

func newConflict(now time.Time) *cacheEntry {
	return &cacheEntry{data: []byte{}, expiresAt: now.Add(valueTTL)}
}

// New returns a Journal on store with an empty cache.
func New(store journal.Store, log *zap.Logger) *Journal {
	cache := otter.Must(&otter.Options[wire.Key, *cacheEntry]{
		MaximumWeight: maxCacheBytes,
		Weigher:       func(_ wire.Key, e *cacheEntry) uint32 { return uint32(cacheEntryOverhead + 2*len(e.data)) },
		Executor:      func(maintenance func()) { maintenance() },
	})
	return &Journal{store: store, log: log, cache: cache, queue: newWriteQueue(store, log)}
}

// Close writes the queued entries. It leaves the store open.
func (j *Journal) Close() { j.queue.close() }

// CountUnsaved returns how many records were dropped, or were not stored before their response was sent.
func (j *Journal) CountUnsaved() int64 { return j.unsavedCount.Load() }

// cacheWrite caches a value that is about to be written, as the store will treat it.
func (j *Journal) cacheWrite(key wire.Key, written *cacheEntry) {
	j.cache.Compute(key, func(cached *cacheEntry, isCached bool) (*cacheEntry, otter.ComputeOp) {
		if written.isOnce && isCached && cached.data != nil && !bytes.Equal(cached.data, written.data) {
			return newConflict(written.writtenAt), otter.WriteOp
		}
		return written, otter.WriteOp
	})
}

// cacheRead merges data, which a read that began at readAt returned for key, into the cache.
func (j *Journal) cacheRead(key wire.Key, data []byte, readAt time.Time) (*cacheEntry, error) {
	read, err := j.decode(data, readAt)
	if err != nil {
		return nil, err
	}
	isLost := false
	merged, _ := j.cache.Compute(key, func(cached *cacheEntry, isCached bool) (*cacheEntry, otter.ComputeOp) {
		switch {
		case !isCached || cached.data == nil || read.isConflict():
			return read, otter.WriteOp
		case cached.isConflict(), cached.isOnce && read.data != nil && !bytes.Equal(cached.data, read.data):
			return newConflict(readAt), otter.WriteOp
		case !cached.writtenAt.Before(readAt):
			return cached, otter.CancelOp
		case read.data != nil:
			return read, otter.WriteOp
		}
		isLost = true
		renewed := *cached
		renewed.expiresAt = readAt.Add(valueTTL)
		return &renewed, otter.WriteOp
	})
	if isLost {
		j.queue.enqueue([]journal.Entry{{Key: key, Value: merged.data, Once: merged.isOnce}})
	}
	return merged, nil
}

// decode returns the cache entry for stored bytes. A corrupt value counts as absent.
func (j *Journal) decode(data []byte, now time.Time) (*cacheEntry, error) {
	absent := &cacheEntry{expiresAt: now.Add(absentTTL)}
	if data == nil {
		return absent, nil
	}
	if len(data) == 0 {
		return newConflict(now), nil
	}
	value, err := record.Decode(data)
	if errors.Is(err, record.ErrCorrupt) {
		j.log.Warn("ignoring a corrupt journal entry")
		return absent, nil
	}
	return &cacheEntry{Value: value, data: data, expiresAt: now.Add(valueTTL)}, err
}
