// Package hostguard keeps web pages from using a loopback listener. A page can reach one by resolving its
// own name to 127.0.0.1 (DNS rebinding), which the Host header shows, or by a cross-site request, which
// the Origin and Sec-Fetch-Site headers show.
package hostguard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Guard decides which requests a loopback listener serves. Its patterns are host names in which * matches
// any text. The zero Guard serves local clients only.
type Guard struct {
	// Allowed holds the user's patterns, which apply to Host and Origin. An entry may have a scheme and a
	// port, and both are ignored.
	Allowed []string
	// Hosts holds patterns that apply to Host only, such as the names of a site.
	Hosts []string
}

var (
	loopbackNames = []string{"localhost", "*.localhost", "localhost.localdomain"}
	// awsNames are the endpoints that a SigV4 client signs for, and therefore sends as Host.
	awsNames = []string{"*.amazonaws.com", "*.amazonaws.com.cn", "*.api.aws"}

	// getMachineNames returns the other names of this machine. Public DNS cannot serve .internal, which
	// container runtimes use for their host.
	getMachineNames = sync.OnceValue(func() []string {
		name, _ := os.Hostname()
		return []string{"*.internal", name, name + ".local"}
	})

	validPattern = regexp.MustCompile(`^[a-z0-9*._:-]+$`)
)

// IsValidPattern reports whether pattern can be an entry of Guard.Allowed.
func IsValidPattern(pattern string) bool { return validPattern.MatchString(parseHostname(pattern)) }

// Refuse answers 403 and returns true if r has a foreign Host or is a browser's cross-site request.
func (g Guard) Refuse(w http.ResponseWriter, r *http.Request) bool {
	var cause, hostname string
	switch origin := r.Header.Get("Origin"); {
	case !g.isHostAllowed(r):
		cause = fmt.Sprintf("the Host %q", r.Host)
		hostname = parseHostname(r.Host)
	case !IsCrossSite(r), origin != "" && matchesAny(g.Allowed, parseHostname(origin)):
		return false
	case origin == "":
		cause = "a cross-site request without an Origin"
		hostname = "HOST"
	default:
		cause = fmt.Sprintf("a cross-site request from %q", origin)
		hostname = parseHostname(origin)
	}
	message := fmt.Sprintf("ccproxy listens on loopback, and refuses %s. To serve a Host or Origin that you trust, "+
		"add --allow-host %s (in a Caddyfile, allow_host).", cause, hostname)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusForbidden)
	// The SDKs of all providers read this shape.
	body := map[string]any{"type": "error", "error": map[string]string{"type": "permission_error", "message": message}}
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
	return true
}

// Wrap returns a handler that passes next the requests that g does not refuse.
func (g Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.Refuse(w, r) {
			next.ServeHTTP(w, r)
		}
	})
}

func (g Guard) isHostAllowed(r *http.Request) bool {
	// Over TLS, a browser has already checked the name against the certificate.
	if r.TLS != nil || r.Host == "" {
		return true
	}
	hostname := parseHostname(r.Host)
	if ip, err := netip.ParseAddr(hostname); err == nil && (ip.IsPrivate() || ip.IsUnspecified()) {
		return true // a container's gateway address, which involves no DNS
	}
	if strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-") && matchesAny(awsNames, hostname) {
		return true
	}
	return IsLoopback(hostname) || matchesAny(getMachineNames(), hostname) || matchesAny(g.Hosts, hostname) || matchesAny(g.Allowed, hostname)
}

// IsCrossSite reports whether a web page on another machine's site made r. Following a link does not count.
func IsCrossSite(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin == "" {
		isLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
		return r.Header.Get("Sec-Fetch-Site") == "cross-site" && !isLink
	}
	u, err := url.Parse(origin)
	if err != nil || u.Scheme == "" {
		return true // "null", as from a sandboxed frame
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return false // an installed application, such as vscode-webview://
	}
	return !IsLoopback(parseHostname(u.Host)) && !strings.EqualFold(u.Host, r.Host)
}

// IsLoopback reports whether hostname is a loopback address, or a name that is reserved for one.
func IsLoopback(hostname string) bool {
	ip, err := netip.ParseAddr(hostname)
	return err == nil && ip.IsLoopback() || matchesAny(loopbackNames, strings.ToLower(hostname))
}

func matchesAny(patterns []string, hostname string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(parseHostname(pattern), hostname) // a malformed pattern matches nothing
		return matched
	})
}

// parseHostname returns the lowercase host name in a HOST, HOST:PORT or origin.
func parseHostname(text string) string {
	if _, authority, ok := strings.Cut(text, "://"); ok {
		text = strings.TrimSuffix(authority, "/")
	}
	if isBareIPv6 := strings.Count(text, ":") > 1 && !strings.HasPrefix(text, "["); !isBareIPv6 {
		text = (&url.URL{Host: text}).Hostname()
	}
	return strings.TrimSuffix(strings.ToLower(text), ".")
}
