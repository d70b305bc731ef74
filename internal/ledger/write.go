package ledger

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"example.com/ccproxy/internal/sqlite"
)

// Version is the format of the ledger.
const Version = 1

// The index on conversations is cut into runs of 1,024 requests, so that a batch writes a few of its pages
// and not one for each entry. The columns beside the turn are what the list of conversations adds up.
// A row of totals covers the seconds from start to start + span, or all time if both are 0.
var format = sqlite.Format{
	Version: Version,
	Schema: `
		CREATE TABLE requests (id INTEGER PRIMARY KEY, conversation TEXT NOT NULL, flags INTEGER NOT NULL,
			prompt INTEGER NOT NULL, read INTEGER, cost REAL, saving REAL, loaded TEXT, surface TEXT, turn BLOB NOT NULL);
		CREATE INDEX by_conversation ON requests (id >> 10, conversation);
		CREATE INDEX empty_searches ON requests (id) WHERE flags & 8;
		CREATE TABLE surfaces (id TEXT PRIMARY KEY, last_request INTEGER NOT NULL, surface BLOB NOT NULL);
		CREATE TABLE totals (span INTEGER, start INTEGER, summary BLOB NOT NULL, UNIQUE (span, start))`,
	Rescue: rescue,
}

// The bits of requests.flags.
const (
	flagWarmUp = 1 << iota
	flagObserved
	flagMiss
	flagEmptySearch
	flagDeferredCall
)

// The spans of the totals, in seconds.
const (
	allTime = 0
	minute  = 60
	hour    = 3600
)

// kept is how long the totals of each span last.
var kept = map[int64]time.Duration{minute: 25 * time.Hour, hour: 91 * 24 * time.Hour}

func (b *batch) write(c *sqlite.Conn, limit int64) error {
	if err := b.writeRequests(c); err != nil {
		return err
	}
	if err := b.writeTotals(c); err != nil {
		return err
	}
	return trim(c, limit)
}

func (b *batch) writeRequests(c *sqlite.Conn) error {
	var (
		text     bytes.Buffer
		turn     Turn
		last     int64
		encoder  = json.NewEncoder(&text)
		surfaces = map[string]*Surface{}
	)
	for _, e := range b.entries {
		text.Reset()
		turn = turnOf(e)
		if encoder.Encode(&turn) != nil {
			continue // only a time outside the calendar does that
		}
		var loaded, surface any
		if len(e.Activations) > 0 {
			loaded = e.loaded()
		}
		if e.Surface != nil {
			surface, surfaces[e.Surface.ID] = e.Surface.ID, e.Surface
		}
		flags := one(e.WarmUp)*flagWarmUp | one(e.Observed)*flagObserved | one(e.Miss != nil)*flagMiss | one(len(e.EmptySearches) > 0)*flagEmptySearch
		flags |= one(len(e.Calls) > 0) * flagDeferredCall
		if err := c.Exec(`INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			e.Conversation, flags, e.Usage.Prompt(), cell(turn.Usage.Read), cell(e.Cost), cell(e.Saving), loaded, surface, text.Bytes()); err != nil {
			return err
		}
	}
	if err := c.Row(`SELECT last_insert_rowid()`, nil, &last); err != nil {
		return err
	}
	for id, surface := range surfaces {
		var stored bool
		err := c.Row(`UPDATE surfaces SET last_request = ? WHERE id = ? RETURNING true`, []any{last, id}, &stored)
		if err == nil && !stored {
			data, _ := json.Marshal(surface) // strings and integers
			err = c.Exec(`INSERT INTO surfaces VALUES (?, ?, ?)`, id, last, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cell spares database/sql its reflection on a pointer.
func cell[T any](value *T) any {
	if value == nil {
		return nil
	}
	return *value
}

// loaded returns the activated tools as JSON strings with commas between, which SQL can join.
func (e *Entry) loaded() string {
	names := make([]string, len(e.Activations))
	for i, a := range e.Activations {
		names[i] = a.Tool
	}
	list, _ := json.Marshal(names)
	return string(list[1 : len(list)-1])
}

func (b *batch) writeTotals(c *sqlite.Conn) error {
	rows := map[[2]int64]*Summary{}
	for _, n := range slices.Sorted(maps.Keys(b.minutes)) {
		for _, key := range [][2]int64{{allTime, 0}, {minute, n * minute}, {hour, n * minute / hour * hour}} {
			if rows[key] == nil {
				stored, err := readTotals(c, key[0], key[1])
				if err != nil {
					return err
				}
				rows[key] = stored
			}
			rows[key].merge(b.minutes[n])
		}
	}
	for key, s := range rows {
		data, err := s.MarshalJSON()
		if err == nil {
			err = c.Exec(`INSERT INTO totals VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET summary = excluded.summary`, key[0], key[1], data)
		}
		if err != nil {
			return err
		}
	}
	for span, age := range kept {
		if err := c.Exec(`DELETE FROM totals WHERE span = ? AND start < ?`, span, time.Now().Add(-age).Unix()); err != nil {
			return err
		}
	}
	return nil
}

func readTotals(c *sqlite.Conn, span, start int64) (*Summary, error) {
	s := new(Summary)
	return s, c.Row(`SELECT summary FROM totals WHERE span = ? AND start = ?`, []any{span, start}, sqlite.JSON(s))
}

// trim drops the oldest requests, a fiftieth at a time, until the data fits in limit. SQLite reuses the pages.
func trim(c *sqlite.Conn, limit int64) error {
	for {
		var pages, free, size, first, last int64
		for pragma, into := range map[string]*int64{"PRAGMA page_count": &pages, "PRAGMA freelist_count": &free, "PRAGMA page_size": &size} {
			if err := c.Row(pragma, nil, into); err != nil {
				return err
			}
		}
		if (pages-free)*size <= limit {
			return nil
		}
		if err := c.Row(extent, nil, &first, &last); err != nil || first == last {
			return err
		}
		cut := first + (last-first)/50
		if err := c.Exec(`DELETE FROM requests WHERE id <= ?`, cut); err != nil {
			return err
		}
		if err := c.Exec(`DELETE FROM surfaces WHERE last_request <= ?`, cut); err != nil {
			return err
		}
	}
}

// extent selects the first and the last id of the requests.
const extent = `SELECT coalesce((SELECT min(id) FROM requests), 0), coalesce((SELECT max(id) FROM requests), 0)`

// rescue carries the totals over from a damaged ledger, as far as they can be read.
func rescue(from, to *sqlite.Conn) {
	var (
		span, start int64
		summary     []byte
	)
	_ = to.Write(func() error {
		_ = from.Each(`SELECT span, start, summary FROM totals ORDER BY span, start`, nil, func() error {
			if json.Unmarshal(summary, new(Summary)) == nil {
				return to.Exec(`INSERT OR IGNORE INTO totals VALUES (?, ?, ?)`, span, start, summary)
			}
			return nil
		}, &span, &start, &summary)
		return nil
	})
}
