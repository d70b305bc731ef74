package sim_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"example.com/ccproxy/internal/sim"
)

func TestOnlyRandomIDsDifferBetweenEqualConversations(t *testing.T) {
	catalog := sim.Catalog(3, 1)
	step := sim.Step{Calls: []sim.Call{catalog[0].Call(sim.Direct), catalog[0].Call(sim.Direct)}}
	for _, api := range sim.APIs {
		for _, mode := range sim.IDModes {
			provider := &sim.Provider{IDs: mode, Now: func() time.Time { return time.Unix(1_800_000_000, 0) }}
			var prompts [2][]sim.Segment
			for i := range prompts {
				agent := &sim.Agent{API: api, Client: sim.Client(provider), Tools: catalog, Stream: true}
				agent.AddExample(catalog[1], "call_example")
				agent.TellWithImage([]byte("image"), sim.Script{step, step}.Prompt())
				_, err := agent.Finish(t.Context())
				if err != nil || len(agent.Calls) != 4 {
					t.Fatalf("%s with %q ids: %d calls, error %v", api, mode, len(agent.Calls), err)
				}
				requests := provider.Requests()
				prompts[i] = requests[len(requests)-1].Prompt
			}
			expectEqual := mode != sim.RandomIDs || api == sim.Local
			if slices.Equal(prompts[0], prompts[1]) != expectEqual {
				t.Errorf("%s with %q ids: expected the prompts' equality to be %t", api, mode, expectEqual)
			}
		}
	}
}

func TestSerializersChangeTheBodyButNotThePrompt(t *testing.T) {
	catalog := sim.Catalog(3, 1)
	call := sim.Call{Tool: catalog[0].Name, Args: `{"file_path":"/tmp/ü+😀"}`}
	for _, api := range sim.APIs {
		provider := &sim.Provider{}
		agent := &sim.Agent{API: api, Client: sim.Client(provider), Tools: catalog, System: `Say "a/b" \ <ü>.`}
		_, err := agent.Run(t.Context(), sim.Script{{Calls: []sim.Call{call}}})
		if err != nil {
			t.Fatal(err)
		}
		compact := provider.Requests()[1]
		for _, serializer := range sim.Serializers[1:] {
			agent.Serializer = serializer
			_, err := agent.Retry(t.Context())
			requests := provider.Requests()
			last := requests[len(requests)-1]
			if err != nil || last.Body == compact.Body || !reflect.DeepEqual(last.Prompt, compact.Prompt) {
				t.Errorf("%s with serializer %d: error %v, prompt difference %v", api, serializer, err, last.Extends(compact))
			}
		}
	}
}
