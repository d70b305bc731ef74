// Command ccproxy is Caddy with the ccproxy module built in, and commands that need no config file.
package main

import (
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"
	"github.com/spf13/cobra"
)

// version is set by the release command.
var version string

func main() {
	if err := rootCommand().Execute(); err != nil {
		os.Exit(1)
	}
}

// ownCommands are the commands that help lists first, in this order.
var ownCommands = []string{"serve", "wrap", "demo", "explain", "search", "stats", "doctor"}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "ccproxy",
		Long: `ccproxy stands between an AI agent and its provider. It withholds tool definitions until the
model needs them, and keeps the prompt cache warm and whole, with no change to the agent.`,
		Example: `  ccproxy demo                      see it work on a simulator, with no key
  ccproxy wrap -- opencode          run an agent through a proxy of its own
  ccproxy serve                     listen on 127.0.0.1:8787
  ccproxy run --config Caddyfile    run as Caddy, with the ccproxy directive`,
		Version:      versionText(),
		SilenceUsage: true,
	}
	cobra.EnableCommandSorting = false
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddGroup(&cobra.Group{ID: "own", Title: "Commands:"}, &cobra.Group{ID: "caddy", Title: "Caddy's commands:"})
	commands := maps.Clone(caddycmd.Commands())
	// These would replace the binary with a download of stock Caddy, or describe only Caddy.
	for _, name := range []string{"upgrade", "add-package", "remove-package", "version", "manpage", "completion"} {
		delete(commands, name)
	}
	for _, name := range slices.Concat(ownCommands, slices.Sorted(maps.Keys(commands))) {
		if c, ok := commands[name]; ok {
			root.AddCommand(cobraCommand(c))
			delete(commands, name)
		}
	}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Prints the version", GroupID: "own", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Println(root.Version) },
	})
	return root
}

func cobraCommand(c caddycmd.Command) *cobra.Command {
	cmd := &cobra.Command{Use: c.Name + " " + c.Usage, Short: c.Short, Long: strings.TrimSpace(c.Long), GroupID: "caddy"}
	if slices.Contains(ownCommands, c.Name) {
		cmd.GroupID = "own"
	}
	if c.CobraFunc != nil {
		c.CobraFunc(cmd)
	} else {
		cmd.RunE = caddycmd.WrapCommandFuncForCobra(c.Func)
		cmd.Flags().AddGoFlagSet(c.Flags)
	}
	return cmd
}

func versionText() string {
	own := version
	if info, ok := debug.ReadBuildInfo(); ok && own == "" {
		own = info.Main.Version
	}
	host, _ := caddy.Version()
	return fmt.Sprintf("ccproxy %s (Caddy %s)", own, host)
}
