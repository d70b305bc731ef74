package history

import (
	"crypto/rand"
	"slices"
	"time"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// A Writer stores the record of one turn, as often as that grows. It is not safe for concurrent use.
//
// The record is stored under a random primary key. Each id and signature gets a reference to it, under the id's
// own key and under its exact key. References are written with journal.Entry.Once, so that two turns with the
// same id erase each other's reference and never replace it.
type Writer struct {
	journal *Journal
	query   *Query
	// primaryKey is zero until a record needs one.
	primaryKey wire.Key
	// writtenKeyCount is how many of Commit.Keys have their reference.
	writtenKeyCount  int
	isCountedUnsaved bool

	// now and batch belong to the current Commit.
	now   time.Time
	batch []journal.Entry
}

// NewWriter returns the Writer for the turn that answers the request of query.
func (j *Journal) NewWriter(query *Query) *Writer { return &Writer{journal: j, query: query} }

// Commit stores commit. If the store fails, the cache serves the record until a retry succeeds.
func (w *Writer) Commit(commit *record.Commit) {
	w.now = time.Now()
	w.batch = nil
	r := commit.Record
	if commit.ToolSet != nil {
		w.put(r.ToolSet, w.encode(record.Value{ToolSet: commit.ToolSet}, false))
	}
	if commit.Text != nil {
		w.putByText(r, *commit.Text)
	}
	w.putByKeys(r, commit.Keys)
	if r.Chain != nil {
		entry := w.encode(record.Value{Record: r}, false)
		for _, id := range append(slices.Clip(r.Chain.Hidden), r.Chain.Last) {
			w.put(w.query.GetResponseKey(id), entry)
		}
	}
	target, isSaved := w.journal.queue.enqueue(w.batch)
	if isSaved && commit.IsDurable {
		isSaved = w.journal.queue.flush(target)
	}
	if !isSaved && !w.isCountedUnsaved {
		w.isCountedUnsaved = true
		w.journal.unsavedCount.Add(1)
	}
}

func (w *Writer) encode(value record.Value, isOnce bool) *cacheEntry {
	return &cacheEntry{Value: value, data: record.Encode(value), isOnce: isOnce, writtenAt: w.now, expiresAt: w.now.Add(valueTTL)}
}

func (w *Writer) put(key wire.Key, entry *cacheEntry) {
	w.journal.cacheWrite(key, entry)
	w.batch = append(w.batch, journal.Entry{Key: key, Value: entry.data, Once: entry.isOnce})
}

// putByText stores r itself under its text key, so that identical turns do not conflict.
func (w *Writer) putByText(r *record.Record, text wire.Key) {
	anonymous := *r
	anonymous.Keys = nil
	anonymous.Chain = nil
	anonymous.Adopted = nil
	prefix := record.NewPrefix(&w.query.Identity, w.query.Messages)
	prefix.Advance(wire.FindTrailingTurn(w.query.Messages))
	key := prefix.GetTextKey(text)
	entry := w.encode(record.Value{Record: &anonymous}, true)
	w.put(key, entry)
	w.put(record.GetExactKey(key, r), entry)
}

func (w *Writer) putByKeys(r *record.Record, keys []wire.Key) {
	if len(keys) == 0 {
		return
	}
	value := record.Value{Record: r}
	if !r.Repeats {
		if w.primaryKey == (wire.Key{}) {
			w.primaryKey = wire.KeyOf(rand.Text())
		}
		w.put(w.primaryKey, w.encode(value, false))
		value = record.Value{Record: r.GetHeader(), See: w.primaryKey}
	}
	entry := w.encode(value, true)
	for _, key := range keys[w.writtenKeyCount:] {
		w.put(key, entry)
		// A repeat needs no exact key of its own, but must conflict with a twin whose tool results differed.
		if !r.Repeats || !w.query.HasRandomIDs {
			w.put(record.GetExactKey(key, r), entry)
		}
		if wire.HasKey(w.query.Messages, key) {
			// The key is not unique, as with a fixed example. A second value makes it a conflict.
			w.put(key, w.encode(record.Value{}, true))
		}
	}
	w.writtenKeyCount = len(keys)
}
