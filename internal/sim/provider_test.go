package sim

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestFaults(t *testing.T) {
	everyMode(t, func(t *testing.T, p *Provider, a *Agent) {
		synctest.Test(t, func(t *testing.T) {
			try := func(f Fault) error {
				p.Fault = func(*Request) *Fault { return &f }
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				_, err := a.Fork().Run(ctx, Script{{Tokens: 100}})
				return err
			}
			e, ok := errors.AsType[*APIError](try(Fault{Status: 429, Header: http.Header{"Retry-After": {"3"}}}))
			if !ok || e.Status != 429 || e.Header.Get("Retry-After") != "3" || p.Bill() != (Bill{Requests: 1}) {
				t.Errorf("status: %v, with the bill %+v", e, p.Bill())
			}
			if e, ok := errors.AsType[*APIError](try(Fault{After: 3, Error: true})); !ok || (e.Status == http.StatusOK) != a.Stream {
				t.Errorf("error event: %v", e)
			}
			equal(t, "cut", errors.Is(try(Fault{After: 3, Cut: true}), io.ErrUnexpectedEOF), true)
			equal(t, "endless stall", errors.Is(try(Fault{After: 3, Stall: -1}), context.DeadlineExceeded), true)
			equal(t, "short stall", try(Fault{After: 3, Stall: time.Second}), nil)
		})
	})
}

func TestOverSockets(t *testing.T) {
	everyMode(t, func(t *testing.T, p *Provider, a *Agent) {
		server := httptest.NewServer(p)
		defer server.Close()
		a.URL, a.Client = server.URL, server.Client()
		run(t, a, use(Direct, 0))
		wantCalls(t, a, 0)
		equal(t, "API", p.Requests()[0].API, a.API)
	})
}

func TestTransportStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a := setUp(Messages)
		p.Latency, p.Gap, a.Stream = time.Minute, time.Second, true
		start := time.Now()
		a.Tell("Hello.")
		if _, err := a.Interrupt(t.Context(), 3, false); err != nil {
			t.Fatal(err)
		}
		equal(t, "time for three events", time.Since(start), time.Minute+2*time.Second)
	})
}

func TestChatUsageOnlyWhenAsked(t *testing.T) {
	for api, told := range map[API]bool{Chat: false, OpenRouter: true} {
		_, a := setUp(api)
		a.Stream, a.NoUsage = true, true
		run(t, a)
		equal(t, string(api), a.Replies[0].Usage != Usage{}, told)
	}
}
