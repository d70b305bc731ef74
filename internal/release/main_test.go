//go:build unix

package main

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// The tree is a small one of the same shape, since the real binary takes minutes to build for each target.
func TestReleaseMakesArchivesThatRun(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"go.mod":              "module small\ngo 1.27\n",
		"cmd/ccproxy/main.go": "package main\nvar version string\nfunc main() { print(version) }\n",
		"README.md":           "",
		"docs/install.md":     "",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := release("v1.2.3", []string{runtime.GOOS + "/" + runtime.GOARCH, "windows/amd64"}, "dist"); err != nil {
		t.Fatal(err)
	}
	native, windows := "ccproxy_v1.2.3_"+runtime.GOOS+"_"+runtime.GOARCH, "ccproxy_v1.2.3_windows_amd64"

	script := fmt.Sprintf("tar -xmzf dist/%s.tar.gz && cd %[1]s && test -f README.md && test -f docs/install.md && ./ccproxy", native)
	if out, err := exec.Command("sh", "-c", script).CombinedOutput(); string(out) != "v1.2.3" {
		t.Errorf("the unpacked binary printed %q, %v", out, err)
	}
	zipped, err := zip.OpenReader("dist/" + windows + ".zip")
	if err != nil {
		t.Fatal(err)
	}
	defer zipped.Close()
	if _, err := zipped.Open(windows + "/ccproxy.exe"); err != nil {
		t.Error(err)
	}
	sums, _ := os.ReadFile("dist/SHA256SUMS")
	for _, name := range []string{native + ".tar.gz", windows + ".zip"} {
		archive, _ := os.ReadFile("dist/" + name)
		if !strings.Contains(string(sums), fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name)) {
			t.Errorf("%s is not in:\n%s", name, sums)
		}
	}
}
