package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestDemoEndsByItself(t *testing.T) {
	if out, err := printed(t, "", "demo", "--dashboard=false"); err != nil || !strings.Contains(out, "SIMULATED") || !strings.Contains(out, "Total") {
		t.Errorf("%v in:\n%s", err, out)
	}
}

func TestDemoServesItsDashboardAndLeavesNothing(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	t.Setenv("XDG_STATE_HOME", scratch)
	ctx, interrupt := context.WithCancel(t.Context())
	screen, out := io.Pipe()
	go func() { out.CloseWithError(runDemo(ctx, out, true, "127.0.0.1:0")) }()
	var overview []byte
	lines := bufio.NewScanner(screen)
	for lines.Scan() {
		if url := regexp.MustCompile(`http://\S+`).FindString(lines.Text()); url != "" {
			response, err := http.Get(url + "api/overview")
			check(t, err)
			overview, _ = io.ReadAll(response.Body)
			response.Body.Close()
			interrupt()
		}
	}
	interrupt()
	check(t, lines.Err())
	if left, _ := os.ReadDir(scratch); len(left) > 0 || gjson.GetBytes(overview, "totals.hidden_rounds").Int() == 0 {
		t.Errorf("left %v after showing %.300s", left, overview)
	}
}
