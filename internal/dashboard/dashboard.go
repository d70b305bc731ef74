// Package dashboard serves the page that shows a ledger, to the local machine only.
package dashboard

import (
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"example.com/ccproxy/internal/hostguard"
	"example.com/ccproxy/internal/ledger"
)

// Path is where the dashboard is served.
const Path = "/_ccproxy/"

//go:embed assets
var embedded embed.FS

// headers go with every response. Under Trusted Types the browser refuses to parse any string as HTML.
var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

// New returns the handler for Path and all below it.
func New(l *ledger.Ledger) http.Handler { return handler(l, false) }

// NewSimulated is New for a ledger of simulated requests. Every page says so.
func NewSimulated(l *ledger.Ledger) http.Handler { return handler(l, true) }

func handler(l *ledger.Ledger, simulated bool) http.Handler {
	mux := http.NewServeMux()
	for name, answer := range map[string]endpoint{
		"about": func(url.Values) (any, error) {
			return map[string]any{"simulated": simulated, "causes": ledger.Causes, "stand_downs": ledger.StandDowns}, nil
		},
		// The page polls this. A stream would hold up Caddy's shutdown, and miss other processes' requests.
		"revision":     func(url.Values) (any, error) { return l.Revision() },
		"overview":     func(q url.Values) (any, error) { return l.Overview(q.Get("range"), time.Now()) },
		"conversation": func(q url.Values) (any, error) { return l.Conversation(q.Get("id")) },
		"conversations": func(q url.Values) (any, error) {
			older, _ := strconv.ParseInt(q.Get("older"), 10, 64) // anything else is the first page
			return l.Conversations(older)
		},
	} {
		mux.Handle("GET "+Path+"api/"+name, answer)
	}
	assets, _ := fs.Sub(embedded, "assets") // the name is valid
	mux.Handle("GET "+Path, http.StripPrefix(Path, http.FileServerFS(assets)))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		if !local(r) {
			http.Error(w, "The ccproxy dashboard answers only its own machine, at localhost or 127.0.0.1. From elsewhere, use an SSH tunnel.", http.StatusForbidden)
			return
		}
		if hostguard.IsCrossSite(r) {
			http.Error(w, "The ccproxy dashboard does not answer requests from a web page on another site.", http.StatusForbidden)
			return
		}
		if path.Ext(r.URL.Path) == ".js" {
			// A module needs this type, and the system's table may give another.
			w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
		}
		mux.ServeHTTP(w, r)
	})
}

// local checks the Host as well as the client, since a web page can point its own name at 127.0.0.1.
// A request that another proxy forwarded comes from loopback, whoever sent it.
func local(r *http.Request) bool {
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !client.Addr().IsLoopback() || r.Header.Get("Forwarded")+r.Header.Get("X-Forwarded-For")+r.Header.Get("X-Real-Ip") != "" {
		return false
	}
	name := (&url.URL{Host: r.Host}).Hostname()
	host, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && host.IsLoopback()
}

// An endpoint answers a query with JSON.
type endpoint func(url.Values) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, err := e(r.URL.Query())
	switch {
	case errors.Is(err, ledger.ErrNoConversation):
		http.Error(w, "The ledger has no such conversation. Old ones are dropped to keep it small.", http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // the client has left
	}
}
