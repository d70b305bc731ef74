package journal

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"example.com/ccproxy/internal/journal/redistest"
	"example.com/ccproxy/internal/wire"
)

// missing is how the tests write a nil value.
const missing = "<missing>"

func entry(key, value string) Entry { return Entry{Key: wire.KeyOf(key), Value: []byte(value)} }
func once(key, value string) Entry {
	return Entry{Key: wire.KeyOf(key), Value: []byte(value), Once: true}
}

func put(t testing.TB, s Store, entries ...Entry) {
	t.Helper()
	if err := s.Put(t.Context(), entries); err != nil {
		t.Error(err)
	}
}

func get(s Store, names ...string) ([]string, error) {
	keys := make([]wire.Key, len(names))
	for i, name := range names {
		keys[i] = wire.KeyOf(name)
	}
	values, err := s.Get(context.Background(), keys)
	return texts(values), err
}

func texts(values [][]byte) (out []string) {
	for _, v := range values {
		if v == nil {
			v = []byte(missing)
		}
		out = append(out, string(v))
	}
	return out
}

// holds checks pairs of a key and its value, in one Get.
func holds(t testing.TB, s Store, pairs ...string) {
	t.Helper()
	var keys, want []string
	for pair := range slices.Chunk(pairs, 2) {
		keys, want = append(keys, pair[0]), append(want, pair[1])
	}
	if got, err := get(s, keys...); err != nil || !slices.Equal(got, want) {
		t.Errorf("Get(%.20q) = %.20q, %v; want %.20q", keys, got, err, want)
	}
}

func eventually(t testing.TB, f func() error) {
	t.Helper()
	err := f()
	for end := time.Now().Add(20 * time.Second); err != nil && time.Now().Before(end); err = f() {
		time.Sleep(20 * time.Millisecond)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// backends gives, for each kind of store, a way to open the same data any number of times.
var backends = map[string]func(*testing.T) func() Store{
	"memory": func(*testing.T) func() Store {
		m := NewMemory()
		return func() Store { return m }
	},
	"sqlite": func(t *testing.T) func() Store {
		dir := t.TempDir()
		return func() Store { return openSQLite(t, dir) }
	},
	"redis":          func(t *testing.T) func() Store { return redisAt(t, redistest.Start(t).URL()) },
	"redis tls":      func(t *testing.T) func() Store { return redisAt(t, startTLS(t)+"?skip_verify=true") },
	"redis sentinel": func(t *testing.T) func() Store { return redisAt(t, startSentinel(t)) },
	"redis cluster":  func(t *testing.T) func() Store { return redisAt(t, startCluster(t)) },
}

var contract = map[string]func(t *testing.T, a, b Store){
	"values come back in order": func(t *testing.T, a, b Store) {
		large := string(bytes.Repeat([]byte{0, 0xff, '\r', '\n'}, 1<<18))
		put(t, a, entry("small", "1"), entry("large", large))
		holds(t, b, "large", large, "absent", missing, "small", "1", "small", "1")
	},
	"nothing is no error": func(t *testing.T, a, _ Store) {
		put(t, a)
		holds(t, a)
	},
	"a value replaces the old": func(t *testing.T, a, b Store) {
		put(t, a, entry("k", "old"), Entry{Key: wire.KeyOf("empty")})
		put(t, b, entry("k", "new"))
		holds(t, a, "k", "new", "empty", "")
	},
	"two values under once leave none": func(t *testing.T, a, b Store) {
		put(t, a, once("o", "x"), once("twice", "x"), once("twice", "y"))
		put(t, b, once("o", "x"))
		holds(t, a, "o", "x", "twice", "")
		put(t, b, once("o", "y"))
		holds(t, a, "o", "")
		put(t, a, once("o", "x"))
		holds(t, b, "o", "")
	},
	"the caller keeps its buffer": func(t *testing.T, a, _ Store) {
		e := entry("buffer", "abc")
		put(t, a, e)
		clear(e.Value)
		holds(t, a, "buffer", "abc")
	},
	"a client that left still gets its record": func(t *testing.T, a, b Store) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := a.Put(ctx, []Entry{entry("left", "1")}); err != nil {
			t.Error(err)
		}
		holds(t, b, "left", "1")
	},
	"racing writers": func(t *testing.T, a, b Store) {
		var writers sync.WaitGroup
		stores := []Store{a, b}
		for w := range 8 {
			writers.Go(func() {
				for i := range 20 {
					own := fmt.Sprint("own", w, " ", i)
					put(t, stores[w%2], entry(own, own), once(fmt.Sprint("agreed", i), "same"), once(fmt.Sprint("fought", i), strconv.Itoa(w)))
					holds(t, stores[1-w%2], own, own)
				}
			})
		}
		writers.Wait()
		for i := range 20 {
			holds(t, a, fmt.Sprint("agreed", i), "same", fmt.Sprint("fought", i), "")
		}
	},
}

func TestStores(t *testing.T) {
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			open := start(t)
			a, b := open(), open()
			for name, check := range contract {
				t.Run(name, func(t *testing.T) { check(t, a, b) })
			}
			if board, ok := a.(Board); ok {
				t.Run("board", func(t *testing.T) { checkBoard(t, board, b.(Board)) })
			}
			put(t, a, entry("kept", "1"))
			for _, s := range []Store{a, b} {
				if err := s.Close(); err != nil {
					t.Error(err)
				}
			}
			holds(t, open(), "kept", "1")
		})
	}
}

func TestMemoryStaysWithinItsSize(t *testing.T) {
	const entryCount, maxEntries = 100, 10
	m := NewMemory()
	m.entries.SetMaximum(maxEntries * (entryOverhead + 1))
	for i := range entryCount {
		put(t, m, entry(fmt.Sprint(i), "1"))
	}
	if size := m.entries.EstimatedSize(); size != maxEntries {
		t.Errorf("the store holds %d entries, expected %d", size, maxEntries)
	}
}
