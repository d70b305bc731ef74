package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

func TestExplainSeesAConversationAsTheProxyDid(t *testing.T) {
	dir, provider := t.TempDir(), new(sim.Provider)
	agent := &sim.Agent{API: sim.Messages, Tools: sim.Catalog(126, 1), System: sim.Prose(2000, 1)}
	id := converse(t, dir, provider, agent)
	file := filepath.Join(t.TempDir(), "request.json")
	check(t, os.WriteFile(file, []byte(agent.Replies[1].Request), 0o600))

	out, err := printed(t, "", "explain", "--json", "--state-dir", dir, "--provider", "generic", file)
	check(t, err)
	if sent := provider.Requests()[2].Body; gjson.Get(out, "restored").Int() != 1 || gjson.Get(out, "body.@ugly").Raw != gjson.Get(sent, "@ugly").Raw {
		t.Errorf("the body is not the one that went upstream:\n%.2000s", out)
	}
	for want, args := range map[string][]string{
		"loaded " + agent.Tools[20].Name + " (search)": {"--conversation", id, "--state-dir", dir},
		"began without the proxy":                      {file, "--state-dir", t.TempDir()},
		"no such conversation":                         {"--conversation", "absent", "--state-dir", dir},
		"give one file":                                {file, "--conversation", id},
	} {
		out, err := printed(t, "", append([]string{"explain"}, args...)...)
		if err != nil {
			out = err.Error()
		}
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}
