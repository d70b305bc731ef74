package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

// A renewal goes down Caddy's handler chain after the client's request has ended.
func TestKeepWarmRenewsThroughCaddy(t *testing.T) {
	testsize.SkipUnlessFull(t, "waits 30 seconds for an entry to near its end")
	const rule = `[{"set": {"short_minutes": 1}}]`
	providers := [...]*sim.Provider{{}, {}}
	served, routed := harness.New(t), harness.New(t)
	served.Serve("--upstream", serveUpstream(t, providers[0]), "--provider", "anthropic", "--keep-warm", "--models", served.WriteFile("models.json", rule))
	routed.Run(loopbackSite("models "+routed.WriteFile("models.json", rule), fmt.Sprintf(
		"handle_path /claude/* {\nroute {\nccproxy {\nprovider anthropic\nkeep_warm\n}\nhandle {\nreverse_proxy %s {\nheader_up X-Route {http.request.orig_uri.path}\n}\n}\n}\n}",
		serveUpstream(t, providers[1]))))
	for _, url := range []string{served.URL, routed.URL + "/claude"} {
		agent := serveAgent(url)
		agent.ResultTokens = [2]int{4000, 5000}
		searchTurn(t, agent, 41)
	}
	for i, proxy := range []*harness.Proxy{served, routed} {
		harness.Eventually(t, "the entry is renewed", func() bool {
			return slices.ContainsFunc(providers[i].Requests(), func(r *sim.Request) bool { return r.Prewarm })
		})
		onlyAppended(t, providers[i], 4)
		last, renewal := providers[i].Requests()[2], providers[i].Requests()[3]
		if u := renewal.Usage; u.Read < 4000 || u.Written() > 0 || renewal.URL != last.URL || renewal.Header.Get("X-Route") != last.Header.Get("X-Route") {
			t.Errorf("the renewal went to %s by %q, and was billed %+v", renewal.URL, renewal.Header.Get("X-Route"), u)
		}
		if proxy.Stop(); strings.Contains(proxy.Logs(), "keep-warm failed") {
			t.Error("a renewal panicked")
		}
	}
}
