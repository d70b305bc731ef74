package rewrite_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/rewrite"
)

var (
	// dialectAPIs has one API for each dialect.
	dialectAPIs   = []sim.API{sim.Messages, sim.Chat, sim.Responses, sim.Gemini, sim.Converse}
	responsesOnly = []sim.API{sim.Responses}

	// shortCatalog is a subset of tools, padded past deferral.Threshold. A test's CPU time grows with its catalog.
	shortCatalog = slices.Concat(tools[:1], []sim.Tool{tools[20], tools[30], tools[40], tools[50]}, newEmptyTools(deferral.Threshold))
)

// runInEachMode runs test on each of apis, streamed and not, with the fake clock of testing/synctest.
// The agent has shortCatalog.
func runInEachMode(t *testing.T, apis []sim.API, test func(*testing.T, *rig), changes ...func(*rig)) {
	changes = append([]func(*rig){useShortCatalog}, changes...)
	for _, api := range testsize.SampleUnlessFull(t, apis, 3) {
		for _, mode := range []string{"stream", "whole"} {
			t.Run(string(api)+"/"+mode, func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { test(t, newRig(t, api, mode == "stream", changes...)) })
			})
		}
	}
}

func newEmptyTools(count int) []sim.Tool {
	empty := make([]sim.Tool, count)
	for index := range empty {
		empty[index] = sim.Tool{Name: fmt.Sprint("mcp__pad__op", index), Description: "Pads.", Schema: []byte(`{"type":"object"}`)}
	}
	return empty
}

func useShortCatalog(r *rig) {
	r.agent.Tools = shortCatalog
	r.agent.System = "Be brief."
	r.config.Policy.AlwaysDefer = true
}

// removeTool returns a copy of shortCatalog without removed.
func removeTool(removed sim.Tool) []sim.Tool {
	return slices.DeleteFunc(slices.Clone(shortCatalog), func(tool sim.Tool) bool { return tool.Name == removed.Name })
}

// useUnboundModel selects a model that accepts its reasoning after the client has edited the prompt.
func useUnboundModel(r *rig) {
	r.agent.Model = map[sim.API]string{
		sim.Messages: "claude-opus-5", sim.Responses: "gpt-5.6", sim.Gemini: "gemini-3-pro", sim.Converse: "us.anthropic.claude-opus-5",
	}[r.agent.API]
}

func useBridge(r *rig) { r.config.Loading = rewrite.LoadBridge }

func useChain(r *rig) { r.agent.Chain = true }

// countSearches returns how many calls to the search tool the prompt of request has.
func countSearches(request *sim.Request) int {
	return len(slices.DeleteFunc(slices.Clone(request.Prompt), func(segment sim.Segment) bool {
		return segment.Kind != "call" || segment.Name != "search_tools"
	}))
}

// joinText returns the text segments of the prompt of request that have one of roles.
func joinText(request *sim.Request, roles ...string) string {
	var text strings.Builder
	for _, segment := range request.Prompt {
		if segment.Kind == "text" && slices.Contains(roles, segment.Role) {
			text.WriteString(segment.Text)
		}
	}
	return text.String()
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s is %#v, expected %#v", name, actual, expected)
	}
}
