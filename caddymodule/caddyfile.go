package caddymodule

import (
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func init() {
	httpcaddyfile.RegisterGlobalOption("ccproxy", parseGlobalOption)
	registerDirective[Dashboard]("ccproxy_dashboard")
	registerDirective[MCP]("ccproxy_mcp")
	registerDirective[Handler]("ccproxy")
}

// registerDirective orders a directive after authentication and before invoke, handle and route, so
// that at the level of a site it covers those blocks.
func registerDirective[T any, P interface {
	*T
	caddyfile.Unmarshaler
	caddyhttp.MiddlewareHandler
}](name string) {
	httpcaddyfile.RegisterHandlerDirective(name, func(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		handler := P(new(T))
		return handler, handler.UnmarshalCaddyfile(h.Dispenser)
	})
	httpcaddyfile.RegisterDirectiveOrder(name, httpcaddyfile.Before, "invoke")
}

// parseGlobalOption reads:
//
//	ccproxy {
//		<setting> <value>
//	}
func parseGlobalOption(d *caddyfile.Dispenser, earlier any) (any, error) {
	d.Next()
	if earlier != nil {
		return nil, d.Err("the global option ccproxy is given twice")
	}
	app := new(App)
	err := parseBlock(d, app.Settings())
	return httpcaddyfile.App{Name: "ccproxy", Value: caddyconfig.JSON(app, nil)}, err
}

// UnmarshalCaddyfile reads:
//
//	ccproxy [<matcher>] [<provider>] {
//		<setting> [<value>...]
//	}
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	settings := append(h.Settings(), Setting{Name: "upstream", Value: text(&h.Upstream, "one name")})
	if d.CountRemainingArgs() > 0 {
		if err := parseSetting(d, settings, "provider"); err != nil {
			return err
		}
	}
	return parseBlock(d, settings)
}

// UnmarshalCaddyfile reads:
//
//	ccproxy_dashboard [<matcher>]
func (*Dashboard) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if d.NextArg() || d.NextBlock(0) {
		return d.Errf("ccproxy_dashboard takes no settings, but has %q", d.Val())
	}
	return nil
}

// UnmarshalCaddyfile reads:
//
//	ccproxy_mcp [<matcher>] {
//		search_limit <n>
//		allow_host <host>...
//	}
func (m *MCP) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	return parseBlock(d, []Setting{{Name: "search_limit", Value: count(&m.SearchLimit)}, newAllowHostSetting(&m.AllowHost)})
}

func parseBlock(d *caddyfile.Dispenser, settings []Setting) error {
	if d.NextArg() {
		return d.Errf("%q belongs on a line of its own, in a block", d.Val())
	}
	for d.NextBlock(0) {
		if err := parseSetting(d, settings, d.Val()); err != nil {
			return err
		}
	}
	return nil
}

func parseSetting(d *caddyfile.Dispenser, settings []Setting, name string) error {
	i := slices.IndexFunc(settings, func(s Setting) bool { return s.Name == name })
	if i < 0 {
		var names []string
		for _, s := range settings {
			names = append(names, s.Name)
		}
		return d.Errf("%q is not a setting here; these are: %s", name, strings.Join(names, ", "))
	}
	values := d.RemainingArgs()
	if err := settings[i].Set(values...); err != nil {
		return d.Errf("%s is %q, but %v", name, strings.Join(values, " "), err)
	}
	return nil
}
