package caddymodule

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"go.uber.org/zap"
)

// checkCaddyInternals returns an error if this build of Caddy lacks a private detail that the module depends on.
func checkCaddyInternals() error {
	for _, err := range []error{
		checkLoggerFields(reflect.TypeFor[caddyhttp.Server](), "logger", "accessLogger", "errorLogger"),
		checkLoggerFields(reflect.TypeFor[reverseproxy.Handler](), "logger"),
		checkGroupsKey(groupsKey),
	} {
		if err != nil {
			version, _ := caddy.Version()
			return fmt.Errorf("ccproxy cannot run in Caddy %s: %w; build with the Caddy version in ccproxy's go.mod", version, err)
		}
	}
	return nil
}

// checkLoggerFields verifies that redactLoggers finds the named fields of owner.
func checkLoggerFields(owner reflect.Type, names ...string) error {
	for _, name := range names {
		field, ok := owner.FieldByName(name)
		if !ok || len(field.Index) != 1 || field.Type != reflect.TypeFor[*zap.Logger]() {
			return fmt.Errorf("%s has no *zap.Logger field %q, so credentials would be logged", owner, name)
		}
	}
	return nil
}

// checkGroupsKey verifies that Caddy stores a request's used route groups under key.
func checkGroupsKey(key caddy.CtxKey) error {
	r := caddyhttp.PrepareRequest(&http.Request{URL: new(url.URL)}, caddy.NewReplacer(), nil, new(caddyhttp.Server))
	if _, ok := r.Context().Value(key).(map[string]struct{}); !ok {
		return fmt.Errorf("a request's context has no set %q, so hidden rounds would be routed wrongly", key)
	}
	return nil
}
