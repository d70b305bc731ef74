//go:build unix

package e2e

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/porttest"
	"example.com/ccproxy/internal/sim"
)

// A wrappedShell is a shell under `ccproxy wrap` that has printed its base URL, and waits for a line.
type wrappedShell struct {
	*exec.Cmd
	baseURL string
	stdin   io.Writer
	stderr  strings.Builder
}

func wrapShell(t *testing.T, home *harness.Proxy, prelude string) *wrappedShell {
	s := &wrappedShell{Cmd: home.Command("wrap", "--state-dir", home.StateDir, "--provider", "anthropic", "--",
		"sh", "-c", prelude+`; echo "$ANTHROPIC_BASE_URL"; read status; exit "$status"`)}
	stdin, inErr := s.StdinPipe()
	stdout, outErr := s.StdoutPipe()
	s.stdin, s.Stderr = stdin, &s.stderr
	if err := errors.Join(inErr, outErr, s.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stdin.Close() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("%v, status %d: %s", err, s.status(), &s.stderr)
	}
	s.baseURL = strings.TrimSpace(line)
	return s
}

func (s *wrappedShell) status() int {
	_ = s.Wait() // the status says it all
	return s.ProcessState.ExitCode()
}

func TestWrapKeepsTheUpstreamAndEndsWithASummary(t *testing.T) {
	provider, home := &sim.Provider{}, harness.New(t)
	home.Env = []string{"ANTHROPIC_BASE_URL=" + serveUpstream(t, provider)}
	first, second := wrapShell(t, home, ":"), wrapShell(t, home, ":")
	agent := serveAgent(first.baseURL)
	searchTurn(t, agent, 40)
	agent.URL = second.baseURL
	searchTurn(t, agent, 70)
	onlyAppended(t, provider, 6)

	for _, s := range []*wrappedShell{first, second} {
		io.WriteString(s.stdin, "7\n")
		if status := s.status(); status != 7 {
			t.Errorf("status %d", status)
		}
		wantAll(t, s.stderr.String(), "ccproxy: this run", "hidden round")
	}
	wantAll(t, strings.ReplaceAll(home.Stats(), " ", ""), `"requests":4`)
}

func TestWrapKeepsItsLogOffTheScreen(t *testing.T) {
	home := harness.New(t)
	home.Env = []string{"ANTHROPIC_BASE_URL=http://" + porttest.Reserve(t)}
	s := wrapShell(t, home, ":")
	fetch(t, "GET", s.baseURL+"/v1/models", "")
	io.WriteString(s.stdin, "0\n")
	if status := s.status(); status != 0 || strings.TrimSpace(s.stderr.String()) != "ccproxy: no request to a model went through the proxy." {
		t.Errorf("status %d after: %s", status, &s.stderr)
	}
	log, _ := os.ReadFile(filepath.Join(home.StateDir, "wrap.log"))
	wantAll(t, string(log), "connection refused")
}

func TestWrapPassesSignalsAndTheirStatus(t *testing.T) {
	home := harness.New(t)
	for _, c := range []struct {
		prelude string
		signal  os.Signal
		want    int
	}{{":", syscall.SIGTERM, 143}, {"trap 'exit 3' TERM", syscall.SIGTERM, 3}, {"trap 'exit 4' QUIT", syscall.SIGQUIT, 4}} {
		s := wrapShell(t, home, c.prelude)
		if err := s.Process.Signal(c.signal); err != nil || s.status() != c.want {
			t.Errorf("%+v: %v, %v", c, s.ProcessState, err)
		}
	}
	missing := home.Command("wrap", "no-such-agent")
	if out, _ := missing.CombinedOutput(); missing.ProcessState.ExitCode() != 127 || !strings.Contains(string(out), "no-such-agent") {
		t.Errorf("%v: %s", missing.ProcessState, out)
	}
}
