package ledger

import (
	"fmt"
	"slices"
	"time"

	"example.com/ccproxy/internal/sqlite"
)

// A Range is a stretch of time up to now.
type Range struct {
	Name string
	// The range is so many steps long.
	step  time.Duration
	steps int
}

// Ranges lists the ranges of an Overview. The last has the totals of all time, and the points of 90 days.
var Ranges = []Range{
	{"hour", time.Minute, 60},
	{"day", 30 * time.Minute, 48},
	{"week", 3 * time.Hour, 56},
	{"month", 12 * time.Hour, 60},
	{"all", 24 * time.Hour, 90},
}

// start returns the beginning of the range. Steps begin at midnight in now's zone, to the hour.
func (r Range) start(now time.Time) time.Time {
	_, offset := now.Zone()
	shift := (time.Duration(offset) * time.Second).Truncate(time.Hour)
	return now.Add(shift).Truncate(r.step).Add(-shift - time.Duration(r.steps-1)*r.step)
}

// An Overview is the totals of a range, and their course.
type Overview struct {
	Range  string   `json:"range"`
	Totals *Summary `json:"totals"`
	// Points has the totals of each step from Start, or nil for a step without requests.
	Start       time.Time  `json:"start"`
	StepSeconds int64      `json:"step_seconds"`
	Points      []*Summary `json:"points"`
	// Empty says that the ledger has no request at all.
	Empty bool `json:"empty"`
	// EmptySearches holds the latest queries in the range that found no tool, newest first.
	EmptySearches []EmptySearch `json:"empty_searches"`
}

// An EmptySearch is a query that found no tool.
type EmptySearch struct {
	Time         time.Time `json:"time"`
	Conversation string    `json:"conversation"`
	Query        string    `json:"query"`
}

// read runs f on a snapshot that includes this process's queued entries, if they can be written.
func (l *Ledger) read(f func(*sqlite.Conn) error) error {
	_ = l.Flush() // what is stored can still be shown
	if err := l.reader.Use(func(c *sqlite.Conn) error { return c.Read(func() error { return f(c) }) }); err != nil {
		return fmt.Errorf("reading the ledger: %w", err)
	}
	return nil
}

// Totals returns the totals of every entry that the ledger was ever given.
func (l *Ledger) Totals() (s *Summary, err error) {
	err = l.read(func(c *sqlite.Conn) (err error) {
		s, err = readTotals(c, allTime, 0)
		return err
	})
	return s, err
}

// Overview returns the named one of Ranges. For any other name it takes the shortest that holds every request.
func (l *Ledger) Overview(name string, now time.Time) (*Overview, error) {
	o := &Overview{EmptySearches: []EmptySearch{}}
	return o, l.read(func(c *sqlite.Conn) error {
		all, err := readTotals(c, allTime, 0)
		if err != nil {
			return err
		}
		o.Empty = all.Requests+all.WarmUps == 0
		last := len(Ranges) - 1
		i := slices.IndexFunc(Ranges, func(r Range) bool { return r.Name == name })
		if i < 0 {
			i = slices.IndexFunc(Ranges, func(r Range) bool { return o.Empty || r == Ranges[last] || !all.Since.Before(r.start(now)) })
		}
		if err := o.readPoints(c, Ranges[i], now); err != nil {
			return err
		}
		if i == last {
			o.Totals = all
		}
		return o.readEmptySearches(c)
	})
}

func (o *Overview) readPoints(c *sqlite.Conn, r Range, now time.Time) error {
	o.Range, o.Start, o.StepSeconds = r.Name, r.start(now), int64(r.step.Seconds())
	o.Totals, o.Points = new(Summary), make([]*Summary, r.steps)
	span, from := hour, o.Start.Unix()
	if r.step < time.Hour {
		span = minute
	}
	var (
		start int64
		row   Summary
	)
	return c.Each(`SELECT start, summary FROM totals WHERE span = ? AND start >= ? ORDER BY start`, []any{span, from}, func() error {
		i := min(int((start-from)/o.StepSeconds), r.steps-1)
		if o.Points[i] == nil {
			o.Points[i] = new(Summary)
		}
		o.Points[i].merge(&row)
		o.Totals.merge(&row)
		row = Summary{}
		return nil
	}, &start, sqlite.JSON(&row))
}

func (o *Overview) readEmptySearches(c *sqlite.Conn) error {
	var t Turn
	return c.Each(`SELECT turn FROM requests INDEXED BY empty_searches WHERE flags & 8 ORDER BY id DESC LIMIT 10`, nil, func() error {
		for _, query := range t.EmptySearches {
			if !t.Time.Before(o.Start) {
				o.EmptySearches = append(o.EmptySearches, EmptySearch{t.Time, t.Conversation, query})
			}
		}
		t = Turn{}
		return nil
	}, sqlite.JSON(&t))
}

// Revision returns a number that changes whenever a request is stored, by any process.
func (l *Ledger) Revision() (last int64, err error) {
	err = l.read(func(c *sqlite.Conn) error { return c.Row(extent, nil, new(int64), &last) })
	return last, err
}
