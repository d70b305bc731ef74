package e2e

import (
	"net/http"
	"strings"
	"testing"

	"example.com/ccproxy/e2e/harness"
)

// checkGuard sends each pair of a header name and value, and checks whether the proxy refuses it.
func checkGuard(t *testing.T, url string, expectServed map[[2]string]bool) {
	t.Helper()
	for header, expected := range expectServed {
		response, body := fetch(t, "POST", url, "{}", header[0], header[1])
		isServed := body == "upstream"
		isRefused := response.StatusCode == http.StatusForbidden && strings.Contains(body, "--allow-host")
		if isServed != expected || isRefused == expected {
			t.Errorf("%s with %v: status %d, %q; expected served=%t", url, header, response.StatusCode, body, expected)
		}
	}
}

func startTextUpstream(t *testing.T) string {
	return serveUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("upstream")) }))
}

var guardCases = map[[2]string]bool{
	{"Host", "localhost"}:              true,
	{"Host", "host.docker.internal"}:   true,
	{"Host", "allowed.test"}:           true,
	{"Origin", "https://app.test"}:     true,
	{"Host", "foreign.test"}:           false,
	{"Origin", "https://foreign.test"}: false,
}

func TestServeGuardsItsLoopbackListener(t *testing.T) {
	proxy := harness.Serve(t, "--upstream", startTextUpstream(t), "--allow-host", "allowed.test", "--allow-host", "https://app.test")
	checkGuard(t, proxy.URL+"/v1/messages", guardCases)
	checkGuard(t, proxy.URL+"/api/delete", guardCases)
	checkGuard(t, proxy.URL+"/_ccproxy/metrics", map[[2]string]bool{{"Origin", "https://foreign.test"}: false})
}

func TestCaddyfileGuardsItsLoopbackListener(t *testing.T) {
	settings := " {\nallow_host allowed.test app.test\n}\nreverse_proxy " + startTextUpstream(t) + "\n}\n"
	proxy := harness.Run(t, loopbackSite("", "handle /mcp {\nccproxy_mcp"+settings+"handle {\nccproxy"+settings)+
		"http://site.test:{$PORT} {\nbind 127.0.0.1\nccproxy"+settings)
	checkGuard(t, proxy.URL+"/v1/messages", guardCases)
	checkGuard(t, proxy.URL+"/mcp", guardCases)
	checkGuard(t, proxy.URL+"/v1/messages", map[[2]string]bool{{"Host", "site.test"}: true})
}
