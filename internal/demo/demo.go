// Package demo plays a scripted agent on the simulator, once directly and once through the proxy.
package demo

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/terminal"
	"example.com/ccproxy/rewrite"
)

// model does not bind its reasoning, so the agent may change its tools and system prompt without the proxy too.
const model = "claude-sonnet-5"

// pace is the simulated time between two requests. No cache entry expires in it.
const pace = 36 * time.Second

// A Row is the simulator's two bills for one scene.
type Row struct {
	Scene           string
	Direct, Proxied sim.Bill
}

// A Result compares the two runs.
type Result struct {
	Rows    []Row
	profile *models.Profile
}

// Run plays every scene, and returns the proxy's entries too. Their times are simulated, and end now.
func Run(ctx context.Context) (*Result, []*ledger.Entry, error) {
	table, err := models.New(nil)
	if err != nil {
		return nil, nil, err
	}
	config := rewrite.Defaults()
	config.Provider, config.Upstream, config.Models = "anthropic", "simulator", table
	result := &Result{profile: table.Profile(config.Provider, "messages", model)}
	var entries []*ledger.Entry
	for i := range scenes {
		row, more, err := compare(ctx, &scenes[i], config)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", scenes[i].name, err)
		}
		result.Rows, entries = append(result.Rows, row), append(entries, more...)
	}
	now := time.Now()
	for i, e := range entries {
		e.Time = now.Add(time.Duration(i+1-len(entries)) * pace)
	}
	return result, entries, nil
}

// compare plays a scene on two providers with cold caches.
func compare(ctx context.Context, s *scene, config rewrite.Config) (Row, []*ledger.Entry, error) {
	var (
		mu      sync.Mutex
		entries []*ledger.Entry
	)
	state := rewrite.NewState(rewrite.Shared{Store: journal.NewMemory(), Report: func(e *ledger.Entry) {
		mu.Lock()
		defer mu.Unlock()
		entries = append(entries, new(*e))
	}})
	defer state.Close()
	proxy, err := rewrite.New(config, state)
	if err != nil {
		return Row{}, nil, err
	}
	defer proxy.Close()

	direct, proxied := &sim.Provider{Latency: s.latency, LogLimit: -1}, &sim.Provider{Latency: s.latency, LogLimit: -1}
	want, directErr := s.playOn(ctx, direct)
	got, err := s.playOn(ctx, proxy.Wrap(proxied))
	if err = cmp.Or(directErr, err); err == nil && got != want {
		err = fmt.Errorf("the agent ran %d calls through the proxy, but %d directly", got, want)
	}
	return Row{s.name, direct.Bill(), proxied.Bill()}, entries, err
}

// playOn returns how many calls the agents ran.
func (s *scene) playOn(ctx context.Context, h http.Handler) (int64, error) {
	var calls atomic.Int64
	err := s.play(ctx, func(seed uint64) *sim.Agent {
		var n uint64
		return &sim.Agent{
			API: sim.Messages, Model: model, Client: sim.Client(h), Tools: catalog(), System: sim.Prose(3000, 1), Stream: true, Markers: sim.Marked,
			Execute: func(sim.Received) string {
				calls.Add(1)
				n++
				return sim.Prose(100+int((seed+n)*389%1000), seed<<16+n)
			},
		}
	})
	return calls.Load(), err
}

// Describe adds the comparison to a page.
func (r *Result) Describe(p *terminal.Page) {
	p.Paragraph("", fmt.Sprintf("SIMULATED: no provider was called. A scripted agent with %d tools, which sets cache markers of its own, "+
		"did the same work twice on a simulator of the Messages API, at the prices of %s.", len(catalog()), model))
	p.Row()
	p.Row("", "Prompt tokens", "", "Cost", "", "")
	p.Row("", "direct", "ccproxy", "direct", "ccproxy", "saved")
	total := Row{Scene: "Total"}
	for _, row := range r.Rows {
		r.describeRow(p, row)
		total.Direct.Add(row.Direct.Usage)
		total.Proxied.Add(row.Proxied.Usage)
	}
	r.describeRow(p, total)
}

func (r *Result) describeRow(p *terminal.Page, row Row) {
	price := func(b sim.Bill) float64 { return b.Cost(r.profile.Read) * r.profile.Input / 1e6 }
	direct, proxied := price(row.Direct), price(row.Proxied)
	p.Row(row.Scene, terminal.Count(row.Direct.Prompt()), terminal.Count(row.Proxied.Prompt()),
		fmt.Sprintf("$%.3f", direct), fmt.Sprintf("$%.3f", proxied), terminal.Percent(new(1-proxied/direct)))
}
