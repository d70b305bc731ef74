package ledger

import (
	"errors"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"example.com/ccproxy/internal/sqlite"
)

// File is the ledger's name in the state directory.
const File = "ledger.db"

const (
	// gather is how long an entry waits for others to share its write, and retry how long after a failure.
	gather = 250 * time.Millisecond
	retry  = 2 * time.Second
	// maxPending is the most entries that wait in memory. Further ones count in the totals only.
	maxPending = 20_000
	// maxBytes is the size above which the oldest requests are dropped. The totals keep them.
	maxBytes = 128 << 20
)

// A Ledger is the stored account. It is safe for concurrent use, also by several processes.
type Ledger struct {
	writer, reader *sqlite.DB
	log            *zap.Logger
	maxBytes       int64

	// flushing keeps batches in order.
	flushing sync.Mutex
	failing  bool

	mu      sync.Mutex
	pending *batch
	timer   *time.Timer
	closed  bool
}

// A batch is what has not been written yet.
type batch struct {
	entries []*Entry
	// minutes holds totals by Unix minute.
	minutes map[int64]*Summary
}

// Open returns the ledger in dir. A database that cannot be used is no error here: it is logged, and
// entries wait in memory until it can.
func Open(dir string, log *zap.Logger) (*Ledger, error) {
	if dir == "" {
		return nil, errors.New("the ledger needs a state directory")
	}
	if log == nil {
		log = zap.NewNop()
	}
	path, warn := filepath.Join(dir, File), func(text string) { log.Warn(text) }
	l := &Ledger{writer: sqlite.New(path, format, warn), reader: sqlite.New(path, format, warn), log: log, maxBytes: maxBytes}
	l.note(l.writer.Use(func(*sqlite.Conn) error { return nil }))
	return l, nil
}

// Add queues an entry, and never waits for the disk.
func (l *Ledger) Add(e *Entry) {
	e = e.bounded()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if l.pending == nil {
		l.pending = &batch{minutes: map[int64]*Summary{}}
		l.flushIn(gather)
	}
	l.pending.minute(e.Time.Unix() / 60).add(e)
	if len(l.pending.entries) < maxPending {
		l.pending.entries = append(l.pending.entries, e)
	}
}

func (b *batch) minute(n int64) *Summary {
	if b.minutes[n] == nil && len(b.minutes) >= maxPending {
		n = 0 // too old for any chart, but part of the totals
	}
	if b.minutes[n] == nil {
		b.minutes[n] = new(Summary)
	}
	return b.minutes[n]
}

// flushIn needs mu.
func (l *Ledger) flushIn(d time.Duration) {
	if l.timer != nil {
		l.timer.Stop()
	}
	if !l.closed {
		l.timer = time.AfterFunc(d, func() { _ = l.Flush() }) // it logs, and tries again
	}
}

// Flush writes the queued entries now. If it fails, they stay queued.
func (l *Ledger) Flush() error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	l.mu.Lock()
	b := l.pending
	l.pending = nil
	l.mu.Unlock()
	if b == nil {
		return nil
	}
	err := l.writer.Use(func(c *sqlite.Conn) error { return c.Write(func() error { return b.write(c, l.maxBytes) }) })
	if l.note(err); err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if later := l.pending; later != nil {
		b.entries = append(b.entries, later.entries[:min(len(later.entries), maxPending-len(b.entries))]...)
		for n, s := range later.minutes {
			b.minute(n).merge(s)
		}
	}
	l.pending = b
	l.flushIn(retry)
	return err
}

// note logs the start and the end of a run of failures.
func (l *Ledger) note(err error) {
	if err != nil && !l.failing {
		l.log.Warn("the ledger cannot be written; entries wait in memory", zap.Error(err))
	} else if err == nil && l.failing {
		l.log.Info("the ledger is being written again")
	}
	l.failing = err != nil
}

// Close writes the queued entries and ends all use.
func (l *Ledger) Close() error {
	l.mu.Lock()
	l.closed = true
	l.flushIn(0)
	l.mu.Unlock()
	err := l.Flush()
	if err != nil {
		// The write may have met damage, and then has a new file by now.
		time.Sleep(sqlite.Recheck)
		err = l.Flush()
	}
	return errors.Join(err, l.reader.Close(), l.writer.Close())
}
