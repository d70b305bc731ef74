package caddymodule

import (
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"example.com/ccproxy/internal/hostguard"
)

// A site describes the Caddy server that a handler is in.
type site struct {
	// hasLoopbackListener is false for a server that binds all interfaces, whose names are unknown.
	hasLoopbackListener bool
	// hosts holds the patterns of the server's host matchers.
	hosts []string
}

func newSite(server *caddyhttp.Server) *site {
	return &site{hasLoopbackListener: slices.ContainsFunc(server.Listen, func(address string) bool {
		parsed, err := caddy.ParseNetworkAddress(address)
		return err == nil && hostguard.IsLoopback(parsed.Host)
	})}
}

// addHosts adds the names that route matches.
func (s *site) addHosts(route caddyhttp.Route) {
	for _, matcher := range slices.Concat(route.MatcherSets...) {
		if hosts, ok := matcher.(*caddyhttp.MatchHost); ok {
			for _, host := range *hosts {
				s.hosts = append(s.hosts, expand(host))
			}
		}
	}
}

// refuse applies guard, extended by the site's names, if r arrived on a loopback listener. It returns
// true if it has answered r.
func (s *site) refuse(w http.ResponseWriter, r *http.Request, guard hostguard.Guard) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if !ok || !s.hasLoopbackListener {
		return false
	}
	address, err := netip.ParseAddrPort(local.String())
	if err != nil || !address.Addr().IsLoopback() {
		return false
	}
	guard.Hosts = slices.Concat(guard.Hosts, s.hosts)
	return guard.Refuse(w, r)
}

// NewGuard returns the guard for h on a loopback listener. upstreams holds the addresses that h forwards
// to, which a client that signs its Host may send.
func (h *Handler) NewGuard(upstreams []string) hostguard.Guard {
	guard := hostguard.Guard{Allowed: h.AllowHost, Hosts: upstreams}
	if h.CallersAuthenticated {
		guard.Hosts = []string{"*"}
	}
	return guard
}
