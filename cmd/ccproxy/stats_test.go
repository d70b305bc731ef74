package main

import (
	"os"
	"strings"
	"testing"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/rewrite"
)

// printed runs a command in this process, and returns its standard output.
func printed(t *testing.T, input string, args ...string) (string, error) {
	var out, diagnostics strings.Builder
	cmd := cobraCommand(caddycmd.Commands()[args[0]])
	cmd.SilenceUsage = true
	cmd.SetArgs(args[1:])
	cmd.SetIn(strings.NewReader(input))
	cmd.SetOut(&out)
	cmd.SetErr(&diagnostics)
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// converse runs a turn with a search, a direct call and an empty search, through a proxy that starts and ends on dir.
func converse(t *testing.T, dir string, provider *sim.Provider, agent *sim.Agent) (conversation string) {
	t.Helper()
	store, err := journal.OpenSQLite(dir, 0)
	check(t, err)
	defer store.Close()
	account, err := ledger.Open(dir, nil)
	check(t, err)
	defer account.Close()
	state := rewrite.NewState(rewrite.Shared{Store: store, Report: func(e *ledger.Entry) {
		account.Add(e)
		conversation = e.Conversation
	}})
	defer state.Close()
	config := rewrite.Defaults()
	config.Upstream = "api.anthropic.com"
	proxy, err := rewrite.New(config, state)
	check(t, err)
	defer proxy.Close()
	agent.Client = sim.Client(proxy.Wrap(provider))
	n := 20 + len(agent.Calls)
	_, err = agent.Run(t.Context(), sim.Script{
		{Calls: []sim.Call{agent.Tools[n].Call(sim.BySearch)}}, {Calls: []sim.Call{agent.Tools[n+80].Call(sim.Direct)}}, {Search: "zzzz"},
	})
	check(t, err)
	return conversation
}

func TestStatsEqualsTheBillAcrossARestart(t *testing.T) {
	for _, api := range sim.APIs {
		t.Run(string(api), func(t *testing.T) {
			dir, provider := t.TempDir(), new(sim.Provider)
			agent := &sim.Agent{API: api, Tools: sim.Catalog(126, 1), System: sim.Prose(4000, 1), NoUsage: true}
			for _, agent.Stream = range []bool{false, true} {
				converse(t, dir, provider, agent)
			}
			out, err := printed(t, "", "stats", "--json", "--state-dir", dir)
			check(t, err)
			bill := provider.Bill()
			for path, want := range map[string]int{
				"tokens.input": bill.Input, "tokens.cache_read": bill.Read, "tokens.cache_write": bill.Written(), "tokens.output": bill.Output,
				"requests": len(agent.Replies), "hidden_rounds": bill.Requests - len(agent.Replies), "empty_searches": 2, "activations.direct": 2,
			} {
				got := gjson.Get(out, path)
				if unknown := api == sim.Local && strings.Contains(path, "cache"); got.Int() != int64(want) || (got.Raw == "null") != unknown {
					t.Errorf("%s is %s, want %d", path, got.Raw, want)
				}
			}
		})
	}
}

func TestStatsWithoutALedgerCreatesNone(t *testing.T) {
	dir := t.TempDir()
	out, err := printed(t, "", "stats", "--json", "--state-dir", dir)
	if files, _ := os.ReadDir(dir); err != nil || gjson.Get(out, "requests").Raw != "0" || len(files) > 0 {
		t.Errorf("%v, %v in:\n%s", err, files, out)
	}
}
