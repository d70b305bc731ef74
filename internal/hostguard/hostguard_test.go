package hostguard_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"example.com/ccproxy/internal/hostguard"
)

var guard = hostguard.Guard{Allowed: []string{"Proxy.Test:8787", "https://app.test/", "*.team.test"}, Hosts: []string{"site.test"}}

func checkRequest(t *testing.T, r *http.Request, expectServed bool) {
	t.Helper()
	w := httptest.NewRecorder()
	guard.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	isRefused := w.Code == http.StatusForbidden && strings.Contains(w.Body.String(), "--allow-host")
	if isRefused == expectServed {
		t.Errorf("%s with Host %q and %v: status %d, expected served=%t", r.Method, r.Host, r.Header, w.Code, expectServed)
	}
}

func TestHost(t *testing.T) {
	machine, _ := os.Hostname()
	for expectServed, hosts := range map[bool][]string{
		true: {
			"127.0.0.1:8787", "127.8.9.1", "[::1]:8787", "LOCALHOST:8787", "localhost.", "llm.localhost", "0.0.0.0:8787", machine,
			"host.docker.internal:8787", "host.containers.internal", "10.0.2.2:8787", "proxy.test", "app.test:1", "a.team.test", "site.test",
		},
		false: {
			"foreign.test:8787", "localhost.foreign.test", "127.0.0.1.foreign.test", "notlocalhost", "host.docker.internal.foreign.test",
			"203.0.113.7", "team.test", "xproxy.test", "bedrock-runtime.us-east-1.amazonaws.com",
		},
	} {
		for _, host := range hosts {
			r := httptest.NewRequest(http.MethodPost, "/", nil)
			r.Host = host
			checkRequest(t, r, expectServed)
		}
	}
}

func TestSigV4ExemptsOnlyAWSHosts(t *testing.T) {
	for host, expectServed := range map[string]bool{"bedrock-runtime.us-east-1.amazonaws.com": true, "foreign.test": false} {
		r := httptest.NewRequest(http.MethodPost, "http://"+host+"/", nil)
		r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=dummy")
		checkRequest(t, r, expectServed)
	}
}

func TestOrigin(t *testing.T) {
	for _, c := range []struct {
		method, origin, site, destination string
		expectServed                      bool
	}{
		{"POST", "", "", "", true},
		{"POST", "http://site.test:8787", "same-origin", "empty", true},
		{"POST", "http://localhost:3000", "cross-site", "empty", true},
		{"POST", "https://app.test", "cross-site", "empty", true},
		{"POST", "vscode-webview://1a2b", "cross-site", "empty", true},
		{"GET", "", "cross-site", "document", true},
		{"POST", "https://foreign.test", "cross-site", "empty", false},
		{"POST", "https://foreign.test", "", "", false},
		{"POST", "https://foreign.test", "cross-site", "document", false},
		{"POST", "http://wiki.internal", "cross-site", "empty", false},
		{"POST", "null", "cross-site", "empty", false},
		{"GET", "https://foreign.test", "", "websocket", false},
		{"GET", "", "cross-site", "image", false},
	} {
		r := httptest.NewRequest(c.method, "http://site.test:8787/", nil)
		r.Header = http.Header{"Origin": {c.origin}, "Sec-Fetch-Site": {c.site}, "Sec-Fetch-Dest": {c.destination}}
		checkRequest(t, r, c.expectServed)
	}
}

func TestIsValidPattern(t *testing.T) {
	for pattern, expected := range map[string]bool{"a.test": true, "*": true, "[fd00::1]:80": true, "http://a.test:1": true, "a.test/v1": false, "a b": false, ":80": false} {
		if actual := hostguard.IsValidPattern(pattern); actual != expected {
			t.Errorf("IsValidPattern(%q) = %t", pattern, actual)
		}
	}
}
