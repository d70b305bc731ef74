package rewrite_test

import (
	"strings"
	"testing"

	"example.com/ccproxy/internal/sim"
)

func TestRoundLimitIsExplainedAndTheConversationContinues(t *testing.T) {
	test := func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), sim.Script{{Forever: true, Stubborn: true}}))
		r.wantRequests(5)
		r.wantRecovery("round_limit")
		if text := r.lastReply().Text; !strings.Contains(text, "limit") {
			t.Errorf("the response's text is %q, expected an explanation of the limit", text)
		}
		r.restart()
		r.must(r.agent.Run(t.Context(), searchThenDirect[2:]))
		r.wantCalls(tools[0])
		assertEqual(t, "the count of replayed searches", countSearches(r.lastRequest()), 5)
		r.wantAppendOnly()
	}
	runInEachMode(t, sim.APIs, test)
	t.Run("chain", func(t *testing.T) { runInEachMode(t, responsesOnly, test, useChain) })
	t.Run("item references", func(t *testing.T) {
		runInEachMode(t, responsesOnly, test, func(r *rig) { r.agent.ItemReferences = true })
	})
}
