package caddymodule

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// stalledAfter is how long an answer waits for a read of the client's body. A client that has stopped sending
// may be waiting for that answer, and on HTTP/1 the read cannot be ended without harm to the connection.
const stalledAfter = 200 * time.Millisecond

// A lentBody is a client's body that goes upstream as it arrives. The transport reads it on a goroutine of
// its own, even after the response has ended. By then it is the server's again: the access log reads its count.
type lentBody struct {
	io.ReadCloser
	// reading is full during a read.
	reading chan struct{}
	over    atomic.Bool
}

// lendBody replaces a request's body, until takeBack.
func lendBody(r *http.Request) *lentBody {
	b := &lentBody{ReadCloser: r.Body, reading: make(chan struct{}, 1)}
	r.Body = b
	return b
}

func (b *lentBody) Read(p []byte) (int, error) {
	b.reading <- struct{}{}
	defer func() { <-b.reading }()
	if b.over.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.ReadCloser.Read(p)
}

// takeBack lets no further read begin, and waits for one that has. A stalled one is left to the server.
func (b *lentBody) takeBack() {
	b.over.Store(true)
	select {
	case b.reading <- struct{}{}:
		<-b.reading
	case <-time.After(stalledAfter):
	}
}
