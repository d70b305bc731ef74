package history

import (
	"context"
	"slices"
	"time"

	"example.com/ccproxy/internal/wire"
)

// A reader serves one request from the cache, and collects the keys that must be read from the store.
type reader struct {
	journal *Journal
	now     time.Time
	// pendingKeys lists the keys for the next fetch, in order, and isPending has the same keys.
	pendingKeys []wire.Key
	isPending   map[wire.Key]bool
	// fetched holds what the store returned during this request.
	fetched map[wire.Key]*cacheEntry
	// hasFoundValue says that the cache or the store had a value for one of the keys.
	hasFoundValue bool
}

var absentEntry = new(cacheEntry)

// get returns the entry for key, or nil if the store has yet to be read.
func (r *reader) get(key wire.Key) *cacheEntry {
	if entry := r.fetched[key]; entry != nil {
		return entry
	}
	entry, isCached := r.journal.cache.GetIfPresent(key)
	if !isCached || r.now.After(entry.expiresAt) {
		r.request(key)
	}
	r.hasFoundValue = r.hasFoundValue || isCached && entry.data != nil
	return entry
}

// request adds key to the next fetch, unless this request has fetched it.
func (r *reader) request(key wire.Key) {
	if r.isPending[key] || r.fetched[key] != nil {
		return
	}
	if r.isPending == nil {
		r.isPending = map[wire.Key]bool{}
	}
	r.isPending[key] = true
	r.pendingKeys = append(r.pendingKeys, key)
}

// fetch reads pendingKeys in one batch.
func (r *reader) fetch(ctx context.Context) error {
	keys := r.pendingKeys
	r.pendingKeys = nil
	clear(r.isPending)
	readAt := time.Now()
	values, err := r.journal.store.Get(ctx, keys)
	if err != nil {
		return err
	}
	r.journal.queue.overlay(keys, values)
	if r.fetched == nil {
		r.fetched = make(map[wire.Key]*cacheEntry, len(keys))
	}
	// The keys of a history that is all unknown may never come again, and are not worth caching.
	isAllUnknown := !r.hasFoundValue && !slices.ContainsFunc(values, func(value []byte) bool { return value != nil })
	r.hasFoundValue = !isAllUnknown
	for i, key := range keys {
		if isAllUnknown {
			r.fetched[key] = absentEntry
			continue
		}
		entry, err := r.journal.cacheRead(key, values[i], readAt)
		if err != nil {
			return err
		}
		r.fetched[key] = entry
	}
	return nil
}
