package sim

import "testing"

func TestClaudeAcceptsAPrefillBefore46(t *testing.T) {
	for model, isAccepted := range map[string]bool{
		"claude-3-7-sonnet": true, "claude-sonnet-4-20250514": true, "claude-haiku-4-5": true,
		"claude-opus-4-6": false, "claude-opus-5-5": false,
	} {
		for _, api := range []API{Messages, Converse} {
			agent := &Agent{API: api, Model: model, Client: Client(new(Provider))}
			agent.Tell(Script{{Text: "42}"}}.Prompt())
			agent.AddPrefill(`{"answer":`)
			text, err := agent.Finish(t.Context())
			if (err == nil) != isAccepted || isAccepted && text != "42}" {
				t.Errorf("%s on %s: the text is %q and the error is %v; expected acceptance: %t", model, api, text, err, isAccepted)
			}
		}
	}
}
