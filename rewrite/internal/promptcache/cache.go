package promptcache

import (
	"cmp"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/wire"
)

// A Cache models the contents of a provider's cache, by the provider's documented rules.
type Cache struct {
	entries table[cacheEntry]
}

// A cacheEntry's times have no monotonic reading, because that clock stops while a laptop sleeps.
type cacheEntry struct {
	readableAt, expiresAt time.Time
	lifetime              wire.Lifetime
}

// NewCache returns an empty Cache.
func NewCache() *Cache { return &Cache{newTable[cacheEntry]()} }

// defaultLookback is how many positions before a marker are searched if the provider sets no limit.
const defaultLookback = 128

// FindHit returns the index of the last point of prompt that a request at now would read from the cache, or -1.
func (c *Cache) FindHit(prompt *cachemark.Prompt, now time.Time) int {
	lookback := 0
	for i := len(prompt.Points) - 1; i >= 0; i-- {
		point := &prompt.Points[i]
		if point.Mark != wire.Unmarked {
			lookback = cmp.Or(prompt.Profile.Lookback, defaultLookback)
		}
		if lookback <= 0 {
			continue
		}
		entry, _ := c.entries.get(point.Sum)
		if now.Before(entry.expiresAt) && !now.Before(entry.readableAt) {
			return i
		}
		lookback -= point.Positions
	}
	return -1
}

// RecordWrite adds or renews the entries of a request that was sent at sentAt. hit is the result of FindHit.
// New entries become readable after latency.
func (c *Cache) RecordWrite(prompt *cachemark.Prompt, hit int, sentAt time.Time, latency time.Duration) {
	sentAt = sentAt.Round(0)
	for i := range prompt.Points {
		if i != hit && !prompt.IsCached(i) {
			continue
		}
		point := &prompt.Points[i]
		entry, _ := c.entries.get(point.Sum)
		if !sentAt.Before(entry.expiresAt) {
			entry = cacheEntry{readableAt: sentAt.Add(latency), lifetime: point.Mark}
		}
		ttl := cachemark.TTL(prompt.Profile, entry.lifetime)
		expiresAt := sentAt.Add(ttl)
		if ttl > 0 && expiresAt.After(entry.expiresAt) {
			entry.expiresAt = expiresAt
			c.entries.set(point.Sum, entry, ttl)
		}
	}
}
