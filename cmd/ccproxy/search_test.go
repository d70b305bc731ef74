package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestSearchTakesItsFlagsAndInput(t *testing.T) {
	tools := filepath.Join(t.TempDir(), "tools.json")
	if err := os.WriteFile(tools, []byte(`[{"name":"read_mail"},{"name":"send_mail","description":"Sends it."}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"send it":          "send_mail  Sends it.\n",
		"--json mail":      `["read_mail","send_mail"]` + "\n",
		"--json --limit 1": `["send_mail"]` + "\n[]\n",
	} {
		var cmd cobra.Command
		var out strings.Builder
		searchCommand(&cmd)
		cmd.SetArgs(append([]string{"--tools", tools}, strings.Fields(args)...))
		cmd.SetIn(strings.NewReader("send a mail\nsourdough\n"))
		cmd.SetOut(&out)
		if err := cmd.Execute(); err != nil || out.String() != want {
			t.Errorf("search %s prints %q, %v; want %q", args, out.String(), err, want)
		}
	}
}
