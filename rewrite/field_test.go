package rewrite_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

// These are ways in which other proxies are known to have failed.

func TestClientMayChangeItsLifetimeAfterAHiddenRound(t *testing.T) {
	for _, style := range sim.MarkerStyles {
		r := newRig(t, sim.Messages, true, func(r *rig) { r.agent.Markers = style })
		for _, r.agent.Long = range []bool{true, false, true} {
			r.must(r.agent.Run(t.Context(), searchThenDirect))
		}
		r.wantAppendOnly()
	}
}

func TestToolOrderDoesNotReachThePrompt(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		twin := r.agent.Fork()
		twin.Tools = slices.Clone(tools)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(tools), func(i, j int) { twin.Tools[i], twin.Tools[j] = twin.Tools[j], twin.Tools[i] })
		r.must(r.agent.Say(t.Context(), "Hello."))
		r.restart()
		r.must(twin.Say(t.Context(), "Hello."))
		r.wantAppendOnly()
	})
}

func TestChangingAttributionIsForwardedAndCostsNoCache(t *testing.T) {
	r := newRig(t, sim.Messages, true, func(r *rig) { r.agent.Markers = sim.ClaudeCodeMarkers })
	r.agent.Tell(searchThenDirect.Prompt())
	for i := range 4 {
		text := fmt.Sprintf(`"x-anthropic-billing-header: cch=%d;"`, i)
		r.agent.Extra = map[string]string{"system.0.text": text}
		r.must(r.agent.Step(t.Context()))
		if got := gjson.Get(r.lastRequest().Body, "system.0.text").Raw; got != text {
			t.Errorf("upstream got the attribution %s, want %s", got, text)
		}
		if e := r.lastEntry(); i > 0 && (e.Miss != nil || e.Conversation != r.entries[0].Conversation) {
			t.Errorf("request %d has the miss %+v, in conversation %s", i, e.Miss, e.Conversation)
		}
	}
	r.wantAppendOnly()
}

func TestSideRequestWithOtherToolsGetsNoDanglingReference(t *testing.T) {
	for name, list := range map[string][]sim.Tool{"none": nil, "few": tools[:2], "others": slices.Delete(slices.Clone(tools), 20, 21)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Messages, true, func(r *rig) { r.agent.Model = "claude-opus-5" })
			r.must(r.agent.Run(t.Context(), searchThenDirect))
			side := r.agent.Fork()
			side.Tools = list
			r.must(side.Say(t.Context(), "Give this a title."))
			r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))
			r.wantUnharmed()
			r.wantRequests(5 + 1 + 2) // the tool is still loaded
		})
	}
}

func TestPruningSparesSkills(t *testing.T) {
	skill := sim.Tool{Name: "Skill", Description: "Read a set of instructions.", Schema: tools[0].Schema}
	r := unboundRig(t, pruning, func(r *rig) { r.agent.Tools = append(slices.Clone(tools), skill) })
	r.must(r.agent.Run(t.Context(), slices.Concat(sim.Script{calls(skill.Call(sim.Direct))}, reads(24))))
	if stubs, kept := len(r.results("[Pruned")), len(r.results("of Skill")); stubs == 0 || kept != 1 {
		t.Errorf("%d stubs, and %d results of the skill", stubs, kept)
	}
}

func TestUpstreamThatCompressesIsStillRead(t *testing.T) {
	provider := &sim.Provider{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if got := req.Header.Get("Accept-Encoding"); got != "gzip" {
			t.Errorf("upstream was offered %q, want only what the transport decodes", got)
		}
		plain := httptest.NewRecorder()
		provider.ServeHTTP(plain, req)
		w.Header().Set("Content-Type", plain.Header().Get("Content-Type"))
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(plain.Code)
		packed := gzip.NewWriter(w)
		_, _ = plain.Body.WriteTo(packed)
		packed.Close()
	}))
	defer server.Close()
	target, _ := url.Parse(server.URL)
	for _, stream := range []bool{true, false} {
		r := newRig(t, sim.Messages, stream, withHeader("Accept-Encoding", "br, zstd, gzip"), func(r *rig) {
			r.provider, r.upstream = provider, httputil.NewSingleHostReverseProxy(target)
		})
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		r.wantCalls(tools[20], tools[40], tools[0])
		if got := r.lastReply().Header.Get("Content-Encoding"); got != "" || r.lastEntry().Usage.Prompt() != int64(r.lastRequest().Usage.Prompt()) {
			t.Errorf("the client got the encoding %q, and the ledger %+v", got, r.lastEntry().Usage)
		}
	}
}

func TestEventOfMegabytesSurvivesSplicing(t *testing.T) {
	text := strings.Repeat("long ", 1<<20)
	c := newCanned(t, sim.Local, 40, true, sse(chatChunk(chatCall(idB, "search_tools", findOp), "tool_calls"), "[DONE]"),
		sse(chatChunk(`"content":"`+text+`"`, "stop"), "[DONE]"))
	if got := c.post(chatHi); !strings.Contains(got, text) || !strings.HasSuffix(got, sse("[DONE]")) {
		t.Errorf("the client got %d bytes: %.300s", len(got), got)
	}
}

// A transport sends a body again when an HTTP/2 upstream drains.
func TestEveryRoundsBodyCanBeSentAgain(t *testing.T) {
	r := newRig(t, sim.Messages, true, func(r *rig) {
		r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			first, _ := io.ReadAll(req.Body)
			req.Body.Close()
			req.Body, _ = req.GetBody()
			r.provider.ServeHTTP(w, req)
			if again := r.lastRequest().Body; again != string(first) || req.ContentLength != int64(len(first)) {
				t.Errorf("the body had %d bytes and then %d, with the length %d", len(first), len(again), req.ContentLength)
			}
		})
	})
	r.must(r.agent.Run(t.Context(), searchThenDirect))
	r.wantRequests(5)
}
