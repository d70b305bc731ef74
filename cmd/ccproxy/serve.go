package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"example.com/ccproxy/caddymodule"
	"example.com/ccproxy/internal/wrap"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "serve",
		Usage: "[flags]",
		Short: "Runs the proxy, with no config file",
		Long: `
Runs the proxy. Without --upstream, the paths /anthropic, /openai, /gemini and /openrouter lead to
those services. With it, every path leads to that upstream. Clients keep their own keys.

SIGTERM or Ctrl-C lets running requests finish. A second one cuts them.`,
		CobraFunc: func(cmd *cobra.Command) {
			var o options
			listen := cmd.Flags().String("listen", "127.0.0.1:8787", "listen on `HOST:PORT`; port 0 takes a free one")
			o.register(cmd.Flags())
			debug := cmd.Flags().Bool("debug", false, debugUsage)
			cmd.Args = noArguments
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return serve(&o, *listen, *debug, cmd.OutOrStdout()) }
		},
	})
}

func serve(o *options, address string, debug bool, out io.Writer) error {
	routes, err := o.serveRoutes()
	if err != nil {
		return err
	}
	p, err := o.listen(address)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if err := p.start(o.caddyConfig(routes, object{"output": "stderr"}, logLevel(debug)), o.newGuard(routes)); err != nil {
		return err
	}
	o.announce(out, p)

	select {
	case err = <-p.failed:
	case <-signals:
	}
	patience, cut := context.WithCancel(context.Background())
	defer cut()
	go func() { <-signals; cut() }()
	return errors.Join(err, p.stop(patience))
}

const debugUsage = "log every upstream request, without its body or credentials"

func logLevel(debug bool) string {
	if debug {
		return "DEBUG"
	}
	return "WARN"
}

func (o *options) serveRoutes() (routes []route, err error) {
	if o.upstream != nil {
		return []route{{upstream: o.upstream, provider: o.handler.Provider}}, nil
	}
	if o.handler.Provider != "" || o.handler.Resign {
		return nil, errors.New("--provider and --resign need --upstream URL, since the default routes lead to known providers")
	}
	for _, s := range wrap.Services {
		routes = append(routes, route{prefix: "/" + s.Name, upstream: &url.URL{Scheme: "https", Host: s.Host}})
	}
	return routes, nil
}

// announce prints where to point a client.
func (o *options) announce(out io.Writer, p *proxy) {
	whole := bufio.NewWriter(out) // one write, so that no log line lands inside the address's line
	defer whole.Flush()
	w := tabwriter.NewWriter(whole, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "ccproxy is listening on %s\n\n", p.url())
	if o.upstream != nil {
		fmt.Fprintf(w, "  Base URL\t%s in place of %s\n", p.url(), o.upstream)
	} else {
		for _, s := range wrap.Services {
			fmt.Fprintf(w, "  %s base URL\t%s/%s%s\n", s.Title, p.url(), s.Name, s.Path)
		}
	}
	fmt.Fprintf(w, "  Dashboard\t%s%s\n  State\t%s\n", p.url(), caddymodule.DashboardPath, o.app.Dir())
	if !p.isLoopback() {
		fmt.Fprintln(w, "\nOther machines can reach this port, and it has neither TLS nor authentication. A Caddyfile can add both.")
	}
	w.Flush()
}
