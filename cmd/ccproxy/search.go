package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"example.com/ccproxy/internal/toolfile"
	"example.com/ccproxy/rewrite"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "search",
		Usage: "--tools FILE [--json] [--limit N] [QUERY]",
		Short: "Shows which tools a search finds",
		Long: `
Ranks the tools in FILE as the proxy does when a model searches for one.

FILE holds a JSON array of tools in any supported API's shape, a request body,
or the result of an MCP tools/list. With --json and no QUERY, each line of
standard input is a query, and is answered by a line with an array of names.`,
		CobraFunc: searchCommand,
	})
}

func searchCommand(cmd *cobra.Command) {
	var search toolfile.Search
	cmd.Flags().StringVar(&search.Path, "tools", "", "read the tools from `FILE`, or - for standard input")
	cmd.Flags().IntVar(&search.Limit, "limit", rewrite.Defaults().SearchLimit, "show at most `N` tools")
	cmd.Flags().BoolVar(&search.JSON, "json", false, "print a JSON array of names")
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		return search.Run(words, cmd.InOrStdin(), cmd.OutOrStdout())
	}
}
