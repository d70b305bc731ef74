package rewrite_test

import (
	"slices"
	"testing"

	"example.com/ccproxy/internal/sim"
)

// searchThenAnswer writes a preamble before its search, and then answer.
func searchThenAnswer(answer string) sim.Script {
	return sim.Script{{Text: "Let me look.", Search: tools[20].Name}, {Text: answer}}
}

// assertSearchIsReplayed continues the conversation after a restart, and checks that upstream gets its hidden round.
func assertSearchIsReplayed(t *testing.T, r *rig) {
	t.Helper()
	r.restart()
	r.must(r.agent.Say(t.Context(), sim.Script{}.Prompt()))
	assertEqual(t, "the count of replayed searches", countSearches(r.lastRequest()), 1)
	r.wantUnharmed()
}

func TestOutputFormatGivesOneDocument(t *testing.T) {
	const (
		document = `{"answer":42}`
		format   = `{"type":"json_schema","name":"answer","schema":{"type":"object"}}`
	)
	for _, test := range []struct {
		api         sim.API
		path, value string
	}{
		{sim.Messages, "output_config.format", format},
		{sim.Bedrock, "output_config.format", format},
		{sim.Chat, "response_format", `{"type":"json_object"}`},
		{sim.Local, "structured_outputs", `{"json":{"type":"object"}}`},
		{sim.Responses, "text.format", format},
		{sim.Gemini, "generationConfig.responseMimeType", `"application/json"`},
		{sim.Converse, "outputConfig.textFormat", `{"type":"json_schema","structure":{"jsonSchema":{"schema":"{}"}}}`},
	} {
		runInEachMode(t, []sim.API{test.api}, func(t *testing.T, r *rig) {
			r.agent.Extra = map[string]string{test.path: test.value}
			r.must(r.agent.Run(t.Context(), searchThenAnswer(document)))
			assertEqual(t, "the response's text", r.lastReply().Text, document)
			assertSearchIsReplayed(t, r)
			assertEqual(t, "the replayed text", joinText(r.lastRequest(), "assistant"), "Let me look."+document)

			r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[40].Call(sim.BySearch)), {Text: document}}))
			r.wantCalls(tools[40])
			r.wantAppendOnly()
		})
	}
}

func TestPrefillIsContinuedOnce(t *testing.T) {
	const prefill, continuation = `{"answer":`, `42}`
	for _, test := range []struct {
		api   sim.API
		model string
		extra map[string]string
	}{
		{sim.Messages, "claude-haiku-4-5", nil},
		{sim.Bedrock, "us.anthropic.claude-sonnet-4-5", nil},
		{sim.Converse, "us.anthropic.claude-sonnet-4-5", nil},
		{sim.OpenRouter, "anthropic/claude-sonnet-4.5", nil},
		{sim.Local, "", map[string]string{"continue_final_message": "true", "add_generation_prompt": "false"}},
		{sim.Gemini, "gemini-2.5-flash", nil},
	} {
		for echo, isJoined := range map[string]bool{"joined": true, "separate": false} {
			t.Run(echo, func(t *testing.T) {
				runInEachMode(t, []sim.API{test.api}, func(t *testing.T, r *rig) {
					r.agent.Model = test.model
					r.agent.Extra = test.extra
					r.agent.JoinPrefill = isJoined
					r.agent.Tell(searchThenAnswer(continuation).Prompt())
					r.agent.AddPrefill(prefill)
					r.must(r.agent.Step(t.Context()))
					r.wantRequests(2)
					assertEqual(t, "the response's text", r.lastReply().Text, continuation)
					prompt := r.lastRequest().Prompt
					assertEqual(t, "the index of the prefill", slices.Index(prompt, sim.Segment{Role: "assistant", Kind: "text", Text: prefill}), len(prompt)-1)

					r.agent.Extra = nil
					assertSearchIsReplayed(t, r)
					assertEqual(t, "the replayed text", joinText(r.lastRequest(), "assistant"), prefill+continuation)
				})
			})
		}
	}
}
