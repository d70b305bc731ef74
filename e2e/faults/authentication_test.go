package faults

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

func TestDocumentedAuthenticationKeepsStrangersOut(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "operations.md"))
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, func(r *rig) { r.provider.LogLimit = 0 })
	_, caddyfile, _ := strings.Cut(string(page), "```caddyfile")
	caddyfile, _, _ = strings.Cut(caddyfile, "```")
	caddyfile = strings.NewReplacer(
		"llm.example.com {", "http://:{$PORT} {\nbind 127.0.0.1\nlog\nccproxy_dashboard",
		"https://api.anthropic.com", r.upstream.URL,
	).Replace(caddyfile)
	if !strings.Contains(caddyfile, "{$PORT}") || !strings.Contains(caddyfile, r.upstream.URL) {
		t.Fatalf("the example cannot be moved to loopback: %s", caddyfile)
	}
	node := r.node()
	node.Env = []string{"PROXY_TOKEN=" + planted}
	node.Run(caddyfile)

	c := r.converse(sim.Messages)
	c.Tell("Hello.")
	for _, token := range []string{"", "wrong", "*"} {
		c.Header.Set("X-Proxy-Token", token)
		if _, err := c.step(); status(err) != http.StatusUnauthorized {
			t.Errorf("with the token %q: %v, want a 401", token, err)
		}
	}
	c.Header.Set("X-Proxy-Token", planted)
	c.turn()
	c.wantDeferral("withheld=")
	for _, req := range r.provider.Requests() {
		if req.Header.Get("X-Proxy-Token") != "" {
			t.Error("the token went upstream")
		}
	}

	node.Env = nil
	if out, err := node.Try("adapt", "--config", "Caddyfile"); err == nil {
		t.Errorf("without a token the Caddyfile loads: %s", out)
	}
}
