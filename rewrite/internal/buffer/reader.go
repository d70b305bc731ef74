package buffer

import (
	"io"
	"net"
	"net/http"
	"slices"
)

// NewReader returns a reader of the concatenation of pieces, which may point into the reservation's buffers.
// After Release it fails with http.ErrBodyReadAfterClose. It is safe for concurrent use, because a retry by the
// next handler may read while the previous attempt still does.
func (r *Reservation) NewReader(pieces [][]byte) io.ReadCloser {
	return &upstreamBodyReader{reservation: r, unread: slices.Clone(pieces)}
}

type upstreamBodyReader struct {
	reservation *Reservation
	unread      net.Buffers
}

func (r *upstreamBodyReader) Read(p []byte) (int, error) {
	r.reservation.mu.Lock()
	defer r.reservation.mu.Unlock()
	if r.reservation.isReleased && len(r.unread) > 0 {
		return 0, http.ErrBodyReadAfterClose
	}
	return r.unread.Read(p)
}

func (r *upstreamBodyReader) Close() error { return nil }
