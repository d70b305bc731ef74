//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"example.com/ccproxy/internal/sim"
)

// startUp times each command from its start to its end, on a request with 126 tools where it reads one.
func startUp(dir string, wanted *regexp.Regexp) error {
	f, request := formats[0], filepath.Join(dir, "request.json")
	body := f.head(sim.Catalog(126, 1), sim.Prose(3000, 1), false) + fill(f.user, "$TEXT", `"Hello."`) + "]}"
	if err := os.WriteFile(request, []byte(body), 0o600); err != nil || !wanted.MatchString("commands") {
		return err
	}
	fmt.Println("\n| Command | Median, ms |\n|---|--:|")
	for _, args := range [][]string{{"version"}, {"stats"}, {"search", "--tools", request, "create an issue"}, {"explain", request}, {"wrap", "--", "true"}, {"demo"}} {
		times := make([]time.Duration, 11)
		for i := range times {
			command, start := exec.Command(*binary, args...), time.Now()
			command.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
			if out, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", args[0], err, out)
			}
			times[i] = time.Since(start)
		}
		fmt.Printf("| %s | %.0f |\n", args[0], ms(median(times)))
	}
	return nil
}
