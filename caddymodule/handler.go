package caddymodule

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"go.uber.org/zap"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/hostguard"
	"example.com/ccproxy/rewrite"
)

func init() { caddy.RegisterModule(new(Handler)) }

// deferralVariable is the environment variable that gives Handler.ToolDeferral its default.
const deferralVariable = "CC_SERVER_TOOL_DEFERRAL"

// Handler defers tools and places cache markers in requests to a model provider. A handler after it,
// normally reverse_proxy, sends them upstream.
type Handler struct {
	// Provider says whose behaviour to expect: anthropic, openai, azure, openrouter, gemini, bedrock,
	// vertex or generic. Default: by the host of the reverse_proxy that follows.
	Provider string `json:"provider,omitempty"`
	// Upstream is the name under which conversations are recorded. Set it to keep them across a change
	// of address. Default: the first address of the reverse_proxy that follows.
	Upstream string `json:"upstream,omitempty"`

	// ToolDeferral withholds tools until the model needs them.
	// Default: the environment variable CC_SERVER_TOOL_DEFERRAL, or else true.
	ToolDeferral *bool `json:"tool_deferral,omitempty"`
	// Loading is how a withheld schema reaches the model: auto (the default), native, bridge or append.
	Loading string `json:"loading,omitempty"`
	// Index is the form of the index of withheld tools: signatures (the default) or names.
	Index string `json:"index,omitempty"`
	// Resident holds globs of tools that are never withheld, beside the default ones.
	Resident []string `json:"resident,omitempty"`
	// Groups are headings in the index of withheld tools.
	Groups []Group `json:"groups,omitempty"`
	// SearchLimit is the most tools that one search loads. Default: 5.
	SearchLimit int `json:"search_limit,omitempty"`

	// CacheMarkers adds cache markers. Default: true.
	CacheMarkers *bool `json:"cache_markers,omitempty"`
	// TailTTL is the lifetime of the marker on the history: auto (the default), 5m or 1h.
	TailTTL string `json:"tail_ttl,omitempty"`
	// SiblingWait is the longest wait for a sibling to write a shared prefix. Default: 10s.
	SiblingWait *caddy.Duration `json:"sibling_wait,omitempty"`
	// KeepWarm renews the cache of a paused conversation.
	KeepWarm bool `json:"keep_warm,omitempty"`
	// KeepWarmBudget is the most dollars a day that KeepWarm spends. Default: 2.
	KeepWarmBudget *float64 `json:"keep_warm_budget,omitempty"`
	// Prune replaces stale tool output with stubs.
	Prune bool `json:"prune,omitempty"`
	// PruneSpare holds globs of tools whose output is never pruned.
	PruneSpare []string `json:"prune_spare,omitempty"`

	// Observe changes no byte, and reports what would have been saved.
	Observe bool `json:"observe,omitempty"`
	// Subscriptions allows requests with a subscription login to be rewritten.
	Subscriptions bool `json:"subscriptions,omitempty"`
	// Resign signs SigV4 requests again with the proxy's own AWS credentials, so that they can be
	// rewritten. It needs a loopback listener, or CallersAuthenticated.
	Resign bool `json:"resign,omitempty"`
	// CallersAuthenticated is the operator's word that only trusted callers reach this handler.
	CallersAuthenticated bool `json:"callers_authenticated,omitempty"`
	// AllowHost holds further Host and Origin names that a loopback listener serves. A * matches any text.
	AllowHost []string `json:"allow_host,omitempty"`

	app    *App
	site   *site
	guard  hostguard.Guard
	log    *zap.Logger
	config rewrite.Config
	signer *signer
	// ahead holds every reverse_proxy that a request may reach after this handler.
	ahead []*reverseproxy.Handler
	proxy *rewrite.Proxy
}

// A Group lists the withheld tools that match its globs under one heading.
type Group struct {
	Heading string   `json:"heading"`
	Tools   []string `json:"tools"`
}

// CaddyModule returns the Caddy module information.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.ccproxy", New: func() caddy.Module { return new(Handler) }}
}

// Config returns the engine's configuration for these settings, without model data.
func (h *Handler) Config() (rewrite.Config, error) {
	c := rewrite.Defaults()
	if value := os.Getenv(deferralVariable); value != "" && h.ToolDeferral == nil {
		var ok bool
		if c.ToolDeferral, ok = parseSwitch(value); !ok {
			return c, fmt.Errorf("%s is %q, but must be on or off", deferralVariable, value)
		}
	}
	c.Provider, c.Upstream = cmp.Or(h.Provider, c.Provider), h.Upstream
	c.ToolDeferral = *cmp.Or(h.ToolDeferral, &c.ToolDeferral)
	c.Loading = cmp.Or(h.Loading, c.Loading)
	c.Policy.IndexForm = h.Index
	c.Policy.Resident = h.Resident
	for _, g := range h.Groups {
		c.Policy.Groups = append(c.Policy.Groups, deferral.Group{Heading: g.Heading, Globs: g.Tools})
	}
	c.SearchLimit = cmp.Or(h.SearchLimit, c.SearchLimit)
	c.CacheMarkers = *cmp.Or(h.CacheMarkers, &c.CacheMarkers)
	c.TailTTL = cmp.Or(h.TailTTL, c.TailTTL)
	c.SiblingWait = *cmp.Or((*time.Duration)(h.SiblingWait), &c.SiblingWait)
	c.KeepWarm, c.KeepWarmBudget = h.KeepWarm, *cmp.Or(h.KeepWarmBudget, &c.KeepWarmBudget)
	c.Prune, c.PruneSpare = h.Prune, h.PruneSpare
	c.Observe, c.Subscriptions, c.Resigned = h.Observe, h.Subscriptions, h.Resign
	return c, c.Validate()
}

// Provision checks the settings. The engine is made later, once it is known what follows the handler.
func (h *Handler) Provision(ctx caddy.Context) (err error) {
	h.log = ctx.Logger()
	if h.config, err = h.Config(); err != nil {
		return err
	}
	if h.Resign {
		if server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server); ok {
			if err := h.CheckListeners(server.Listen...); err != nil {
				return err
			}
		}
		if h.signer, err = newSigner(ctx); err != nil {
			return err
		}
	}
	h.app, err = appOf(ctx)
	return err
}

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if earlier, _ := r.Context().Value(handlerKey{}).(*Handler); earlier != nil {
		return next.ServeHTTP(w, r) // a request is rewritten only once
	}
	if err := h.app.link(); err != nil {
		return caddyhttp.Error(http.StatusServiceUnavailable, err)
	}
	if h.proxy == nil {
		return caddyhttp.Error(http.StatusInternalServerError, fmt.Errorf("ccproxy must be in a site, or in its handle, route or named route blocks"))
	}
	if h.site.refuse(w, r, h.guard) {
		return nil
	}
	if err := h.checkCaller(r); err != nil {
		return err
	}
	if !h.app.state.hold() {
		w.Header().Set("Retry-After", "1")
		return caddyhttp.Error(http.StatusServiceUnavailable, errClosed)
	}
	defer h.app.state.release()

	if kept, ok := r.Context().Value(keptKey{}).(http.Header); ok {
		maps.Copy(r.Header, kept)
	}
	// reverse_proxy would remove it, but sees only the engine's header map.
	delete(w.Header(), "Server")
	rounds := newRounds(h, r, next)
	rounds.entry.Store(h.proxy.Serve(w, r, rounds.next))
	if h.KeepWarm { // a renewal holds on to rounds, and must not keep the last round's buffers alive with it
		context.AfterFunc(r.Context(), func() { rounds.inner.Store(nil) })
	}
	return nil
}

// Cleanup stops keep-warm. Running requests finish.
func (h *Handler) Cleanup() error {
	if h.proxy != nil {
		h.proxy.Close()
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddy.CleanerUpper          = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
