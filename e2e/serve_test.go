package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/porttest"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

var serveTools = sim.Catalog(126, 1)

// serveUpstream serves a provider on loopback, and returns its URL.
func serveUpstream(t *testing.T, provider http.Handler) string {
	server := httptest.NewServer(provider)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}

func serveAgent(url string) *sim.Agent {
	return &sim.Agent{API: sim.Messages, URL: url, Tools: serveTools, System: sim.Prose(1500, 1), Stream: true}
}

// searchTurn has the model search for a withheld tool and call it.
func searchTurn(t *testing.T, agent *sim.Agent, tool int) {
	t.Helper()
	before := len(agent.Calls)
	text, err := agent.Run(t.Context(), sim.Script{{Calls: []sim.Call{serveTools[tool].Call(sim.BySearch)}}, {Text: "Finished."}})
	if err != nil || text != "Finished." || len(agent.Calls) != before+1 || agent.Calls[before].Tool != serveTools[tool].Name {
		t.Errorf("the turn ended with %q, %v, after the calls %v", text, err, agent.Calls[before:])
	}
}

// onlyAppended checks that the provider got so many requests, each of which extends the one before.
func onlyAppended(t *testing.T, provider *sim.Provider, requests int) {
	t.Helper()
	log := provider.Requests()
	if bill := provider.Bill(); len(log) != requests || bill.Refusals+bill.Dropped > 0 {
		t.Errorf("want %d requests with nothing refused or dropped, got %+v", requests, bill)
	}
	for i := 1; i < len(log); i++ {
		if err := log[i].Extends(log[i-1]); err != nil {
			t.Errorf("request %d: %v", i, err)
		}
	}
}

// fetch sends a request with headers given as names and values, and reads the whole response.
func fetch(t *testing.T, method, url, body string, headers ...string) (*http.Response, string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	r.Host = r.Header.Get("Host")
	response, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: true}).RoundTrip(r)
	if err != nil {
		return &http.Response{}, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response, string(text)
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestServeResumesAfterAKill(t *testing.T) {
	provider := &sim.Provider{}
	proxy := harness.Serve(t, "--upstream", serveUpstream(t, provider), "--provider", "anthropic")
	agent := serveAgent(proxy.URL)
	searchTurn(t, agent, 40)
	proxy.Restart()
	searchTurn(t, agent, 70)
	onlyAppended(t, provider, 6)
	wantAll(t, agent.Replies[0].Header.Get("X-Ccproxy-Deferral"), "native")

	harness.Eventually(t, "the metrics count the turn", func() bool {
		_, metrics := fetch(t, "GET", proxy.URL+"/_ccproxy/metrics", "")
		return strings.Contains(metrics, `ccproxy_requests_total{api="messages",code="2xx",provider="anthropic"} 2`) &&
			strings.Contains(metrics, `ccproxy_hidden_round_seconds_total{api="messages",provider="anthropic"}`) &&
			strings.Contains(metrics, `ccproxy_activations_total{api="messages",provider="anthropic",trigger="search"}`)
	})
	for _, path := range []string{"/_ccproxy/", "/_ccproxy/metrics"} {
		own, _ := fetch(t, "GET", proxy.URL+path, "")
		foreign, _ := fetch(t, "GET", proxy.URL+path, "", "Host", "example.test")
		if own.StatusCode != http.StatusOK || foreign.StatusCode != http.StatusForbidden {
			t.Errorf("%s: %d, and %d for a foreign Host", path, own.StatusCode, foreign.StatusCode)
		}
	}
}

func TestServeStartsQuietlyAndTouchesOnlyItsState(t *testing.T) {
	proxy := harness.Serve(t)
	response, body := fetch(t, "POST", proxy.URL+"/v1/messages", "{}")
	if response.StatusCode != http.StatusNotFound {
		t.Errorf("a path with no upstream got %d", response.StatusCode)
	}
	wantAll(t, gjson.Get(body, "error.message").Str, "/anthropic, /openai, /gemini, /openrouter", "--upstream")
	proxy.Stop()

	wantAll(t, proxy.Logs(), proxy.URL+"/anthropic\n", proxy.URL+"/openai/v1\n", proxy.URL+"/gemini\n", proxy.URL+"/openrouter/api/v1\n", proxy.URL+"/_ccproxy/\n")
	if strings.Contains(proxy.Logs(), `"level"`) {
		t.Error("Caddy logged")
	}
	if files, err := os.ReadDir(proxy.Home); err != nil || len(files) > 0 {
		t.Errorf("the home holds %v, %v", files, err)
	}
}

func TestServePrintsThePortThatItTook(t *testing.T) {
	home := harness.New(t)
	cmd := home.Command("serve", "--listen", "127.0.0.1:0", "--state-dir", home.StateDir)
	out, err := cmd.StderrPipe()
	cmd.Stdout = cmd.Stderr
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var addr string
	if _, err := fmt.Fscanf(out, "ccproxy is listening on http://%s\n", &addr); err != nil || !harness.Accepts(addr) {
		t.Errorf("nothing listens on %q: %v", addr, err)
	}
}

func TestServeNamesWhatKeepsItFromStarting(t *testing.T) {
	first := harness.Serve(t)
	file := first.WriteFile("file", "")
	for args, want := range map[string]string{
		"--listen " + first.Addr:                                    "choose another address with --listen",
		"--listen 8787":                                             "must be HOST:PORT",
		"--provider openai":                                         "need --upstream",
		"--store postgres://user:hunter2@127.0.0.1":                 "redis://",
		"--state-dir " + file:                                       file,
		"--models " + file + ".json":                                file + ".json",
		"--resign --listen 0.0.0.0:0 --upstream http://127.0.0.1:1": "--callers-authenticated",
	} {
		out, err := first.Try(append([]string{"serve", "--listen", "127.0.0.1:0"}, strings.Fields(args)...)...)
		if err == nil || !strings.Contains(out, want) || strings.Count(out, "\n") != 1 || strings.Contains(out, "hunter2") {
			t.Errorf("%s: %v: %s", args, err, out)
		}
	}
}

func TestServePassesHeadersAndPathsAsTheyAre(t *testing.T) {
	seen := make(chan *http.Request, 1)
	upstream := serveUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	proxy := harness.Serve(t, "--upstream", upstream+"/gate%2Fway/$1/")
	for _, path := range []string{"/v1/messages?beta=true", "/model/arn%3Aaws%2Fx//files?a=%2f&b"} {
		response, _ := fetch(t, "POST", proxy.URL+path, "{}", "session_id", "1", "session-id", "2", "x.y", "3")
		r := <-seen
		names := strings.Join(slices.Sorted(maps.Keys(r.Header)), " ")
		if r.RequestURI != "/gate%2Fway/$1"+path || "http://"+r.Host != upstream || names != "Content-Length Session-Id Session_id User-Agent X.y" {
			t.Errorf("upstream got %s %s with %s", r.Host, r.RequestURI, names)
		}
		if h := response.Header; response.StatusCode != http.StatusTooManyRequests || h.Get("Retry-After") != "7" || h.Get("Server") != "" {
			t.Errorf("the client got %d with %v", response.StatusCode, h)
		}
	}
}

func TestServeOffMeansIdenticalBytes(t *testing.T) {
	for name, c := range map[string]struct {
		flags, env []string
		header     http.Header
	}{
		"flags":    {flags: []string{"--tool-deferral=off", "--cache-markers=off"}},
		"variable": {flags: []string{"--cache-markers=off"}, env: []string{"CC_SERVER_TOOL_DEFERRAL=off"}},
		"header":   {header: http.Header{"X-Ccproxy": {"off"}}},
		"observe":  {flags: []string{"--observe"}},
	} {
		t.Run(name, func(t *testing.T) {
			provider, proxy := &sim.Provider{}, harness.New(t)
			proxy.Env = c.env
			agent := serveAgent(proxy.Serve(append(c.flags, "--upstream", serveUpstream(t, provider), "--provider", "anthropic")...).URL)
			agent.Header = c.header
			searchTurn(t, agent, 40)
			onlyAppended(t, provider, 2)
			for i, reply := range agent.Replies {
				if reply.Request != provider.Requests()[i].Body {
					t.Errorf("request %d was changed", i)
				}
			}
		})
	}
}

// pausedProvider stops inside its first response until the function during has returned.
func pausedProvider(provider *sim.Provider) (handler http.Handler, during func(func())) {
	reached, resume := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(reached); <-resume })
	handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { provider.ServeHTTP(pausingWriter{w, pause}, r) })
	return handler, func(f func()) { <-reached; defer close(resume); f() }
}

type pausingWriter struct {
	http.ResponseWriter
	pause func()
}

func (w pausingWriter) Write(p []byte) (int, error) {
	defer w.pause()
	defer w.Flush()
	return w.ResponseWriter.Write(p)
}

func (w pausingWriter) Flush() { w.ResponseWriter.(http.Flusher).Flush() }

func TestServeFinishesRunningResponsesOnSIGTERM(t *testing.T) {
	provider := &sim.Provider{}
	handler, during := pausedProvider(provider)
	proxy := harness.Serve(t, "--upstream", serveUpstream(t, handler), "--provider", "anthropic")
	agent := serveAgent(proxy.URL)
	agent.Tell(sim.Script{{Calls: []sim.Call{serveTools[40].Call(sim.BySearch)}}}.Prompt())
	var step sync.WaitGroup
	step.Go(func() {
		if _, err := agent.Step(t.Context()); err != nil || len(agent.Calls) != 1 {
			t.Errorf("the response ended with %v and the calls %v", err, agent.Calls)
		}
	})
	during(func() {
		proxy.Signal(syscall.SIGTERM)
		harness.Eventually(t, "the port is closed", func() bool { return !harness.Accepts(proxy.Addr) })
	})
	step.Wait()
	if status, stats := proxy.Wait(), proxy.Stats(); status != 0 || gjson.Get(stats, "hidden_rounds").Int() != 1 {
		t.Errorf("status %d, and the ledger says %s", status, stats)
	}
}

func TestServeGoesOnWithoutItsStores(t *testing.T) {
	for _, name := range []string{"corrupt files", "Redis down"} {
		t.Run(name, func(t *testing.T) {
			proxy := harness.New(t)
			flags := []string{"--upstream", serveUpstream(t, &sim.Provider{}), "--provider", "anthropic"}
			if name == "Redis down" {
				flags = append(flags, "--store", "redis://"+porttest.Reserve(t))
			} else {
				proxy.WriteFile("state/ledger.db", strings.Repeat("junk", 2000))
				proxy.StateDir = filepath.Dir(proxy.WriteFile("state/journal.db", strings.Repeat("junk", 2000)))
			}
			if text, err := serveAgent(proxy.Serve(flags...).URL).Say(t.Context(), "Hello."); err != nil || text != "OK." {
				t.Errorf("got %q, %v", text, err)
			}
		})
	}
}

func TestServeOutlastsAMinuteOfSilence(t *testing.T) {
	testsize.SkipUnlessFull(t, "takes over a minute")
	t.Parallel()
	const silence = 65 * time.Second
	var turns sync.WaitGroup
	for _, provider := range []*sim.Provider{
		{Latency: silence},
		{Fault: func(*sim.Request) *sim.Fault { return &sim.Fault{After: 2, Stall: silence} }},
	} {
		proxy := harness.Serve(t, "--upstream", serveUpstream(t, provider), "--provider", "anthropic")
		for _, http2 := range []bool{false, true} {
			transport, agent := &http.Transport{Protocols: new(http.Protocols)}, serveAgent(proxy.URL)
			transport.Protocols.SetHTTP1(!http2)
			transport.Protocols.SetUnencryptedHTTP2(http2)
			agent.Client = &http.Client{Transport: transport}
			turns.Go(func() {
				if text, err := agent.Say(t.Context(), "Hello."); err != nil || text != "OK." {
					t.Errorf("HTTP/2 %v: got %q, %v", http2, text, err)
				}
			})
		}
	}
	turns.Wait()
}
