// Package harness runs the real ccproxy binary for tests, on loopback and in a scratch home.
//
//	upstream := httptest.NewServer(&sim.Provider{})
//	proxy := harness.Serve(t, "--upstream", upstream.URL, "--provider", "anthropic")
//	agent := &sim.Agent{API: sim.Messages, URL: proxy.URL}
//	...
//	proxy.Kill()
//	proxy.Start() // the same port and state
package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// BinaryVariable names a binary to test in place of one built from this tree.
const BinaryVariable = "CCPROXY_BIN"

// Root returns the root of the source tree.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Binary returns the path of the binary, or fails the test.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := Build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Build returns the binary that $CCPROXY_BIN names, or else builds one, once.
func Build() (string, error) { return build() }

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		return filepath.Abs(path)
	}
	root := Root()
	// go test caches a result until a directory that the test has read changes.
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	dir := filepath.Join(cache, "ccproxy-test", fmt.Sprintf("%.6x", sha256.Sum256([]byte(root))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	// Test packages run at once. Each builds over a link to the last binary, which spares the linker
	// if nothing has changed, and then swaps the result in.
	path, fresh := filepath.Join(dir, "ccproxy"), filepath.Join(dir, fmt.Sprint(os.Getpid()))
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	_ = os.Link(path, fresh)
	defer os.Remove(fresh)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", fresh, "./cmd/ccproxy")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building ccproxy: %w\n%s", err, out)
	}
	return path, os.Rename(fresh, path)
})
