package caddymodule

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// A countedBody counts its reads without a lock, as Caddy's access log does.
type countedBody struct {
	*io.PipeReader
	reads int
}

func (b *countedBody) Read(p []byte) (int, error) {
	defer func() { b.reads++ }()
	return b.PipeReader.Read(p)
}

func TestARoundWaitsForAReadOfTheClientsBodyUnlessItHasStalled(t *testing.T) {
	for pause, want := range map[time.Duration]time.Duration{time.Millisecond: time.Millisecond, time.Hour: stalledAfter} {
		for _, abort := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				from, client := io.Pipe()
				defer client.Close()
				time.AfterFunc(pause, func() { client.Write([]byte("x")) })
				body := &countedBody{PipeReader: from}
				r, _ := clientRequest()
				r.Body = body
				var lent io.Reader
				answerEarly := caddyhttp.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
					lent = r.Body
					go func() { _, _ = lent.Read(make([]byte, 1)) }()
					if synctest.Wait(); abort {
						panic(http.ErrAbortHandler)
					}
					return nil
				})
				start := time.Now()
				func() {
					defer func() { _ = recover() }()
					must(0, newRounds(nil, r, answerEarly).next(httptest.NewRecorder(), r))
				}()

				if took := time.Since(start); took != want {
					t.Errorf("pause %s, abort %t: the round ended after %s", pause, abort, took)
				}
				if _, err := lent.Read(make([]byte, 1)); !errors.Is(err, http.ErrBodyReadAfterClose) || body.reads != 1 {
					t.Errorf("pause %s, abort %t: a late read reached the client's body, or gave %v", pause, abort, err)
				}
			})
		}
	}
}

func TestAnUnreadBodyIsLeftForTheErrorRoutes(t *testing.T) {
	from, client := io.Pipe()
	go func() {
		_, _ = io.WriteString(client, "whole")
		client.Close()
	}()
	r, _ := clientRequest()
	r.Body = from
	down := caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return io.ErrUnexpectedEOF })
	_ = newRounds(nil, r, down).next(httptest.NewRecorder(), r)
	if got, err := io.ReadAll(r.Body); string(got) != "whole" {
		t.Errorf("got %q, %v", got, err)
	}
}
