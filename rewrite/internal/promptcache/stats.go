package promptcache

import (
	"time"

	"example.com/ccproxy/cachemark"
)

// unusedWritesTTL is long enough to span a weekend without traffic.
const unusedWritesTTL = 7 * 24 * time.Hour

// PrefixStats records which prefixes return, and how soon, so that only entries that will be read are bought.
type PrefixStats struct {
	lastAccess table[time.Time]
	// unusedWrites holds cachemark.PrefixHint.UnusedWrites under the hash of the parent prefix.
	unusedWrites table[int]
}

// NewPrefixStats returns empty statistics.
func NewPrefixStats() *PrefixStats { return &PrefixStats{newTable[time.Time](), newTable[int]()} }

// GetHints returns the hints for cachemark.NewPlan. It changes no state.
func (s *PrefixStats) GetHints(in cachemark.PlanInput) cachemark.Hints {
	prefixes := in.HashPrefixes()
	var hints cachemark.Hints
	hints.Tools = s.getPrefixHint(prefixes.Root, prefixes.Tools, in.Now)
	hints.Head = hints.Tools
	if prefixes.Head != prefixes.Tools {
		hints.Head = s.getPrefixHint(prefixes.Tools, prefixes.Head, in.Now)
	}
	for _, prefix := range prefixes.Blocks {
		lastAccess, ok := s.lastAccess.get(prefix.Sum)
		if ok && in.Now.Sub(lastAccess) < in.Source.Profile.Short() {
			hints.LastSharedBlock = &prefix.Block
		}
	}
	return hints
}

func (s *PrefixStats) getPrefixHint(parent, sum uint64, now time.Time) cachemark.PrefixHint {
	var hint cachemark.PrefixHint
	hint.UnusedWrites, _ = s.unusedWrites.get(parent)
	if lastAccess, ok := s.lastAccess.get(sum); ok {
		hint.IsKnown = true
		hint.Age = now.Sub(lastAccess)
	}
	return hint
}

// RecordAccess adds a request to the statistics. hints is what GetHints returned for in. Call it once for
// each client request that is served.
func (s *PrefixStats) RecordAccess(in cachemark.PlanInput, hints cachemark.Hints) {
	profile := in.Source.Profile
	prefixes := in.HashPrefixes()
	now := in.Now.Round(0)
	// The margin keeps a prefix that returns at exactly the TTL.
	ttl := cachemark.MaxTTL(profile) + time.Second
	s.lastAccess.set(prefixes.Head, now, ttl)
	if in.IsOneOff() {
		return
	}
	s.unusedWrites.set(prefixes.Root, hints.Tools.CountUnusedWrites(profile), unusedWritesTTL)
	if prefixes.Head != prefixes.Tools {
		s.lastAccess.set(prefixes.Tools, now, ttl)
		s.unusedWrites.set(prefixes.Tools, hints.Head.CountUnusedWrites(profile), unusedWritesTTL)
	}
	for _, prefix := range prefixes.Blocks {
		s.lastAccess.set(prefix.Sum, now, ttl)
	}
}
