// Command release builds static binaries, and packs them into archives with checksums. From the root:
//
//	go run ./internal/release -version v0.1.0 [-targets linux/amd64,darwin/arm64] [-out dist]
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const allTargets = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"

// packed holds the patterns of what goes into an archive beside the binary.
var packed = []string{"README.md", "CHANGELOG.md", "LICENSE*", "Caddyfile.example", "docs", "deploy"}

func main() {
	version := flag.String("version", "", "the version, such as v0.1.0")
	targets := flag.String("targets", allTargets, "the OS/ARCH pairs to build for")
	out := flag.String("out", "dist", "the directory for the archives")
	flag.Parse()
	log.SetFlags(0)
	if err := release(*version, strings.Split(*targets, ","), *out); err != nil {
		log.Fatal("release: ", err)
	}
}

func release(version string, targets []string, out string) error {
	if !regexp.MustCompile(`^v\d+\.\d+\.\d+[\w.+-]*$`).MatchString(version) {
		return fmt.Errorf("-version is %q, but must be like v0.1.0", version)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, target := range targets {
		goos, goarch, ok := strings.Cut(strings.TrimSpace(target), "/")
		if !ok {
			return fmt.Errorf("-targets has %q, but must list pairs such as %s", target, allTargets)
		}
		name, archive, err := build(version, goos, goarch)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		log.Print(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// build returns the name and the bytes of one archive, which holds one directory.
func build(version, goos, goarch string) (string, []byte, error) {
	stage, err := os.MkdirTemp("", "ccproxy-release-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	name := strings.Join([]string{"ccproxy", version, goos, goarch}, "_")
	dir := filepath.Join(stage, name)
	if err := copyPacked(dir); err != nil {
		return "", nil, err
	}
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w -X main.version="+version, "-o", dir, "./cmd/ccproxy")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return "", nil, err
	}
	var archive bytes.Buffer
	suffix, err := pack(&archive, os.DirFS(stage), goos)
	return name + suffix, archive.Bytes(), err
}

func copyPacked(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	for _, pattern := range packed {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			var err error
			if text, notFile := os.ReadFile(name); notFile == nil {
				err = os.WriteFile(filepath.Join(dir, name), text, 0o644)
			} else {
				err = os.CopyFS(filepath.Join(dir, name), os.DirFS(name))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// pack writes the kind of archive that an operating system opens by itself, and returns its suffix.
func pack(w io.Writer, files fs.FS, goos string) (string, error) {
	if goos == "windows" {
		zipped := zip.NewWriter(w)
		return ".zip", errors.Join(zipped.AddFS(files), zipped.Close())
	}
	gzipped := gzip.NewWriter(w)
	tarred := tar.NewWriter(gzipped)
	return ".tar.gz", errors.Join(tarred.AddFS(files), tarred.Close(), gzipped.Close())
}
