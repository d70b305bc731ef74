// Package cost_test is the cost benchmark. It plays workloads on the simulator under a virtual clock, so
// its figures follow from the providers' documented rules, and are the same on every machine.
package cost_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/rewrite"
)

// A setup is a client, and the proxy in front of it if there is one.
type setup struct {
	api     sim.API
	model   string
	markers sim.MarkerStyle
	// defers has the client withhold tools by itself.
	defers bool
	// read is the price of a cache read, if not 0.1.
	read float64

	proxy                    bool
	loading, tail, indexForm string
	keepWarm, prune, observe bool
	// noLong tells the proxy that there is no long lifetime to buy.
	noLong bool
}

// These models leave their reasoning unbound. On one that binds it, a baseline could not add tools at all.
var (
	unmarked   = setup{api: sim.Messages, model: "claude-opus-5"}
	marked     = setup{api: sim.Messages, model: unmarked.model, markers: sim.Marked}
	native     = setup{api: sim.Messages, model: unmarked.model, markers: sim.Marked, defers: true}
	claudeCode = setup{api: sim.Messages, model: unmarked.model, markers: sim.ClaudeCodeMarkers, defers: true}
	chat       = setup{api: sim.Chat, model: "gpt-5.5"}
	responses  = setup{api: sim.Responses, model: "gpt-6.1-sol"}
)

var providers = map[sim.API]string{
	sim.Messages: "anthropic", sim.Chat: "openai", sim.Responses: "openai", sim.Gemini: "gemini", sim.Converse: "bedrock",
}

// with returns the setup behind the proxy.
func (s setup) with(changes ...func(*setup)) setup {
	s.proxy = true
	for _, change := range changes {
		change(&s)
	}
	return s
}

type result struct {
	// cost is the bill in plain input tokens, and estimated the saving that the ledger estimates.
	cost, estimated float64
	// requests counts the requests that reached the provider.
	requests int
}

// A player is a synthetic workload or a recorded task set.
type player interface {
	fmt.Stringer
	play(ctx context.Context, template sim.Agent) error
}

type key struct {
	player
	setup
}

var results = map[key]result{}

func cost(t *testing.T, w player, s setup) float64 { return run(t, w, s).cost }

func run(t *testing.T, w player, s setup) result {
	t.Helper()
	r, known := results[key{w, s}]
	if known {
		return r
	}
	synthetic, _ := w.(workload)
	if synthetic.late && s == chat { // the provider refuses more than 128 tools
		return result{cost: math.NaN()}
	}
	read := s.read
	if read == 0 {
		read = 0.1
	}
	synctest.Test(t, func(t *testing.T) {
		provider := &sim.Provider{Latency: 2 * time.Second, BlockByBlock: synthetic.parallel > 1, LogLimit: -1}
		var handler http.Handler = provider
		if s.proxy {
			var mu sync.Mutex
			state := rewrite.NewState(rewrite.Shared{Store: journal.NewMemory(), Report: func(e *ledger.Entry) {
				mu.Lock()
				defer mu.Unlock()
				r.estimated += e.SavedUnits
			}})
			defer state.Close()
			proxy, err := rewrite.New(s.config(t, read, provider.BlockByBlock), state)
			if err != nil {
				t.Fatal(err)
			}
			defer proxy.Close()
			handler = proxy.Wrap(provider)
		}
		err := w.play(t.Context(), sim.Agent{API: s.api, Model: s.model, Client: sim.Client(handler), Markers: s.markers, Defers: s.defers})
		time.Sleep(3 * time.Hour) // for the renewals that nobody comes back for
		bill := provider.Bill()
		if err != nil || bill.Refusals+bill.Dropped > 0 {
			t.Fatalf("%s, %+v: %v; %d refusals, %d dropped", w, s, err, bill.Refusals, bill.Dropped)
		}
		r.cost = bill.Cost(read)
		r.requests = bill.Requests
	})
	results[key{w, s}] = r
	return r
}

// config returns the proxy's defaults with the setup's changes. It is told the benchmark's prices, as it
// would be a real model's.
func (s setup) config(t *testing.T, read float64, blockByBlock bool) rewrite.Config {
	c := rewrite.Defaults()
	set := map[string]any{"read": read, "input": 1, "output": 5, "runs_count_once": !blockByBlock}
	if s.noLong {
		set["long_minutes"] = 0
	}
	var err error
	c.Models, err = models.New(jsonspan.JSON([]any{map[string]any{"set": set}}))
	if err != nil {
		t.Fatal(err)
	}
	c.Provider = providers[s.api]
	c.Policy.IndexForm = s.indexForm
	if s.loading != "" {
		c.Loading = s.loading
	}
	if s.tail != "" {
		c.TailTTL = s.tail
	}
	c.KeepWarm, c.Prune, c.Observe = s.keepWarm, s.prune, s.observe
	return c
}
