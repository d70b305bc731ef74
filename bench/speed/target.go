//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A target is where requests are sent: the upstream itself, or a process in front of it.
type target struct {
	name, url string
	header    http.Header
	rewrites  bool
	command   []string
	dir       string
	process   *exec.Cmd
}

// plainCaddy is reverse_proxy alone, with the transport settings that serve uses.
const plainCaddy = `{
	admin off
	persist_config off
}
http://:%s {
	bind 127.0.0.1
	reverse_proxy %s {
		transport http {
			compression off
			keepalive_idle_conns_per_host 256
		}
	}
}
`

// onLoopback keeps a Node server, which would listen on every interface, on 127.0.0.1.
const onLoopback = `data:text/javascript,import net from "node:net"; const listen = net.Server.prototype.listen;` +
	`net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", rest.at(-1)) }`

// newTargets returns the upstream, plain Caddy, ccproxy and, if its directory is given, Portkey's gateway.
func newTargets(dir, upstream string, f *format, portkey string) ([]*target, error) {
	var targets []*target
	for _, name := range []string{"direct", "caddy", "ccproxy", "portkey"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		address := l.Addr().String()
		_, port, _ := net.SplitHostPort(address)
		l.Close()
		t := &target{name: name, url: "http://" + address, dir: dir, header: http.Header{"Content-Type": {"application/json"}, "X-Api-Key": {"dummy"}}}
		switch name {
		case "direct":
			t.url = upstream
		case "caddy":
			config := filepath.Join(dir, "Caddyfile")
			err = os.WriteFile(config, fmt.Appendf(nil, plainCaddy, port, upstream), 0o600)
			t.command = []string{*binary, "run", "--config", config}
		case "ccproxy":
			t.rewrites = true
			t.command = []string{*binary, "serve", "--listen", address, "--upstream", upstream, "--provider", f.provider, "--state-dir", filepath.Join(dir, "state")}
		case "portkey":
			if portkey == "" {
				continue
			}
			t.command = []string{"node", "--import", onLoopback, filepath.Join(portkey, "node_modules/@portkey-ai/gateway/build/start-server.js"), "--port=" + port, "--headless"}
			t.header.Set("X-Portkey-Provider", "anthropic")
			t.header.Set("X-Portkey-Custom-Host", upstream+"/v1")
			t.header.Set("X-Portkey-Forward-Headers", strings.ToLower(orderHeader))
		}
		if err = errors.Join(err, t.start()); err != nil {
			return targets, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// start runs the target's process, and waits until it listens.
func (t *target) start() error {
	if t.command == nil {
		return nil
	}
	t.process = exec.Command(t.command[0], t.command[1:]...)
	t.process.Env = []string{"HOME=" + t.dir, "PATH=" + os.Getenv("PATH"), "SSL_CERT_FILE=" + certificateFile}
	t.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := t.process.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if resp, err := client.Get(t.url + "/ready"); err == nil {
			return resp.Body.Close()
		}
	}
	return fmt.Errorf("%s did not start: %s", t.name, strings.Join(t.command, " "))
}

func (t *target) stop() {
	if t.process != nil {
		_ = t.process.Process.Signal(syscall.SIGTERM)
		_ = t.process.Wait() // its status is the signal's
	}
}

// cpu returns the time that all the process's threads have run, in the kernel too.
func (t *target) cpu() time.Duration {
	var now unix.Timespec
	if t.process != nil {
		const wholeProcess = 2 // with the complement of a process id above it, this names that process's CPU clock
		_ = unix.ClockGettime(int32(^t.process.Process.Pid<<3|wholeProcess), &now)
	}
	return time.Duration(now.Nano())
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peak returns the process's greatest resident size, in megabytes.
func (t *target) peak() float64 {
	if t.process == nil {
		return 0
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", t.process.Process.Pid))
	kB, _ := strconv.ParseFloat(string(highWater.FindSubmatch(status)[1]), 64)
	return kB / 1000
}
