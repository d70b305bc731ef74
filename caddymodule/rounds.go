package caddymodule

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"example.com/ccproxy/internal/ledger"
)

// groupsKey is where Caddy notes which groups of handle blocks a request has used up.
const groupsKey = caddy.CtxKey("route_group")

// statusClientLeft is the status that Caddy gives a request whose client has gone.
const statusClientLeft = 499

// handlerKey finds the Handler that made a request.
type handlerKey struct{}

// rounds sends the upstream requests of one client request down Caddy's handler chain, which expects
// to run only once for a request.
type rounds struct {
	handler *Handler // nil for ccproxy_mcp
	chain   caddyhttp.Handler
	// client is the context of the client's request, and outer its placeholders.
	client context.Context
	outer  *caddy.Replacer
	// inner holds the placeholders of the latest round.
	inner atomic.Pointer[caddy.Replacer]
	entry atomic.Pointer[ledger.Entry]
}

func newRounds(h *Handler, r *http.Request, chain caddyhttp.Handler) *rounds {
	rs := &rounds{handler: h, chain: chain, client: r.Context()}
	rs.outer = rs.client.Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	rs.outer.Map(rs.outward)
	return rs
}

// next is a rewrite.Next.
func (rs *rounds) next(w http.ResponseWriter, r *http.Request) error {
	warmUp := r.Context().Value(caddyhttp.ServerCtxKey) == nil || rs.client.Err() != nil
	vars := rs.client.Value(caddyhttp.VarsCtxKey).(map[string]any)
	groups := rs.client.Value(groupsKey).(map[string]struct{})

	repl := caddy.NewReplacer()
	r = caddyhttp.PrepareRequest(r, repl, w, rs.client.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server))
	repl.Map(rs.inward)
	ctx := r.Context()
	maps.Copy(ctx.Value(groupsKey).(map[string]struct{}), groups)
	// A dial may outlive its round and read the round's variables, so each round has its own. A warm-up
	// hands none back: the client's request is over.
	outer, vars := vars, maps.Clone(vars)
	if !warmUp {
		defer maps.Copy(outer, vars)
		rs.inner.Store(repl)
		ctx = context.WithValue(ctx, caddyhttp.ExtraLogFieldsCtxKey, rs.client.Value(caddyhttp.ExtraLogFieldsCtxKey))
	}
	ctx = context.WithValue(ctx, caddyhttp.VarsCtxKey, vars)
	ctx = context.WithValue(ctx, caddyhttp.OriginalRequestCtxKey, rs.client.Value(caddyhttp.OriginalRequestCtxKey))
	if rs.handler != nil {
		ctx = withAttempt(ctx, rs.handler.signer)
	}
	*r = *r.WithContext(context.WithValue(ctx, handlerKey{}, rs.handler)) // in place, since repl holds the pointer
	if r.GetBody == nil && r.Body != nil && r.Body != http.NoBody {
		defer lendBody(r).takeBack()
	}

	err := rs.chain.ServeHTTP(w, r)
	failure, ok := errors.AsType[caddyhttp.HandlerError](err)
	switch {
	case !ok:
		return err
	case failure.StatusCode >= http.StatusBadRequest && failure.StatusCode < statusClientLeft:
		// A refusal by a later handler, such as basic_auth, is an answer and no failure of the upstream.
		w.WriteHeader(failure.StatusCode)
		return nil
	}
	return chainError{failure}
}

// A chainError gives the engine Caddy's status, and the cause without Caddy's id and trace.
type chainError struct{ failure caddyhttp.HandlerError }

func (e chainError) Status() int   { return e.failure.StatusCode }
func (e chainError) Unwrap() error { return e.failure }

func (e chainError) Error() string {
	if e.failure.Err == nil {
		return http.StatusText(e.failure.StatusCode)
	}
	return e.failure.Err.Error()
}

const reverseProxyPlaceholders = "http.reverse_proxy."

// inward gives a round the placeholders that were set before this handler.
func (rs *rounds) inward(key string) (any, bool) {
	if strings.HasPrefix(key, reverseProxyPlaceholders) {
		return nil, false
	}
	return rs.outer.Get(key)
}

// outward gives the handlers before this one reverse_proxy's placeholders, and ours.
func (rs *rounds) outward(key string) (any, bool) {
	if inner := rs.inner.Load(); inner != nil && strings.HasPrefix(key, reverseProxyPlaceholders) {
		return inner.Get(key)
	}
	if name, ok := strings.CutPrefix(key, "http.ccproxy."); ok {
		return placeholder(rs.entry.Load(), name)
	}
	return nil, false
}

// placeholder returns one fact about a finished request. What is unknown is empty.
func placeholder(e *ledger.Entry, name string) (any, bool) {
	if e == nil {
		return nil, true
	}
	known := func(value any, ok bool) (any, bool) {
		if !ok {
			value = nil
		}
		return value, true
	}
	dollars := func(amount *float64) (any, bool) {
		if amount == nil {
			return nil, true
		}
		return *amount, true
	}
	switch name {
	case "conversation":
		return e.Conversation, true
	case "provider":
		return e.Provider, true
	case "api":
		return e.API, true
	case "model":
		return e.Model, true
	case "stand_down":
		return string(e.StandDown), true
	case "hidden_rounds":
		return e.HiddenRounds, true
	case "markers":
		return e.Markers, true
	case "wait":
		return e.Wait, true
	case "miss":
		if e.Miss == nil {
			return nil, true
		}
		return e.Miss.Cause, true
	case "tokens.input":
		return known(e.Usage.Input, e.Usage.Reported)
	case "tokens.output":
		return known(e.Usage.Output, e.Usage.Reported)
	case "tokens.cache_read":
		return known(e.Usage.Read, e.Usage.CacheReported)
	case "tokens.cache_write":
		return known(e.Usage.Write, e.Usage.CacheReported)
	case "cost":
		return dollars(e.Cost)
	case "saving":
		return dollars(e.Saving)
	}
	return nil, false
}
