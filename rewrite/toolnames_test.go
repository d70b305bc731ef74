package rewrite_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/ccproxy/internal/sim"
)

func TestProxyToolsAreRecognizedInOtherSpellings(t *testing.T) {
	camelCase := map[string]string{"search_tools": "SearchTools", "call_tool": "callTool"}
	for name, test := range map[string]struct {
		apis    []sim.API
		respell func(name string) (namespace, spelling string)
	}{
		"camel case":        {dialectAPIs, func(name string) (string, string) { return "", camelCase[name] }},
		"qualifier":         {[]sim.API{sim.Local}, func(name string) (string, string) { return "", "functions." + name }},
		"template token":    {[]sim.API{sim.Local}, func(name string) (string, string) { return "", name + "<|channel|>commentary" }},
		"default_api":       {[]sim.API{sim.Gemini}, func(name string) (string, string) { return "", "default_api:" + name }},
		"default namespace": {responsesOnly, func(name string) (string, string) { return "functions", name }},
		"own namespace":     {responsesOnly, func(name string) (string, string) { return name, name }},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, test.apis, func(t *testing.T, r *rig) {
				r.provider.EditName = func(_ *sim.Request, _, name string) (string, string) { return test.respell(name) }
				r.agent.Tell(sim.Script{{Search: tools[20].Name, Calls: []sim.Call{tools[20].Call(sim.Direct)}}}.Prompt())
				r.must(r.agent.Step(t.Context()))
				r.wantCalls(tools[20])
				r.wantRequests(1)
			}, useBridge)
		})
	}
}

func TestClientToolWithASimilarNameReachesTheClient(t *testing.T) {
	similar := tools[20]
	similar.Name = "searchTools"
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		r.agent.Tools = append(slices.Clip(shortCatalog), similar)
		r.must(r.agent.Run(t.Context(), sim.Script{calls(similar.Call(sim.Direct))}))
		r.wantCalls(similar)
		assertEqual(t, "the stand-down reason", r.lastEntry().StandDown, "")
	})
}

// The model repeats its call to a loaded tool, in the same spelling, after the client has removed that tool.
func TestRemovedToolDoesNotReachTheClient(t *testing.T) {
	test := func(t *testing.T, r *rig) {
		var namespace, name, args string
		r.provider.EditArgs = func(_ *sim.Request, actual string) string {
			args = actual
			return actual
		}
		r.provider.EditName = func(_ *sim.Request, actualNamespace, actualName string) (string, string) {
			namespace, name = actualNamespace, actualName
			return namespace, name
		}
		r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))

		r.agent.Tools = removeTool(tools[20])
		r.provider.EditArgs = func(*sim.Request, string) string { return args }
		r.provider.EditName = func(*sim.Request, string, string) (string, string) { return namespace, name }
		r.must(r.agent.Run(t.Context(), sim.Script{{Search: "anything"}}))
		r.wantCalls(tools[20])
		if !slices.ContainsFunc(r.lastRequest().Prompt, isUnavailableResult) {
			t.Errorf("the call to %s %s got no result that says that the tool is removed", namespace, name)
		}
		r.wantUnharmed()
	}
	runInEachMode(t, dialectAPIs, test)
	t.Run("namespaces", func(t *testing.T) { runInEachMode(t, responsesOnly, test, useNamespaces) })
	t.Run("namespaces with bridge", func(t *testing.T) { runInEachMode(t, responsesOnly, test, useNamespaces, useBridge) })
}

func useNamespaces(r *rig) { r.agent.Namespaces = true }

func isUnavailableResult(segment sim.Segment) bool {
	return segment.Kind == "result" && strings.Contains(segment.Text, "no longer available")
}

func TestToolThatTheHistoryWithdrawsDoesNotReachTheClient(t *testing.T) {
	name := tools[20].Name
	namespace, member, _ := strings.CutLast(name, "__")
	const update = `{"type":"configuration_update","tools":{"remove":[{"type":"function",%s}]}}`
	for testName, test := range map[string]struct {
		api           sim.API
		hasNamespaces bool
		path, removal string
	}{
		"toolRemoval":          {sim.Converse, false, "messages.1", `{"role":"system","content":[{"toolRemoval":{"tool":{"name":"` + name + `"}}}]}`},
		"tool_removal":         {sim.Messages, false, "messages.1", `{"role":"system","content":[{"type":"tool_removal","tool":{"type":"tool_reference","name":"` + name + `"}}]}`},
		"configuration_update": {sim.Responses, false, "input.2", fmt.Sprintf(update, `"name":"`+name+`"`)},
		"namespace":            {sim.Responses, true, "input.2", fmt.Sprintf(update, `"namespace":"`+namespace+`","name":"`+member+`"`)},
	} {
		t.Run(testName, func(t *testing.T) {
			runInEachMode(t, []sim.API{test.api}, func(t *testing.T, r *rig) {
				r.agent.Namespaces = test.hasNamespaces
				r.agent.Betas = []string{"mid-conversation-tool-changes-2026-07-01"}
				r.agent.Extra = map[string]string{test.path: test.removal}
				call := tools[20].Call(sim.Invented)
				if test.hasNamespaces {
					call.Tool = namespace + "." + member
				}
				r.agent.Tell(sim.Script{calls(call)}.Prompt())
				r.must(r.agent.Step(t.Context()))
				r.wantCalls()
				assertEqual(t, "the call was refused", slices.ContainsFunc(r.lastRequest().Prompt, isUnavailableResult), true)
				r.wantUnharmed()
			})
		})
	}
}
