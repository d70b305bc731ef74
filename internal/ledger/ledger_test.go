package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ccproxy/internal/sqlite"
	"example.com/ccproxy/internal/wire"
)

func open(t testing.TB, dir string) *Ledger {
	t.Helper()
	l := value(Open(dir, nil))(t)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// value is the result of a call that must succeed.
func value[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		ok(t, err)
		return v
	}
}

func ok(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func sameJSON(t *testing.T, got, want any) {
	t.Helper()
	if g, w := value(json.Marshal(got))(t), value(json.Marshal(want))(t); !bytes.Equal(g, w) {
		t.Errorf("got  %s\nwant %s", g, w)
	}
}

var surface = &Surface{
	ID: "s1", Loading: "native", Index: "Tickets: create, close",
	Resident: []ToolCost{{"Read", 200}}, Own: []ToolCost{{"search_tools", 90}}, Withheld: []ToolCost{{"create", 300}, {"close", 150}, {"$(x) *", 10}},
}

// full sets every field, with amounts that add up exactly.
func full(conversation string, at time.Time) *Entry {
	return &Entry{
		Time: at.UTC().Truncate(time.Millisecond), Duration: time.Second, Conversation: conversation, Provider: "anthropic", API: "messages", Model: "m", Status: 200,
		Usage: wire.Usage{Input: 10, Read: 800, Write: 190, Output: 50, Reported: true, CacheReported: true}, Cost: new(0.25),
		Estimate: &wire.Usage{Input: 3000}, Saving: new(0.75), Units: 500, SavedUnits: 1500,
		StandDown: "thread", Surface: surface, HiddenRounds: 1, HiddenDuration: time.Second / 4, Calls: []string{"create"}, Markers: 2, Wait: time.Second / 2, Pruned: 7, Recoveries: []string{"markers"}, DroppedReasoning: 1,
		Activations: []Activation{{"create", "search"}}, EmptySearches: []string{"teleport"},
		Miss: &Miss{Cause: "tool_changed", Where: "Read", Tokens: 190, Units: 218.5, Cost: new(0.125)},
	}
}

func TestAConversationComesBackAsItWasAdded(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir)
	want := []*Entry{full("c", time.Now()), {Time: time.Unix(1, 0).UTC(), Conversation: "c", Usage: wire.Usage{Input: 5, Reported: true}}, {Conversation: "c", Status: 529}}
	for _, e := range want {
		l.Add(e)
		for range 700 {
			l.Add(&Entry{Conversation: "other"})
		}
	}
	ok(t, l.Close())
	l = open(t, dir)
	got := value(l.Conversation("c"))(t)
	for i := range want {
		if len(got.Turns) != len(want) || !reflect.DeepEqual(&got.Turns[i].Entry, want[i]) {
			t.Fatalf("turn %d of %+v is not %+v", i, got.Turns, want[i])
		}
	}
	sameJSON(t, got.Turns[1].Usage, json.RawMessage(`{"input":5,"cache_read":null,"cache_write":null,"output":0}`))
	if long := value(l.Conversation("other"))(t); len(long.Turns) != MaxTurns || long.Earlier != 2100-MaxTurns {
		t.Errorf("a long conversation has %d turns after %d", len(long.Turns), long.Earlier)
	}
	if _, err := l.Conversation("absent"); !errors.Is(err, ErrNoConversation) {
		t.Errorf("an absent conversation gives %v", err)
	}
}

func TestTotalsAreExactAcrossWritersRestartsAndTrimming(t *testing.T) {
	const limit = 256 << 10
	dir, now := t.TempDir(), time.Now()
	var want Summary
	var writers sync.WaitGroup
	for w := range 3 {
		l := open(t, dir)
		l.maxBytes = limit
		writers.Go(func() {
			for i := range 1500 {
				e := full("c", now.Add(-time.Duration(i%5)*1000*time.Hour))
				e.Observed, e.WarmUp, e.Status, e.Usage.Input = i%3 == 0, i%7 == 0, 200+300*(i%2), int64(i)
				e.Surface = &Surface{ID: fmt.Sprint(w, i/10), Index: strings.Repeat("x", 2000)}
				l.Add(e)
				want.Add(e)
				if i%50 == 0 {
					_ = l.Flush() // Close reports
				}
			}
			if err := l.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if size := value(os.Stat(filepath.Join(dir, File)))(t).Size(); size > 2*limit {
		t.Errorf("the file has %d bytes", size)
	}
	l := open(t, dir)
	sameJSON(t, value(l.Totals())(t), &want)
	kept := value(l.Conversation("c"))(t)
	if len(kept.Turns) < 100 || len(kept.Turns) > 1000 || kept.Turns[0].Entry.Surface.Index == "" {
		t.Errorf("%d turns are left, the first with the surface %q", len(kept.Turns), kept.Turns[0].Entry.Surface.ID)
	}
}

func TestEntriesAreWrittenWithoutBeingAsked(t *testing.T) {
	dir := t.TempDir()
	open(t, dir).Add(full("c", time.Now()))
	reader := open(t, dir)
	for end := time.Now().Add(20 * time.Second); value(reader.Totals())(t).Requests == 0; time.Sleep(gather / 5) {
		if time.Now().After(end) {
			t.Fatal("the entry never reached the file")
		}
	}
}

func TestTotalsOutlastAnUnusableDatabase(t *testing.T) {
	obstacle := filepath.Join(t.TempDir(), "file")
	ok(t, os.WriteFile(obstacle, nil, 0o600))
	l := open(t, filepath.Join(obstacle, "state"))
	for range 2 {
		for range maxPending {
			l.Add(&Entry{Time: time.Now()})
		}
		if _, err := l.Totals(); err == nil {
			t.Fatal("no error")
		}
	}
	ok(t, os.Remove(obstacle))
	time.Sleep(sqlite.Recheck)
	if got := value(l.Totals())(t).Requests; got != 2*maxPending {
		t.Errorf("%d requests", got)
	}
}

func TestDamageKeepsTheTotals(t *testing.T) {
	l := open(t, t.TempDir())
	l.Add(full("c", time.Now()))
	ok(t, l.Flush(), l.writer.Use(func(c *sqlite.Conn) error { return c.Exec(`UPDATE requests SET turn = x'00'`) }))
	if _, err := l.Conversation("c"); err == nil {
		t.Fatal("no error")
	}
	time.Sleep(sqlite.Recheck)
	l.Add(full("c", time.Now()))
	if got := value(l.Totals())(t).Requests; got != 2 {
		t.Errorf("%d requests", got)
	}
}

func TestOddEntriesSpoilNothing(t *testing.T) {
	l := open(t, t.TempDir())
	e := full("c", time.Now())
	e.Cost, e.Units, e.Miss.Units, e.EmptySearches[0] = new(math.NaN()), math.Inf(1), math.NaN(), strings.Repeat("語", 1<<20)
	l.Add(e)
	l.Add(full("c", time.Now()))
	got := value(l.Conversation("c"))(t)
	if got.Totals.Cost != 0.25 || got.Turns[0].Cost != nil || len(got.Turns[0].EmptySearches[0]) > maxText+3 || len(e.EmptySearches[0]) < 1<<20 {
		t.Errorf("got %+v", got.Turns[0])
	}
}

func TestReadsFormat1(t *testing.T) {
	dir := t.TempDir()
	ok(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	l := open(t, dir)
	var want Summary
	e := full("c", time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC))
	// The fixture's entry has neither of these optional members.
	e.HiddenDuration = 0
	e.Calls = nil
	want.Add(e)
	sameJSON(t, value(l.Totals())(t), &want)
	if got := value(l.Conversation("c"))(t).Turns[0].Entry; !reflect.DeepEqual(&got, e) {
		t.Errorf("got %+v", got)
	}
	l.Add(full("c", e.Time))
	if got := value(l.Conversations(0))(t).Conversations; len(got) != 1 || got[0].Requests != 2 || len(got[0].Called) != 1 {
		t.Errorf("got %+v", got)
	}
	if got := value(l.Totals())(t); got.HiddenRounds != 2 || got.TimedHiddenRounds != 1 || got.HiddenSeconds != 0.25 {
		t.Errorf("the totals are %+v, expected 2 hidden rounds, of which 1 was timed at 0.25 s", got)
	}
}

func TestOverviewRanges(t *testing.T) {
	l, now := open(t, t.TempDir()), time.Now()
	if o := value(l.Overview("", now))(t); !o.Empty {
		t.Error("a new ledger is not empty")
	}
	for i, age := range []time.Duration{0, 3 * time.Hour, 3 * 24 * time.Hour, 20 * 24 * time.Hour, 400 * 24 * time.Hour} {
		l.Add(full("c", now.Add(-age)))
		if o := value(l.Overview("", now))(t); o.Range != Ranges[i].Name || o.Empty {
			t.Errorf("with a request %s old, the range is %q", age, o.Range)
		}
	}
	for i, r := range Ranges {
		o := value(l.Overview(r.Name, now.In(time.FixedZone("", 5*3600+1800))))(t)
		if o.Totals.Requests != int64(i+1) || o.Points[r.steps-1] == nil || len(o.EmptySearches) != min(i+1, 4) {
			t.Errorf("%s: %d requests, %d empty searches, last point %v", r.Name, o.Totals.Requests, len(o.EmptySearches), o.Points[r.steps-1])
		}
	}
}

func TestPagesListEachConversationOnce(t *testing.T) {
	l := open(t, t.TempDir())
	const conversations, turns = 2*PageSize + 7, 30
	for i := range conversations * turns {
		e := full(strconv.Itoa(i%conversations), time.Now())
		e.Observed = i < conversations
		l.Add(e)
	}
	l.Add(&Entry{})
	next := conversations - 1
	for p := new(Page); next == conversations-1 || p.Older != 0; {
		p = value(l.Conversations(p.Older))(t)
		for _, got := range p.Conversations {
			sameJSON(t, got, Listing{
				ID: strconv.Itoa(next), Time: got.Time, Provider: "anthropic", Model: "m", StandDown: "thread", Requests: turns, Misses: turns, Loaded: []string{"create"}, Called: []string{"create"},
				CacheRate: new(0.8), Cost: new(0.25 * turns), Saved: new(0.75 * (turns - 1)), WouldHaveSaved: new(0.75),
			})
			next--
		}
	}
	if next != -1 {
		t.Errorf("the pages ended before conversation %d", next)
	}
}

func TestSuggestsToolsThatMostRunsCall(t *testing.T) {
	l := open(t, t.TempDir())
	for i := range 7 {
		e := full(strconv.Itoa(i), time.Now())
		e.Activations = []Activation{{"create", "search"}, {"close", "search"}, {"$(x) *", "direct"}}
		e.Calls = []string{[]string{"create", "close"}[i%2], "$(x) *"}
		l.Add(e)
		l.Add(e)
		l.Add(&Entry{Conversation: fmt.Sprint("no tools ", i)})
	}
	sameJSON(t, value(l.Conversations(0))(t).Suggestions, []Suggestion{{ToolCost: ToolCost{"create", 300}, Called: 4, Loaded: 7, Withheld: 7}})
	l.Add(&Entry{Conversation: "after taking the advice", Surface: &Surface{ID: "s2", Resident: []ToolCost{{"create", 300}}}})
	sameJSON(t, value(l.Conversations(0))(t).Suggestions, []Suggestion{})
}

// BenchmarkAdd includes the write, in batches of the size that 2,000 requests a second make.
func BenchmarkAdd(b *testing.B) {
	l := open(b, b.TempDir())
	small := Entry{Time: time.Now(), Provider: "anthropic", API: "messages", Model: "claude-sonnet-5", Status: 200, Usage: full("", time.Now()).Usage, Cost: new(0.001234)}
	b.ReportAllocs()
	for i := 1; b.Loop(); i++ {
		e := small
		e.Conversation = strconv.FormatUint(rand.Uint64(), 16)
		if l.Add(&e); i%500 == 0 {
			ok(b, l.Flush())
		}
	}
}
