package caddymodule

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"go.uber.org/zap"

	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/rewrite"
)

// link keeps credentials out of the logs of every server and handler, and starts each ccproxy handler
// for the upstream that follows it.
func link(app *caddyhttp.App) error {
	for _, h := range walk(app) {
		if err := h.start(); err != nil {
			return err
		}
	}
	return nil
}

// walk visits every server and handler, and returns the ccproxy handlers.
func walk(app *caddyhttp.App) []*Handler {
	var l linker
	for _, l.server = range app.Servers {
		l.site = newSite(l.server)
		redactLoggers(l.server)
		l.follow(l.server.Routes, nil)
		l.followErrors(l.server.Errors)
	}
	return l.handlers
}

type linker struct {
	server   *caddyhttp.Server
	site     *site
	invoked  []string
	handlers []*Handler
}

// follow visits the routes from last to first. Given the proxies that a request may reach after them,
// it returns those that it may reach from their start.
func (l *linker) follow(routes caddyhttp.RouteList, ahead []*reverseproxy.Handler) []*reverseproxy.Handler {
	for _, route := range slices.Backward(routes) {
		l.site.addHosts(route)
		inside := ahead
		if route.Terminal {
			inside = nil
		}
		for _, handler := range slices.Backward(route.Handlers) {
			inside = l.visit(handler, inside)
		}
		if len(route.MatcherSets) == 0 && route.Group == "" {
			ahead = inside
		} else {
			ahead = union(inside, ahead)
		}
	}
	return ahead
}

func (l *linker) followErrors(config *caddyhttp.HTTPErrorConfig) {
	if config != nil {
		l.follow(config.Routes, nil)
	}
}

func (l *linker) visit(handler caddyhttp.MiddlewareHandler, ahead []*reverseproxy.Handler) []*reverseproxy.Handler {
	redactLoggers(handler)
	switch h := handler.(type) {
	case *MCP:
		h.site = l.site
	case *Handler:
		h.site = l.site
		h.ahead = union(h.ahead, ahead)
		l.handlers = union(l.handlers, []*Handler{h})
	case *caddyhttp.Subroute:
		l.followErrors(h.Errors)
		return l.follow(h.Routes, ahead)
	case *caddyhttp.Invoke:
		if route := l.server.NamedRoutes[h.Name]; route != nil && !slices.Contains(l.invoked, h.Name) {
			l.invoked = append(l.invoked, h.Name)
			ahead = l.follow(caddyhttp.RouteList{*route}, ahead)
			l.invoked = l.invoked[:len(l.invoked)-1]
		}
	case *reverseproxy.Handler:
		for _, response := range h.HandleResponse {
			l.follow(response.Routes, ahead)
		}
		// forward_auth is a reverse_proxy that asks with GET, and then lets the request go on.
		if h.Rewrite == nil || h.Rewrite.Method != "GET" {
			return []*reverseproxy.Handler{h}
		}
	}
	return ahead
}

func union[T comparable](first, second []T) []T {
	all := slices.Clone(first)
	for _, item := range second {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// NameUpstream returns the provider at an address, and the name under which its conversations are recorded.
func NameUpstream(address string) (provider, name string) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	return models.ProviderOf(host), strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(address), ":443"), ":80")
}

// start makes the engine.
func (h *Handler) start() (err error) {
	config := &h.config
	config.Models = h.app.models
	if h.Resign && len(h.ahead) == 0 {
		return errors.New("resign needs a reverse_proxy after ccproxy")
	}
	var providers, upstreams []string
	for _, proxy := range h.ahead {
		isWrapped := wrapTransport(proxy)
		if h.Resign && !isWrapped {
			return errors.New("resign needs the reverse_proxy after ccproxy to use the http transport")
		}
		for _, upstream := range proxy.Upstreams {
			provider, name := NameUpstream(expand(upstream.Dial))
			providers = union(providers, []string{provider})
			upstreams = append(upstreams, name)
			config.Upstream = cmp.Or(config.Upstream, name)
		}
	}
	if h.Provider == "" && len(providers) == 1 {
		config.Provider = providers[0]
	} else if h.Provider == "" && len(providers) > 1 {
		h.log.Warn("several providers follow this ccproxy, so it treats all as generic; put a ccproxy beside each reverse_proxy", zap.Strings("providers", providers))
	}
	h.guard = h.NewGuard(upstreams)
	h.log.Debug("started", zap.String("provider", config.Provider), zap.String("upstream", config.Upstream))
	h.proxy, err = rewrite.New(*config, h.app.state.engine)
	return err
}
