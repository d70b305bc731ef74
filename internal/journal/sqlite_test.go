package journal

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ccproxy/internal/sqlite"
	"example.com/ccproxy/internal/wire"
)

func openSQLite(t testing.TB, dir string) *SQLite {
	t.Helper()
	s, err := OpenSQLite(dir, 0)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t testing.TB, s *SQLite, statement string, dest ...any) {
	t.Helper()
	must(t, s.db.Use(func(c *sqlite.Conn) error { return c.Row(statement, nil, dest...) }))
}

func needsUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix modes, and files that can be moved while open")
	}
}

func TestSQLiteFilesArePrivate(t *testing.T) {
	needsUnix(t)
	dir := filepath.Join(t.TempDir(), "a b?c#d%e")
	put(t, openSQLite(t, dir), entry("k", "v"))
	for name, want := range map[string]fs.FileMode{".": 0o700, "journal.db": 0o600, "journal.db-wal": 0o600, "journal.db-shm": 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestSQLiteRetentionRunsFromLastUse(t *testing.T) {
	s := openSQLite(t, t.TempDir())
	now := time.Now()
	s.now = func() time.Time { return now }
	put(t, s, entry("used", "1"), once("again", "old"))
	for i := range 2 * stepRows {
		put(t, s, entry(strconv.Itoa(i), "idle"))
	}
	for range 3 {
		now = now.Add(DefaultRetention)
		holds(t, s, "used", "1")
	}
	put(t, s, once("again", "new"))
	holds(t, s, "0", missing, "again", "new")
	must(t, s.purge(t.Context()))
	var left int
	if run(t, s, "SELECT count(*) FROM entries", &left); left != 2 {
		t.Errorf("%d entries outlived the purge, want 2", left)
	}
}

func TestSQLiteReadsFormat1(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	holds(t, openSQLite(t, dir), "toolu_01", "a record\x00\xff", "contested", "", "absent", missing)
}

func TestSQLiteLeavesANewerFormatAlone(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "journal.db")
	s := openSQLite(t, dir)
	run(t, s, "PRAGMA user_version=2")
	must(t, s.Close())
	before, _ := os.ReadFile(file)

	s = openSQLite(t, dir)
	_, getErr := get(s, "k")
	if putErr := s.Put(t.Context(), []Entry{entry("k", "v")}); !errors.Is(getErr, sqlite.ErrNewer) || !errors.Is(putErr, sqlite.ErrNewer) {
		t.Errorf("Get: %v; Put: %v", getErr, putErr)
	}
	if after, _ := os.ReadFile(file); !bytes.Equal(before, after) {
		t.Error("the file was changed")
	}
	must(t, os.Remove(file))
	eventually(t, func() error { return s.Put(t.Context(), []Entry{entry("k", "v")}) })
}

func TestSQLiteSetsAsideAFileThatIsNoDatabase(t *testing.T) {
	dir := t.TempDir()
	junk := bytes.Repeat([]byte("not a database "), 500)
	for _, name := range []string{"journal.db", "journal.db.lock"} {
		must(t, os.WriteFile(filepath.Join(dir, name), junk, 0o600))
	}
	s := openSQLite(t, dir)
	put(t, s, entry("k", "v"))
	holds(t, s, "k", "v")
	aside, _ := filepath.Glob(filepath.Join(dir, "journal.db.corrupt-*"))
	if len(aside) != 1 {
		t.Fatalf("set aside: %q", aside)
	}
	if kept, _ := os.ReadFile(aside[0]); !bytes.Equal(kept, junk) {
		t.Error("the file that was set aside has changed")
	}
}

func TestSQLiteRescuesEntriesAroundADamagedPage(t *testing.T) {
	needsUnix(t)
	dir := t.TempDir()
	s := openSQLite(t, dir)
	value := func(i int) string { return fmt.Sprintf("value %03d %s", i, strings.Repeat("x", 400)) }
	for i := range 100 {
		put(t, s, entry(strconv.Itoa(i), value(i)))
	}
	var pageSize int
	run(t, s, "PRAGMA page_size", &pageSize)
	must(t, s.Close())
	file := filepath.Join(dir, "journal.db")
	data, _ := os.ReadFile(file)
	clear(data[bytes.Index(data, []byte(value(50)))/pageSize*pageSize:][:pageSize])
	must(t, os.WriteFile(file, data, 0o600))

	s = openSQLite(t, dir)
	if got, err := get(s, "50"); err == nil {
		t.Fatalf("damage read as %q", got)
	}
	holds(t, s, "0", value(0), "30", value(30), "50", missing, "70", value(70), "99", value(99))
}

func TestSQLiteOutlivesTheDeletionOfItsFiles(t *testing.T) {
	needsUnix(t)
	for _, victim := range []string{".", "journal.db", "journal.db-wal", "journal.db-shm"} {
		t.Run(victim, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "state")
			a := openSQLite(t, dir)
			put(t, a, entry("before", "1"))
			must(t, os.RemoveAll(filepath.Join(dir, victim)))
			time.Sleep(sqlite.Recheck)
			put(t, a, entry("after", "3"))
			holds(t, openSQLite(t, dir), "after", "3")
		})
	}
}

func TestSQLiteOnAFullDiskStillReadsAndThenRecovers(t *testing.T) {
	s := openSQLite(t, t.TempDir())
	put(t, s, entry("k", "v"))
	var pages int
	run(t, s, "PRAGMA max_page_count=1", &pages)
	large := entry("large", strings.Repeat("x", 1<<16))
	if err := s.Put(t.Context(), []Entry{entry("first", "1"), large}); err == nil || !strings.Contains(err.Error(), "disk is full") {
		t.Fatalf("Put = %v", err)
	}
	holds(t, s, "k", "v", "first", missing)
	run(t, s, "PRAGMA max_page_count=10000", &pages)
	put(t, s, large)
}

func TestSQLiteStartsWithoutItsDirectory(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(blocker, nil, 0o600))
	s := openSQLite(t, filepath.Join(blocker, "state"))
	if _, err := get(s, "k"); err == nil || !strings.Contains(err.Error(), blocker) {
		t.Errorf("Get: %v", err)
	}
	must(t, os.Remove(blocker))
	eventually(t, func() error { return s.Put(t.Context(), []Entry{entry("k", "v")}) })
}

// Each child process prints a key once its Put has returned, and goes on until it is killed.
func TestSQLiteKeepsWhatKilledProcessesStored(t *testing.T) {
	const variable = "JOURNAL_TEST_WRITER_DIR"
	if dir := os.Getenv(variable); dir != "" {
		s := openSQLite(t, dir)
		for i := 0; ; i++ {
			key := fmt.Sprint(os.Getpid(), "/", i)
			must(t, s.Put(t.Context(), []Entry{entry(key, key)}))
			fmt.Println(key)
			time.Sleep(time.Millisecond)
		}
	}
	dir := t.TempDir()
	outputs := map[*exec.Cmd]*bufio.Scanner{}
	for range 3 {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+dir)
		out, err := cmd.StdoutPipe()
		must(t, errors.Join(err, cmd.Start()))
		outputs[cmd] = bufio.NewScanner(out)
	}
	var pairs []string
	for cmd, lines := range outputs {
		for n := 0; lines.Scan(); n++ {
			if pairs = append(pairs, lines.Text(), lines.Text()); n == 50 {
				must(t, cmd.Process.Kill())
			}
		}
		_ = cmd.Wait()
	}
	if len(pairs) < 2*150 {
		t.Fatalf("the writers stopped early: %q", pairs)
	}
	holds(t, openSQLite(t, dir), pairs...)
}

func randomEntries(n int) []Entry {
	entries := make([]Entry, n)
	for i := range entries {
		entries[i] = Entry{Key: wire.KeyOf(strconv.FormatUint(rand.Uint64(), 36)), Value: make([]byte, 100), Once: true}
	}
	return entries
}

func BenchmarkSQLite(b *testing.B) {
	s := openSQLite(b, b.TempDir())
	stored := randomEntries(50_000)
	put(b, s, stored...)
	for _, n := range []int{1, 3} {
		b.Run(fmt.Sprint("put ", n), func(b *testing.B) {
			for b.Loop() {
				put(b, s, randomEntries(n)...)
			}
		})
	}
	b.Run("put 1 in parallel", func(b *testing.B) {
		b.SetParallelism(8)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				put(b, s, randomEntries(1)...)
			}
		})
	})
	b.Run("get 100", func(b *testing.B) {
		keys := make([]wire.Key, 100)
		for b.Loop() {
			for i := range keys {
				keys[i] = stored[rand.N(len(stored))].Key
			}
			_, err := s.Get(b.Context(), keys)
			must(b, err)
		}
	})
}
