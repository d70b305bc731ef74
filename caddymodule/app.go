// Package caddymodule plugs ccproxy into Caddy. It has the handlers ccproxy, ccproxy_dashboard and
// ccproxy_mcp, and the app that holds what they share.
package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/textfile"
)

func init() { caddy.RegisterModule(new(App)) }

// App holds what all ccproxy handlers share. It needs no configuration, and starts with the first handler.
type App struct {
	// StateDir is the directory of the ledger, and of the journal unless Store is set.
	// Default: DefaultStateDir.
	StateDir string `json:"state_dir,omitempty"`
	// Store is the URL of a Redis or Valkey server that holds the journal of a fleet.
	Store string `json:"store,omitempty"`
	// Retention is how long a record lasts after its last use. Default: 30 days.
	Retention caddy.Duration `json:"retention,omitempty"`
	// MaxBuffered is the most bytes held in memory for all running requests. Default: 1 GiB.
	MaxBuffered int64 `json:"max_buffered,omitempty"`
	// Models is a file of model data whose rules follow the built-in ones.
	Models string `json:"models,omitempty"`

	models *models.Table
	state  *state
	// link does what needs every route to be provisioned. Connections wait for it.
	link func() error
	// started is closed once Caddy has started the app.
	started chan struct{}
}

// CaddyModule returns the Caddy module information.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "ccproxy", New: func() caddy.Module { return new(App) }}
}

// DefaultStateDir returns the directory for the user's state that the operating system prescribes.
func DefaultStateDir() string {
	base := os.Getenv("XDG_STATE_HOME")
	if home, err := os.UserHomeDir(); err == nil && !filepath.IsAbs(base) {
		switch runtime.GOOS {
		case "windows":
			base = cmp.Or(os.Getenv("LocalAppData"), home)
		case "darwin":
			base = filepath.Join(home, "Library", "Application Support")
		default:
			base = filepath.Join(home, ".local", "state")
		}
	}
	return filepath.Join(base, "ccproxy")
}

// Dir returns the state directory in use.
func (a *App) Dir() string { return cmp.Or(expand(a.StateDir), DefaultStateDir()) }

// ModelData returns the built-in model data, followed by that in the file Models.
func (a *App) ModelData() (*models.Table, error) {
	if a.Models == "" {
		return models.New(nil)
	}
	override, err := textfile.ReadJSON(expand(a.Models), "a JSON array of rules")
	if err != nil {
		return nil, fmt.Errorf("models: %w", err)
	}
	table, err := models.New(override.Text)
	if err != nil {
		return nil, fmt.Errorf("models: %s: %w", a.Models, err)
	}
	return table, nil
}

// expand fills in global placeholders, such as {env.REDIS_URL}.
func expand(value string) string { return caddy.NewReplacer().ReplaceKnown(value, "") }

// Provision opens the state, or takes it over from the previous configuration.
func (a *App) Provision(ctx caddy.Context) (err error) {
	if err := checkCaddyInternals(); err != nil {
		return err
	}
	if a.Retention < 0 || a.MaxBuffered < 0 {
		return errors.New("retention and max_buffered must not be negative")
	}
	if a.models, err = a.ModelData(); err != nil {
		return err
	}
	dir, err := filepath.Abs(a.Dir())
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	// A full disk may pass, but a directory that cannot be made is a mistake.
	if err != nil && !errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("the state directory cannot be made (%w); choose another with state_dir (--state-dir)", err)
	}
	retention := cmp.Or(time.Duration(a.Retention), journal.DefaultRetention)
	if a.state, err = openState(stateKey{dir, expand(a.Store), retention, a.MaxBuffered}, ctx.Logger()); err != nil {
		return err
	}
	a.started = make(chan struct{})
	a.link = sync.OnceValue(func() error {
		a.state.log.Store(ctx.Logger())
		if app, err := ctx.AppIfConfigured("http"); err == nil {
			return link(app.(*caddyhttp.App))
		}
		return nil
	})
	return ctx.GetMetricsRegistry().Register(a.state.metrics)
}

// Start implements caddy.App.
func (a *App) Start() error {
	defer close(a.started)
	return a.link()
}

// Stop implements caddy.App.
func (a *App) Stop() error { return nil }

// Cleanup lets go of the state, which stays open for running requests and for the next configuration.
func (a *App) Cleanup() error {
	if a.state != nil {
		a.state.release()
	}
	return nil
}

// Watch has f called with every entry from now on. It may be called concurrently, and must not block.
func (a *App) Watch(f func(*ledger.Entry)) { a.state.watcher.Store(&f) }

// Closed is closed once the last user of the state has gone, and the ledger is on disk.
func (a *App) Closed() <-chan struct{} { return a.state.closed }

// appOf returns the app for a handler that is being provisioned.
func appOf(ctx caddy.Context) (*App, error) {
	module, err := ctx.App("ccproxy")
	if err != nil {
		return nil, err
	}
	app := module.(*App)
	if server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server); ok {
		server.RegisterConnContext(func(conn context.Context, _ net.Conn) context.Context {
			// Apps start in any order, and a server that is starting still uses the loggers that link
			// changes. If another app fails first, Start never comes.
			select {
			case <-app.started:
			case <-time.After(5 * time.Second):
			}
			_ = app.link() // Start reports the error
			return conn
		})
	}
	return app, nil
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
