package rewrite_test

import (
	"encoding/json"
	"slices"
	"testing"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/sim"
)

// withOptionalOnlyTool declares a tool whose one parameter is optional.
func withOptionalOnlyTool(name string) func(*rig) {
	return func(r *rig) {
		schema := json.RawMessage(`{"type":"object","properties":{"limit":{"type":"integer"}}}`)
		r.agent.Tools = append(sim.Catalog(100, 1), sim.Tool{Name: name, Description: "Acts on notes.", Schema: schema})
	}
}

func TestEmptyArgumentsAreAFaultUnlessTheModelSawTheSignature(t *testing.T) {
	for _, c := range []struct {
		tool, indexForm string
		hiddenRounds    int
	}{
		{"list_notes", deferral.IndexSignatures, 0},
		{"list_notes", deferral.IndexNames, 1},
		{"delete_notes", deferral.IndexSignatures, 1},
	} {
		for _, api := range []sim.API{sim.Messages, sim.Chat} {
			r := newRig(t, api, true, withOptionalOnlyTool(c.tool), func(r *rig) { r.config.Policy.IndexForm = c.indexForm })
			script := sim.Script{{Text: "Ready."}, {Calls: []sim.Call{{Tool: c.tool, Args: "{}", Reach: sim.Direct}}}}
			r.must(r.agent.Run(t.Context(), script))

			// A running conversation keeps its index across a restart with the other form.
			r.config.Policy.IndexForm = deferral.IndexForms[1-slices.Index(deferral.IndexForms, c.indexForm)]
			r.restart()
			r.must(r.agent.Say(t.Context(), "Go on."))

			hiddenRounds := len(r.provider.Requests()) - len(r.agent.Replies)
			if hiddenRounds != c.hiddenRounds || len(r.agent.Calls) != 1 {
				t.Errorf("%s, %+v: %d hidden rounds and the calls %v", api, c, hiddenRounds, r.agent.Calls)
			}
		}
	}
}
