package history

import (
	"slices"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// This file decides whether a record belongs to the conversation that found it. A key is not proof: upstreams
// give constant, counted and clock-based ids, and different users write the same text.
//
// A record belongs to the conversation if its Owner matches the request exactly, or if it has the Lineage of
// one that does. If no record matches exactly, as after a compaction or a token refresh, the newest one whose
// key is still unique in the store may differ as far as the strength of that key allows.

// A strength says how unlikely it is that another conversation has the same key.
type strength int

const (
	// weakKey is text, or a signature or item id from an unknown provider.
	weakKey strength = iota
	// callIDKey is a call id from an unknown provider that may be random.
	callIDKey
	// randomKey is an id that the proxy minted, or a key from a provider with random ids.
	randomKey
)

// maxDifferences is, by strength, how many of the caller, the system text and the history may differ.
var maxDifferences = [...]int{weakKey: 0, callIDKey: 1, randomKey: 3}

func (l *loader) getStrength(key wire.Key, r *run) strength {
	if key == r.textKey {
		return weakKey
	}
	if l.query.HasRandomIDs {
		return randomKey
	}
	for _, message := range l.query.Messages[r.start:r.end] {
		for _, part := range message.Outline() {
			if part.Kind != wire.CallPart || wire.KeyOf(part.ID) != key {
				continue
			}
			if record.IsMintedID(part.ID) {
				return randomKey
			}
			if record.IsUsableID(&part) {
				return callIDKey
			}
		}
	}
	return weakKey
}

// getExpectedHeader returns the header that this request would give to a turn after history.
func (l *loader) getExpectedHeader(history wire.Key) *record.Record {
	owner := l.owner
	owner.History = history
	return &record.Record{Scope: l.query.Scope, System: l.query.System, Owner: owner}
}

// countDifferences compares the caller, the system text and the history of header with those of r.
func (l *loader) countDifferences(header *record.Record, r *run) int {
	count := 0
	for _, differs := range [...]bool{header.Owner.Caller != l.owner.Caller, header.System != l.query.System, header.Owner.History != r.history} {
		if differs {
			count++
		}
	}
	return count
}

// findAnchor sets anchor from the newest run that has a record of this conversation. An exact match in any run
// comes first: the key of a newer run may hold another conversation's record while ours is still queued.
func (l *loader) findAnchor() {
	if l.anchor == nil {
		l.anchor = l.findNewestHeader(func(key wire.Key, r *run) *record.Record { return l.getHeader(l.findEntry(key, r)) })
	}
	if l.anchor == nil && l.snapshot.HasOtherRecords {
		l.anchor = l.findNewestHeader(l.findAnchorByKey)
	}
}

// findNewestHeader returns the first header of the query's scope that find returns, from the newest run back.
func (l *loader) findNewestHeader(find func(wire.Key, *run) *record.Record) *record.Record {
	var keys []wire.Key
	for i := len(l.runs) - 1; i >= 0; i-- {
		r := &l.runs[i]
		keys = keys[:0]
		for _, message := range l.query.Messages[r.start:r.end] {
			keys = append(keys, message.Keys...)
		}
		if r.textKey != (wire.Key{}) {
			keys = append(keys, r.textKey)
		}
		for _, key := range keys {
			if l.isAmbiguous[key] {
				continue
			}
			header := find(key, r)
			if header != nil && header.Scope == l.query.Scope {
				return header
			}
		}
	}
	return nil
}

// findAmbiguousKeys sets isAmbiguous for each key that occurs in several runs, as a constant signature does.
// It also sets it for the weak keys of a run with a call id, which is the better evidence.
func (l *loader) findAmbiguousKeys() {
	if l.query.HasRandomIDs {
		return
	}
	l.isAmbiguous = map[wire.Key]bool{}
	runIndexes := map[wire.Key]int{}
	for i, r := range l.runs {
		for _, message := range l.query.Messages[r.start:r.end] {
			for _, key := range message.Keys {
				earlierIndex, isSeen := runIndexes[key]
				hasCallID := r.textKey == (wire.Key{})
				if isSeen && earlierIndex != i || hasCallID && l.getStrength(key, &r) == weakKey {
					l.isAmbiguous[key] = true
				}
				runIndexes[key] = i
			}
		}
	}
}

func (l *loader) findAnchorByKey(key wire.Key, r *run) *record.Record {
	header := l.getHeader(l.getEntry(key))
	if header == nil || header.Scope != l.query.Scope || header.Owner == (record.Owner{}) || l.isOwn(header, key, r) {
		return l.getHeader(l.findEntry(key, r))
	}
	if l.countDifferences(header, r) > maxDifferences[l.getStrength(key, r)] {
		return l.getHeader(l.findEntry(key, r))
	}
	l.request(key) // the cache may not know of another node's conflicting write
	return header
}

// getHeader returns at least the header of the record that entry holds or refers to, or nil.
func (l *loader) getHeader(entry *cacheEntry) *record.Record {
	if entry.Record != nil {
		return entry.Record
	}
	return l.resolve(entry)
}

// findRecord returns the record for key in r, if it belongs to the conversation or is for another scope.
func (l *loader) findRecord(key wire.Key, r *run) *record.Record {
	if l.isAmbiguous[key] {
		return nil
	}
	return l.resolve(l.findEntry(key, r))
}

// findEntry returns the entry under key, or the one under its exact key if that entry is another conversation's.
func (l *loader) findEntry(key wire.Key, r *run) *cacheEntry {
	entry := l.getEntry(key)
	header := l.getHeader(entry)
	if header == nil && !entry.isConflict() {
		return entry
	}
	if header != nil && (header.Scope != l.query.Scope || l.isOwn(header, key, r)) {
		return entry
	}
	exact := l.getEntry(record.GetExactKey(key, l.getExpectedHeader(r.history)))
	if exact.Record == nil {
		l.snapshot.HasOtherRecords = true
	}
	return exact
}

func (l *loader) isOwn(header *record.Record, key wire.Key, r *run) bool {
	if header.Owner == (record.Owner{}) {
		return l.isOwnWithoutOwner(header, key, r)
	}
	if l.anchor != nil && l.anchor.Owner.Lineage == header.Owner.Lineage {
		// Conversations with equal first requests share a Lineage, so a weak key needs an equal history too.
		return header.Owner.History == r.history || l.getStrength(key, r) > weakKey || l.query.HasRandomIDs
	}
	return header.Owner.Tools == l.owner.Tools && l.countDifferences(header, r) == 0
}

// isOwnWithoutOwner judges a record of the first release by the digests that it has.
func (l *loader) isOwnWithoutOwner(header *record.Record, key wire.Key, r *run) bool {
	if l.getStrength(key, r) > weakKey || slices.ContainsFunc(header.Keys, func(other wire.Key) bool { return other != key && l.getStrength(other, r) > weakKey }) {
		return true
	}
	hasSameTools := header.Announced == l.query.ToolNames || l.anchor != nil && l.anchor.ToolSet == header.ToolSet
	return hasSameTools && header.System == l.query.SystemSpelling
}
