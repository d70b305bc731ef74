package rewrite_test

import (
	"testing"

	"example.com/ccproxy/internal/sim"
)

func TestSwitchingOffDoesNotFailARunningConversation(t *testing.T) {
	for name, switchOff := range map[string]func(*rig){
		"observe": func(r *rig) { r.config.Observe = true },
		"both switches": func(r *rig) {
			r.config.ToolDeferral = false
			r.config.CacheMarkers = false
		},
		"header": withHeader("X-Ccproxy", "off"),
	} {
		test := func(t *testing.T, r *rig) {
			config := r.config
			r.agent.Tell(searchThenDirect[:2].Prompt())
			r.must(r.agent.Step(t.Context()))
			assertEqual(t, "Entry.HiddenRounds", r.lastEntry().HiddenRounds, 1)

			switchOff(r)
			r.restart()
			r.must(r.agent.Finish(t.Context()))
			r.wantDeferral("off")

			r.config = config
			r.agent.Header = nil
			r.restart()
			r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[50].Call(sim.BySearch))}))
			r.wantCalls(tools[20], tools[40], tools[50])
		}
		// The default models of these APIs have bound reasoning.
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, []sim.API{sim.Messages, sim.OpenRouter, sim.Responses, sim.Gemini, sim.Converse}, test)
		})
		t.Run(name+"/chain", func(t *testing.T) { runInEachMode(t, responsesOnly, test, useChain) })
		t.Run(name+"/bridged chain", func(t *testing.T) { runInEachMode(t, responsesOnly, test, useChain, useBridge) })
	}
}

// Gemini signs only the first call of a response. If that is the proxy's search, the client's call has no signature.
func TestSwitchingOffAfterAMixedResponseWaivesTheSignature(t *testing.T) {
	runInEachMode(t, []sim.API{sim.Gemini}, func(t *testing.T, r *rig) {
		mixed := calls(tools[0].Call(sim.Direct))
		mixed.Search = tools[25].Name
		r.agent.Tell(sim.Script{mixed}.Prompt())
		r.must(r.agent.Step(t.Context()))

		r.config.Observe = true
		r.restart()
		r.must(r.agent.Step(t.Context()))
		r.wantRecovery("signature_waived")
	})
}
