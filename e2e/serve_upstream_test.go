package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

func TestServeAddsAMissingVersionPrefix(t *testing.T) {
	upstream := serveUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.RequestURI) }))
	for flags, expectedPaths := range map[string]map[string]string{
		" --provider anthropic --observe": {
			"/messages?beta=true": "/v1/messages?beta=true", "/messages/count_tokens": "/v1/messages/count_tokens",
			"/v1/messages": "/v1/messages", "/messagesx": "/messagesx", "/api/hello": "/api/hello",
		},
		"/llm --provider anthropic": {"/messages": "/llm/v1/messages", "/v1/messages": "/llm/v1/messages"},
		"/v1 --provider anthropic":  {"/messages": "/v1/messages"},
		" --provider openai":        {"/responses": "/v1/responses", "/chat/completions": "/v1/chat/completions", "/v1/models": "/v1/models"},
		"/llm --provider openai":    {"/chat/completions": "/llm/chat/completions"},
		" --provider openrouter":    {"/chat/completions": "/api/v1/chat/completions", "/v1/messages": "/api/v1/messages", "/api/v1/models": "/api/v1/models"},
		" --provider gemini":        {"/models/m:generateContent": "/v1beta/models/m:generateContent", "/chat/completions": "/v1beta/openai/chat/completions"},
		" --provider azure":         {"/responses": "/openai/v1/responses", "/openai/responses?api-version=1": "/openai/responses?api-version=1"},
		" --provider vertex":        {"/projects/p": "/v1/projects/p"},
		" --provider generic":       {"/messages": "/messages"},
	} {
		proxy := harness.Serve(t, strings.Fields("--upstream "+upstream+flags)...)
		for path, expected := range expectedPaths {
			if _, actual := fetch(t, "POST", proxy.URL+path, "{}"); actual != expected {
				t.Errorf("--upstream URL%s: %s went to %s, expected %s", flags, path, actual, expected)
			}
		}
	}
}

func TestLoadBalancerRetrySendsTheWholeBody(t *testing.T) {
	var resetCount atomic.Int64
	failing := serveUpstream(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.CopyN(io.Discard, r.Body, 5000)
		resetCount.Add(1)
		panic(http.ErrAbortHandler)
	}))
	for setting, expectedRequests := range map[string]int{"": 3, "observe": 2} {
		resetCount.Store(0)
		provider := &sim.Provider{}
		proxy := harness.Run(t, loopbackSite("", "ccproxy anthropic {\n"+setting+"\n}\nreverse_proxy "+failing+" "+serveUpstream(t, provider)+` {
			lb_policy round_robin
			lb_retries 2
			lb_retry_match method POST
		}`))
		searchTurn(t, serveAgent(proxy.URL), 40)
		onlyAppended(t, provider, expectedRequests)
		if resetCount.Load() == 0 {
			t.Errorf("%q: no request reached the failing upstream", setting)
		}
	}
}
