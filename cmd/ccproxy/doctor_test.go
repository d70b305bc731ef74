package main

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ccproxy/internal/sim"
)

func TestDoctorSpendsOnlyWithConsent(t *testing.T) {
	provider := &sim.Provider{Key: "the right key"}
	server := httptest.NewServer(provider)
	defer server.Close()
	t.Setenv("ANTHROPIC_API_KEY", "a wrong key")
	for _, c := range []struct {
		answer, flag string
		requests     int
		err          string
	}{
		{"", "--yes=false", 0, "nothing was sent"},
		{"no\n", "--yes=false", 0, "nothing was sent"},
		{"Y\r\n", "--yes=false", 1, "a check failed"},
		{"", "--yes", 2, "a check failed"},
	} {
		out, err := printed(t, c.answer, "doctor", "--provider", "anthropic", "--upstream", server.URL, c.flag)
		if sent := provider.Bill().Requests; err == nil || !strings.Contains(err.Error(), c.err) || sent != c.requests || !strings.Contains(out, "$") {
			t.Errorf("%+v: %v after %d requests:\n%s", c, err, sent, out)
		}
	}
}

func TestDoctorComparesOnToolsFile(t *testing.T) {
	provider := &sim.Provider{}
	server := httptest.NewServer(provider)
	defer server.Close()
	path := filepath.Join(t.TempDir(), "tools.json")
	args := []string{"doctor", "--upstream", server.URL, "--model", "qwen3-32b", "--tools", path, "--task-count", "2", "--timeout", "5m", "--yes"}
	if _, err := printed(t, "", args...); err == nil || !strings.Contains(err.Error(), path) || provider.Bill().Requests > 0 {
		t.Errorf("a missing file gave the error %v after %d requests", err, provider.Bill().Requests)
	}

	catalog, err := json.Marshal(sim.Catalog(80, 1))
	check(t, err)
	check(t, os.WriteFile(path, catalog, 0o600))
	out, err := printed(t, "", args...)
	check(t, err)
	// The simulator's model makes no call without a script, so each of 2 tasks takes 1 request in each of 3 variants.
	if sent := provider.Bill().Requests; sent != 6 || !strings.Contains(out, "never more than 30") || strings.Count(out, ": no call") != 6 {
		t.Errorf("after %d requests, expected 6, it printed:\n%s", sent, out)
	}
}
