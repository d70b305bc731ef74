package rewrite_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/rewrite"
)

func (r *rig) wantDeferral(prefix string) {
	r.t.Helper()
	if got := r.lastReply().Header.Get("X-Ccproxy-Deferral"); !strings.HasPrefix(got, prefix) {
		r.t.Fatalf("X-Ccproxy-Deferral is %q, want %q", got, prefix)
	}
}

func withHeader(name, value string) func(*rig) {
	return func(r *rig) { r.agent.Header = http.Header{name: {value}} }
}

func TestOffMeansIdenticalBytes(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"header":       withHeader("X-Ccproxy", "off"),
		"both off":     func(r *rig) { r.config.ToolDeferral, r.config.CacheMarkers = false, false },
		"observe":      func(r *rig) { r.config.Observe = true },
		"subscription": withHeader("Chatgpt-Account-Id", "account"),
		"oauth":        func(r *rig) { r.agent.API, r.agent.Betas = sim.Messages, []string{"oauth-2025-04-20"} },
	} {
		t.Run(name, func(t *testing.T) {
			var answered bytes.Buffer
			everywhere(t, func(t *testing.T, r *rig) {
				answered.Reset()
				r.agent.Tell(searchThenDirect.Prompt())
				r.must(r.agent.Step(t.Context()))
				if reply, got := r.lastReply(), r.lastRequest(); got.Body != reply.Request || reply.Body != answered.String() || got.Header.Get("X-Ccproxy") != "" {
					t.Errorf("bytes changed on the way: the response was\n%s\nand became\n%s", &answered, reply.Body)
				}
			}, change, func(r *rig) {
				r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.provider.ServeHTTP(tee{w, &answered}, req) })
			})
		})
	}
}

type tee struct {
	http.ResponseWriter
	copy io.Writer
}

func (w tee) Write(p []byte) (int, error) { return io.MultiWriter(w.copy, w.ResponseWriter).Write(p) }

func TestStandingDownLeavesTheToolsAlone(t *testing.T) {
	extra := func(path, value string) func(*rig) {
		return func(r *rig) { r.agent.Extra = map[string]string{path: value} }
	}
	for _, c := range []struct {
		api    sim.API
		reason string
		change func(*rig)
	}{
		{sim.Messages, "deferral_off", func(r *rig) { r.config.ToolDeferral = false }},
		{sim.Messages, "few_tools", func(r *rig) { r.agent.Tools = tools[:30] }},
		{sim.Messages, "little_to_withhold", func(r *rig) { r.config.Policy.Resident = []string{"*"} }},
		{sim.Messages, "client_defers", func(r *rig) { r.agent.Defers = true }},
		{sim.Messages, "client_defers", func(r *rig) { r.agent.Defers, r.agent.Markers = true, sim.ClaudeCodeMarkers }},
		{sim.Responses, "client_defers", extra("input.-1", `{"type":"additional_tools","role":"developer","tools":[{"type":"function","name":"late","parameters":{}}]}`)},
		{sim.Messages, "thread", func(r *rig) {
			r.agent.Extra, r.agent.Betas = map[string]string{"thread": `{"type":"create"}`}, []string{"message-threads-2026-08-12"}
		}},
		{sim.Chat, "tool_choice", extra("tool_choice", `{"type":"function","function":{"name":"Read"}}`)},
		{sim.Chat, "many_choices", extra("n", "2")},
		{sim.Responses, "background", extra("background", "true")},
		{sim.Vertex, "safeguards", extra("safeguards", "{}")},
	} {
		t.Run(c.reason, func(t *testing.T) {
			r := newRig(t, c.api, true, c.change)
			r.agent.Tell(searchThenDirect[2:].Prompt())
			r.must(r.agent.Step(t.Context()))
			r.wantDeferral("off; reason=" + c.reason)
			names := func(body string) string {
				return gjson.Get(body, "[tools.#.name,tools.#.function.name,tools.#.defer_loading]").Raw
			}
			if sent, got := names(r.lastReply().Request), names(r.lastRequest().Body); got != sent {
				t.Errorf("upstream got the tools %s, want %s", got, sent)
			}
		})
	}
}

func TestConversationThatBeganPlainStaysPlain(t *testing.T) {
	r := newRig(t, sim.Chat, true, func(r *rig) { r.config.Policy.Resident = []string{"*"} })
	r.must(r.agent.Run(t.Context(), searchThenDirect))
	r.config.Policy.Resident = nil
	r.restart()
	r.must(r.agent.Run(t.Context(), searchThenDirect))
	r.wantAppendOnly()
}

func TestJoiningARunningConversation(t *testing.T) {
	for api, want := range map[sim.API]string{sim.Messages: "off; reason=began_without_proxy", sim.Responses: "off; reason=began_without_proxy", sim.Chat: "bridge"} {
		r := newRig(t, api, true)
		through := r.agent.Client
		r.agent.Client = sim.Client(r.provider)
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		r.agent.Client = through
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		r.wantDeferral(want)
		r.wantUnharmed()
	}
}

func TestSurfaceIsChosenAgainWhenTheClientHasLostItsCache(t *testing.T) {
	for name, change := range map[string]func(*sim.Agent){
		"system names the tool": func(a *sim.Agent) { a.System += " Prefer " + tools[50].Name + "." },
		"tool is forced": func(a *sim.Agent) {
			a.Extra = map[string]string{"tool_choice": `{"type":"tool","name":"` + tools[50].Name + `"}`}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.Messages, true, func(r *rig) { r.agent.Model = "claude-opus-5" })
			r.must(r.agent.Run(t.Context(), searchThenDirect))
			change(r.agent)
			r.agent.Tell(sim.Script{calls(tools[50].Call(sim.BySearch))}.Prompt())
			r.must(r.agent.Step(t.Context()))
			r.wantCalls(tools[20], tools[40], tools[0], tools[50])
			r.wantRequests(5 + 1)
			r.wantUnharmed()
		})
	}
}

func TestRecordsApplyOnlyToTheirModel(t *testing.T) {
	r := newRig(t, sim.Messages, true)
	r.must(r.agent.Run(t.Context(), searchThenDirect))
	r.agent.Model = "claude-sonnet-5-5"
	r.must(r.agent.Run(t.Context(), searchThenDirect[2:]))
	r.wantDeferral("native")
	if strings.Contains(r.lastRequest().Body, "tool_reference") {
		t.Error("another model got the hidden round")
	}
}

func TestClientsOwnSearchToolIsNeverShadowed(t *testing.T) {
	own := sim.Tool{Name: "search_tools", Description: "Search the workshop's inventory of hand tools.", Schema: tools[20].Schema}
	r := newRig(t, sim.Messages, true, func(r *rig) { r.agent.Tools = append(slices.Clone(tools), own) })
	r.must(r.agent.Run(t.Context(), sim.Script{calls(own.Call(sim.Direct))}))
	r.wantCalls(own)
	r.wantDeferral("native")
}

func TestSafeguardedCallsAreNeverRepaired(t *testing.T) {
	r := newRig(t, sim.Messages, true, func(r *rig) { r.agent.Extra = map[string]string{"safeguards": "{}"} })
	r.must(r.agent.Run(t.Context(), sim.Script{calls(tools[20].Call(sim.DirectRepairable))}))
	r.wantCalls(tools[20])
	r.wantRequests(3)
	r.wantAppendOnly()
}

func TestTokenCountingUsesTheConversationsView(t *testing.T) {
	r := newRig(t, sim.Messages, false)
	count := func(client *http.Client) int64 {
		req, err := r.agent.Request(t.Context())
		r.must(req, err)
		req.URL.Path += "/count_tokens"
		resp, err := client.Do(req)
		r.must(resp, err)
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return gjson.GetBytes(body, "input_tokens").Int()
	}
	r.agent.Tell(searchThenDirect.Prompt())
	if direct, through := count(sim.Client(r.provider)), count(r.agent.Client); direct != through || len(r.entries) > 0 {
		t.Errorf("an unknown conversation counts %d tokens, and %d directly; %d entries", through, direct, len(r.entries))
	}
	r.must(r.agent.Step(t.Context()))
	counted := count(r.agent.Client)
	r.must(r.agent.Step(t.Context()))
	if sent := r.lastRequest().Usage.Prompt(); counted != int64(sent) {
		t.Errorf("counted %d tokens, and then sent %d", counted, sent)
	}
}

// post sends raw bytes through a proxy to an upstream that keeps them, and answers 204.
func post(t *testing.T, r *rig, path string, header http.Header, body []byte) (resp *httptest.ResponseRecorder, upstream []byte) {
	t.Helper()
	r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if upstream, _ = io.ReadAll(req.Body); req.ContentLength != int64(len(upstream)) {
			t.Errorf("the length is %d, and the body has %d bytes", req.ContentLength, len(upstream))
		}
		w.WriteHeader(http.StatusNoContent)
	})
	req, resp := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body)), httptest.NewRecorder()
	if header != nil {
		req.Header = header
	}
	r.ServeHTTP(resp, req)
	return resp, upstream
}

func firstBody(t *testing.T, r *rig) []byte {
	t.Helper()
	r.agent.Tell("Hello.")
	req, err := r.agent.Request(t.Context())
	r.must(req, err)
	body, _ := io.ReadAll(req.Body)
	return body
}

func TestUnreadableBodiesPassUntouchedAndAreCounted(t *testing.T) {
	r := newRig(t, sim.Messages, false)
	good := firstBody(t, r)
	for _, c := range []struct{ reason, encoding, body string }{
		{"unreadable", "", ""},
		{"unreadable", "", string(good[:len(good)-1])},
		{"unreadable", "", strings.Replace(string(good), "Hello.", `bad \escape`, 1)},
		{"unreadable", "", `{"messages":7}`},
		{"unreadable", "gzip", "not gzip"},
		{"repeated_key", "", `{"messages":[],` + string(good[1:])},
		{"unknown_encoding", "br", string(good)},
	} {
		resp, got := post(t, r, "/v1/messages", http.Header{"Content-Encoding": {c.encoding}}, []byte(c.body))
		if resp.Code != http.StatusNoContent || string(got) != c.body || string(r.lastEntry().StandDown) != c.reason {
			t.Errorf("%.40q: status %d, reason %q, upstream got %.40q", c.body, resp.Code, r.lastEntry().StandDown, got)
		}
	}
	if _, got := post(t, r, "/v1/messages/batches", nil, good); !bytes.Equal(got, good) {
		t.Error("a batch was changed")
	}
}

func gzipped(data []byte) []byte {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = w.Write(data)
	w.Close()
	return b.Bytes()
}

func TestCompressedBodiesAreRewrittenLikePlainOnes(t *testing.T) {
	r := newRig(t, sim.Responses, false)
	body := firstBody(t, r)
	_, want := post(t, r, "/v1/responses", nil, body)
	for encoding, packed := range map[string][]byte{"gzip": gzipped(body), "zstd": zstd.EncodeTo(nil, body)} {
		if _, got := post(t, r, "/v1/responses", http.Header{"Content-Encoding": {encoding}}, packed); !bytes.Equal(got, want) || !bytes.Contains(got, []byte("search_tools")) {
			t.Errorf("%s: upstream got %.80q", encoding, got)
		}
	}
}

func TestBodiesPastALimitAreRefusedInTheAPIsShape(t *testing.T) {
	r := newRig(t, sim.Messages, false, func(r *rig) { r.shared.MaxBuffered = 1 << 20 })
	deep := []byte(`{"messages":` + strings.Repeat("[", 100000))
	for path, member := range map[string]string{"/v1/messages": "error.type", "/v1/responses": "error.message", "/v1/models/m:generateContent": "error.status", "/model/m/converse": "message"} {
		for status, body := range map[int][]byte{http.StatusBadRequest: deep, http.StatusRequestEntityTooLarge: make([]byte, 2<<20)} {
			if resp, got := post(t, r, path, nil, body); resp.Code != status || got != nil || !gjson.Get(resp.Body.String(), member).Exists() {
				t.Errorf("%s: got %d %s, want %d", path, resp.Code, resp.Body, status)
			}
		}
	}
}

func TestWebSocketUpgradeGets426(t *testing.T) {
	req, resp := httptest.NewRequest(http.MethodGet, "/v1/responses", nil), httptest.NewRecorder()
	req.Header.Set("Upgrade", "websocket")
	if newRig(t, sim.Responses, true).ServeHTTP(resp, req); resp.Code != http.StatusUpgradeRequired {
		t.Errorf("status %d", resp.Code)
	}
}

func TestJSONKeepsItsSpelling(t *testing.T) {
	r := newRig(t, sim.Messages, false)
	const odd = `{"z":1.0,"a":12345678901234567890,"e":"\u00e9\/"}`
	body := bytes.Replace(firstBody(t, r), []byte(`"messages":[`), []byte(`"future":`+odd+`,"messages":[{"role":"user","content":[{"type":"future","x":`+odd+`}]},`), 1)
	if _, got := post(t, r, "/v1/messages", nil, body); bytes.Count(got, []byte(odd)) != 2 || !bytes.Contains(got, []byte("search_tools")) {
		t.Errorf("upstream got %s", got[len(got)-400:])
	}
}

func TestWrongSettingIsNamed(t *testing.T) {
	config := rewrite.Defaults()
	config.Loading = "lazy"
	if _, err := rewrite.New(config, nil); err == nil || !strings.Contains(err.Error(), `loading is "lazy", but must be one of: auto, native`) {
		t.Error(err)
	}
}
