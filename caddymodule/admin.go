package caddymodule

import (
	"github.com/caddyserver/caddy/v2"
)

func init() { caddy.RegisterModule(adminRedactor{}) }

// adminRedactor keeps credentials out of the log of Caddy's admin endpoint, to which an agent may be pointed
// by mistake. It is an admin module with no routes because Caddy provisions those after it has replaced
// the default logger, and before the endpoint listens.
type adminRedactor struct{}

// CaddyModule returns the Caddy module information.
func (adminRedactor) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.ccproxy", New: func() caddy.Module { return adminRedactor{} }}
}

// Provision wraps Caddy's default logger. This pair of calls is the only synchronized way to replace it.
func (adminRedactor) Provision(caddy.Context) error {
	_, original, _ := caddy.BufferedLog()
	caddy.UnbufferDefaultLogger(withRedaction(original))
	return nil
}

// Routes implements caddy.AdminRouter.
func (adminRedactor) Routes() []caddy.AdminRoute { return nil }

var (
	_ caddy.Provisioner = adminRedactor{}
	_ caddy.AdminRouter = adminRedactor{}
)
