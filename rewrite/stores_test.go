package rewrite_test

import (
	"testing"
	"time"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/journal/redistest"
)

// testRetention keeps the entries of a fixture from expiring.
const testRetention = 200 * 365 * 24 * time.Hour

func openSQLiteStore(t *testing.T, directory string) journal.Store {
	store, err := journal.OpenSQLite(directory, testRetention)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func openRedisStore(t *testing.T, server *redistest.Server) journal.Store {
	store, err := journal.OpenRedis(server.URL(), testRetention)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

// runOnEachStore runs test on an empty SQLite store and on an empty Redis store. It skips the latter if
// redis-server is not on PATH.
func runOnEachStore(t *testing.T, test func(*testing.T, journal.Store)) {
	t.Run("sqlite", func(t *testing.T) { test(t, openSQLiteStore(t, t.TempDir())) })
	t.Run("redis", func(t *testing.T) { test(t, openRedisStore(t, redistest.Start(t, "appendonly no"))) })
}
