package rewrite_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/ccproxy/internal/sim"
)

// lastingCache has the provider keep its entries for longer than the proxy knows.
func lastingCache(r *rig) {
	start := time.Now()
	r.provider.Now = func() time.Time { return start.Add(time.Since(start) / 1000) }
	r.agent.ResultTokens = [2]int{2000, 3000}
}

func TestCacheThatOutlastsItsLifetimeIsNoSaving(t *testing.T) {
	for name, steps := range map[string]int{"the same conversation": 6, "a new conversation": 0} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, sim.Chat, true, lastingCache, func(r *rig) { r.agent.Model, r.agent.System = "gpt-5.4", sim.Prose(5000, 1) })
			agent := r.agent.Fork()
			if r.must(r.agent.Run(t.Context(), reads(steps))); steps > 0 {
				agent = r.agent
			}
			time.Sleep(20 * time.Minute)
			r.must(agent.Say(t.Context(), "Go on."))
			if e := r.lastEntry(); e.Usage.Read == 0 || e.Estimate.Read < e.Usage.Read {
				t.Errorf("%s: the bill is %+v, and the estimate %+v", name, e.Usage, e.Estimate)
			}
		})
	}
}
