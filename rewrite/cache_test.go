package rewrite_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/ccproxy/internal/sim"
)

// reads is a script of n steps that each read a file.
func reads(n int) sim.Script { return slices.Repeat(searchThenDirect[2:], n) }

// unboundRig has a model whose reasoning survives an edit, and results of a size that matters to the cache.
func unboundRig(t *testing.T, changes ...func(*rig)) *rig {
	return newRig(t, sim.Messages, true, append([]func(*rig){func(r *rig) {
		r.agent.Model, r.agent.Markers, r.agent.ResultTokens = "claude-opus-5", sim.Marked, [2]int{2000, 3000}
	}}, changes...)...)
}

// lifetimes returns those of the last request's markers.
func (r *rig) lifetimes() (list []time.Duration) {
	for _, m := range r.lastRequest().Markers {
		list = append(list, m.TTL)
	}
	return list
}

func TestEachCauseOfAMissIsNamed(t *testing.T) {
	for want, provoke := range map[string]func(*rig){
		"":                       func(*rig) {},
		"expired":                func(*rig) { time.Sleep(6 * time.Minute) },
		"model_changed":          func(r *rig) { r.agent.Model = "claude-fable-5" },
		"tool_changed Edit":      func(r *rig) { r.agent.Tools = slices.Clone(tools); r.agent.Tools[2].Description += " Now better." },
		"system_changed block 1": func(r *rig) { r.agent.System += " It is noon." },
		"message_edited message 3": func(r *rig) {
			r.agent.Extra = map[string]string{"messages.2.content.0.content": `"Shortened."`}
		},
		"beyond_lookback": func(r *rig) {
			r.config.CacheMarkers, r.provider.BlockByBlock, r.config.Provider = false, true, "generic"
			r.restart()
			r.agent.Tell(sim.Script{calls(slices.Repeat([]sim.Call{tools[0].Call(sim.Direct)}, 15)...)}.Prompt())
			r.must(r.agent.Step(r.t.(*testing.T).Context()))
		},
		"unexplained": func(r *rig) { r.provider = &sim.Provider{}; r.upstream = r.provider },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := unboundRig(t)
			r.must(r.agent.Run(t.Context(), reads(3)))
			if first := r.entries[0].Miss; first == nil || first.Cause != "first_request" || first.Cost == nil {
				t.Errorf("the first request's miss is %+v", first)
			}
			provoke(r)
			r.must(r.agent.Say(t.Context(), sim.Script{}.Prompt()))
			got := ""
			if m := r.lastEntry().Miss; m != nil && m.Tokens > 1000 && m.Units > 1000 {
				got = strings.TrimSpace(m.Cause + " " + m.Where)
			}
			if got != want {
				t.Errorf("the miss is %+v, want %q", r.lastEntry().Miss, want)
			}
		})
	}
	r := unboundRig(t, func(r *rig) { r.agent.System, r.agent.Tools = "Be brief.", tools[:1] })
	if r.must(r.agent.Say(t.Context(), "Hello.")); r.lastEntry().Miss.Cause != "below_minimum" {
		t.Errorf("the miss is %+v", r.lastEntry().Miss)
	}
}

func TestUnknownStaysUnknown(t *testing.T) {
	r := newRig(t, sim.Local, true)
	r.must(r.agent.Run(t.Context(), reads(1)))
	if e := r.lastEntry(); e.Cost != nil || e.Saving != nil || e.Miss != nil || e.Usage.CacheReported || e.SavedUnits <= 0 {
		t.Errorf("%+v", e)
	}
}

func TestTailGrowsLongAfterAPauseAndShortAgainWithoutOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := unboundRig(t)
		var tails []time.Duration
		for _, pause := range []time.Duration{0, 4 * time.Minute, 2 * time.Hour, 10 * time.Minute} {
			time.Sleep(pause)
			r.must(r.agent.Run(t.Context(), reads(1)))
			tails = append(tails, slices.Min(r.lifetimes()))
		}
		r.must(r.agent.Run(t.Context(), reads(12)))
		if tails = append(tails, slices.Min(r.lifetimes())); fmt.Sprint(tails) != "[5m0s 5m0s 5m0s 1h0m0s 5m0s]" {
			t.Errorf("the tails lasted %v", tails)
		}
		r.wantUnharmed()
	})
}

func TestNothingIsBoughtBehindAClock(t *testing.T) {
	r := unboundRig(t, func(r *rig) { r.agent.Markers = sim.Unmarked })
	r.agent.Tell(reads(5).Prompt())
	for range 5 {
		r.agent.System += " Tick."
		r.must(r.agent.Step(t.Context()))
	}
	if u := r.lastRequest().Usage; u.Written() > 0 || u.Read == 0 {
		t.Errorf("the fifth request was billed %+v, want the tools read and nothing written", u)
	}
}

func TestSystemPromptWithoutToolsIsMarkedOnceItRepeats(t *testing.T) {
	r := unboundRig(t, func(r *rig) { r.agent.Markers, r.agent.Tools = sim.Unmarked, nil })
	var got []string
	for i := range 3 {
		r.must(r.agent.Fork().Say(t.Context(), fmt.Sprint("Question ", i)))
		got = append(got, fmt.Sprint(r.lastRequest().Usage.Written() > 0, r.lastRequest().Usage.Read > 0))
	}
	if want := []string{"false false", "true false", "false true"}; !slices.Equal(got, want) {
		t.Errorf("wrote and read: %q", got)
	}
}

func (r *rig) renewals() (n int) {
	for _, req := range r.provider.Requests() {
		if req.Prewarm {
			n++
		}
	}
	return n
}

func TestKeepWarmCarriesAConversationOverAPause(t *testing.T) {
	for api, pause := range map[sim.API]time.Duration{sim.Messages: 12 * time.Minute, sim.Responses: time.Hour + 10*time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, api, true, func(r *rig) { r.config.KeepWarm, r.agent.ResultTokens = true, [2]int{4000, 5000} })
			r.must(r.agent.Run(t.Context(), searchThenDirect))
			time.Sleep(pause)
			if e := r.lastEntry(); !e.WarmUp || e.SavedUnits >= 0 || e.Usage.Output > 0 || r.renewals() != 2 {
				t.Errorf("%s: %d renewals, the last %+v", api, r.renewals(), e)
			}
			r.must(r.agent.Say(t.Context(), "Go on."))
			if e := r.lastEntry(); e.Miss != nil || e.Usage.Write > 500 {
				t.Errorf("%s: after the pause, %+v with the miss %+v", api, e.Usage, e.Miss)
			}
			time.Sleep(48 * time.Hour)
			if r.wantUnharmed(); r.renewals() > 2+20 { // twenty reads cost as much as a write
				t.Errorf("%s: %d renewals for a conversation that was left", api, r.renewals())
			}
		})
	}
}

func TestKeepWarmStops(t *testing.T) {
	var ahead atomic.Int64 // the provider's clock
	for name, c := range map[string]struct {
		want  int
		event func(*rig)
	}{
		"at its budget":         {0, nil},
		"when the proxy stops":  {0, func(r *rig) { r.proxy.Close() }},
		"after it had to write": {1, func(*rig) { ahead.Store(int64(time.Hour)) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := unboundRig(t, func(r *rig) {
				ahead.Store(0)
				r.provider.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
				if r.config.KeepWarm = true; c.event == nil {
					r.config.KeepWarmBudget = 0.001
				}
			})
			r.must(r.agent.Run(t.Context(), reads(6)))
			if c.event != nil {
				c.event(r)
			}
			if time.Sleep(time.Hour); r.renewals() != c.want {
				t.Errorf("%s: %d renewals", name, r.renewals())
			}
		})
	}
}

func TestEntryThatExpiredDuringItsResponseIsNotRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := unboundRig(t, func(r *rig) { r.config.KeepWarm = true })
		r.must(r.agent.Run(t.Context(), reads(6)))
		r.provider.Fault = func(*sim.Request) *sim.Fault { return &sim.Fault{After: 3, Stall: 6 * time.Minute} }
		r.must(r.agent.Say(t.Context(), "Think hard."))
		if time.Sleep(time.Hour); r.renewals() > 0 {
			t.Errorf("%d renewals, the last billed %+v", r.renewals(), r.lastRequest().Usage)
		}
	})
}

func TestOutgrowingTheMinimumIsNoUnexplainedMiss(t *testing.T) {
	r := unboundRig(t, func(r *rig) { r.agent.System, r.agent.Tools = "Be brief.", tools[:1] })
	r.must(r.agent.Run(t.Context(), reads(1)))
	if e := r.lastEntry(); e.Usage.Write == 0 || e.Miss == nil || e.Miss.Cause != "below_minimum" {
		t.Errorf("%+v with the miss %+v", e.Usage, e.Miss)
	}
}

func TestReturnsOfConversationsThatAreNotKeptWarmRaiseNoHope(t *testing.T) {
	var renewals []int
	for _, returns := range []int{0, 3} {
		synctest.Test(t, func(t *testing.T) {
			r := unboundRig(t, func(r *rig) { r.config.KeepWarm = true })
			chat := &sim.Agent{API: sim.Chat, Client: sim.Client(r), Tools: tools}
			for range 1 + returns {
				r.must(chat.Run(t.Context(), reads(1)))
				time.Sleep(2 * time.Hour)
			}
			r.must(r.agent.Run(t.Context(), reads(6)))
			time.Sleep(24 * time.Hour)
			renewals = append(renewals, r.renewals())
		})
	}
	if renewals[0] == 0 || renewals[1] != renewals[0] {
		t.Errorf("a conversation that was left had %v renewals", renewals)
	}
}
