// This file generated the fixture beside it, in the release that introduced format 1.
// It is not compiled here. To run it:
//
//	git worktree add --detach /tmp/format1 eb57baa
//	cp rewrite/testdata/format1/generate_test.go /tmp/format1/rewrite/
//	go -C /tmp/format1 test ./rewrite -run TestGenerateFormat1 -output "$PWD/rewrite/testdata/format1"
package rewrite_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/redis/go-redis/v9"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/journal/redistest"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/rewrite"
)

var outputDirectory = flag.String("output", "", "the directory to write the fixture to")

type fixtureConversation struct {
	Name, Provider string
	Exchanges      []fixtureExchange
}

type fixtureExchange struct {
	Path                           string
	Header                         http.Header
	ClientRequest, UpstreamRequest string
	ResponseType                   string
	Response                       []byte
}

// A teeStore copies each write to the stores in replicas.
type teeStore struct {
	journal.Store
	replicas []journal.Store
}

func (s *teeStore) Put(ctx context.Context, entries []journal.Entry) error {
	err := s.Store.Put(ctx, entries)
	for _, replica := range s.replicas {
		err = errors.Join(err, replica.Put(ctx, entries))
	}
	return err
}

type generator struct {
	t             *testing.T
	stores        []journal.Store
	conversations []fixtureConversation
}

// addConversation runs begin with the fixture's stores attached. It then detaches them, and records the
// requests that resume sends.
func (g *generator) addConversation(name string, r *rig, begin, resume func()) {
	store := &teeStore{Store: journal.NewMemory(), replicas: g.stores}
	r.shared.Store = store
	r.config.CacheMarkers = false
	r.config.Upstream = name
	r.restart()
	begin()
	r.restart()
	store.replicas = nil

	conversation := fixtureConversation{Name: name, Provider: r.config.Provider}
	var exchange fixtureExchange
	upstream := r.upstream
	r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if exchange.UpstreamRequest != "" {
			g.t.Errorf("%s: a recorded request has a second round", name)
		}
		exchange.UpstreamRequest = peekBody(req)
		response := httptest.NewRecorder()
		upstream.ServeHTTP(response, req)
		exchange.ResponseType = response.Header().Get("Content-Type")
		exchange.Response = response.Body.Bytes()
		w.Header().Set("Content-Type", exchange.ResponseType)
		w.WriteHeader(response.Code)
		w.Write(exchange.Response)
	})
	r.agent.Client = sim.Client(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		exchange = fixtureExchange{Path: req.URL.RequestURI(), Header: req.Header.Clone(), ClientRequest: peekBody(req)}
		r.ServeHTTP(w, req)
		conversation.Exchanges = append(conversation.Exchanges, exchange)
	}))
	resume()
	g.conversations = append(g.conversations, conversation)
}

func peekBody(req *http.Request) string {
	body, _ := io.ReadAll(req.Body)
	req.Body = io.NopCloser(bytes.NewReader(body))
	return string(body)
}

// addSimulated adds a conversation with the simulator, which resumes with two turns of text.
func (g *generator) addSimulated(name string, api sim.API, configure func(*rig), begin func(*rig)) {
	r := newRig(g.t, api, len(g.conversations)%2 == 0, func(r *rig) {
		r.agent.System = "Be brief."
		r.agent.Tools = tools[:45]
	}, configure)
	g.addConversation(name, r, func() { begin(r) }, func() {
		earlier := r.lastRequest()
		refusals := r.provider.Bill().Refusals
		for _, text := range []string{"First.", "Second."} {
			r.must(r.agent.Run(g.t.Context(), sim.Script{{Text: text}}))
			r.must(nil, r.lastRequest().Extends(earlier))
		}
		if r.provider.Bill().Refusals != refusals {
			g.t.Errorf("%s: a recorded request was refused", name)
		}
	})
}

func (g *generator) run(r *rig, script ...sim.Step) { r.must(r.agent.Run(g.t.Context(), script)) }

// playTextTurns plays turns without a call or reasoning, so that only their text finds their records.
func (g *generator) playTextTurns(r *rig) {
	g.run(r, sim.Step{Text: "Looking.", Search: tools[22].Name, NoThink: true}, sim.Step{Text: "Found it.", NoThink: true})
	g.run(r, sim.Step{Text: "Nothing to do.", NoThink: true})
	g.run(r, sim.Step{Search: "zzzz", NoThink: true}, sim.Step{Text: "Nothing.", NoThink: true})
}

// playCalls plays every kind of call, a catalog change, and text turns before and after them.
func (g *generator) playCalls(r *rig) {
	g.run(r, sim.Step{Search: tools[21].Name, NoThink: true}, sim.Step{Text: "Ready.", NoThink: true})
	mixed := calls(tools[0].Call(sim.Direct), tools[30].Call(sim.DirectRepairable))
	mixed.Search = tools[25].Name
	g.run(r, searchThenDirect[0], searchThenDirect[1], mixed, calls(tools[35].Call(sim.DirectWrong)), searchThenDirect[2])
	r.agent.Tools = slices.Concat(tools[:20], tools[21:50])
	g.run(r, sim.Step{Text: "Searching.", Search: "zzzz", Forever: true})
	g.run(r, searchThenDirect[2])
	g.playTextTurns(r)
}

// addPausedTurn adds a server tool's paused turn that a hidden round continues, which the simulator never plays.
func (g *generator) addPausedTurn() {
	const (
		paused = `{"type":"server_tool_use","id":"srvtoolu_01Aq7Lm2Xv9Rt4Bn6Kp1Zs","name":"web_search","input":{}}`
		found  = `{"type":"web_search_tool_result","tool_use_id":"srvtoolu_01Aq7Lm2Xv9Rt4Bn6Kp1Zs","content":[]}`
		search = `{"type":"tool_use","id":"` + idB + `","name":"search_tools","input":` + findOp + `}`
		run    = `{"type":"tool_use","id":"` + idA + `","name":"bash","input":{}}`
		result = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"` + idA + `","content":"ok"}]}`
	)
	c := newCanned(g.t, sim.Messages, 40, false, `{"content":[`+paused+`],"stop_reason":"pause_turn"}`,
		`{"content":[`+found+`,`+search+`],"stop_reason":"tool_use"}`, `{"content":[`+run+`],"stop_reason":"tool_use"}`,
		`{"content":[{"type":"text","text":"Done."}],"stop_reason":"end_turn"}`)
	g.addConversation("messages-paused", c.rig, func() {
		c.post(chatHi)
		c.post(`"messages":[` + sayHi + `,{"role":"assistant","content":[` + paused + `]}]`)
	}, func() {
		body := `{` + c.head + `,"messages":[` + sayHi + `,{"role":"assistant","content":[` + paused + `,` + found + `,` + run + `]},` + result + `]}`
		response, err := c.rig.agent.Client.Post("http://localhost"+c.path, "application/json", strings.NewReader(body))
		c.rig.must(response, err)
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
	})
}

func (g *generator) addConversations() {
	keepDefaults := func(*rig) {}
	useGeneric := func(r *rig) { r.config.Provider = "generic" }
	for _, api := range sim.APIs {
		g.addSimulated(string(api), api, keepDefaults, g.playCalls)
		g.addSimulated(string(api)+"-text", api, keepDefaults, g.playTextTurns)
		if providers[api] != "generic" {
			g.addSimulated(string(api)+"-generic", api, useGeneric, g.playCalls)
			g.addSimulated(string(api)+"-generic-text", api, useGeneric, g.playTextTurns)
		}
	}
	g.addSimulated("gemini-no-ids", sim.Gemini, func(r *rig) { r.agent.Model = "gemini-2.5-pro" }, g.playCalls)
	g.addSimulated("messages-tool-additions", sim.Messages, func(r *rig) {
		r.agent.Betas = []string{"mid-conversation-tool-changes-2026-07-01"}
	}, g.playCalls)
	g.addSimulated("responses-chain", sim.Responses, func(r *rig) { r.agent.Chain = true }, g.playCalls)
	g.addSimulated("responses-generic-chain", sim.Responses, func(r *rig) {
		useGeneric(r)
		r.agent.Chain = true
	}, g.playCalls)
	for _, loading := range []string{rewrite.LoadNative, rewrite.LoadBridge, rewrite.LoadAppend} {
		g.addSimulated("responses-namespaces-"+loading, sim.Responses, func(r *rig) {
			r.agent.Model = "gpt-6.1-sol"
			r.agent.Namespaces = true
			r.config.Loading = loading
		}, g.playCalls)
	}
	g.addSimulated("gemini-correction", sim.Gemini, keepDefaults, func(r *rig) {
		call := tools[20].Call(sim.Direct)
		call.ByName = true
		g.run(r, calls(call))
	})
	g.addSimulated("local-pruned", sim.Local, pruning, func(r *rig) {
		g.run(r, reads(24)...)
		r.config.Prune = false
		r.restart()
		g.run(r, sim.Step{Recall: true}, searchThenDirect[2])
	})
	g.addSimulated("messages-dropped-reasoning", sim.Messages, keepDefaults, func(r *rig) {
		g.run(r, searchThenDirect...)
		r.agent.System += " Edited."
		g.run(r, searchThenDirect...)
	})
	g.addSimulated("messages-not-deferred", sim.Messages, func(r *rig) { r.agent.Tools = tools[:10] }, func(r *rig) {
		g.run(r, searchThenDirect[2])
	})
	g.addSimulated("chat-forced-choice", sim.Chat, keepDefaults, func(r *rig) {
		r.agent.Extra = map[string]string{"tool_choice": `{"type":"function","function":{"name":"Read"}}`}
		r.agent.Tell("Read a file.")
		r.must(r.agent.Step(g.t.Context()))
		r.agent.Extra = nil
		g.run(r, searchThenDirect...)
	})
	g.addSimulated("messages-began-without-proxy", sim.Messages, keepDefaults, func(r *rig) {
		r.agent.Client = sim.Client(r.provider)
		g.run(r, searchThenDirect...)
		r.agent.Client = sim.Client(r)
		g.run(r, searchThenDirect...)
	})
	g.addPausedTurn()
}

func TestGenerateFormat1(t *testing.T) {
	check := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	const retention = 200 * 365 * 24 * time.Hour
	directory := t.TempDir()
	server := redistest.Start(t)
	sqliteStore, err := journal.OpenSQLite(directory, retention)
	check(err)
	redisStore, err := journal.OpenRedis(server.URL(), retention)
	check(err)
	g := &generator{t: t, stores: []journal.Store{sqliteStore, redisStore}}
	g.addConversations()
	check(sqliteStore.Close(), redisStore.Close())

	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	redisValues := map[string]string{}
	for _, key := range client.Keys(t.Context(), "*").Val() {
		redisValues[key], err = client.Get(t.Context(), key).Result()
		check(err)
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	check(err)
	writeFile := func(name string, data []byte) {
		check(os.WriteFile(filepath.Join(*outputDirectory, name+".zst"), encoder.EncodeAll(data, nil), 0o644))
	}
	for name, value := range map[string]any{"conversations.json": g.conversations, "redis.json": redisValues} {
		data, err := json.Marshal(value)
		check(err)
		writeFile(name, data)
	}
	database, err := os.ReadFile(filepath.Join(directory, journal.File))
	check(err)
	writeFile(journal.File, database)
}
