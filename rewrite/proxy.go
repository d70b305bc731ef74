// Package rewrite is ccproxy's engine, as net/http middleware. It translates between the client's view of a
// conversation and the provider's, and runs the hidden rounds that keep the two apart.
//
// exchange.run is the round loop. It does the I/O and the retries, and leaves the content to two pure
// packages: internal/plan builds each upstream request, and internal/response builds the client's response.
// docs/architecture.md follows one request through them.
package rewrite

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/promptcache"
)

// Next sends a request upstream and writes the response. It is called once for each round, with a fresh
// request. It may panic with http.ErrAbortHandler. If its error has a method Status() int, the client
// gets that status instead of 502.
type Next func(http.ResponseWriter, *http.Request) error

// A Proxy rewrites the requests for one upstream. It is safe for concurrent use.
type Proxy struct {
	config     Config
	policy     plan.Policy
	state      *State
	warmBudget *promptcache.Budget
}

// New returns a Proxy. Several may share state.
func New(config Config, state *State) (*Proxy, error) {
	err := config.Validate()
	if err == nil && config.Models == nil {
		config.Models, err = NewModels(nil)
	}
	if err != nil {
		return nil, err
	}
	if state == nil {
		return nil, errors.New("state is nil, but must be a result of NewState")
	}
	p := &Proxy{config: config, state: state, warmBudget: &promptcache.Budget{DollarsPerDay: config.KeepWarmBudget}}
	p.policy = p.config.buildPolicy()
	return p, nil
}

// Close stops the Proxy's keep-warm requests. Running requests finish.
func (p *Proxy) Close() { p.state.warmer.Close(p.warmBudget) }

// Wrap returns the Proxy as middleware in front of a handler that sends requests upstream.
func (p *Proxy) Wrap(upstream http.Handler) http.Handler {
	next := func(w http.ResponseWriter, r *http.Request) error {
		upstream.ServeHTTP(w, r)
		return nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.Serve(w, r, next) })
}

// Serve answers r. It returns the entry of r, or nil if that is not a request for a model's response.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, next Next) (entry *Entry) {
	if stored := parseStoredRequest(r); stored != nil {
		p.serveStored(w, stored, next)
		return nil
	}
	dialect := findDialect(r.URL.Path)
	// A WebSocket would carry every turn past the proxy.
	if dialect != nil && strings.EqualFold(r.Header.Get("Upgrade"), "websocket") && p.getBypassReason(r) == "" {
		sendError(newHTTPSink(w, r), http.Header{}, dialect, errWebSocket)
		return nil
	}
	if dialect == nil || r.Method != http.MethodPost {
		p.passThrough(w, r, next, dialect)
		return nil
	}

	e := &exchange{
		proxy:    p,
		request:  p.newClientRequest(r, dialect),
		upstream: next,
		client:   &keepAliveSink{sink: newHTTPSink(w, r)},
		entry:    &Entry{Time: time.Now(), Provider: p.config.Provider, API: dialect.API().Name},
	}
	defer func() { entry = e.close() }()
	passReason, err := e.request.read(p)
	e.entry.StandDown = passReason
	switch {
	case err != nil:
		e.respondError(err)
	case passReason != "":
		e.entry.Status = p.passThrough(w, e.request.cloneOriginal(), next, dialect)
	default:
		e.run()
	}
	return nil // the deferred call sets entry
}
