// Package buffer holds request bodies in memory, within one budget for all requests.
//
// Each request has one Reservation. It owns the bytes that ReadBody returns, and every slice of them, until
// Release. After that the memory serves other requests, so whatever outlives the request must be a copy.
// An HTTP transport may read a request body after its round trip has returned: give it Reservation.NewReader.
package buffer

import (
	"context"
	"errors"
	"sync"
	"time"
)

// waitTimeout is how long ReserveBytes waits for other requests to release their bytes.
const waitTimeout = 5 * time.Second

var (
	// ErrExceedsBudget means that the request alone needs more than the budget, so a retry cannot succeed.
	ErrExceedsBudget = errors.New("the request needs more memory than ccproxy's max_buffered setting allows")
	// ErrBusy means that other requests hold the bytes, so a retry may succeed.
	ErrBusy = errors.New("ccproxy is holding as many bytes as max_buffered allows; try again")
)

// A Budget bounds the bytes that all its reservations hold together. It is safe for concurrent use.
// Waiters are not queued, so a large request that waits does not delay a small one that fits.
type Budget struct {
	limit int64

	mu       sync.Mutex
	reserved int64
	// blocked is the part of reserved that is held by reservations which are waiting for more.
	blocked int64
	// released is closed when bytes are released. It is nil if no reservation has waited since.
	released chan struct{}
}

// NewBudget returns a Budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// A Reservation is one request's share of a Budget, and the owner of its body buffers. Its methods must not be
// called concurrently. Its readers may be used at any time, from any goroutine.
type Reservation struct {
	budget   *Budget
	reserved int64
	buffers  []*[]byte

	// mu guards isReleased and the positions of the readers.
	mu         sync.Mutex
	isReleased bool
}

// NewReservation returns an empty Reservation. The caller must call Release.
func (b *Budget) NewReservation() *Reservation { return &Reservation{budget: b} }

// TryReserveBytes adds byteCount to the reservation without waiting. It fails with ErrExceedsBudget or ErrBusy.
func (r *Reservation) TryReserveBytes(byteCount int) error {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	return r.reserveLocked(int64(byteCount))
}

// ReserveBytes is TryReserveBytes, except that it waits for other requests for five seconds or until ctx is
// cancelled. It does not wait if the bytes are held by requests that are waiting too, which would deadlock.
func (r *Reservation) ReserveBytes(ctx context.Context, byteCount int) error {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	err := r.reserveLocked(int64(byteCount))
	if !errors.Is(err, ErrBusy) || b.blocked+r.reserved+int64(byteCount) > b.limit {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	heldBytes := r.reserved
	b.blocked += heldBytes
	for err != nil && ctx.Err() == nil {
		b.waitForRelease(ctx)
		err = r.reserveLocked(int64(byteCount))
	}
	b.blocked -= heldBytes
	return err
}

func (r *Reservation) reserveLocked(byteCount int64) error {
	switch {
	case r.reserved+byteCount > r.budget.limit:
		return ErrExceedsBudget
	case r.budget.reserved+byteCount > r.budget.limit:
		return ErrBusy
	}
	r.reserved += byteCount
	r.budget.reserved += byteCount
	return nil
}

// waitForRelease unlocks b.mu until bytes are released or ctx is cancelled.
func (b *Budget) waitForRelease(ctx context.Context) {
	if b.released == nil {
		b.released = make(chan struct{})
	}
	released := b.released
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-released:
	case <-ctx.Done():
	}
}

// ReleaseBytes returns byteCount bytes, which the caller reserved and no longer uses, to the budget.
func (r *Reservation) ReleaseBytes(byteCount int) {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	r.reserved -= int64(byteCount)
	b.reserved -= int64(byteCount)
	if b.released != nil {
		close(b.released)
		b.released = nil
	}
}

// Release returns all reserved bytes to the budget, and the buffers to the pool. The reservation's readers fail
// from then on. A second call does nothing.
func (r *Reservation) Release() {
	r.mu.Lock()
	r.isReleased = true
	r.mu.Unlock()
	for _, buffer := range r.buffers {
		putBuffer(buffer)
	}
	r.buffers = nil
	r.ReleaseBytes(int(r.reserved))
}
