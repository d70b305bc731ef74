package history

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/wire"
)

const (
	maxQueuedBytes = 64 << 20
	// writeDelay is the batching interval for asynchronous writes, and the retry interval after an error.
	writeDelay = 200 * time.Millisecond
)

// A writeQueue writes entries in order, one batch at a time, so an older value never replaces a newer one.
type writeQueue struct {
	store journal.Store
	log   *zap.Logger
	// isFailing says that the last write returned an error.
	isFailing atomic.Bool

	mu sync.Mutex
	// entries holds what is not stored yet, including the batch that is being written.
	entries   []journal.Entry
	byteCount int
	// storedCount is how many entries have left the queue.
	storedCount int
	// writeDone is not nil while a batch is being written, and is closed afterwards.
	writeDone chan struct{}
	timer     *time.Timer
	isClosed  bool
	// isOverflowing says that entries were dropped since the last successful write.
	isOverflowing bool
}

func newWriteQueue(store journal.Store, log *zap.Logger) *writeQueue {
	return &writeQueue{store: store, log: log}
}

func countBytes(entries []journal.Entry) int {
	total := 0
	for _, entry := range entries {
		total += len(entry.Key) + len(entry.Value)
	}
	return total
}

// enqueue appends entries, to be written within writeDelay. It returns the storedCount at which they are stored,
// or false if the queue is full.
func (q *writeQueue) enqueue(entries []journal.Entry) (target int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := countBytes(entries)
	if q.byteCount > 0 && q.byteCount+size > maxQueuedBytes {
		if !q.isOverflowing {
			q.log.Error("the journal's write queue is full; new records are dropped, and last only while they are cached")
		}
		q.isOverflowing = true
		return 0, false
	}
	q.entries = append(q.entries, entries...)
	q.byteCount += size
	q.startTimer()
	return q.storedCount + len(q.entries), true
}

// startTimer schedules a write. The caller holds mu.
func (q *writeQueue) startTimer() {
	if q.timer != nil || q.isClosed || len(q.entries) == 0 {
		return
	}
	q.timer = time.AfterFunc(writeDelay, func() {
		q.mu.Lock()
		q.timer = nil
		target := q.storedCount + len(q.entries)
		q.mu.Unlock()
		q.flush(target)
	})
}

// flush writes until storedCount reaches target, and reports whether it did. While the store is failing,
// it does not wait for another goroutine's attempt.
func (q *writeQueue) flush(target int) bool {
	for {
		q.mu.Lock()
		isStored := q.storedCount >= target
		running := q.writeDone
		batch := slices.Clip(q.entries)
		if !isStored && running == nil {
			q.writeDone = make(chan struct{})
		}
		q.mu.Unlock()
		switch {
		case isStored:
			return true
		case running == nil:
			return q.writeBatch(batch)
		case q.isFailing.Load():
			return false
		}
		<-running
		if q.isFailing.Load() {
			return false
		}
	}
}

// writeBatch stores the first entries of the queue, and reports whether that succeeded.
func (q *writeQueue) writeBatch(batch []journal.Entry) bool {
	err := q.store.Put(context.Background(), batch)
	wasFailing := q.isFailing.Swap(err != nil)
	if err != nil && !wasFailing {
		q.log.Error("cannot write the journal; running conversations go on from memory, and new ones keep all their tools", zap.Error(err))
	} else if err == nil && wasFailing {
		q.log.Info("the journal can be written again")
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil {
		q.entries = slices.Clone(q.entries[len(batch):])
		q.byteCount -= countBytes(batch)
		q.storedCount += len(batch)
		q.isOverflowing = false
	}
	close(q.writeDone)
	q.writeDone = nil
	q.startTimer()
	return err == nil
}

// overlay replaces values[i] with the newest queued value for keys[i], where that will replace the stored one.
func (q *writeQueue) overlay(keys []wire.Key, values [][]byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) == 0 {
		return
	}
	indexes := make(map[wire.Key]int, len(keys))
	for i, key := range keys {
		indexes[key] = i
	}
	for _, entry := range q.entries {
		i, isRequested := indexes[entry.Key]
		if isRequested && (!entry.Once || values[i] == nil) {
			values[i] = entry.Value
		}
	}
}

// close makes a last attempt to write the queue.
func (q *writeQueue) close() {
	q.mu.Lock()
	q.isClosed = true
	if q.timer != nil {
		q.timer.Stop()
	}
	target := q.storedCount + len(q.entries)
	running := q.writeDone
	q.mu.Unlock()
	if running != nil {
		<-running
	}
	if !q.flush(target) {
		q.log.Error("the journal cannot be written at shutdown; the queued records are lost")
	}
}
