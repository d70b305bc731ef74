package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"example.com/ccproxy/caddymodule"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/terminal"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "stats",
		Usage: "[--json] [--state-dir DIR]",
		Short: "Prints totals and the causes of cache misses",
		Long: `
Prints the totals of every request in the ledger: tokens as billed, cost, the estimated saving,
and why the cache missed, with what to do about it. The proxy may be running or not.`,
		CobraFunc: func(cmd *cobra.Command) {
			var app caddymodule.App
			asJSON := cmd.Flags().Bool("json", false, "print JSON, with null for what is unknown")
			cmd.Flags().StringVar(&app.StateDir, "state-dir", "", "read the ledger in `DIR` (default "+caddymodule.DefaultStateDir()+")")
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return stats(cmd, app.Dir(), *asJSON) }
		},
	})
}

func stats(cmd *cobra.Command, dir string, asJSON bool) error {
	totals := new(ledger.Summary)
	err := readLedger(dir, cmd.ErrOrStderr(), func(l *ledger.Ledger) (err error) {
		totals, err = l.Totals()
		return err
	})
	if errors.Is(err, errNoLedger) {
		cmd.PrintErrln(err)
	} else if err != nil {
		return err
	}
	if asJSON {
		return terminal.JSON(cmd.OutOrStdout(), totals)
	}
	var page terminal.Page
	if !totals.Since.IsZero() {
		page.Row("Since", totals.Since.Local().Format("2006-01-02 15:04"))
	}
	totals.Describe(&page, len(ledger.Causes))
	return page.Print(cmd.OutOrStdout())
}

var errNoLedger = errors.New("there is no ledger")

// readLedger calls f with the ledger in dir, and creates none.
func readLedger(dir string, warnings io.Writer, f func(*ledger.Ledger) error) error {
	if _, err := os.Stat(filepath.Join(dir, ledger.File)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w in %q; --state-dir names another directory", errNoLedger, dir)
	}
	plain := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
	l, err := ledger.Open(dir, zap.New(zapcore.NewCore(plain, zapcore.AddSync(warnings), zap.WarnLevel)))
	if err != nil {
		return err
	}
	return errors.Join(f(l), l.Close())
}
