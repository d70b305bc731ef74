package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"example.com/ccproxy/internal/explain"
	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/terminal"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "explain",
		Usage: "[--json] [flags] REQUEST | --conversation ID",
		Short: "Shows what a request becomes, and why",
		Long: `
Shows what the proxy would make of the request body in the file REQUEST (- for standard input):
which tools stay in view and why, the index of the rest, and where the cache markers go. It takes
the flags of serve, sends nothing and stores nothing.

With --conversation, it shows what happened to each request of a conversation in the ledger.
The dashboard and stats name conversations.`,
		CobraFunc: func(cmd *cobra.Command) {
			var c explainCommand
			flags := cmd.Flags()
			flags.BoolVar(&c.json, "json", false, "print JSON, which includes the body for upstream")
			flags.StringVar(&c.conversation, "conversation", "", "explain the conversation with this `ID`")
			flags.StringVar(&c.api, "api", "", "read the body as this `API`: "+strings.Join(explain.APIs(), ", ")+" (default: by its shape)")
			flags.StringVar(&c.model, "model", "", "take the request to be for this `MODEL` (default: the body's)")
			c.register(flags)
			cmd.RunE = c.run
		},
	})
}

type explainCommand struct {
	options
	json                     bool
	conversation, api, model string
}

func (c *explainCommand) run(cmd *cobra.Command, args []string) (err error) {
	var (
		result any
		page   terminal.Page
	)
	switch {
	case len(args) == 1 && c.conversation == "":
		var report *explain.Report
		if report, err = c.request(args[0]); err == nil {
			result = report
			report.Describe(&page)
		}
	case len(args) == 0 && c.conversation != "":
		err = readLedger(c.app.Dir(), cmd.ErrOrStderr(), func(l *ledger.Ledger) error {
			conversation, err := l.Conversation(c.conversation)
			if err == nil {
				result = conversation
				explain.DescribeConversation(&page, conversation)
			}
			return err
		})
	default:
		err = errors.New("give one file that holds a request body (- for standard input), or --conversation ID")
	}
	if err != nil {
		return err
	}
	if c.json {
		return terminal.JSON(cmd.OutOrStdout(), result)
	}
	return page.Print(cmd.OutOrStdout())
}

func (c *explainCommand) request(path string) (*explain.Report, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	request, err := explain.Read(path, c.api, c.model)
	if err != nil {
		return nil, err
	}
	if c.upstream == nil {
		request.AssumeUpstream(&config, c.handler.Provider)
	}
	store, err := c.store()
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return request.Explain(config, store)
}

// store returns the proxy's own journal, so that a conversation under way is seen as the proxy sees it.
func (c *explainCommand) store() (journal.Store, error) {
	retention := time.Duration(c.app.Retention)
	if c.app.Store != "" {
		return journal.OpenRedis(c.app.Store, retention)
	}
	if _, err := os.Stat(filepath.Join(c.app.Dir(), journal.File)); err == nil {
		return journal.OpenSQLite(c.app.Dir(), retention)
	}
	return journal.NewMemory(), nil
}
