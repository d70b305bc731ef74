package rewrite_test

import (
	"testing"

	"example.com/ccproxy/internal/sim"
)

func TestClockInTheSystemPromptIsAMissOnEveryRequest(t *testing.T) {
	for name, catalog := range map[string][]sim.Tool{"cached tools": tools, "tools below the minimum": tools[:1]} {
		r := unboundRig(t, func(r *rig) {
			r.agent.Markers = sim.Unmarked
			r.agent.Tools = catalog
		})
		r.agent.Tell(reads(7).Prompt())
		for request := range 7 {
			r.agent.System += " Tick."
			r.must(r.agent.Step(t.Context()))
			miss := r.lastEntry().Miss
			if request > 0 && (miss == nil || miss.Cause != "system_changed" || miss.Tokens < 1000) {
				t.Errorf("%s: the miss of request %d is %+v", name, request, miss)
			}
		}
	}
}

// A system prompt without tools is marked only once it has been served before.
func TestExplainRecordsNoPrefix(t *testing.T) {
	r := unboundRig(t, func(r *rig) {
		r.agent.Markers = sim.Unmarked
		r.agent.Tools = nil
	})
	r.agent.Tell("Hello.")
	countMarkers := func() int {
		request, err := r.agent.Request(t.Context())
		r.must(nil, err)
		explanation, err := r.proxy.Explain(request)
		r.must(nil, err)
		return len(explanation.Markers)
	}
	for range 2 {
		if count := countMarkers(); count != 0 {
			t.Fatalf("Explain gives %d markers before any request, expected 0", count)
		}
	}
	r.must(r.agent.Fork().Step(t.Context()))
	if count := countMarkers(); count != 1 {
		t.Errorf("Explain gives %d markers after a request, expected 1", count)
	}
}
