package journal

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"example.com/ccproxy/internal/sqlite"
	"example.com/ccproxy/internal/wire"
)

// File is the name of the embedded store in the state directory.
const File = "journal.db"

// Version is the format of the stores.
const Version = 1

// An entry carries its own end, so that processes with different retentions can share the file. There is
// no index on it, which would be one more page to write in every Put.
var format = sqlite.Format{
	Version: Version,
	Schema:  `CREATE TABLE entries (id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, expires INTEGER NOT NULL, value BLOB NOT NULL)`,
	Rescue:  rescue,
}

const (
	getAll = `SELECT asked.key, entries.id, expires, entries.value
		FROM json_each(?) AS asked CROSS JOIN entries ON entries.key = unhex(asked.value) WHERE expires > ?`
	insert     = `INSERT INTO entries (key, expires, value) VALUES (?1, ?2, coalesce(?3, x''))`
	orUpdate   = ` ON CONFLICT (key) DO UPDATE SET expires = max(expires, ?2), value = `
	putReplace = insert + orUpdate + `excluded.value`
	putOnce    = insert + orUpdate + `iif(value = ?3 OR expires <= ?4, excluded.value, x'')`

	// stepRows is how many rows one step of upkeep covers.
	stepRows = 500
)

// SQLite is the embedded Store.
type SQLite struct {
	db        *sqlite.DB
	retention time.Duration
	now       func() time.Time
	stop      context.CancelFunc
	upkeep    sync.WaitGroup

	mu      sync.Mutex
	pending *commit
}

// A commit is the entries of the Puts that arrived while the database was busy.
type commit struct {
	entries []Entry
	once    sync.Once
	err     error
}

// OpenSQLite returns the store in dir. A retention of 0 is DefaultRetention. A database that cannot be
// used is no error here: Get and Put fail until it can.
func OpenSQLite(dir string, retention time.Duration) (*SQLite, error) {
	if dir == "" {
		return nil, errors.New("the journal needs a state directory")
	}
	retention, err := checkRetention(retention)
	if err != nil {
		return nil, err
	}
	warn := func(text string) { log.Print("journal: ", text) }
	ctx, stop := context.WithCancel(context.Background())
	s := &SQLite{db: sqlite.New(filepath.Join(dir, File), format, warn), retention: retention, now: time.Now, stop: stop}
	if err := s.db.Use(func(*sqlite.Conn) error { return nil }); err != nil {
		warn(err.Error())
	}
	s.upkeep.Go(func() { s.purgePeriodically(ctx) })
	return s, nil
}

// purgePeriodically deletes expired entries until ctx is cancelled. Get and Put report database errors.
func (s *SQLite) purgePeriodically(ctx context.Context) {
	delay := 20 * time.Second // many processes run for minutes only
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
			_ = s.purge(ctx)
			delay = 6 * time.Hour
		}
	}
}

func checkRetention(retention time.Duration) (time.Duration, error) {
	switch {
	case retention == 0:
		return DefaultRetention, nil
	case retention < time.Millisecond:
		return 0, fmt.Errorf("retention is %s, but must be a positive time such as 720h", retention)
	}
	return retention, nil
}

// expiry is the end of an entry used now. The extra thirtieth lets most uses go without a write.
func (s *SQLite) expiry(now time.Time) int64 {
	return now.Add(s.retention).Add(s.retention / 30).UnixMilli()
}

// Get implements Store.
func (s *SQLite) Get(ctx context.Context, keys []wire.Key) ([][]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	values := make([][]byte, len(keys))
	err := s.db.Use(func(c *sqlite.Conn) error {
		var (
			now            = s.now()
			stale          []int64
			i, id, expires int64
			value          []byte
		)
		err := c.Each(getAll, []any{encodeKeys(keys), now.UnixMilli()}, func() error {
			values[i] = value
			if value == nil {
				values[i] = []byte{}
			}
			if expires < now.Add(s.retention).UnixMilli() {
				stale = append(stale, id)
			}
			return nil
		}, &i, &id, &expires, &value)
		if err == nil && len(stale) > 0 {
			// On a full disk the values are still good, and the next Get tries again.
			_ = c.Write(func() error { return renew(c, stale, s.expiry(now)) })
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the journal: %w", err)
	}
	return values, nil
}

// encodeKeys returns keys as a JSON array of hexadecimal strings.
func encodeKeys(keys []wire.Key) string {
	list := append(make([]byte, 0, 35*len(keys)+2), '[')
	for _, key := range keys {
		list = append(list, '"')
		list = hex.AppendEncode(list, key[:])
		list = append(list, '"', ',')
	}
	return strings.TrimSuffix(string(list), ",") + "]"
}

func renew(c *sqlite.Conn, ids []int64, expires int64) error {
	for _, id := range ids {
		if err := c.Exec(`UPDATE entries SET expires = max(expires, ?) WHERE id = ?`, expires, id); err != nil {
			return err
		}
	}
	return nil
}

// Put implements Store. Puts that overlap share one commit. It goes on after its context has ended, since
// the client may have seen what the entries describe.
func (s *SQLite) Put(_ context.Context, entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	s.mu.Lock()
	if s.pending == nil {
		s.pending = new(commit)
	}
	group := s.pending
	group.entries = append(group.entries, entries...)
	s.mu.Unlock()

	group.once.Do(func() {
		seal := func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.pending == group {
				s.pending = nil
			}
		}
		err := s.db.Use(func(c *sqlite.Conn) error {
			seal()
			return s.insert(c, group.entries)
		})
		if err != nil {
			seal()
			group.err = fmt.Errorf("writing the journal: %w", err)
		}
	})
	return group.err
}

// insert adds entries in one transaction.
func (s *SQLite) insert(c *sqlite.Conn, entries []Entry) error {
	now := s.now()
	expires := s.expiry(now)
	return c.Write(func() (err error) {
		for _, e := range entries {
			if e.Once {
				err = c.Exec(putOnce, e.Key[:], expires, e.Value, now.UnixMilli())
			} else {
				err = c.Exec(putReplace, e.Key[:], expires, e.Value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// purge deletes the entries that have expired, stepRows at a time. Requests get the database between steps.
func (s *SQLite) purge(ctx context.Context) error {
	for next := int64(1); next != 0 && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		end := next + stepRows
		err := s.db.Use(func(c *sqlite.Conn) error {
			if err := c.Exec(`DELETE FROM entries WHERE id >= ? AND id < ? AND expires <= ?`, next, end, s.now().UnixMilli()); err != nil {
				return err
			}
			return c.Row(`SELECT coalesce(min(id), 0) FROM entries WHERE id >= ?`, []any{end}, &next)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// rescue copies the entries that can still be read, so that running conversations go on. A scan ends at
// the first damaged page, so a second one comes from the other end.
func rescue(from, to *sqlite.Conn) {
	var (
		key, value []byte
		expires    int64
	)
	keep := func() error {
		return to.Exec(`INSERT OR IGNORE INTO entries (key, expires, value) VALUES (?, ?, coalesce(?, x''))`, key, expires, value)
	}
	_ = to.Write(func() error {
		if from.Each(`SELECT key, expires, value FROM entries ORDER BY id`, nil, keep, &key, &expires, &value) != nil {
			_ = from.Each(`SELECT key, expires, value FROM entries ORDER BY id DESC`, nil, keep, &key, &expires, &value)
		}
		return nil
	})
}

// Close implements Store.
func (s *SQLite) Close() error {
	s.stop()
	s.upkeep.Wait()
	return s.db.Close()
}
