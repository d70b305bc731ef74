package caddymodule

import (
	"context"
	"net/http"
	"strings"
)

type keptKey struct{}

// KeepHeaders wraps a Caddy server so that request headers with "_" or "." in their name reach the
// provider. Caddy drops them to protect CGI backends, and its list of exceptions will not do: allowing
// session_id drops session-id, and clients send both.
func KeepHeaders(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kept := http.Header(nil)
		for name, values := range r.Header {
			if strings.ContainsAny(name, "_.") {
				if kept == nil {
					kept = http.Header{}
				}
				kept[name] = values
			}
		}
		if kept != nil {
			r = r.WithContext(context.WithValue(r.Context(), keptKey{}, kept))
		}
		server.ServeHTTP(w, r)
	})
}
