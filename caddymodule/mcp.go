package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"example.com/ccproxy/internal/hostguard"
	"example.com/ccproxy/internal/mcpfront"
	"example.com/ccproxy/rewrite"
)

func init() { caddy.RegisterModule(new(MCP)) }

// MCP stands in front of a streamable-HTTP MCP server, and adds a tool that searches the server's tools.
type MCP struct {
	// SearchLimit is the most tools that one search describes. Default: 5.
	SearchLimit int `json:"search_limit,omitempty"`
	// AllowHost holds further Host and Origin names that a loopback listener serves. A * matches any text.
	AllowHost []string `json:"allow_host,omitempty"`

	app   *App
	site  *site
	front *mcpfront.Front
}

// CaddyModule returns the Caddy module information.
func (*MCP) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.ccproxy_mcp", New: func() caddy.Module { return new(MCP) }}
}

// Provision implements caddy.Provisioner.
func (m *MCP) Provision(ctx caddy.Context) (err error) {
	if m.SearchLimit < 0 {
		return fmt.Errorf("search_limit is %d, but must be 1 or more", m.SearchLimit)
	}
	m.front = mcpfront.New(cmp.Or(m.SearchLimit, rewrite.Defaults().SearchLimit))
	m.app, err = appOf(ctx)
	return err
}

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (m *MCP) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if err := m.app.link(); err != nil {
		return caddyhttp.Error(http.StatusServiceUnavailable, err)
	}
	if m.site == nil {
		return caddyhttp.Error(http.StatusInternalServerError, errors.New("ccproxy_mcp must be in a site, or in its handle, route or named route blocks"))
	}
	if m.site.refuse(w, r, hostguard.Guard{Allowed: m.AllowHost}) {
		return nil
	}
	return m.front.Serve(w, r, newRounds(nil, r, next).next)
}

var (
	_ caddy.Provisioner           = (*MCP)(nil)
	_ caddyhttp.MiddlewareHandler = (*MCP)(nil)
)
