package faults

import (
	"bytes"
	"database/sql"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

const (
	journalDown = "cannot write the journal"
	journalBack = "the journal can be written again"
)

var hasUnsavedRecords = regexp.MustCompile(`(?m)^ccproxy_unsaved_records_total [1-9]`)

// outage runs conversations before, during and after a time in which the journal cannot be written, and
// then on a process that has only the store to go by.
func (r *rig) outage(node *harness.Proxy, fail, mend func()) {
	all := r.conversations()
	fail()
	turns(all)
	logged(r.t, node, journalDown, 1)
	if metrics := get(r.t, node.URL+"/_ccproxy/metrics"); !hasUnsavedRecords.MatchString(metrics) {
		r.t.Errorf("the metrics count no unsaved record:\n%s", metrics)
	}
	during := r.conversations()
	for _, c := range during {
		c.wantDeferral("store_unavailable")
	}
	mend()
	logged(r.t, node, journalBack, 1)
	node.Restart()
	turns(append(all, during...))
	for _, c := range append(all, r.conversations()...) {
		c.wantDeferral("withheld=")
	}
}

// A limit of one byte on the size of a file fails every write, as a full disk does.
func TestFullDiskFailsNoTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	node := r.serve()
	r.outage(node, func() { limit(t, node, "--fsize=1:") }, func() { limit(t, node, "--fsize=unlimited:") })
}

func TestRedisOutageFailsNoTurn(t *testing.T) {
	t.Parallel()
	r, store := newRig(t), startRedis(t)
	r.outage(r.serve("--store", store.URL()), store.Stop, store.Restart)
}

func TestRedisRestartsUnderLoad(t *testing.T) {
	t.Parallel()
	r, store := newRig(t, func(r *rig) { r.retries = true }), startRedis(t)
	node := r.serve("--store", store.URL())
	stop := r.load(7, 0)
	for range size(1, 2, 20) {
		r.progress(20)
		outages := strings.Count(node.Logs(), journalBack) + 1
		store.Stop()
		logged(t, node, journalDown, outages)
		store.Restart()
		logged(t, node, journalBack, outages)
	}
	r.progress(20)
	stop()
}

// wantRetryLater checks that a conversation with bound reasoning is put off while its records are out of reach.
func (c *conversation) wantRetryLater() {
	c.rig.t.Helper()
	c.Tell("Go on.")
	if _, err := c.step(); status(err) != http.StatusServiceUnavailable {
		c.rig.t.Errorf("without the journal: %v, want a 503", err)
	}
}

func TestNodeWithoutRedisPutsOffWhatItCannotRestore(t *testing.T) {
	t.Parallel()
	r, store := newRig(t), startRedis(t)
	node := r.serve("--store", store.URL())
	c := r.converse(sim.Messages)
	c.turn()
	store.Stop()
	node.Restart()
	c.wantRetryLater()
	store.Restart()
	r.retries = true
	c.turn()
	c.wantDeferral("withheld=")
}

// damages are what may happen to a state directory.
var damages = map[string]func(t *testing.T, dir string){
	"deleted": func(t *testing.T, dir string) {
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, file := range files {
			if err := os.Remove(file); err != nil {
				t.Skipf("this system cannot delete an open file: %v", err)
			}
		}
	},
	"overwritten": func(t *testing.T, dir string) { scribble(t, dir, 0) },
	"torn":        func(t *testing.T, dir string) { scribble(t, dir, 4096) },
}

// scribble overwrites the databases and their logs, from an offset on.
func scribble(t *testing.T, dir string, from int) {
	for _, name := range []string{"journal.db", "journal.db-wal", "ledger.db", "ledger.db-wal"} {
		f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
		if err != nil {
			continue // a clean stop leaves no log
		}
		info, err := f.Stat()
		if err == nil {
			_, err = f.WriteAt(bytes.Repeat([]byte("junk"), max(0, int(info.Size())-from)/4), int64(from))
		}
		if f.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDamageUnderARunningProxyLosesNoTurn(t *testing.T) {
	t.Parallel()
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(r *rig) { r.retries = true })
			node := r.serve()
			stop := r.load(7, 0)
			r.progress(20)
			damage(t, node.StateDir)
			r.progress(size(20, 50, 500))
			stop()
		})
	}
}

// The records are gone, so the provider's view changes. The conversations must still go on.
func TestDamageBetweenRunsFailsNoTurn(t *testing.T) {
	t.Parallel()
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(r *rig) { r.retries, r.lossy = true, true })
			node := r.serve()
			all := r.conversations()
			node.Stop()
			damage(t, node.StateDir)
			node.Start()
			turns(all)
			for _, c := range r.conversations() {
				c.wantDeferral("withheld=")
			}
			if kept, _ := filepath.Glob(filepath.Join(node.StateDir, "journal.db.corrupt-*")); name != "deleted" && len(kept) == 0 {
				t.Error("the damaged journal was not kept")
			}
		})
	}
}

// execute runs a statement on a node's journal, and returns the file's bytes afterwards.
func execute(t *testing.T, node *harness.Proxy, statement string, args ...any) []byte {
	path := filepath.Join(node.StateDir, "journal.db")
	db, err := sql.Open("sqlite", path)
	if err == nil {
		_, err = db.Exec(statement, args...)
		db.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(path)
	return data
}

func TestNewerJournalIsLeftForItsOwnVersion(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	node := r.serve()
	old := r.converse(sim.Messages)
	old.turn()
	node.Stop()
	before := execute(t, node, "PRAGMA user_version=99")
	node.Start()
	old.wantRetryLater()
	r.conversations()
	logged(t, node, "newer ccproxy", 1)
	node.Stop()
	if !bytes.Equal(before, execute(t, node, "SELECT 1")) {
		t.Error("the newer journal was changed")
	}
	execute(t, node, "PRAGMA user_version=1")
	node.Start()
	old.turn()
	old.wantDeferral("withheld=")
}

func TestBackupOfARunningProxyResumesElsewhere(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	node := r.serve()
	all := r.conversations()
	backup := t.TempDir()
	execute(t, node, "VACUUM INTO ?", filepath.Join(backup, "journal.db"))
	node.Kill()
	node.StateDir = backup
	node.Serve(r.flags()...)
	turns(all)
}
