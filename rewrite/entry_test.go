package rewrite_test

import (
	"strings"
	"testing"
	"time"

	"example.com/ccproxy/internal/sim"
)

func TestEntryHasDeferredCallsAndHiddenDuration(t *testing.T) {
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		r.provider.Latency = time.Second
		r.agent.Tell(sim.Script{
			{Search: tools[30].Name},
			calls(tools[20].Call(sim.BySearch), tools[0].Call(sim.Direct), tools[40].Call(sim.Direct)),
			calls(tools[50].Call(sim.DirectWrong)),
			calls(tools[20].Call(sim.Direct)),
			calls(tools[0].Call(sim.Direct)),
		}.Prompt())
		for _, expected := range []struct {
			calls          string
			hiddenDuration time.Duration
		}{
			{tools[20].Name + " " + tools[40].Name, 2 * time.Second},
			{tools[50].Name, time.Second},
			{tools[20].Name, 0},
			{"", 0},
		} {
			r.must(r.agent.Step(t.Context()))
			entry := r.lastEntry()
			assertEqual(t, "Entry.Calls", strings.Join(entry.Calls, " "), expected.calls)
			assertEqual(t, "Entry.HiddenDuration", entry.HiddenDuration, expected.hiddenDuration)
			assertEqual(t, "Entry.Duration", entry.Duration, expected.hiddenDuration+time.Second)
		}
	})
}

func TestObserveEstimatesNoSavingForAnUnchangedRequest(t *testing.T) {
	for name, test := range map[string]struct {
		api    sim.API
		change func(*rig)
	}{
		"thread":       {sim.Messages, func(r *rig) { r.agent.Extra = map[string]string{"thread": `{"type":"create"}`} }},
		"conversation": {sim.Responses, func(r *rig) { r.agent.Extra = map[string]string{"conversation": `"conv_1"`} }},
		"background":   {sim.Responses, func(r *rig) { r.agent.Extra = map[string]string{"background": "true"} }},
		"two choices":  {sim.Chat, func(r *rig) { r.agent.Extra = map[string]string{"n": "2"} }},
		"few tools":    {sim.Gemini, func(r *rig) { r.agent.Tools = tools[:sim.Builtins] }},
		"no tools":     {sim.DeepSeek, func(r *rig) { r.agent.Tools = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, []sim.API{test.api}, func(t *testing.T, r *rig) {
				r.must(r.agent.Fork().Say(t.Context(), "Hello."))
				r.config.Observe = true
				r.restart()
				unobservedBody := r.lastRequest().Body
				for index := range 3 {
					r.must(r.agent.Say(t.Context(), "Hello."))
					if index == 0 && r.lastReply().Request != unobservedBody {
						t.Fatalf("the proxy changes this request: %s", describeDifference(r.lastReply().Request, unobservedBody))
					}
					assertEqual(t, "Entry.Observed", r.lastEntry().Observed, true)
					assertEqual(t, "Entry.SavedUnits", r.lastEntry().SavedUnits, 0)
				}
			}, useUnknownProvider, func(r *rig) { r.agent.Tools = tools }, test.change)
		})
	}
}
