package sim

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// Client returns a client whose requests h serves in this process, whatever their host.
func Client(h http.Handler) *http.Client { return &http.Client{Transport: Transport{h}} }

// Transport is a streaming http.RoundTripper over a handler. It uses no sockets, so it works inside
// testing/synctest. Closing a response's body cancels the handler and waits for it to return.
type Transport struct{ Handler http.Handler }

// RoundTrip returns once the handler has written its status.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	in := r.Clone(ctx)
	in.RequestURI, in.RemoteAddr = r.URL.RequestURI(), "127.0.0.1:1"
	in.URL.Scheme, in.URL.Host = "", ""
	if in.Body == nil {
		in.Body = http.NoBody
	}
	reader, writer := io.Pipe()
	w := &pipeWriter{header: http.Header{}, body: writer, started: make(chan struct{})}
	done := make(chan struct{})
	release := context.AfterFunc(r.Context(), func() {
		writer.CloseWithError(r.Context().Err())
		cancel()
	})
	go func() {
		defer close(done)
		defer cancel()
		defer release()
		defer in.Body.Close()
		defer func() {
			if cause := recover(); cause == nil {
				w.WriteHeader(http.StatusOK)
				writer.CloseWithError(r.Context().Err())
			} else if cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
				writer.CloseWithError(io.ErrUnexpectedEOF)
			} else {
				panic(cause)
			}
		}()
		t.Handler.ServeHTTP(w, in)
	}()
	body := &pipeBody{reader, cancel, done}
	select {
	case <-w.started:
	case <-ctx.Done():
	}
	if err := r.Context().Err(); err != nil {
		_ = body.Close()
		return nil, err
	}
	select {
	case <-w.started:
	default:
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{
		Status: fmt.Sprint(w.status, " ", http.StatusText(w.status)), StatusCode: w.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: w.sent, Body: body, ContentLength: -1, Request: r,
	}, nil
}

type pipeWriter struct {
	header, sent http.Header
	status       int
	body         *io.PipeWriter
	once         sync.Once
	started      chan struct{}
}

func (w *pipeWriter) Header() http.Header { return w.header }

func (w *pipeWriter) WriteHeader(status int) {
	if status < http.StatusOK {
		return
	}
	w.once.Do(func() {
		w.status, w.sent = status, w.header.Clone()
		close(w.started)
	})
}

func (w *pipeWriter) Write(p []byte) (int, error) {
	w.Flush()
	if len(p) == 0 {
		return 0, nil
	}
	return w.body.Write(p)
}

func (w *pipeWriter) Flush() { w.WriteHeader(http.StatusOK) }

type pipeBody struct {
	*io.PipeReader
	cancel func()
	done   chan struct{}
}

func (b *pipeBody) Close() error {
	b.cancel()
	err := b.PipeReader.Close()
	<-b.done
	return err
}
