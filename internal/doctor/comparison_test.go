package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/terminal"
	"example.com/ccproxy/rewrite"
)

// A comparisonRun is a comparison on the simulator, with a catalog and tasks from files.
type comparisonRun struct {
	target   Target
	provider *sim.Provider
	// handler serves the requests instead of provider, if it is set.
	handler http.Handler
	tools   []sim.Tool
	// calls holds what the model does for each task. The task's tool is expectedTool.
	calls   []sim.Call
	timeout time.Duration
}

const (
	expectedTool   = "mcp__forge__get_release"
	validArguments = `{"release_key":"v1","repository_id":7}`
)

func writeJSONFile(t *testing.T, value any) string {
	t.Helper()
	text, isText := value.(string)
	if !isText {
		encoded, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		text = string(encoded)
	}
	path := filepath.Join(t.TempDir(), "input.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// run returns the report, and the plan and the report as text with single spaces.
func (c comparisonRun) run(t *testing.T) (*Report, string) {
	t.Helper()
	if c.handler == nil {
		c.handler = c.provider
	}
	if c.tools == nil {
		c.tools = sim.Catalog(80, 1)
	}
	server := httptest.NewServer(c.handler)
	defer server.Close()
	t.Setenv("DOCTOR_KEY", key)
	c.target.Upstream, _ = url.Parse(server.URL)
	c.target.KeyVariable = "DOCTOR_KEY"
	if err := c.target.Complete(); err != nil {
		t.Fatal(err)
	}
	var entries []map[string]string
	for i, call := range c.calls {
		prompt := fmt.Sprintf("Task %d. %s", i, sim.Script{{Calls: []sim.Call{call}}}.Prompt())
		entries = append(entries, map[string]string{"prompt": prompt, "tool": expectedTool})
	}
	options := DefaultOptions()
	options.ToolsFile = writeJSONFile(t, c.tools)
	options.TasksFile = writeJSONFile(t, entries)
	if c.timeout > 0 {
		options.Timeout = c.timeout
	}
	d, err := New(c.target, rewrite.Defaults(), options)
	if err != nil {
		t.Fatal(err)
	}
	var page terminal.Page
	d.Plan(&page)
	report := d.Run(t.Context())
	report.Describe(&page)
	var text strings.Builder
	if err := page.Print(&text); err != nil {
		t.Fatal(err)
	}
	return report, regexp.MustCompile(`\s+`).ReplaceAllString(text.String(), " ")
}

func expectText(t *testing.T, text string, expected ...string) {
	t.Helper()
	for _, part := range expected {
		if !strings.Contains(text, part) {
			t.Errorf("expected %q in: %s", part, text)
		}
	}
}

var targets = map[string]Target{
	"messages":   {Provider: "anthropic"},
	"responses":  {Provider: "openai"},
	"chat":       {Provider: "generic", Model: "qwen3-32b"},
	"openrouter": {Provider: "openrouter"},
	"gemini":     {Provider: "gemini"},
}

func TestComparisonCounts(t *testing.T) {
	for name, target := range targets {
		t.Run(name, func(t *testing.T) {
			provider := &sim.Provider{Key: key}
			report, text := comparisonRun{target: target, provider: provider, calls: []sim.Call{
				{Tool: expectedTool, Args: validArguments, Reach: sim.Direct},
				{Tool: expectedTool, Reach: sim.BySearch},
				{Tool: "Bash"},
			}}.run(t)
			expectText(t, text, "never more than 45", "All tools 2 of 3 2 of 3 0 ", "Names 2 of 3 2 of 3 1 ", "Signatures 2 of 3 2 of 3 1 ",
				"task 3, for "+expectedTool+": called Bash")
			bill := provider.Bill()
			if report.Failed() || len(report.Checks) > 0 || bill.Requests != 11 || int64(bill.Prompt()) != report.Spent.Tokens.Prompt() {
				t.Errorf("the bill is %+v, and the report: %s", bill, text)
			}
			for _, m := range report.comparison.measurements {
				for i, result := range m.results {
					if result.firstToken <= 0 || result.firstToken > result.duration {
						t.Errorf("%s, task %d: the first token took %s of %s", m.variant.label, i+1, result.firstToken, result.duration)
					}
				}
			}
		})
	}
}

func TestComparisonJudgesArguments(t *testing.T) {
	_, text := comparisonRun{target: targets["chat"], provider: &sim.Provider{}, calls: []sim.Call{
		{Tool: expectedTool, Args: validArguments},
		{Tool: expectedTool, Args: `{"release_key":"v1"}`},
		{Tool: expectedTool, Args: `{"release_key":"v1","repository_id":"7"}`},
	}}.run(t)
	expectText(t, text, "All tools 3 of 3 1 of 3 ", `task 2, for `+expectedTool+`: invalid arguments {"release_key":"v1"}`)
}

// A provider may send its first event long before its first token, and a search is not output to the client.
func TestFirstTokenFollowsHiddenRounds(t *testing.T) {
	const delay = 50 * time.Millisecond
	provider := &sim.Provider{Traits: func(_ string, traits *sim.Traits) { traits.Thinks = false }}
	for _, name := range []string{"messages", "responses", "chat"} {
		t.Run(name, func(t *testing.T) {
			report, _ := comparisonRun{
				target: targets[name], calls: []sim.Call{{Tool: expectedTool, Reach: sim.BySearch}},
				handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					time.Sleep(delay)
					provider.ServeHTTP(w, r)
				}),
			}.run(t)
			if result := report.comparison.measurements[1].results[0]; result.hiddenRounds != 1 || result.firstToken < 2*delay {
				t.Errorf("the result is %+v, expected a first token after two rounds of %s", result, delay)
			}
		})
	}
}

func TestComparisonGoesOnIfAllToolsExceedTheContext(t *testing.T) {
	provider := &sim.Provider{}
	refusedCount := 0
	call := sim.Call{Tool: expectedTool, Args: validArguments, Reach: sim.Direct}
	report, text := comparisonRun{
		target: targets["chat"], calls: []sim.Call{call, call},
		handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if len(body) > 30_000 {
				refusedCount++
				http.Error(w, `{"error":{"message":"context size exceeded for `+key+`"}}`, http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			provider.ServeHTTP(w, r)
		}),
	}.run(t)
	expectText(t, text, "All tools: FAIL: HTTP 400: context size exceeded for [key]", "Names 2 of 2", "Signatures 2 of 2")
	if !report.Failed() || refusedCount != 1 {
		t.Errorf("Failed is %t after %d refused requests, expected true after 1", report.Failed(), refusedCount)
	}
}

func TestFailedRequestIsNotCountedAsMistake(t *testing.T) {
	call := sim.Call{Tool: expectedTool, Args: validArguments, Reach: sim.Direct}
	provider := &sim.Provider{Fault: func(r *sim.Request) *sim.Fault {
		if r.N == 1 {
			return &sim.Fault{Status: http.StatusForbidden, Message: "no credit"}
		}
		return nil
	}}
	report, text := comparisonRun{target: targets["chat"], provider: provider, calls: []sim.Call{call, call, call}}.run(t)
	expectText(t, text, "All tools 2 of 2 2 of 2", "task 2, for "+expectedTool+": FAIL: HTTP 403: no credit")
	if !report.Failed() {
		t.Error("Failed is false")
	}
}

func TestServerMayCloseConnectionAfterResponse(t *testing.T) {
	provider := &sim.Provider{}
	var usedConnections sync.Map
	call := sim.Call{Tool: expectedTool, Args: validArguments, Reach: sim.Direct}
	report, text := comparisonRun{
		target: targets["chat"], calls: []sim.Call{call, call},
		handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, isReused := usedConnections.LoadOrStore(r.RemoteAddr, true)
			if isReused {
				panic(http.ErrAbortHandler)
			}
			provider.ServeHTTP(w, r)
		}),
	}.run(t)
	if report.Failed() {
		t.Errorf("a request failed: %s", text)
	}
}

func TestComparisonTimeout(t *testing.T) {
	_, text := comparisonRun{
		target: targets["chat"], calls: []sim.Call{{Tool: expectedTool}}, timeout: 20 * time.Millisecond,
		handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}),
	}.run(t)
	expectText(t, text, "Signatures: FAIL: no complete response within the --timeout of 20ms")
}

func TestComparisonDefersSmallCatalog(t *testing.T) {
	tools := sim.Catalog(40, 1)[sim.Builtins:]
	for i := range tools {
		tools[i].Description = ""
		tools[i].Schema = json.RawMessage(`{"type":"object"}`)
	}
	_, text := comparisonRun{target: targets["chat"], provider: &sim.Provider{}, tools: tools, calls: []sim.Call{{Tool: expectedTool}}}.run(t)
	expectText(t, text, "All tools 1 of 1 1 of 1 0 ", "Names 1 of 1 1 of 1 1 ")
}

func TestComparisonSaysIfClientDefers(t *testing.T) {
	tools := append(sim.Catalog(80, 1), sim.Tool{Name: "ToolSearch", Schema: json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"}}}`)})
	report, text := comparisonRun{target: targets["chat"], provider: &sim.Provider{}, tools: tools, calls: []sim.Call{{Tool: expectedTool}}}.run(t)
	expectText(t, text, "All tools 1 of 1", "Signatures: not measured, since no tool was deferred: client_defers")
	if report.Failed() {
		t.Error("Failed is true")
	}
}

func TestVariantsShowDifferentPrompts(t *testing.T) {
	report, _ := comparisonRun{target: targets["chat"], provider: &sim.Provider{}, calls: []sim.Call{{Tool: "Bash"}}}.run(t)
	var tokens []int64
	for _, m := range report.comparison.measurements {
		tokens = append(tokens, m.results[0].promptTokens)
	}
	if all, names, signatures := tokens[0], tokens[1], tokens[2]; names >= signatures || signatures >= all {
		t.Errorf("the prompts have %d tokens with names, %d with signatures and %d with all tools, expected ascending sizes", names, signatures, all)
	}
}

func TestMedian(t *testing.T) {
	actual := []time.Duration{getMedian(nil), getMedian([]time.Duration{9, 1, 2}), getMedian([]time.Duration{8, 2, 4, 100})}
	if expected := []time.Duration{0, 2, 6}; !slices.Equal(actual, expected) {
		t.Errorf("the medians are %v, expected %v", actual, expected)
	}
}
