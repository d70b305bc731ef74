package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"example.com/ccproxy/internal/sqlite"
)

const (
	// PageSize is the most conversations on a Page.
	PageSize = 50
	// MaxTurns is the most turns of a Conversation that are read.
	MaxTurns = 2000
)

// ErrNoConversation says that the ledger has no request of a conversation.
var ErrNoConversation = errors.New("the ledger has no such conversation")

// runs names the runs of the index, and ofConversation joins to them the requests of conversation ?1.
const (
	runs = `WITH RECURSIVE runs (n) AS (SELECT (SELECT max(id) FROM requests) >> 10
		UNION ALL SELECT n - 1 FROM runs WHERE n > (SELECT min(id) FROM requests) >> 10) `
	ofConversation = ` FROM runs CROSS JOIN requests INDEXED BY by_conversation ON id >> 10 = +n AND conversation = ?1 `
)

// A Listing is one conversation in a list.
type Listing struct {
	ID string `json:"id"`
	// Time, Provider, Model and StandDown are those of its latest request.
	Time      time.Time `json:"time"`
	Provider  string    `json:"provider"`
	Model     string    `json:"model"`
	StandDown string    `json:"stand_down,omitempty"`
	Requests  int64     `json:"requests"`
	Misses    int64     `json:"misses"`
	// Loaded is the tools that it activated.
	Loaded []string `json:"loaded"`
	// Called is the deferred tools that its client was given calls to.
	Called []string `json:"called"`
	// Each of these is nil if unknown.
	CacheRate      *float64 `json:"cache_rate"`
	Cost           *float64 `json:"cost"`
	Saved          *float64 `json:"saved"`
	WouldHaveSaved *float64 `json:"would_have_saved"`

	surface string
}

// A Page is some conversations, by their latest request, newest first.
type Page struct {
	Conversations []Listing `json:"conversations"`
	// Older is the argument that gives the next page, or 0 if there is none.
	Older int64 `json:"older"`
	// Suggestions is drawn from these conversations.
	Suggestions []Suggestion `json:"suggestions"`
}

// Conversations returns a page: the first if older is 0.
func (l *Ledger) Conversations(older int64) (*Page, error) {
	if older <= 0 {
		older = math.MaxInt64
	}
	p := &Page{Conversations: []Listing{}}
	return p, l.read(func(c *sqlite.Conn) (err error) {
		if err = p.list(c, older); err == nil {
			p.Suggestions, err = suggest(c, p.Conversations)
		}
		return err
	})
}

// list goes through the runs from the newest. A conversation belongs where it is first met.
func (p *Page) list(c *sqlite.Conn, older int64) error {
	var first, last, latest int64
	if err := c.Row(extent, nil, &first, &last); err != nil {
		return err
	}
	var id string
	seen := map[string]bool{"": true}
	for run := last >> 10; run >= first>>10 && p.Older == 0; run-- {
		err := c.Each(`SELECT conversation, max(id) FROM requests INDEXED BY by_conversation WHERE id >> 10 = ? GROUP BY 1 ORDER BY 2 DESC`, []any{run}, func() error {
			if seen[id] || p.Older != 0 {
				return nil
			}
			if seen[id] = true; latest >= older {
				return nil
			}
			if len(p.Conversations) == PageSize {
				p.Older = latest + 1
				return nil
			}
			listing, err := readListing(c, id, latest)
			p.Conversations = append(p.Conversations, listing)
			return err
		}, &id, &latest)
		if err != nil {
			return err
		}
	}
	return nil
}

func readListing(c *sqlite.Conn, id string, latest int64) (Listing, error) {
	var t Turn
	if err := c.Row(`SELECT turn FROM requests WHERE id = ?`, []any{latest}, sqlite.JSON(&t)); err != nil {
		return Listing{}, err
	}
	l := Listing{ID: id, Time: t.Time, Provider: t.Provider, Model: t.Model, StandDown: string(t.StandDown)}
	err := c.Row(runs+`SELECT sum(NOT flags & 1), sum(flags >> 2 & 1), sum(read + 0.0) / total(prompt), sum(cost),
		sum(saving) FILTER (WHERE NOT flags & 2), sum(saving) FILTER (WHERE flags & 2), coalesce(max(surface), ''),
		CAST('[' || coalesce(group_concat(loaded), '') || ']' AS BLOB)`+ofConversation, []any{id},
		&l.Requests, &l.Misses, &l.CacheRate, &l.Cost, &l.Saved, &l.WouldHaveSaved, &l.surface, sqlite.JSON(&l.Loaded))
	if t.Surface != "" {
		l.surface = t.Surface
	}
	slices.Sort(l.Loaded)
	l.Loaded = slices.Compact(l.Loaded)
	if err != nil {
		return l, err
	}
	l.Called, err = readCalledTools(c, id)
	return l, err
}

// readCalledTools returns the distinct Entry.Calls of the conversation with this id, sorted. The flag
// limits JSON parsing to the requests that have any.
func readCalledTools(c *sqlite.Conn, id string) ([]string, error) {
	const query = runs + `SELECT CAST(json_group_array(DISTINCT value) AS BLOB)
		FROM (SELECT turn` + ofConversation + `AND flags & ?2), json_each(CAST(turn AS TEXT), '$.calls')`
	var tools []string
	err := c.Row(query, []any{id, flagDeferredCall}, sqlite.JSON(&tools))
	slices.Sort(tools)
	return tools, err
}

// A Conversation is the stored requests of one conversation.
type Conversation struct {
	ID string `json:"id"`
	// Turns is the latest MaxTurns, oldest first. Earlier counts those before them, which Totals leaves out.
	Turns   []Turn   `json:"turns"`
	Earlier int      `json:"earlier"`
	Totals  *Summary `json:"totals"`
	// Surfaces holds the surfaces of the turns by ID.
	Surfaces map[string]*Surface `json:"surfaces"`
}

// Conversation returns the conversation with this ID, or ErrNoConversation.
func (l *Ledger) Conversation(id string) (*Conversation, error) {
	v := &Conversation{ID: id, Totals: new(Summary), Surfaces: map[string]*Surface{}}
	err := l.read(func(c *sqlite.Conn) error {
		var t Turn
		if err := c.Row(runs+`SELECT max(count(*) - ?2, 0)`+ofConversation, []any{id, MaxTurns}, &v.Earlier); err != nil {
			return err
		}
		return c.Each(runs+`SELECT turn FROM requests WHERE id IN (SELECT id`+ofConversation+`ORDER BY id DESC LIMIT ?2) ORDER BY id`, []any{id, MaxTurns}, func() error {
			surface, err := readSurface(c, t.Surface, v.Surfaces)
			t.restore(surface)
			v.Totals.add(&t.Entry)
			v.Turns, t = append(v.Turns, t), Turn{}
			return err
		}, sqlite.JSON(&t))
	})
	if err == nil && len(v.Turns) == 0 {
		err = fmt.Errorf("%q: %w", id, ErrNoConversation)
	}
	return v, err
}

// readSurface returns the surface with this ID, by way of read. It is nil for no ID.
func readSurface(c *sqlite.Conn, id string, read map[string]*Surface) (*Surface, error) {
	if id == "" || read[id] != nil {
		return read[id], nil
	}
	read[id] = new(Surface)
	return read[id], c.Row(`SELECT surface FROM surfaces WHERE id = ?`, []any{id}, sqlite.JSON(read[id]))
}
