package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/ccproxy/internal/dashboard"
	"example.com/ccproxy/internal/demo"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/terminal"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "demo",
		Usage: "[--dashboard=true|false] [--listen HOST:PORT]",
		Short: "Shows the whole product on a simulator, with no key",
		Long: `
Plays a scripted agent on a simulated provider, directly and through the proxy, and compares the
bills. On a terminal it then serves the dashboard for that run until Ctrl-C. It uses no network,
and leaves your ledger alone.`,
		CobraFunc: func(cmd *cobra.Command) {
			show := cmd.Flags().Bool("dashboard", false, "serve the dashboard afterwards (default: on a terminal, or with --listen)")
			listen := cmd.Flags().String("listen", "127.0.0.1:0", "serve the dashboard on `HOST:PORT`; port 0 takes a free one")
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error {
				if !cmd.Flags().Changed("dashboard") {
					*show = cmd.Flags().Changed("listen") || term.IsTerminal(int(os.Stdout.Fd()))
				}
				ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
				defer stop()
				return runDemo(ctx, cmd.OutOrStdout(), *show, *listen)
			}
		},
	})
}

func runDemo(ctx context.Context, out io.Writer, show bool, address string) error {
	result, entries, err := demo.Run(ctx)
	if err != nil {
		return err
	}
	var page terminal.Page
	result.Describe(&page)
	page.Row()
	page.Row("Try it on your own agent, with no byte changed:  ccproxy wrap --observe -- claude")
	if !show {
		page.Row("See this run on the dashboard:                   ccproxy demo --dashboard")
	}
	if err := page.Print(out); err != nil || !show {
		return err
	}
	return serveDemo(ctx, out, address, entries)
}

// serveDemo shows the entries from a scratch ledger until ctx ends.
func serveDemo(ctx context.Context, out io.Writer, address string, entries []*ledger.Entry) error {
	dir, err := os.MkdirTemp("", "ccproxy-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := ledger.Open(dir, nil)
	if err != nil {
		return err
	}
	defer l.Close()
	for _, e := range entries {
		l.Add(e)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle(dashboard.Path, dashboard.NewSimulated(l))
	mux.Handle("/{$}", http.RedirectHandler(dashboard.Path, http.StatusFound))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	fmt.Fprintf(out, "\nThe dashboard for this run is at http://%s%s until Ctrl-C.\n", listener.Addr(), dashboard.Path)
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
