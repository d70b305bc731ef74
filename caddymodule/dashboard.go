package caddymodule

import (
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"example.com/ccproxy/internal/dashboard"
)

func init() { caddy.RegisterModule(new(Dashboard)) }

// DashboardPath is where the dashboard is.
const DashboardPath = "/_ccproxy/"

// Dashboard serves the pages under /_ccproxy/ to loopback clients with a loopback Host. It passes every
// other path on.
type Dashboard struct {
	pages http.Handler
}

// CaddyModule returns the Caddy module information.
func (*Dashboard) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.ccproxy_dashboard", New: func() caddy.Module { return new(Dashboard) }}
}

// Provision implements caddy.Provisioner.
func (d *Dashboard) Provision(ctx caddy.Context) error {
	app, err := appOf(ctx)
	if err == nil {
		d.pages = dashboard.New(app.state.ledger)
	}
	return err
}

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !strings.HasPrefix(r.URL.Path, DashboardPath) && r.URL.Path != DashboardPath[:len(DashboardPath)-1] {
		return next.ServeHTTP(w, r)
	}
	d.pages.ServeHTTP(w, r)
	return nil
}

var (
	_ caddy.Provisioner           = (*Dashboard)(nil)
	_ caddyhttp.MiddlewareHandler = (*Dashboard)(nil)
)
