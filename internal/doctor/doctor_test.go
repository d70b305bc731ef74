package doctor

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/terminal"
	"example.com/ccproxy/internal/wrap"
	"example.com/ccproxy/rewrite"
)

const key = "sk-doctor-test-key"

// understanding stands in for a model's grasp of English: it gives the simulator a script for each task.
func understanding(h http.Handler, script func(i int, tool string) sim.Script) http.Handler {
	var pairs []string
	for i, task := range tasks {
		pairs = append(pairs, task.prompt, script(i, task.tool).Prompt())
	}
	scripts := strings.NewReplacer(pairs...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(scripts.Replace(string(body)))), -1
		h.ServeHTTP(w, r)
	})
}

func capable(i int, tool string) sim.Script {
	return sim.Script{{Calls: []sim.Call{{Tool: tool, Reach: []sim.Reach{sim.BySearch, sim.DirectWrong}[i%2]}}}}
}

type example struct {
	target   Target
	loading  string
	provider *sim.Provider
	script   func(int, string) sim.Script
	// verdicts has one word for each check, and says is part of the report.
	verdicts, says string
}

func failFrom(n int, fault sim.Fault) *sim.Provider {
	return &sim.Provider{Fault: func(r *sim.Request) *sim.Fault {
		if r.N < n {
			return nil
		}
		return &fault
	}}
}

func TestDoctor(t *testing.T) {
	claude := Target{Provider: "anthropic"}
	for name, e := range map[string]example{
		"messages":   {target: claude, verdicts: "ok ok ok ok ok ok", says: "native loading"},
		"responses":  {target: Target{Provider: "openai"}, verdicts: "ok ok ok ok ok ok"},
		"chat":       {target: Target{Provider: "openai", API: "chat"}, verdicts: "ok ok ok ok ok unclear"},
		"openrouter": {target: Target{Provider: "openrouter"}, verdicts: "ok ok ok ok ok ok"},
		"gemini":     {target: Target{Provider: "gemini"}, verdicts: "ok ok ok ok ok ok"},
		"no cache":   {target: Target{Provider: "generic", Model: "qwen3-32b"}, verdicts: "ok ok ok ok unclear unclear", says: "no cache counts"},
		"a load that rewrites the cache": {
			target: Target{Provider: "anthropic", Model: "claude-sonnet-4-6"}, loading: rewrite.LoadAppend, verdicts: "ok ok ok ok FAIL unclear",
		},
		"a model that calls the wrong tool": {
			target: claude, script: func(i int, _ string) sim.Script { return capable(i, "Read") }, verdicts: "ok unclear unclear unclear unclear ok", says: "0 of 3",
		},
		"a model that cannot reach a withheld tool": {
			target: claude, verdicts: "ok unclear FAIL FAIL unclear ok", says: "--loading=append",
			script: func(i int, tool string) sim.Script {
				if i == 2 {
					return append(sim.Script{{Forever: true}}, capable(i, tool)...)
				}
				return sim.Script{{Calls: []sim.Call{{Tool: "Read"}}}}
			},
		},
		"a wrong key":       {target: claude, provider: failFrom(0, sim.Fault{Status: 401, Message: "bad key " + key + "\x1b[2J"}), verdicts: "FAIL", says: `HTTP 401: bad key [key]\x1b[2J`},
		"a cut stream":      {target: claude, provider: failFrom(1, sim.Fault{After: 2, Cut: true}), verdicts: "FAIL"},
		"an outage midway":  {target: claude, provider: failFrom(6, sim.Fault{Status: 403, Message: "no credit"}), verdicts: "ok ok FAIL FAIL unclear unclear", says: "no credit"},
		"no native loading": {target: claude, provider: &sim.Provider{Traits: func(_ string, t *sim.Traits) { t.Deferral = false }}, verdicts: "ok ok FAIL ok ok ok"},
		"unexpected binding": {
			target: Target{Provider: "anthropic", Model: "claude-sonnet-5"}, loading: rewrite.LoadAppend, verdicts: "ok ok FAIL ok FAIL FAIL",
			provider: &sim.Provider{Traits: func(_ string, t *sim.Traits) { t.Thinks, t.Binding = true, sim.BoundRefused }},
		},
	} {
		t.Run(name, e.check)
	}
}

func (e example) check(t *testing.T) {
	if e.provider == nil {
		e.provider = &sim.Provider{Key: key}
	}
	if e.script == nil {
		e.script = capable
	}
	server := httptest.NewServer(understanding(e.provider, e.script))
	defer server.Close()
	t.Setenv("DOCTOR_KEY", key)
	e.target.Upstream, _ = url.Parse(server.URL + "/v1/")
	e.target.KeyVariable = "DOCTOR_KEY"
	if err := e.target.Complete(); err != nil {
		t.Fatal(err)
	}
	config := rewrite.Defaults()
	if e.loading != "" {
		config.Loading = e.loading
	}
	d, err := New(e.target, config, Options{Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	var page terminal.Page
	var text strings.Builder
	report := d.Run(t.Context())
	d.Plan(&page)
	report.Describe(&page)
	_ = page.Print(&text)
	var verdicts []string
	for _, c := range report.Checks {
		verdicts = append(verdicts, string(c.Verdict))
	}
	if got := strings.Join(verdicts, " "); got != e.verdicts || !strings.Contains(text.String(), e.says) || strings.Contains(text.String(), key) {
		t.Errorf("verdicts %q, want %q and the words %q in:\n%s", got, e.verdicts, e.says, &text)
	}
	bill := e.provider.Bill()
	if bill.Requests > 3*maxRequests || !report.Failed() && int64(bill.Prompt()) != report.Spent.Tokens.Prompt() {
		t.Errorf("the bill is %+v, but the report has %+v", bill, report.Spent.Tokens)
	}
}

// Complete only chooses a target: nothing is sent.
func TestAKeyGoesOnlyWhereItBelongs(t *testing.T) {
	custom := &url.URL{Scheme: "http", Host: "127.0.0.1:1"}
	for _, c := range []struct {
		environment string
		target      Target
		want        string
	}{
		{"", Target{}, "no key was found"},
		{"GEMINI_API_KEY=k", Target{}, "GEMINI_API_KEY to https://generativelanguage.googleapis.com"},
		{"OPENROUTER_API_KEY=k", Target{}, "OPENROUTER_API_KEY to https://openrouter.ai"},
		{"OPENAI_API_KEY=k OPENAI_BASE_URL=http://127.0.0.1:1/gateway/v1", Target{}, "OPENAI_API_KEY to http://127.0.0.1:1/gateway"},
		{"OPENAI_API_KEY=k OPENAI_BASE_URL=gateway", Target{}, "OPENAI_BASE_URL is not a plain URL"},
		{"OPENAI_API_KEY=k", Target{Provider: "generic", Upstream: custom, Model: "m"}, " to http://127.0.0.1:1"},
		{"OPENAI_API_KEY=k", Target{Provider: "generic", Upstream: custom}, "the provider generic needs --model"},
		{"OPENAI_API_KEY=k", Target{Provider: "anthropic"}, "there is no key: set ANTHROPIC_API_KEY"},
		{"OPENAI_API_KEY=k MINE=k", Target{KeyVariable: "MINE"}, "--key-env needs --provider"},
		{"OPENAI_API_KEY=k", Target{API: "converse"}, `--api is "converse", but must be one of`},
	} {
		t.Run(c.want, func(t *testing.T) {
			for _, s := range wrap.Services {
				for _, name := range append([]string{usual[s.Name].keyVariable}, s.Variables...) {
					t.Setenv(name, "")
				}
			}
			for setting := range strings.FieldsSeq(c.environment) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			if err := c.target.Complete(); err != nil {
				if !strings.HasPrefix(err.Error(), c.want) {
					t.Error(err)
				}
			} else if got := c.target.KeyVariable + " to " + c.target.root().String(); got != c.want {
				t.Error(got)
			}
		})
	}
}
