package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"example.com/ccproxy/caddymodule"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/wrap"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "wrap",
		Usage: "[flags] -- COMMAND...",
		Short: "Runs an agent through a proxy of its own, then prints a summary",
		Long: `
Runs a command through a proxy on a free port. It knows claude, codex, opencode and gemini. Any other
command gets the base-URL variables that the providers' SDKs read.

A base URL that you had set stays the upstream, and none of your files is edited. The command keeps the
terminal, the signals and the exit status. The proxy logs to wrap.log in the state directory.`,
		CobraFunc: func(cmd *cobra.Command) {
			var o options
			listen := cmd.Flags().String("listen", "127.0.0.1:0", "listen on `HOST:PORT`; port 0 takes a free one")
			o.register(cmd.Flags())
			debug := cmd.Flags().Bool("debug", false, debugUsage)
			cmd.Flags().SetInterspersed(false)
			cmd.RunE = func(cmd *cobra.Command, command []string) error {
				if dash := slices.Index(command, "--"); dash == 1 && (command[0] == "on" || command[0] == "off") {
					return noArguments(cmd, command)
				}
				status, err := runWrapped(&o, *listen, *debug, command)
				if err != nil {
					cmd.PrintErrln(cmd.ErrPrefix(), err)
				}
				os.Exit(status)
				return nil
			}
		},
	})
}

// leftoverWait is how long the requests of a command's own children may go on after it has ended.
const leftoverWait = 2 * time.Second

func runWrapped(o *options, address string, debug bool, command []string) (status int, err error) {
	if len(command) == 0 {
		return 1, errors.New("name a command to run, as in: ccproxy wrap -- claude")
	}
	p, err := o.listen(address)
	if err != nil {
		return 1, err
	}
	router := wrapRouter{options: o, base: p.url()}
	launch, err := wrap.Prepare(command, router.route)
	if err != nil {
		return wrap.Status(err), err
	}
	logFile := object{"output": "file", "filename": filepath.Join(o.app.Dir(), "wrap.log"), "roll_size_mb": 5, "roll_keep": 1}
	if err := p.start(o.caddyConfig(router.routes, logFile, logLevel(debug)), o.newGuard(router.routes)); err != nil {
		return 1, err
	}
	var summary ledger.Summary
	p.app.Watch(summary.Add)

	status, runErr := launch.Run()

	patience, cancel := context.WithTimeout(context.Background(), leftoverWait)
	defer cancel()
	if err := errors.Join(runErr, p.stop(patience)); err != nil {
		return status, err
	}
	fmt.Fprintln(os.Stderr)
	for _, note := range launch.Notes {
		fmt.Fprintln(os.Stderr, "ccproxy:", note)
	}
	if summary.Requests == 0 {
		fmt.Fprintln(os.Stderr, "ccproxy: no request to a model went through the proxy.")
	} else {
		fmt.Fprintln(os.Stderr, "ccproxy: this run")
		summary.WriteText(os.Stderr)
	}
	return status, nil
}

// A wrapRouter adds a route for each upstream that the command may use.
type wrapRouter struct {
	*options
	base   string
	routes []route
}

// route is a wrap.Router. The route leads to the upstream's root and the base URL keeps its path, since
// some clients tell by the path which API to speak.
func (w *wrapRouter) route(baseURL *url.URL) string {
	r := route{prefix: fmt.Sprintf("/%d", len(w.routes)+1), upstream: &url.URL{Scheme: baseURL.Scheme, Host: baseURL.Host}}
	through := *baseURL
	if w.upstream != nil {
		through.User, through.RawQuery = nil, ""
		r.upstream.Scheme, r.upstream.Host = w.upstream.Scheme, w.upstream.Host
		if strings.Trim(w.upstream.Path, "/") != "" {
			through.Path, through.RawPath = w.upstream.Path, w.upstream.RawPath
			r.basePath = w.upstream.EscapedPath()
		}
		if replaced, _ := caddymodule.NameUpstream(baseURL.Host); replaced != "generic" {
			r.replacedProvider = replaced
		}
	}
	if known, _ := caddymodule.NameUpstream(r.upstream.Host); known == "generic" || w.upstream != nil {
		r.provider = w.handler.Provider
	}
	w.routes = append(w.routes, r)
	through.Scheme, through.Host = "http", strings.TrimPrefix(w.base, "http://")
	through.Path, through.RawPath = r.prefix+through.Path, r.prefix+through.EscapedPath()
	return through.String()
}
