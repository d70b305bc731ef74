package sim

import "strings"

// Caching is how a model's prefix cache is written.
type Caching int

// The kinds of cache.
const (
	NoCache         Caching = iota
	AutomaticCache          // every prefix, with no fee, read in steps of 128 tokens
	MarkerCache             // only at markers, each of which looks back 20 positions
	BreakpointCache         // at breakpoints and at the last eligible message
)

// Binding is what happens to reasoning whose prefix has changed.
type Binding int

// The kinds of binding.
const (
	Unbound Binding = iota
	BoundRefused
	BoundDropped
)

// Traits are what a model does on an API.
type Traits struct {
	Cache     Caching
	MinTokens int
	Binding   Binding
	// Thinks says that the model reasons without being asked to.
	Thinks bool
	// Deferral says that it takes defer_loading, or additional_tools.
	Deferral bool
	// SystemMessages says that it takes the system role among the messages.
	SystemMessages bool
	// NoForcing says that it refuses a tool_choice that demands a call.
	NoForcing bool
	// Undeclared says that it can emit the name of a tool that is not declared.
	Undeclared bool
	// LateInstructions says that instructions are rendered after the input.
	LateInstructions bool
	// NoCallIDs says that its calls come without ids, as on Gemini 2.
	NoCallIDs bool
	// Prefill says that a Claude model continues a final assistant message. From 4.6 on it refuses one.
	Prefill bool
}

func traitsOf(api API, model string) Traits {
	model = strings.ReplaceAll(model, ".", "-")
	t := Traits{Cache: AutomaticCache, MinTokens: 1024}
	switch {
	case api == Messages, api == Vertex, api == Bedrock, strings.Contains(model, "claude"):
		t = claudeTraits(model)
		t.Undeclared = t.Undeclared && api != Converse && api != OpenRouter
	case api == Converse:
		t.Cache = pick(hasAny(model, "nova", "gpt-5-6", "gpt-6"), MarkerCache, NoCache)
	case api == Gemini:
		old := strings.Contains(model, "gemini-2")
		t.MinTokens, t.Thinks, t.NoCallIDs = pick(old, 2048, 4096), true, old
		t.Binding = pick(strings.Contains(model, "gemini-4"), BoundRefused, Unbound)
	case api == DeepSeek:
		t.MinTokens, t.Thinks = 128, true
	case api == Local:
		t.Cache = NoCache
	default:
		t.Cache = pick(hasAny(model, "gpt-5-6", "gpt-6"), BreakpointCache, AutomaticCache)
		t.Thinks, t.Deferral = api == Responses && !strings.Contains(model, "gpt-4"), api == Responses
		if api == Responses && strings.Contains(model, "gpt-6-2") {
			t.Binding, t.LateInstructions = BoundDropped, true
		}
	}
	return t
}

func claudeTraits(model string) Traits {
	t := Traits{Cache: MarkerCache, MinTokens: 1024, Undeclared: strings.Contains(model, "claude")}
	t.Deferral = !hasAny(model, "claude-3", "opus-4-1")
	t.Prefill = hasAny(model, "claude-3", "-4-0", "-4-1", "-4-2025", "-4-5")
	t.SystemMessages = !t.Undeclared || strings.Contains(model, "opus-4-8")
	switch {
	case hasAny(model, "fable-5-1", "fable-5-2", "mythos-5-1", "mythos-5-2", "opus-5-5", "sonnet-5-5", "haiku-5-5"):
		t.Binding, t.Thinks, t.NoForcing = BoundRefused, true, !strings.Contains(model, "haiku")
		t.MinTokens, t.SystemMessages = 512, true
	case hasAny(model, "fable-5", "mythos-5", "opus-5"):
		t.MinTokens, t.SystemMessages = 512, true
	case hasAny(model, "opus-4-7"):
		t.MinTokens = 2048
	case hasAny(model, "opus-4-6", "opus-4-5", "haiku-4-5"):
		t.MinTokens = 4096
	}
	return t
}
