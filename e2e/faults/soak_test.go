package faults

import (
	"slices"
	"testing"
	"time"

	"example.com/ccproxy/e2e/harness"
)

// profile returns one of the runtime's profiles as text. That of the heap follows a collection.
func profile(t *testing.T, node *harness.Proxy, name string) string {
	return get(t, node.AdminURL()+"/debug/pprof/"+name+"?debug=1&gc=1")
}

func goroutines(t *testing.T, node *harness.Proxy) int {
	return numberAfter("goroutine profile: total ", profile(t, node, "goroutine"))
}

// hangUp closes the idle connections on both sides of the proxy, each of which has goroutines.
func (r *rig) hangUp() {
	r.drained()
	r.transport.CloseIdleConnections()
	r.upstream.CloseClientConnections()
}

func TestSoak(t *testing.T) {
	t.Parallel()
	const readings = 10
	agents := size(14, 100, 1000)
	lasts := time.Duration(size(2, 8, 300)) * time.Second
	// At full size the pace is a real agent's: a round streams for seconds, and so does a tool run.
	beat := time.Duration(size(2, 20, 500)) * time.Millisecond
	r := newRig(t, func(r *rig) { r.provider.Latency, r.provider.Gap = 2*beat, beat })
	node := r.node().Run(r.caddyfile("", ""))
	before := goroutines(t, node)

	stop := r.load(agents, 12*beat)
	var heap []int
	for start := time.Now(); len(heap) < readings && !t.Failed(); {
		time.Sleep(time.Until(start.Add(lasts / readings * time.Duration(len(heap)+1))))
		heap = append(heap, numberAfter("# HeapAlloc = ", profile(t, node, "heap"))/megabyte)
		t.Logf("%3.0f s: %d streams open, %d responses, %d goroutines, %d MB live, %d MB resident", time.Since(start).Seconds(),
			r.open.Load(), r.steps.Load(), goroutines(t, node), heap[len(heap)-1], resident(t, node, "VmRSS"))
	}
	if stop(); t.Failed() {
		return
	}
	// A short run ends before it has settled.
	if middle, end := slices.Max(heap[3:6]), slices.Max(heap[7:]); long && end > middle+middle/5 {
		t.Errorf("the live heap grew from %d MB to %d MB", middle, end)
	}

	after := 0
	defer func() {
		if t.Logf("%d goroutines before, %d after", before, after); t.Failed() {
			t.Log(profile(t, node, "goroutine"))
		}
	}()
	harness.Eventually(t, "the goroutines have ended", func() bool {
		r.hangUp()
		after = goroutines(t, node)
		return after <= before+5 // the log's file and the stores start a few at their first use
	})
}
