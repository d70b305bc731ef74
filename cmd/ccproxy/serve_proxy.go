package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"example.com/ccproxy/caddymodule"
	"example.com/ccproxy/internal/hostguard"
)

// A proxy is Caddy behind a listener of our own. Caddy's would share its port with a second process
// without a word, and send some of each one's keys to the other's upstream.
type proxy struct {
	listener net.Listener
	server   *http.Server
	app      *caddymodule.App
	// failed receives the error that ends serving.
	failed chan error
}

// listen checks the options and takes the port.
func (o *options) listen(address string) (*proxy, error) {
	if _, err := o.config(); err != nil {
		return nil, err
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("--listen is %q, but must be HOST:PORT, such as 127.0.0.1:8787", address)
	}
	if err := o.handler.CheckListeners(address); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return &proxy{listener: listener, failed: make(chan error, 1)}, nil
}

// url returns the address at which a client on this machine reaches the proxy.
func (p *proxy) url() string {
	address := *p.listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

func (p *proxy) isLoopback() bool { return p.listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

// newGuard returns the guard for a loopback listener with these routes.
func (o *options) newGuard(routes []route) hostguard.Guard {
	var upstreams []string
	for _, r := range routes {
		upstreams = append(upstreams, r.upstream.Host)
	}
	return o.handler.NewGuard(upstreams)
}

// moduleChain is the list of modules with which Caddy begins an error of ours.
var moduleChain = regexp.MustCompile(`^.*provision (http\.handlers\.)?ccproxy: `)

func (p *proxy) start(config []byte, guard hostguard.Guard) error {
	caddy.BufferedLog() // or Caddy's first lines go to the terminal, whatever the configuration says
	redis.SetLogger(redisLog{})
	if err := caddy.Load(config, true); err != nil {
		return errors.New(moduleChain.ReplaceAllString(err.Error(), ""))
	}
	app, appErr := caddy.ActiveContext().App("ccproxy")
	httpApp, httpErr := caddy.ActiveContext().App("http")
	if err := errors.Join(appErr, httpErr); err != nil {
		return err
	}
	p.app = app.(*caddymodule.App)
	handler := caddymodule.KeepHeaders(httpApp.(*caddyhttp.App).Servers[serverName])
	if p.isLoopback() {
		handler = guard.Wrap(handler)
	}
	p.server = &http.Server{
		Handler:           handler,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: time.Minute,
		IdleTimeout:       10 * time.Minute,
	}
	p.server.ErrorLog, _ = zap.NewStdLogAt(caddy.Log().Named("http"), zap.WarnLevel)
	p.server.Protocols.SetHTTP1(true)
	p.server.Protocols.SetUnencryptedHTTP2(true)
	go func() { p.failed <- p.server.Serve(p.listener) }()
	return nil
}

// stop lets running requests finish, or cuts them when ctx ends, and then writes out the ledger.
func (p *proxy) stop(ctx context.Context) error {
	if p.server.Shutdown(ctx) != nil {
		p.server.Close()
	}
	err := caddy.Stop()
	select {
	case <-p.app.Closed():
	case <-time.After(5 * time.Second): // a WebSocket is not the server's to close
	}
	return err
}

// redisLog takes what the Redis client would print on the terminal. The engine reports the same failures.
type redisLog struct{}

func (redisLog) Printf(_ context.Context, format string, values ...any) {
	caddy.Log().Named("redis").Sugar().Debugf(format, values...)
}
