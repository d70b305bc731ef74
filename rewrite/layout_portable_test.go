package rewrite_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

// runOnStrictServers runs a test on each API with a model that rejects user text directly after a result.
func runOnStrictServers(t *testing.T, test func(*testing.T, *rig)) {
	modelsByAPI := map[sim.API]string{sim.Messages: "ministral-3", sim.Responses: "ministral-3", sim.Local: "ministral-3", sim.Converse: "meta.llama4"}
	for api, model := range modelsByAPI {
		t.Run(string(api), func(t *testing.T) {
			test(t, newRig(t, api, true, func(r *rig) {
				r.config.Provider = "generic"
				r.agent.Model = model
			}))
		})
	}
}

func TestNotesJoinTheLastResult(t *testing.T) {
	runOnStrictServers(t, func(t *testing.T, r *rig) {
		script := sim.Script{calls(tools[40].Call(sim.Direct)), calls(tools[0].Call(sim.Direct)), calls(tools[1].Call(sim.Direct))}
		r.agent.Tell(script.Prompt())
		r.must(r.agent.Step(t.Context()))
		r.must(r.agent.Step(t.Context()))
		r.agent.Tools = tools[:len(tools)-1]
		r.must(r.agent.Finish(t.Context()))
		r.wantCalls(tools[40], tools[0], tools[1])
		r.wantAppendOnly()
		if !strings.Contains(r.lastRequest().Body, "No longer available: "+tools[len(tools)-1].Name) {
			t.Errorf("the last request has no notice of the removed tool")
		}
	})
}

func TestUserTurnAfterTheRoundLimitAlternatesRoles(t *testing.T) {
	runOnStrictServers(t, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), sim.Script{{Text: "Searching.", Forever: true, Stubborn: true}}))
		r.must(r.agent.Say(t.Context(), sim.Script{{Text: "Hello."}}.Prompt()))
		r.must(r.agent.Say(t.Context(), "Continue."))
		r.wantAppendOnly()
	})
}

func TestIndexEndsInstructionsOnEveryRequestOfAChain(t *testing.T) {
	for _, isChain := range []bool{false, true} {
		r := newRig(t, sim.Responses, isChain, func(r *rig) {
			r.config.Provider = "generic"
			r.agent.Model = "qwen3.5"
			r.agent.Instructions = true
			r.agent.Chain = isChain
		})
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		r.wantCalls(tools[20], tools[40], tools[0])
		r.wantAppendOnly()
		for _, request := range r.provider.Requests() {
			index, hasPrefix := strings.CutPrefix(gjson.Get(request.Body, "instructions").Str, r.agent.System+"\n\n")
			if !hasPrefix || !strings.Contains(index, "search_tools") || strings.Contains(request.Body, `"developer"`) {
				t.Errorf("chain %t, request %d: expected the index in instructions only", isChain, request.N)
			}
		}
	}
}

func TestIndexStaysOutOfUncachedInstructions(t *testing.T) {
	r := newRig(t, sim.Responses, false, func(r *rig) { r.agent.Instructions = true })
	r.must(r.agent.Say(t.Context(), "Hello."))
	if r.lastRequest().Late != r.agent.System {
		t.Errorf("instructions differ from the client's")
	}
}

func TestSystemBlocksHaveABreakBeforeTheIndex(t *testing.T) {
	paths := map[sim.API]string{sim.Messages: "system.1.text", sim.Converse: "system.1.text", sim.Gemini: "systemInstruction.parts.1.text"}
	for api, path := range paths {
		r := newRig(t, api, false)
		r.must(r.agent.Say(t.Context(), "Hello."))
		if index := gjson.Get(r.lastRequest().Body, path).Str; !strings.HasPrefix(index, "\n\n#") {
			t.Errorf("%s: the index starts with %.20q, expected a blank line", api, index)
		}
	}
}

func TestFallbackCreditTokenIsSentOnce(t *testing.T) {
	r := newRig(t, sim.Messages, false)
	r.agent.Extra = map[string]string{"fallback_credit_token": `"` + sim.FallbackCreditToken(1) + `"`}
	r.agent.Tell(searchThenDirect.Prompt())
	r.must(r.agent.Step(t.Context()))
	r.wantCalls(tools[20])
	r.wantUnharmed()
	if !strings.Contains(r.provider.Requests()[0].Body, "fallback_credit_token") {
		t.Errorf("the first round has no fallback_credit_token")
	}
}
