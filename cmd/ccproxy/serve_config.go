package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig"

	"example.com/ccproxy/caddymodule"
)

// A route sends the paths under a prefix to an upstream.
type route struct {
	prefix   string
	upstream *url.URL
	// provider is empty to go by the upstream's host.
	provider string
	// basePath and replacedProvider are set if wrap has replaced a base URL by --upstream: the path that
	// the client then puts before its own, and the provider that the base URL named, if known.
	basePath, replacedProvider string
}

type object = map[string]any

const serverName = "ccproxy"

// caddyConfig returns Caddy's configuration for the routes. It has no listener, no admin port and no
// autosave, and writes nothing to Caddy's data directory.
func (o *options) caddyConfig(routes []route, logWriter object, logLevel string) []byte {
	all := []object{
		{
			"match": []object{{
				"path":      []string{caddymodule.DashboardPath + "metrics"},
				"host":      []string{"localhost", "127.0.0.1", "::1"},
				"remote_ip": object{"ranges": []string{"127.0.0.0/8", "::1"}},
			}},
			"handle": []object{{"handler": "metrics"}},
		},
		{"handle": []object{{"handler": "ccproxy_dashboard"}}},
	}
	var prefixes []string
	for _, r := range routes {
		all = append(all, o.caddyRoutes(r)...)
		prefixes = append(prefixes, r.prefix)
	}
	all = append(all, object{"handle": []object{notFound(prefixes)}})
	log := object{"writer": logWriter, "level": logLevel, "exclude": []string{"admin"}}
	return caddyconfig.JSON(object{
		"admin":   object{"disabled": true, "config": object{"persist": false}},
		"logging": object{"sink": object{"writer": logWriter}, "logs": object{"default": log}},
		"apps": object{
			"ccproxy": &o.app,
			"tls":     object{"disable_storage_clean": true},
			"http": object{"servers": object{serverName: object{
				"automatic_https": object{"disable": true},
				"routes":          all,
			}}},
		},
	}, nil)
}

func (o *options) caddyRoutes(r route) []object {
	var handlers []any
	if base := strings.TrimRight(r.upstream.EscapedPath(), "/"); base != "" || r.prefix != "" {
		// Unlike strip_path_prefix, this leaves the rest of the path exactly as it was written.
		swap := object{"find": "^" + regexp.QuoteMeta(r.prefix) + "(/|$)", "replace": strings.ReplaceAll(base, "$", "$$") + "/"}
		handlers = append(handlers, object{"handler": "rewrite", "path_regexp": []object{swap}})
	}
	if operations := r.listVersionRewrites(); operations != nil {
		handlers = append(handlers, object{"handler": "rewrite", "path_regexp": operations})
	}
	handler := o.handler
	handler.Provider = r.provider
	handlers = append(handlers, caddyconfig.JSONModuleObject(&handler, "handler", "ccproxy", nil))

	var steps []object
	if !handler.Resign {
		// A SigV4 signature covers the Host that the client sent.
		steps = append(steps, object{
			"match":  []object{{"header": object{"Authorization": []string{"AWS4-*"}}}},
			"handle": []object{reverseProxy(r.upstream, "{http.request.hostport}")},
		})
	}
	steps = append(steps, object{"handle": []object{reverseProxy(r.upstream, r.upstream.Host)}})
	if r.prefix == "" { // Caddy compiles a subroute anew for each request
		return append([]object{{"handle": handlers}}, steps...)
	}
	return []object{{
		"match":  []object{{"path_regexp": object{"pattern": "^" + regexp.QuoteMeta(r.prefix) + "(/|$)"}}},
		"handle": append(handlers, object{"handler": "subroute", "routes": steps}),
	}}
}

// reverseProxy adds no header of its own to a request.
func reverseProxy(upstream *url.URL, host string) object {
	transport := object{
		"protocol": "http", "compression": false, "dial_timeout": "30s",
		"keep_alive": object{"max_idle_conns_per_host": 256},
	}
	if upstream.Scheme == "https" {
		transport["tls"] = object{}
	}
	return object{
		"handler":   "reverse_proxy",
		"upstreams": []object{{"dial": dialAddress(upstream)}},
		"transport": transport,
		"headers": object{"request": object{
			"set":    http.Header{"Host": {host}},
			"delete": []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Via"},
		}},
	}
}

// notFound answers in a shape that the SDKs of all providers read.
func notFound(prefixes []string) object {
	message := fmt.Sprintf("ccproxy has no upstream for this path: begin it with one of %s, or start ccproxy with --upstream URL", strings.Join(prefixes, ", "))
	body, _ := json.Marshal(object{"type": "error", "error": object{"type": "not_found_error", "message": message}})
	return object{
		"handler": "static_response", "status_code": http.StatusNotFound,
		"headers": http.Header{"Content-Type": {"application/json"}}, "body": string(body),
	}
}
