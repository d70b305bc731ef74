package rewrite_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/rewrite"
)

// Every test here runs on every API, streaming and not. The agent checks each response as an SDK would,
// and fails on a call to a tool that it did not declare.

func TestSearchIsAHiddenRound(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[20].Call(sim.BySearch)), calls(tools[20].Call(sim.BySearch))}))
		r.wantCalls(tools[20], tools[20])
		r.wantRequests(4)
		r.wantAppendOnly()
		if first := r.agent.Replies[0]; strings.Contains(first.Body, "search_tools") || strings.Contains(first.Body, "call_tool") {
			t.Errorf("the client saw a tool of the proxy's:\n%s", first.Body)
		}
		for _, s := range r.provider.Requests()[0].Prompt {
			if strings.Contains(s.Text, tools[20].Description) {
				t.Errorf("the first prompt shows a withheld tool: %s", s)
			}
		}
	})
}

func TestClientIsToldTheLastRoundsInputAndAllOutput(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))
		log, told := r.provider.Requests(), r.agent.Replies[0].Usage
		if told.Prompt() != log[1].Usage.Prompt() || told.Output != log[0].Usage.Output+log[1].Usage.Output {
			t.Errorf("the client was told %+v of rounds %+v and %+v", told, log[0].Usage, log[1].Usage)
		}
	})
}

func TestValidOrRepairableDirectCallCostsNoRound(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), sim.Script{
			calls(tools[20].Call(sim.Direct)), calls(tools[30].Call(sim.DirectRepairable)),
			calls(tools[20].Call(sim.BySearch), tools[30].Call(sim.BySearch)), // both schemas are in view by now
		}))
		r.wantCalls(tools[20], tools[30], tools[20], tools[30])
		r.wantRequests(4)
		r.wantAppendOnly()
	})
}

func TestWrongDirectCallIsAnsweredWithItsSchema(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[20].Call(sim.DirectWrong), tools[0].Call(sim.Direct))}))
		r.wantCalls(tools[20], tools[0]) // the call behind the refused one did not run ahead of it
		r.wantRequests(3)
		r.wantAppendOnly()
	})
}

func TestMixedResponseRejoinsInTheNextRequest(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		mixed := calls(tools[0].Call(sim.Direct), tools[1].Call(sim.Direct))
		mixed.Search = tools[20].Name
		r.must(r.agent.Run(t.Context(), sim.Script{mixed, calls(tools[20].Call(sim.BySearch))}))
		r.wantCalls(tools[0], tools[1], tools[20])
		r.wantRequests(3)
		r.wantAppendOnly()
	})
}

func TestLoadingLeavesEarlierTokensCached(t *testing.T) {
	for _, loading := range []string{rewrite.LoadAuto, rewrite.LoadBridge} {
		everywhere(t, func(t *testing.T, r *rig) {
			r.must(r.agent.Run(t.Context(), searchThenDirect))
			log := r.provider.Requests()
			for i := 1; i < len(log) && r.agent.API != sim.Local; i++ {
				// Automatic caches go in steps of 128 tokens.
				read, earlier := log[i].Usage.Read, log[i-1].Usage.Prompt()
				if r.agent.API == sim.Responses { // no breakpoint can cover a load until something follows it
					earlier -= log[i-1].Usage.Input
				}
				if read <= earlier-128 || len(log[i].Markers) > 0 && read < earlier {
					t.Errorf("%s: request %d read %d tokens of the %d before it", loading, i, read, earlier)
				}
			}
		}, func(r *rig) { r.config.Loading, r.agent.System = loading, sim.Prose(5000, 1) })
	}
}

func TestAppendedToolsAreDeclaredUnlessReasoningIsBound(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), sim.Script{searchThenDirect[0], calls(tools[40].Call(sim.BySearch))}))
		r.wantCalls(tools[20], tools[40])
		r.wantUnharmed()
		declared := slices.ContainsFunc(r.lastRequest().Prompt, func(s sim.Segment) bool { return s.Role == "tools" && strings.Contains(s.Text, tools[20].Name) })
		if want, known := map[sim.API]bool{sim.Chat: true, sim.Local: true, sim.Messages: false, sim.Converse: false}[r.agent.API]; known && declared != want {
			t.Errorf("the loaded tool is declared: %v, want %v", declared, want)
		}
	}, func(r *rig) { r.config.Loading = rewrite.LoadAppend })
}

func TestEndlessSearchingEndsInANormalStop(t *testing.T) {
	for _, stubborn := range []bool{false, true} {
		everywhere(t, func(t *testing.T, r *rig) {
			r.must(r.agent.Run(t.Context(), sim.Script{{Text: "Looking.", Search: "zzzz", Forever: true, Stubborn: stubborn}}))
			r.wantRequests(5)
			r.wantCalls()
			if e := r.lastEntry(); e.HiddenRounds != 4 || len(e.EmptySearches) < 4 {
				t.Errorf("the ledger has %d hidden rounds and the empty searches %q", e.HiddenRounds, e.EmptySearches)
			}
			r.must(r.agent.Run(t.Context(), searchThenDirect))
			r.wantCalls(tools[20], tools[40], tools[0])
			r.wantAppendOnly()
		})
	}
}

func TestRestartAndNewConfigurationLeaveAConversationAlone(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.agent.Tell(searchThenDirect.Prompt())
		for range 4 {
			r.must(r.agent.Step(t.Context()))
			r.config.Loading, r.config.Policy.Resident = rewrite.LoadBridge, []string{"*"}
			r.restart()
		}
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		r.wantAppendOnly()
		r.must(r.agent.Fork().Retry(t.Context()))
		if log := r.provider.Requests(); log[len(log)-1].Body != log[len(log)-2].Body {
			t.Error("the same request gave other bytes")
		}
	})
}

func TestTurnWithoutCallsIsFoundByItsText(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), sim.Script{{Text: "Looking.", Search: tools[20].Name, NoThink: true}, {Text: "Found it.", NoThink: true}}))
		r.restart()
		r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))
		r.wantCalls(tools[20])
		r.wantRequests(4) // the tool was still loaded
		r.wantAppendOnly()
	})
}

func TestCatalogChangesAreAnnouncedAtTheTail(t *testing.T) {
	more := sim.Catalog(70, 1)
	everywhere(t, func(t *testing.T, r *rig) {
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		r.agent.Tools = slices.Delete(slices.Clone(more), 20, 21)
		slices.Reverse(r.agent.Tools)
		r.must(r.agent.Run(t.Context(), sim.Script{calls(more[65].Call(sim.Direct)), calls(more[66].Call(sim.BySearch))}))
		r.wantRequests(5 + 4)
		r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[20].Call(sim.Invented))}))
		r.agent.Tools = more[:sim.Builtins]
		r.must(r.agent.Run(t.Context(), searchThenDirect[2:]))
		r.wantCalls(tools[20], tools[40], tools[0], more[65], more[66], tools[0])
		r.wantAppendOnly()
		announced := 0
		for _, s := range r.lastRequest().Prompt {
			announced += strings.Count(s.Text, "Now available")
		}
		if announced != 1 {
			t.Errorf("the new tools were announced %d times", announced)
		}
	})
}

func TestHeldCallThatIsCutOffIsDropped(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		step := calls(tools[20].Call(sim.Direct))
		step.Cut = true
		r.agent.Tell(sim.Script{step}.Prompt())
		r.must(r.agent.Step(t.Context()))
		if reply := r.lastReply(); !reply.Truncated || len(reply.Calls) > 0 || strings.Contains(reply.Body, "call_tool") || strings.Count(reply.Body, tools[20].Name) > strings.Count(reply.Body, tools[21].Name) {
			t.Errorf("the client got:\n%s", reply.Body)
		}
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		r.wantAppendOnly()
	})
}

func TestEveryMarkerStyleStaysLegal(t *testing.T) {
	for _, style := range testsize.SampleUnlessCI(t, sim.MarkerStyles, 2) {
		for _, long := range []bool{false, true} {
			everywhere(t, func(t *testing.T, r *rig) {
				r.must(r.agent.Run(t.Context(), searchThenDirect))
				r.wantAppendOnly()
			}, func(r *rig) { r.agent.Markers, r.agent.Long = style, long })
		}
	}
}

func TestCatalogAboveTheToolCapWorks(t *testing.T) {
	many := sim.Catalog(600, 1)
	everywhere(t, func(t *testing.T, r *rig) {
		r.agent.Tools = many
		r.must(r.agent.Run(t.Context(), sim.Script{calls(many[590].Call(sim.BySearch))}))
		r.wantCalls(many[590])
	})
}

func TestFirstRoundErrorReachesTheClientUnchanged(t *testing.T) {
	const body = `{"error": {"message": "slow down"}}`
	everywhere(t, func(t *testing.T, r *rig) {
		r.provider.Fault = func(*sim.Request) *sim.Fault {
			return &sim.Fault{Status: http.StatusTooManyRequests, Body: body, Header: http.Header{"Retry-After": {"7"}}}
		}
		_, err := r.agent.Run(t.Context(), searchThenDirect)
		if got, ok := errors.AsType[*sim.APIError](err); !ok || got.Status != http.StatusTooManyRequests || got.Body != body || got.Header.Get("Retry-After") != "7" {
			t.Errorf("the client got %v", err)
		}
		r.wantRequests(1)
	})
}

func TestLedgerEqualsTheBill(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		r.agent.NoUsage = true
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		var prompt, read, write, output int
		for _, e := range r.entries {
			prompt, read, write, output = prompt+int(e.Usage.Prompt()), read+int(e.Usage.Read), write+int(e.Usage.Write), output+int(e.Usage.Output)
			if e.Conversation != r.entries[0].Conversation {
				t.Errorf("one conversation has the ids %s and %s", r.entries[0].Conversation, e.Conversation)
			}
		}
		if bill := r.provider.Bill(); prompt != bill.Prompt() || read != bill.Read || write != bill.WriteShort+bill.WriteLong || output != bill.Output {
			t.Errorf("the ledger has prompt %d, read %d, write %d and output %d; the bill is %+v", prompt, read, write, output, bill)
		}
	})
}
