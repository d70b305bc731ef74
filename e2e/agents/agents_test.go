//go:build linux

package agents

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/porttest"
	"example.com/ccproxy/internal/sim"
)

// A user has a scratch home with one agent set up in it, and a simulated provider.
type user struct {
	*harness.Proxy
	t        *testing.T
	provider *sim.Provider
	upstream string
	// mcp is the MCP server's command line, and files what has been written to the home.
	mcp   []any
	files map[string]string
}

func newUser(t *testing.T) *user {
	dir := os.Getenv(agentsVariable)
	if dir == "" {
		t.Skipf("set %s to a directory that install.sh has filled", agentsVariable)
	}
	u := &user{Proxy: harness.New(t), t: t, provider: &sim.Provider{}, files: map[string]string{}}
	server := httptest.NewServer(u.provider)
	t.Cleanup(server.Close)
	u.upstream = server.URL
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	u.mcp = []any{self, mcpArgument, u.WriteFile("calls", "")}
	u.WriteFile("project/notes.txt", "")
	u.setenv("PATH="+filepath.Join(dir, "node_modules", ".bin")+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir())
	if os.Getenv(isolatedVariable) == "" {
		nowhere := "http://" + porttest.Reserve(t)
		u.setenv("HTTPS_PROXY="+nowhere, "HTTP_PROXY="+nowhere, "NO_PROXY=127.0.0.1")
	}
	t.Cleanup(func() {
		for _, r := range u.provider.Requests() {
			if t.Failed() {
				t.Logf("request %d: %s, %d bytes: %d %s %.300v", r.N, r.URL, len(r.Body), r.Status, r.Refusal, r.Output)
			}
		}
	})
	return u
}

func (u *user) setenv(pairs ...string) { u.Env = append(u.Env, pairs...) }

func (u *user) write(name, format string, values ...any) {
	text := fmt.Sprintf(format, values...)
	u.files[u.WriteFile(name, text)] = text
}

// run has the agent carry out calls, one a step, and returns what it printed.
func (u *user) run(s setup, command []string, calls ...sim.Call) string {
	u.t.Helper()
	var script sim.Script
	for _, call := range calls {
		if s.scripted {
			call = sim.Call{Tool: "exec", Args: fmt.Sprintf("text(await tools.mcp__acme__%s(%s))", call.Tool, call.Args)}
		}
		script = append(script, sim.Step{Text: "Working.", Calls: []sim.Call{call}})
	}
	last := fmt.Sprintf("Finished at request %d.", len(u.provider.Requests()))
	ctx, cancel := context.WithTimeout(u.t.Context(), 4*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "env", slices.Concat(command, []string{append(script, sim.Step{Text: last}).Prompt()})...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = filepath.Join(u.Home, "project"), u.Environ(), 5*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	if cmd.Process != nil {
		_ = cmd.Cancel() // whatever the agent has left running
	}
	if err != nil || !strings.Contains(string(out), last) {
		u.t.Fatalf("%s: %v:\n%s", command, err, out)
	}
	if strings.Contains(string(out), "search_tools") || strings.Contains(string(out), "call_tool") {
		u.t.Errorf("the agent saw a tool of the proxy's:\n%s", out)
	}
	return string(out)
}

// check compares the calls that reached the MCP server, and returns the provider's requests with tools.
func (u *user) check(calls ...sim.Call) []*sim.Request {
	u.t.Helper()
	var want []string
	for _, call := range calls {
		want = append(want, call.Tool)
	}
	if got, _ := os.ReadFile(u.mcp[2].(string)); !slices.Equal(strings.Fields(string(got)), want) {
		u.t.Errorf("the MCP server ran %q, want %q", got, want)
	}
	if bill := u.provider.Bill(); bill.Refusals+bill.Dropped > 0 {
		u.t.Errorf("the provider refused %d requests, and dropped %d pieces of reasoning", bill.Refusals, bill.Dropped)
	}
	return slices.DeleteFunc(u.provider.Requests(), func(r *sim.Request) bool {
		return r.Counting || !slices.ContainsFunc(r.Prompt, func(s sim.Segment) bool { return s.Kind == "tool" || s.Kind == "load" })
	})
}

func TestSearchCallDirectlyAndResumeAfterAKill(t *testing.T) {
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			u := newUser(t)
			s.configure(u, u.Serve("--upstream", u.upstream, "--provider", s.provider).URL)
			calls := []sim.Call{mcpTools[17].Call(sim.BySearch), mcpTools[63].Call(sim.Direct), mcpTools[101].Call(sim.BySearch)}
			u.run(s, s.first, calls[:2]...)
			resumed := len(u.provider.Requests())
			harness.Eventually(t, "the ledger has the run", func() bool { return gjson.Get(u.Stats(), "requests").Int() >= 3 })
			u.Restart()
			u.run(s, s.resume, calls[2])
			u.Stop()

			requests := u.check(calls...)
			for i, r := range requests {
				if deferred := strings.Contains(r.Body, `"search_tools"`); deferred == s.defers {
					t.Errorf("request %d: the proxy deferred: %v", r.N, deferred)
				}
				if i == 0 || s.rewrites && r.N >= resumed && requests[i-1].N < resumed {
					continue
				}
				if err := r.Extends(requests[i-1]); err != nil {
					t.Errorf("request %d: %v", r.N, err)
				}
			}
			// Two searches, three calls and two final answers: the direct call costs no round.
			if !s.defers && len(requests) != 7 {
				t.Errorf("the provider got %d requests with tools, want 7", len(requests))
			}
			if stats := u.Stats(); strings.Contains(stats, "client_defers") != s.defers {
				t.Errorf("the ledger says %s", stats)
			}
		})
	}
}

func TestWrap(t *testing.T) {
	for _, s := range slices.DeleteFunc(slices.Clone(setups), func(s setup) bool { return !s.wrapped }) {
		t.Run(s.name, func(t *testing.T) {
			u := newUser(t)
			s.configure(u, u.upstream)
			call := mcpTools[17].Call(sim.BySearch)
			out := u.run(s, slices.Concat([]string{harness.Binary(t), "wrap", "--state-dir", u.StateDir, "--provider", s.provider, "--"}, s.first), call)
			u.check(call)
			stats := u.Stats()
			if searched := gjson.Get(stats, "hidden_rounds").Int() == 1; !strings.Contains(out, "ccproxy: this run") || searched == s.defers {
				t.Errorf("the ledger says %s after:\n%s", stats, out)
			}
			for path, want := range u.files {
				if got, _ := os.ReadFile(path); string(got) != want {
					t.Errorf("%s has become:\n%s", path, got)
				}
			}
		})
	}
}
