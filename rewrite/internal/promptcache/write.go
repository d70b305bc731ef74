package promptcache

import (
	"context"
	"encoding/hex"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/wire"
)

// The notes by which the nodes of a fleet tell each other about a head: the tools and system prompt of a request.
const (
	noteWriting = "writing"
	noteWarm    = "warm"
)

// boardPollInterval is how often a node asks whether another has finished writing.
const boardPollInterval = 25 * time.Millisecond

// An Access describes a request that is about to be sent.
type Access struct {
	Prompt *cachemark.Prompt
	// Timeout is the longest that it may wait for a sibling. If it is not positive, no request waits for it either.
	Timeout  time.Duration
	IsStream bool
	// GetHeadKey returns a key for the head of Prompt that is the same on every node.
	GetHeadKey func() wire.Key
}

// A Write is a request whose cache entries are not readable yet. It is not safe for concurrent use.
type Write struct {
	// Hit is the last point of the prompt that is expected to be read, or -1. LocalHit is that by this
	// process's own requests.
	Hit, LocalHit int
	// Waited is the time spent waiting for siblings, and SentAt is when that ended.
	Waited time.Duration
	SentAt time.Time
	// Latency is how long the response took to begin. Release sets it.
	Latency time.Duration

	tracker    *Tracker
	prompt     *cachemark.Prompt
	isReleased bool
	// lease and claimKey are held while siblings wait, in this process and on other nodes.
	lease    *Lease
	claimKey string
}

// Acquire blocks until no other request, in this process or in the fleet, is writing a cold prefix of the prompt,
// access.Timeout elapses, or ctx is cancelled. The caller must call Release.
func (t *Tracker) Acquire(ctx context.Context, access Access) *Write {
	start := time.Now()
	deadline := start.Add(access.Timeout)
	w := &Write{tracker: t, prompt: access.Prompt}
	w.Hit, w.lease = t.gate.Acquire(ctx, w.prompt, access.Timeout)
	w.LocalHit = w.Hit
	hasColdHead := w.lease != nil && w.Hit < w.prompt.Head-1 && w.prompt.HeadLifetime() != wire.Unmarked
	if t.board != nil && hasColdHead && w.waitForFleet(ctx, access, deadline) {
		// Another node has written the head, so local siblings need not wait for it either.
		head := *w.prompt
		head.Points = head.Points[:head.Head]
		t.actual.RecordWrite(&head, w.Hit, time.Now(), 0)
		w.lease.Release()
		w.Hit, w.lease = t.gate.Acquire(ctx, w.prompt, time.Until(deadline))
	}
	if w.lease != nil && !access.IsStream {
		w.releaseAfterPrefill(access.Timeout)
	}
	w.SentAt = time.Now()
	if access.Timeout > 0 {
		w.Waited = w.SentAt.Sub(start)
	}
	return w
}

// waitForFleet claims the head, or waits for the node that has, and reports whether that node wrote it.
// If the store fails, it does not wait.
func (w *Write) waitForFleet(ctx context.Context, access Access, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	head := access.GetHeadKey()
	key := "head:" + hex.EncodeToString(head[:])
	for ctx.Err() == nil {
		note, err := w.tracker.board.Claim(ctx, key, []byte(noteWriting), access.Timeout)
		if err == nil && note == nil {
			w.claimKey = key
		}
		if err != nil || string(note) != noteWriting {
			return string(note) == noteWarm
		}
		select {
		case <-time.After(boardPollInterval):
		case <-ctx.Done():
		}
	}
	return false
}

// releaseAfterPrefill stops siblings from waiting for the whole generation of an unstreamed response. Its cache
// entries are readable when generation begins, which the proxy can only estimate.
func (w *Write) releaseAfterPrefill(noteTTL time.Duration) {
	const (
		baseLatency     = 3 * time.Second
		latencyPerToken = 50 * time.Microsecond
	)
	prefillTime := baseLatency + latencyPerToken*time.Duration(wire.Tokens(w.prompt.Bytes()))
	w.lease.PresumeWrittenAfter(prefillTime, func() {
		if w.claimKey != "" {
			w.tracker.post(w.claimKey, []byte(noteWarm), noteTTL)
		}
	})
}

// Release wakes the siblings. isWritten says that the response has begun, so that the entries are readable.
// Only the first call has an effect.
func (w *Write) Release(isWritten bool) {
	if w.isReleased {
		return
	}
	w.isReleased = true
	var note []byte
	if isWritten {
		note = []byte(noteWarm)
		w.Latency = time.Since(w.SentAt)
		w.tracker.actual.RecordWrite(w.prompt, w.Hit, w.SentAt, 0)
	}
	if w.lease != nil {
		w.lease.Release()
	}
	if w.claimKey != "" {
		go w.tracker.post(w.claimKey, note, cachemark.TTL(w.prompt.Profile, w.prompt.HeadLifetime()))
	}
}

// post leaves a note for the other nodes, or removes it if note is nil.
func (t *Tracker) post(key string, note []byte, ttl time.Duration) {
	if t.board != nil {
		_ = t.board.Post(context.Background(), key, note, ttl) // without it, they only wait or write in vain
	}
}
