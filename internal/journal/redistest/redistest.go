// Package redistest runs real Redis servers on loopback for tests.
package redistest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/ccproxy/internal/porttest"
)

// A Server is one redis-server process. Its data outlives Stop, and it ends with the test.
type Server struct {
	// Port is on 127.0.0.1, and stays the same across restarts.
	Port string

	t    testing.TB
	dir  string
	args []string
	cmd  *exec.Cmd
}

// Start runs a server with these added lines of configuration, in which {port} stands for its port. It
// skips the test if redis-server is not on PATH.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, nil, append([]string{"appendonly yes"}, config...))
}

// StartSentinel runs a Sentinel that watches master under the given name.
func StartSentinel(t testing.TB, name string, master *Server, config ...string) *Server {
	t.Helper()
	return start(t, []string{"--sentinel"}, append([]string{"sentinel monitor " + name + " 127.0.0.1 " + master.Port + " 1"}, config...))
}

func start(t testing.TB, args, config []string) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		t.Skip("redis-server is not on PATH")
	}
	s := &Server{Port: FreePort(t), t: t, dir: t.TempDir(), args: append([]string{"./redis.conf"}, args...)}
	text := "bind 127.0.0.1\nport {port}\nlogfile redis.log\n" + strings.Join(config, "\n") + "\n"
	if err := os.WriteFile(filepath.Join(s.dir, "redis.conf"), []byte(strings.ReplaceAll(text, "{port}", s.Port)), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// FreePort reserves a loopback port.
func FreePort(t testing.TB) string {
	t.Helper()
	return strings.TrimPrefix(porttest.Reserve(t), "127.0.0.1:")
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + s.Port }

// URL returns the value for --store.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Stop kills the server, if it runs.
func (s *Server) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Restart stops the server if it runs, starts it, and waits until it has loaded its data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	logFile := filepath.Join(s.dir, "redis.log")
	_ = os.Remove(logFile)
	cmd := exec.Command("redis-server", s.args...)
	cmd.Dir = s.dir
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd = cmd
	var log []byte
	for end := time.Now().Add(20 * time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		log, _ = os.ReadFile(logFile)
		if strings.Contains(string(log), "Ready to accept connections") || strings.Contains(string(log), "+monitor") {
			return
		}
	}
	s.t.Fatalf("redis-server did not start:\n%s", log)
}
