package faults

import (
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

// killAtRandom kills and starts the nodes in turn, each time at a random moment after some progress.
func (r *rig) killAtRandom(kills int) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range kills {
		r.progress(1 + random.IntN(12))
		time.Sleep(time.Duration(random.IntN(50_000)) * time.Microsecond)
		r.nodes[i%len(r.nodes)].Restart()
	}
	r.progress(20)
	if r.retried.Load() == 0 {
		r.t.Error("no kill met a request")
	}
	r.t.Logf("%d kills", kills)
}

func TestRandomKillsLoseNoTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.retries = true })
	r.serve()
	stop := r.load(14, 0)
	r.killAtRandom(size(3, 15, 200))
	stop()
}

func TestTwoProcessesShareAStateDirectory(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, second := r.serve(), r.node()
	second.StateDir = first.StateDir
	second.Serve(r.flags()...)
	stop := r.load(7, 0)
	r.progress(size(30, 100, 1000))
	stop()

	r.retries = true
	stop = r.load(7, 0)
	r.killAtRandom(size(2, 4, 40))
	stop()
}

// A reload closes idle connections, and a request may be on its way into one. No other may fail.
func TestReloadsUnderLoadFailNoTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.provider.Gap, r.redials = 10*time.Millisecond, true })
	node := r.node().Run(r.caddyfile("debug", ""))
	stop := r.load(14, 0)
	settings := []string{"loading bridge", "resident *issue*", "search_limit 2", ""}
	for i := range size(2, 8, 100) {
		r.progress(10)
		node.Reload(r.caddyfile("debug", settings[i%len(settings)]))
	}
	r.progress(20)
	stop()
}

func TestDrainKeepsRunningConversations(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	node := r.serve()
	running := r.conversations()
	node.Stop()
	node.Serve(r.flags("--resident", "*")...)
	turns(running)
	for _, c := range running {
		c.wantDeferral("withheld=")
	}
	for _, c := range r.conversations() {
		c.wantDeferral("off;")
		c.URL, c.Client = r.upstream.URL, r.upstream.Client()
		c.turn()
	}
}

// fleet starts three nodes on one Redis.
func (r *rig) fleet(flags ...string) {
	store := startRedis(r.t)
	for range 3 {
		r.serve(append(flags, "--store", store.URL())...)
	}
}

func TestFleetOutlivesANode(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.retries = true })
	r.fleet()
	stop, half := r.load(14, 0), size(30, 100, 1000)
	r.progress(half)
	if n := r.retried.Load(); n > 0 {
		t.Errorf("%d requests failed before the kill", n)
	}
	r.nodes[1].Kill()
	r.progress(half)
	r.nodes[1].Start()
	r.progress(half / 2)
	stop()
}

func TestSiblingsOverAFleetWriteTheirPrefixOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.provider.Latency, r.provider.LogLimit = time.Second, 0 })
	r.fleet("--provider", "anthropic", "--sibling-wait", "1m")
	var group sync.WaitGroup
	for range 8 {
		c := r.converse(sim.Messages)
		c.begin(sim.Step{Text: finished})
		group.Go(func() { c.finish(sim.Step{}) })
	}
	group.Wait()
	writers, readers := 0, 0
	for _, req := range r.provider.Requests() {
		if req.Usage.Written() > 1500 {
			writers++
		} else if req.Usage.Read > 1500 {
			readers++
		}
	}
	if writers != 1 || readers != 7 {
		t.Errorf("%d siblings wrote the prefix and %d read it, want 1 and 7", writers, readers)
	}
}

// logged waits until a node has printed some text so many times.
func logged(t *testing.T, node *harness.Proxy, text string, times int) {
	t.Helper()
	harness.Eventually(t, "the log says "+text, func() bool { return strings.Count(node.Logs(), text) >= times })
}
