package harness

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/ccproxy/internal/porttest"
)

// patience bounds every wait. It is long because a loaded machine is no failure.
const patience = time.Minute

// deepStack finds a stack in a race report, and its first ten frames. Caddy's are so deep that the first
// would crowd out the second.
var deepStack = regexp.MustCompile(`(?m)((?:^  .*\n){20})(?:^  .*\n)+`)

// A Proxy is one ccproxy process, with a home and a state directory that last as long as the test.
// It is killed when the test ends, and its output is shown if the test failed.
type Proxy struct {
	// URL is where it listens, and Addr the same without the scheme. Both survive a restart.
	URL, Addr string
	// Home is its home and working directory. StateDir may be changed before the start, to share one.
	Home, StateDir string
	// Env is added to an environment that holds nothing of the user's but PATH.
	Env []string

	t     testing.TB
	args  []string
	admin string
	log   output
	cmd   *exec.Cmd
	ended chan struct{}
}

// New returns a Proxy that has not started.
func New(t testing.TB) *Proxy {
	p := &Proxy{t: t, Home: t.TempDir(), StateDir: filepath.Join(t.TempDir(), "state")}
	t.Cleanup(func() {
		p.Kill()
		if _, report, raced := strings.Cut(p.Logs(), "WARNING: DATA RACE"); raced {
			t.Errorf("ccproxy has a data race: %.8000s", deepStack.ReplaceAllString(report, "$1"))
		}
		if logs := p.Logs(); t.Failed() && logs != "" {
			t.Logf("ccproxy printed:\n%s", logs[max(0, len(logs)-20_000):])
		}
	})
	return p
}

// Serve starts `ccproxy serve` with these flags on a free port.
func Serve(t testing.TB, flags ...string) *Proxy {
	t.Helper()
	return New(t).Serve(flags...)
}

// Serve starts `ccproxy serve` with these flags, on the port that it had before if it had one.
func (p *Proxy) Serve(flags ...string) *Proxy {
	p.t.Helper()
	p.args = append([]string{"serve", "--state-dir", p.StateDir}, flags...)
	p.Start()
	return p
}

// Run starts `ccproxy run` with a Caddyfile, which must listen on port {$PORT} of 127.0.0.1 and can
// name its state directory as {$STATE_DIR}. The admin endpoint gets a free port.
func Run(t testing.TB, caddyfile string) *Proxy {
	t.Helper()
	return New(t).Run(caddyfile)
}

// Run is the function Run, for a Proxy that has been set up.
func (p *Proxy) Run(caddyfile string) *Proxy {
	p.t.Helper()
	p.admin = porttest.Reserve(p.t)
	p.args = []string{"run", "--config", p.WriteFile("Caddyfile", caddyfile)}
	p.Start()
	return p
}

// Reload has a Proxy that was started by Run load a Caddyfile, even the same one.
func (p *Proxy) Reload(caddyfile string) {
	p.t.Helper()
	p.Output("reload", "--force", "--address", p.admin, "--config", p.WriteFile("Caddyfile", caddyfile))
}

// AdminURL returns the admin endpoint of a Proxy that was started by Run.
func (p *Proxy) AdminURL() string { return "http://" + p.admin }

// Start starts the process again as it last was, and returns once it listens.
func (p *Proxy) Start() {
	p.t.Helper()
	if p.Addr == "" {
		p.Addr = porttest.Reserve(p.t)
		p.URL = "http://" + p.Addr
	}
	args, serve := p.args, p.args[0] == "serve"
	if serve {
		args = slices.Insert(slices.Clone(args), 1, "--listen", p.Addr)
	}
	from, cmd, ended := len(p.Logs()), p.Command(args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = &p.log, &p.log
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.cmd, p.ended = cmd, ended
	go func() {
		_ = cmd.Wait() // Wait gives the status
		close(ended)
	}()
	Eventually(p.t, "ccproxy listens", func() bool {
		select {
		case <-ended:
			p.t.Fatalf("ccproxy %s ended at once: %s", strings.Join(args, " "), cmd.ProcessState)
		default:
		}
		if !serve {
			return Accepts(p.Addr)
		}
		return strings.Contains(p.Logs()[from:], "listening on "+p.URL+"\n")
	})
}

// Kill ends the process at once, like kill -9.
func (p *Proxy) Kill() {
	if p.cmd != nil {
		p.Signal(os.Kill)
		<-p.ended
	}
}

// Restart kills the process and starts it again.
func (p *Proxy) Restart() {
	p.t.Helper()
	p.Kill()
	p.Start()
}

// Stop sends SIGTERM, and fails the test unless the process then ends well. The ledger is on disk afterwards.
func (p *Proxy) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		p.t.Errorf("ccproxy ended with status %d after SIGTERM", status)
	}
}

// Signal sends a signal, if the process is still there.
func (p *Proxy) Signal(s os.Signal) { _ = p.cmd.Process.Signal(s) }

// Wait returns the exit status once the process has ended.
func (p *Proxy) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatal("ccproxy did not end")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Pid returns the id of the process.
func (p *Proxy) Pid() int { return p.cmd.Process.Pid }

// Logs returns all that the process has printed, in all its lives.
func (p *Proxy) Logs() string { return p.log.String() }

// Environ returns the environment of the process.
func (p *Proxy) Environ() []string {
	_, port, _ := net.SplitHostPort(p.Addr)
	env := []string{
		"HOME=" + p.Home, "USERPROFILE=" + p.Home, "PORT=" + port, "STATE_DIR=" + p.StateDir,
		"CADDY_ADMIN=" + p.admin, "AWS_EC2_METADATA_DISABLED=true",
	}
	for _, name := range []string{"PATH", "SystemRoot", "GOCOVERDIR"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return append(env, p.Env...)
}

// Command returns a ccproxy command that runs in the same home and environment.
func (p *Proxy) Command(args ...string) *exec.Cmd {
	p.t.Helper()
	cmd := exec.Command(Binary(p.t), args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.Home, p.Environ(), 5*time.Second
	return cmd
}

// Output runs a ccproxy command that must succeed, and returns its standard output.
func (p *Proxy) Output(args ...string) string {
	p.t.Helper()
	var stderr strings.Builder
	cmd := p.Command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("ccproxy %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

// Try runs a ccproxy command that may fail, and returns all that it printed. It kills one that goes on.
func (p *Proxy) Try(args ...string) (string, error) {
	p.t.Helper()
	var out output
	cmd := p.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Start(); err != nil {
		return "", err
	}
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	return out.String(), err
}

// Stats returns the output of `stats --json`. The ledger is written in batches, so Stop first, or poll.
func (p *Proxy) Stats() string {
	p.t.Helper()
	return p.Output("stats", "--json", "--state-dir", p.StateDir)
}

// WriteFile writes a file under Home, and returns its path.
func (p *Proxy) WriteFile(name, text string) string {
	p.t.Helper()
	path := filepath.Join(p.Home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		p.t.Fatal(err)
	}
	return path
}

// Accepts reports whether something listens at an address.
func Accepts(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Eventually waits until a condition holds, or fails the test.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
