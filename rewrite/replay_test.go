package rewrite_test

import (
	"slices"
	"testing"

	"example.com/ccproxy/internal/sim"
)

func useUnknownProvider(r *rig) { r.config.Provider = "generic" }

func TestTurnThatIsEchoedAsItemReferencesIsRestored(t *testing.T) {
	silentCall := sim.Script{{Calls: []sim.Call{tools[20].Call(sim.BySearch)}}}
	for name, test := range map[string]struct {
		model  string
		script sim.Script
	}{
		"call":               {"gpt-4.1", silentCall},
		"text and call":      {"gpt-4.1", searchThenDirect[:1]},
		"text":               {"gpt-4.1", searchThenAnswer("Done.")},
		"reasoning and call": {"gpt-6.2", searchThenDirect[:1]},
		"reasoning and text": {"gpt-6.2", searchThenAnswer("Done.")},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, responsesOnly, func(t *testing.T, r *rig) {
				r.agent.Model = test.model
				r.agent.ItemReferences = true
				r.must(r.agent.Run(t.Context(), test.script))
				assertSearchIsReplayed(t, r)
				r.wantAppendOnly()
			})
		})
	}
}

func TestStrippedCallIDsAreRestored(t *testing.T) {
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		r.agent.StripIDs = true
		r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[20].Call(sim.BySearch), tools[40].Call(sim.Direct))}))
		assertSearchIsReplayed(t, r)
		for _, segment := range r.provider.Requests()[1].Output {
			if segment.Kind == "call" && !slices.Contains(r.lastRequest().Prompt, segment) {
				t.Errorf("the prompt lacks the model's own call: %v", segment)
			}
		}
		r.wantAppendOnly()
	}, useUnboundModel, useUnknownProvider)
}

func TestToolChangeIsAnnouncedAgainAfterCompaction(t *testing.T) {
	added, removed := ticketTool, tools[20]
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), searchThenDirect[2:]))
		r.agent.Tools = append(removeTool(removed), added)
		r.must(r.agent.Run(t.Context(), reads(2)))
		r.agent.Compact("Summary.", 3)
		for range 2 {
			r.must(r.agent.Say(t.Context(), "Continue."))
			text := joinText(r.lastRequest(), "system", "user")
			wantText(t, text, added.Name, 1)
			wantText(t, text, "No longer available: "+removed.Name, 1)
		}
		r.wantUnharmed()
	}, useUnboundModel)
}

func TestConversationSurvivesASwitchOfModelAndBack(t *testing.T) {
	test := func(t *testing.T, r *rig) {
		for _, model := range []string{"gpt-5.6", "gpt-5.5", "gpt-5.6", "gpt-5.5"} {
			r.agent.Model = model
			r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))
			assertEqual(t, "the stand-down reason on "+model, r.lastEntry().StandDown, "")
		}
		r.wantCalls(tools[20], tools[20], tools[20], tools[20])
		r.wantUnharmed()
	}
	runInEachMode(t, responsesOnly, test)
	t.Run("chain", func(t *testing.T) { runInEachMode(t, responsesOnly, test, useChain) })
	t.Run("dropped namespaces", func(t *testing.T) {
		runInEachMode(t, responsesOnly, test, useNamespaces, func(r *rig) { r.agent.Echo.DropNamespace = true })
	})
}

func TestHiddenRoundOnAnUnknownProviderSurvives(t *testing.T) {
	for name, change := range map[string]func(*sim.Agent){
		"compaction":    func(agent *sim.Agent) { agent.Compact("Summary.", 3) },
		"token refresh": func(agent *sim.Agent) { agent.Key = "refreshed-token" },
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, append(slices.Clip(dialectAPIs), sim.Local), func(t *testing.T, r *rig) {
				r.must(r.agent.Run(t.Context(), sim.Script{searchThenDirect[2], searchThenDirect[0]}))
				change(r.agent)
				assertSearchIsReplayed(t, r)
				afterChange := r.lastRequest()
				r.must(r.agent.Say(t.Context(), "Continue."))
				r.must(nil, r.lastRequest().Extends(afterChange))
			}, useUnboundModel, useUnknownProvider)
		})
	}
}
