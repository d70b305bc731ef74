package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/rewrite"
)

// A session is a proxy in this process, in front of the target. It serves one request at a time.
type session struct {
	handler http.Handler
	// entries has the account of each request so far.
	entries []*ledger.Entry

	proxy *rewrite.Proxy
	state *rewrite.State
}

// openSession returns a session that sends at most requestLimit requests upstream.
func (d *Doctor) openSession(config rewrite.Config, requestLimit int) (*session, error) {
	s := new(session)
	s.state = rewrite.NewState(rewrite.Shared{Store: journal.NewMemory(), Report: func(e *ledger.Entry) {
		s.entries = append(s.entries, e)
		d.spent.Add(e)
	}})
	proxy, err := rewrite.New(config, s.state)
	if err != nil {
		s.state.Close()
		return nil, err
	}
	s.proxy = proxy
	s.handler = proxy.Wrap(d.upstream(requestLimit))
	return s, nil
}

func (s *session) close() {
	s.proxy.Close()
	s.state.Close()
}

// newAgent returns an agent that runs no tool: every call gets the same result.
func (d *Doctor) newAgent(handler http.Handler) *sim.Agent {
	return &sim.Agent{
		API: d.Target.flavor(), Model: d.Target.Model, Key: d.Target.key(), Client: sim.Client(handler),
		Stream: true, Execute: func(sim.Received) string { return `{"status":"ok","id":4182}` },
	}
}

func (d *Doctor) sendStep(ctx context.Context, agent *sim.Agent) (*sim.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, d.options.Timeout)
	defer cancel()
	reply, err := agent.Step(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("no complete response within the --timeout of %s", d.options.Timeout)
	}
	return reply, err
}

// upstream returns the way to the provider for one session.
func (d *Doctor) upstream(requestLimit int) http.Handler {
	var sent atomic.Int32
	relay := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(d.Target.root())
			// llama.cpp closes a connection after a stream without notice, which fails a request that reuses it at once.
			r.Out.Close = true
		},
		ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if int(sent.Add(1)) > requestLimit {
			http.Error(w, "the model used up the requests that were agreed", http.StatusPaymentRequired)
			return
		}
		relay.ServeHTTP(w, r)
	})
}

// explain shortens an error to the provider's own message, without the key that some providers quote.
func (d *Doctor) explain(err error) error {
	text := err.Error()
	if refusal, ok := errors.AsType[*sim.APIError](err); ok {
		text = fmt.Sprintf("HTTP %d: %s", refusal.Status, cmp.Or(gjson.Get(refusal.Body, "error.message").Str, strings.TrimSpace(refusal.Body)))
	}
	if key := d.Target.key(); key != "" {
		text = strings.ReplaceAll(text, key, "[key]")
	}
	return fmt.Errorf("%.400s", text)
}
