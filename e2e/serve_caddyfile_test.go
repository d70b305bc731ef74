package e2e

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/porttest"
	"example.com/ccproxy/internal/sim"
)

// loopbackSite returns a Caddyfile with the global settings and one site.
func loopbackSite(settings, site string) string {
	return fmt.Sprintf("{\nccproxy {\nstate_dir {$STATE_DIR}\n%s\n}\n}\nhttp://:{$PORT} {\nbind 127.0.0.1\n%s\n}\n", settings, site)
}

func TestCaddyfileExampleRuns(t *testing.T) {
	example, err := os.ReadFile(filepath.Join(harness.Root(), "Caddyfile.example"))
	if err != nil {
		t.Fatal(err)
	}
	anthropic, openAI := &sim.Provider{}, &sim.Provider{}
	local := strings.NewReplacer(":8787", ":{$PORT}",
		"https://api.anthropic.com", serveUpstream(t, anthropic), "https://api.openai.com", serveUpstream(t, openAI)).Replace(string(example))
	if strings.Contains(local, "https://") {
		t.Fatal("the example has an upstream that this test does not replace")
	}
	proxy := harness.Run(t, local)
	if formatted := proxy.Output("fmt", filepath.Join(harness.Root(), "Caddyfile.example")); formatted != string(example) {
		t.Error("the example is not formatted")
	}

	searchTurn(t, serveAgent(strings.Replace(proxy.URL, "127.0.0.1", "localhost", 1)+"/anthropic"), 41)
	onlyAppended(t, anthropic, 3)
	chat := serveAgent(proxy.URL + "/openai")
	chat.API = sim.Chat
	searchTurn(t, chat, 41)
	onlyAppended(t, openAI, 3)
	if response, _ := fetch(t, "GET", proxy.URL+"/_ccproxy/", ""); response.StatusCode != http.StatusOK {
		t.Errorf("the dashboard answered %d", response.StatusCode)
	}
}

func TestCaddyfileHiddenRoundsRunLaterHandlersAfresh(t *testing.T) {
	provider := &sim.Provider{}
	proxy := harness.Run(t, loopbackSite("", `
		log
		log_append rounds {http.ccproxy.hidden_rounds}
		log_append cost {http.ccproxy.cost}
		log_append upstream_status {http.reverse_proxy.status_code}
		encode gzip
		vars team blue
		map {method} {verb} {
			POST posted
		}
		ccproxy anthropic
		handle_path /team/* {
			rewrite * /v1{path}
			reverse_proxy `+serveUpstream(t, http.StripPrefix("/v1", provider))+` {
				header_up X-Seen "{vars.team} {verb} {http.request.orig_uri.path}"
			}
		}`))
	searchTurn(t, serveAgent(proxy.URL+"/team"), 40)
	onlyAppended(t, provider, 3)
	for _, r := range provider.Requests() {
		wantAll(t, r.Header.Get("X-Seen"), "blue posted /team/v1/messages")
	}
	harness.Eventually(t, "the metrics are in Caddy's registry", func() bool {
		_, metrics := fetch(t, "GET", proxy.AdminURL()+"/metrics", "")
		return strings.Contains(metrics, `ccproxy_hidden_rounds_total{api="messages",provider="anthropic"} 1`)
	})
	proxy.Stop()
	wantAll(t, proxy.Logs(), `"rounds":1`, `"rounds":0`, `"cost":0.`, `"upstream_status":200`)
}

func TestCaddyfileStreamsThroughEncode(t *testing.T) {
	handler, during := pausedProvider(&sim.Provider{})
	proxy := harness.Run(t, loopbackSite("", "encode gzip\nccproxy anthropic\nreverse_proxy "+serveUpstream(t, handler)))
	agent := serveAgent(proxy.URL)
	agent.Tell("Hello.")
	defer during(func() {})
	r, err := agent.Request(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	first, _ := bufio.NewReader(response.Body).ReadString('\n')
	wantAll(t, first, "event: message_start")
}

func TestCaddyfileAddsSearchToAnMCPServer(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "acme"}, &mcp.ServerOptions{PageSize: 50})
	for _, tool := range serveTools {
		server.AddTool(&mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.Schema},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "ran " + tool.Name}}}, nil
			})
	}
	upstream := serveUpstream(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	proxy := harness.Run(t, loopbackSite("", "ccproxy_mcp\nhandle /mcp {\nreverse_proxy "+upstream+"\n}"))
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: proxy.URL + "/mcp"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()

	listed := 0
	for _, err := range session.Tools(t.Context(), nil) {
		if listed++; err != nil {
			t.Fatal(err)
		}
	}
	if listed != len(serveTools)+1 {
		t.Errorf("%d tools are listed", listed)
	}
	wanted := serveTools[120].Name
	for name, want := range map[string]string{"search_tool_bm25": wanted, wanted: "ran " + wanted} {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: map[string]any{"query": wanted}})
		if err != nil || result.IsError {
			t.Fatalf("%s: %v, %v", name, result, err)
		}
		wantAll(t, result.Content[0].(*mcp.TextContent).Text, want)
	}
}

func TestReloadMidStream(t *testing.T) {
	for name, settings := range map[string]string{"the same state": "", "another state": "retention 7d"} {
		t.Run(name, func(t *testing.T) {
			provider := &sim.Provider{}
			handler, during := pausedProvider(provider)
			upstream := "\nreverse_proxy " + serveUpstream(t, handler)
			proxy := harness.Run(t, loopbackSite("", "ccproxy anthropic"+upstream))
			agent := serveAgent(proxy.URL)
			// The old server closes its connection after the response, and this agent, unlike an SDK, never sends twice.
			agent.Client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
			var turn sync.WaitGroup
			turn.Go(func() { searchTurn(t, agent, 40) })
			during(func() {
				proxy.Reload(loopbackSite(settings, "ccproxy anthropic {\nloading bridge\nresident *issue*\n}"+upstream))
			})
			turn.Wait()
			searchTurn(t, agent, 70)
			onlyAppended(t, provider, 6)

			fresh := serveAgent(proxy.URL)
			searchTurn(t, fresh, 40)
			wantAll(t, fresh.Replies[0].Header.Get("X-Ccproxy-Deferral"), "bridge")
		})
	}
}

func TestReloadMovesTheLog(t *testing.T) {
	caddyfile := loopbackSite("", "ccproxy\nreverse_proxy "+porttest.Reserve(t))
	proxy := harness.Run(t, caddyfile)
	proxy.Reload(strings.Replace(caddyfile, "{", "{\nlog {\noutput file moved.log\n}", 1))
	if response, body := fetch(t, "GET", proxy.URL+"/v1/models", ""); response.StatusCode != http.StatusBadGateway {
		t.Errorf("got %d: %s", response.StatusCode, body)
	}
	log, _ := os.ReadFile(filepath.Join(proxy.Home, "moved.log"))
	wantAll(t, string(log), "connection refused")
}

func TestNoCredentialInAnyLog(t *testing.T) {
	const secret = "planted-credential"
	var headers []string
	for _, name := range []string{
		"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "X-Amz-Security-Token", "Cookie",
		"Ocp-Apim-Subscription-Key", "Cf-Aig-Authorization", "X-Auth-Token", "Helicone-Auth", "X-Gateway-Config",
	} {
		headers = append(headers, name, secret)
	}
	upstream := serveUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != secret || r.URL.Query().Get("key") != secret {
			t.Error("the upstream did not get the credentials")
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "event: ping\ndata: {\"type\":\"ping\"}\n\n")
		w.(http.Flusher).Flush()
		if r.URL.Query().Has("cut") {
			panic(http.ErrAbortHandler)
		}
	}))
	down := "http://" + porttest.Reserve(t)
	proxies := map[*harness.Proxy][]string{
		harness.Serve(t, "--debug", "--upstream", upstream+"/base"): {"rewrote request", "aborting with incomplete response"},
		harness.Serve(t, "--debug", "--upstream", down):             {"connection refused"},
		harness.Run(t, "{\ndebug\n}\n&(named) {\nreverse_proxy "+upstream+`
		}
		http://:{$PORT} {
			bind 127.0.0.1
			log
			forward_auth /guarded/* `+down+` {
				uri /check
			}
			handle_path /down/* {
				ccproxy
				reverse_proxy `+down+`
			}
			handle_path /beside/* {
				reverse_proxy `+down+`
			}
			handle {
				ccproxy
				invoke named
			}
		}`): {"rewrote request", "aborting with incomplete response", "handled request", "http.log.error", `"uri":"/v1/messages?key=REDACTED"`},
	}
	for proxy, lines := range proxies {
		for _, prefix := range []string{"", "/down", "/beside", "/guarded"} {
			for _, path := range []string{"/v1/messages?", "/v1/messages?cut&", "/v1/files?", "/v1/files?cut&"} {
				url := proxy.URL + prefix + path + strings.ReplaceAll("key=@&api_key=@&access_token=@&X-Amz-Signature=@&code=@&@", "@", secret)
				fetch(t, "POST", url, `{"model":"m","max_tokens":1,"stream":true,"messages":[{"role":"user","content":"Hello."}]}`, headers...)
			}
		}
		if admin := proxy.AdminURL(); admin != "http://" {
			fetch(t, "POST", admin+"/v1/messages?key="+secret, "{}", headers...)
		}
		proxy.Stop()
		wantAll(t, proxy.Logs(), append(lines, `"X-Api-Key":["REDACTED"]`, "key=REDACTED")...)
		for line := range strings.Lines(proxy.Logs()) {
			if strings.Contains(line, secret) {
				t.Fatalf("a credential was logged: %s", line)
			}
		}
	}
}
