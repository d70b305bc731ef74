package rewrite_test

import (
	"testing"

	"example.com/ccproxy/internal/sim"
)

// A handoff replaces the system prompt, so the conversation has lost its cache anyway.
func TestHandoffToASmallCatalogGetsAllItsTools(t *testing.T) {
	smallCatalog := tools[15:28]
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		system := r.agent.System
		r.must(r.agent.Run(t.Context(), searchThenDirect))

		r.agent.System = "You are the billing agent."
		r.agent.Tools = smallCatalog
		r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[25].Call(sim.BySearch))}))
		r.wantDeferral("off; reason=few_tools")
		toolCount := 0
		for _, segment := range r.lastRequest().Prompt {
			if segment.Kind == "tool" {
				toolCount++
			}
		}
		assertEqual(t, "the count of tools in the prompt", toolCount, len(smallCatalog))
		wantText(t, r.lastRequest().Body, "search_tools", 0)

		r.agent.System = system
		r.agent.Tools = shortCatalog
		r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[20].Call(sim.BySearch)), calls(tools[50].Call(sim.BySearch))}))
		assertEqual(t, "the stand-down reason after handing back", r.lastEntry().StandDown, "")
		r.wantCalls(tools[20], tools[40], tools[0], tools[25], tools[20], tools[50])
		r.wantUnharmed()
	}, useUnboundModel)
}
