package rewrite_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/rewrite"
)

var (
	// tools is the catalog of most tests. Those from sim.Builtins on are withheld.
	tools = sim.Catalog(60, 1)

	modelData, _ = models.New(nil)

	providers = map[sim.API]string{
		sim.Messages: "anthropic", sim.Vertex: "vertex", sim.Bedrock: "bedrock", sim.Converse: "bedrock",
		sim.Chat: "openai", sim.Responses: "openai", sim.Azure: "azure", sim.OpenRouter: "openrouter",
		sim.Gemini: "gemini", sim.DeepSeek: "generic", sim.Local: "generic",
	}
)

// reporter is what a rig needs of testing.T and rapid.T.
type reporter interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// A rig is an agent, a proxy and a provider in one process.
type rig struct {
	t        reporter
	provider *sim.Provider
	agent    *sim.Agent
	// upstream, config and shared take effect at the next restart.
	upstream http.Handler
	config   rewrite.Config
	shared   rewrite.Shared

	mu      sync.Mutex
	state   *rewrite.State
	proxy   *rewrite.Proxy
	entries []*ledger.Entry
}

func newRig(t reporter, api sim.API, stream bool, changes ...func(*rig)) *rig {
	r := &rig{t: t, provider: &sim.Provider{}, config: rewrite.Defaults()}
	r.upstream, r.config.Provider, r.config.Models = r.provider, providers[api], modelData
	r.shared = rewrite.Shared{Store: journal.NewMemory(), Report: func(e *ledger.Entry) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.entries = append(r.entries, e)
	}}
	r.agent = &sim.Agent{API: api, Client: sim.Client(r), Tools: tools, System: sim.Prose(1200, 1), Stream: stream}
	for _, change := range changes {
		change(r)
	}
	r.restart()
	t.Cleanup(r.stop)
	return r
}

func (r *rig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	proxy := r.proxy
	r.mu.Unlock()
	proxy.Wrap(r.upstream).ServeHTTP(w, req)
}

func (r *rig) stop() {
	if r.proxy != nil {
		r.proxy.Close()
		r.state.Close()
	}
}

// restart replaces the proxy with one that has only the store in common with it.
func (r *rig) restart() {
	r.stop()
	state := rewrite.NewState(r.shared)
	proxy, err := rewrite.New(r.config, state)
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state, r.proxy = state, proxy
}

func (r *rig) lastEntry() *ledger.Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entries[len(r.entries)-1]
}

func (r *rig) lastRequest() *sim.Request {
	log := r.provider.Requests()
	return log[len(log)-1]
}

func (r *rig) lastReply() *sim.Reply { return r.agent.Replies[len(r.agent.Replies)-1] }

// must fails on an error, with the last request that went upstream.
func (r *rig) must(_ any, err error) {
	r.t.Helper()
	if err != nil && len(r.provider.Requests()) == 0 {
		r.t.Fatalf("%v", err)
	} else if err != nil {
		body := r.lastRequest().Body
		r.t.Fatalf("%v\nthe last request upstream ends:\n%s", err, body[max(0, len(body)-3000):])
	}
}

// wantCalls fails unless the agent ran these tools, in order, with arguments that they accept.
func (r *rig) wantCalls(want ...sim.Tool) {
	r.t.Helper()
	if !slices.EqualFunc(r.agent.Calls, want, func(c sim.Received, t sim.Tool) bool { return c.Tool == t.Name && t.Accepts(c.Args) }) {
		r.t.Fatalf("the agent ran %+v, want %d calls; the last reply said %q", r.agent.Calls, len(want), r.lastReply().Text)
	}
}

func (r *rig) wantRequests(n int) {
	r.t.Helper()
	if got := r.provider.Bill().Requests; got != n {
		r.t.Fatalf("upstream got %d requests, want %d", got, n)
	}
}

// wantUnharmed fails if the provider refused a request or dropped reasoning.
func (r *rig) wantUnharmed() {
	r.t.Helper()
	for _, req := range r.provider.Requests() {
		if req.Refusal != "" || len(req.Dropped) > 0 {
			r.t.Fatalf("request %d: refusal %q, dropped %v\n%s", req.N, req.Refusal, req.Dropped, req.Body[max(0, len(req.Body)-3000):])
		}
	}
}

// wantAppendOnly fails unless each prompt upstream starts with the one before.
func (r *rig) wantAppendOnly() {
	r.t.Helper()
	r.wantUnharmed()
	log := slices.DeleteFunc(r.provider.Requests(), func(req *sim.Request) bool { return req.Status != http.StatusOK })
	for i := 1; i < len(log); i++ {
		if err := log[i].Extends(log[i-1]); err != nil {
			r.t.Fatalf("request %d: %v", log[i].N, err)
		}
	}
}

// everywhere runs a test on every API, streaming and not.
func everywhere(t *testing.T, test func(*testing.T, *rig), changes ...func(*rig)) {
	for _, api := range testsize.SampleUnlessCI(t, sim.APIs, 3) {
		for mode, stream := range map[string]bool{"stream": true, "whole": false} {
			t.Run(string(api)+"/"+mode, func(t *testing.T) { test(t, newRig(t, api, stream, changes...)) })
		}
	}
}

func calls(list ...sim.Call) sim.Step { return sim.Step{Text: "Working on it.", Calls: list} }

// searchThenDirect is a script that reaches tools[20] by a search, then tools[40] directly, then tools[0].
var searchThenDirect = sim.Script{calls(tools[20].Call(sim.BySearch)), calls(tools[40].Call(sim.Direct)), calls(tools[0].Call(sim.Direct))}

// describeDifference shows two unequal texts around the first byte at which they differ.
func describeDifference(expected, actual string) string {
	offset := 0
	for offset < min(len(expected), len(actual)) && expected[offset] == actual[offset] {
		offset++
	}
	start := max(0, offset-200)
	return fmt.Sprintf("differs at byte %d:\nexpected %.600s\nactual   %.600s", offset, expected[start:], actual[start:])
}
