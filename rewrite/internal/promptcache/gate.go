package promptcache

import (
	"context"
	"sync"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/wire"
)

// A Gate makes requests that share a cold prefix wait for the first of them. An entry is readable only
// once its writer's response has begun, so without a Gate each request would write the prefix again.
type Gate struct {
	cache *Cache

	mu sync.Mutex
	// leases maps the hash of each prefix that is being written to its writer's lease.
	leases map[uint64]*Lease
}

// NewGate returns a Gate that consults cache.
func NewGate(cache *Cache) *Gate { return &Gate{cache: cache, leases: map[uint64]*Lease{}} }

// A Lease is the right to write some cold prefixes.
type Lease struct {
	gate *Gate
	sums []uint64
	// expiresAt is when other requests stop waiting for the holder.
	expiresAt time.Time
	released  chan struct{}
	// presumed is closed by timer, when the prefixes are presumed to be readable.
	presumed chan struct{}
	timer    *time.Timer
}

// Acquire blocks until no other request is writing a prefix of prompt, timeout elapses, or ctx is cancelled.
// It returns the result of Cache.FindHit at that time, and a Lease if other requests may wait for this one.
func (g *Gate) Acquire(ctx context.Context, prompt *cachemark.Prompt, timeout time.Duration) (hit int, lease *Lease) {
	deadline := time.Now().Add(timeout)
	for {
		now := time.Now()
		hit = g.cache.FindHit(prompt, now)
		sums := listColdPrefixes(prompt, hit)
		if len(sums) == 0 || !now.Before(deadline) || ctx.Err() != nil {
			return hit, nil
		}
		lease, isNew := g.getOrCreateLease(sums, now, now.Add(timeout))
		if isNew {
			if g.cache.FindHit(prompt, time.Now()) == hit {
				return hit, lease
			}
			lease.Release() // another writer finished after the first lookup
			continue
		}
		select {
		case <-lease.released:
		case <-ctx.Done():
		case <-lease.presumed:
			return hit, nil
		case <-time.After(min(deadline.Sub(now), lease.expiresAt.Sub(now))):
			return hit, nil
		}
	}
}

// listColdPrefixes returns the hashes of the entries that prompt would write and that are worth waiting for.
// The tail of a running conversation is not: only a retry shares it.
func listColdPrefixes(prompt *cachemark.Prompt, hit int) (sums []uint64) {
	cachedBytes := 0
	end := len(prompt.Points)
	if hit >= 0 {
		cachedBytes = prompt.Points[hit].Bytes
		end--
	}
	for i := hit + 1; i < end; i++ {
		if prompt.IsCached(i) && wire.Tokens(prompt.Points[i].Bytes-cachedBytes) >= prompt.Profile.MinTokens {
			sums = append(sums, prompt.Points[i].Sum)
		}
	}
	return sums
}

// getOrCreateLease returns the current lease on one of sums, or else a new lease on all of them.
func (g *Gate) getOrCreateLease(sums []uint64, now, expiresAt time.Time) (lease *Lease, isNew bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, sum := range sums {
		current := g.leases[sum]
		if current != nil && (now.Before(current.expiresAt) || current.isPresumedWritten()) {
			return current, false
		}
	}
	lease = &Lease{gate: g, sums: sums, expiresAt: expiresAt, released: make(chan struct{}), presumed: make(chan struct{})}
	for _, sum := range sums {
		g.leases[sum] = lease
	}
	return lease, true
}

// PresumeWrittenAfter is for a writer whose first output cannot be observed. Unless Release is called within delay,
// siblings stop waiting for it from then on, and onPresumed runs in its own goroutine. Call it at most once.
func (l *Lease) PresumeWrittenAfter(delay time.Duration, onPresumed func()) {
	l.timer = time.AfterFunc(delay, func() {
		close(l.presumed)
		onPresumed()
	})
}

func (l *Lease) isPresumedWritten() bool {
	select {
	case <-l.presumed:
		return true
	default:
		return false
	}
}

// Release wakes the waiting requests. If the prefixes are still cold, one of them writes next. Call it once.
func (l *Lease) Release() {
	if l.timer != nil {
		l.timer.Stop()
	}
	l.gate.mu.Lock()
	defer l.gate.mu.Unlock()
	for _, sum := range l.sums {
		if l.gate.leases[sum] == l {
			delete(l.gate.leases, sum)
		}
	}
	close(l.released)
}
