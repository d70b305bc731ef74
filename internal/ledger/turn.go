package ledger

import (
	"math"
	"slices"
	"strings"
)

// maxText is the most bytes that are kept of a name or a query.
const maxText = 400

// A Turn is an entry as the ledger stores it. Its Usage and Surface stand in for the Entry's.
type Turn struct {
	Entry
	Usage Usage `json:"usage"`
	// Surface is the ID of the entry's surface.
	Surface string `json:"surface,omitempty"`
}

// Usage is Tokens, with nil for what the provider did not report.
type Usage struct {
	Input  *int64 `json:"input"`
	Read   *int64 `json:"cache_read"`
	Write  *int64 `json:"cache_write"`
	Output *int64 `json:"output"`
}

func usageOf(t Tokens, usage, cache bool) (u Usage) {
	if usage {
		u.Input, u.Output = &t.Input, &t.Output
	}
	if cache {
		u.Read, u.Write = &t.Read, &t.Write
	}
	return u
}

func (e *Entry) tokens() Tokens {
	return Tokens{e.Usage.Input, e.Usage.Read, e.Usage.Write, e.Usage.Output}
}

// reported says whether the usage, and its cache counts, are known.
func (e *Entry) reported() (usage, cache bool) {
	u := e.Usage
	cache = u.CacheReported || u.Read != 0 || u.Write != 0
	return u.Reported || cache || u.Input != 0 || u.Output != 0, cache
}

func turnOf(e *Entry) Turn {
	usage, cache := e.reported()
	t := Turn{Entry: *e, Usage: usageOf(e.tokens(), usage, cache)}
	if e.Surface != nil {
		t.Surface = e.Surface.ID
	}
	return t
}

// restore fills in the Entry's own Usage and Surface, after the turn was read back.
func (t *Turn) restore(surface *Surface) {
	u := &t.Entry.Usage
	if u.Reported = t.Usage.Input != nil && t.Usage.Output != nil; u.Reported {
		u.Input, u.Output = *t.Usage.Input, *t.Usage.Output
	}
	if u.CacheReported = t.Usage.Read != nil && t.Usage.Write != nil; u.CacheReported {
		u.Read, u.Write = *t.Usage.Read, *t.Usage.Write
	}
	t.Entry.Surface = surface
}

// bounded returns the entry with its text clipped, and without figures that JSON cannot hold. One entry
// with such a figure would spoil the totals for good.
func (e *Entry) bounded() *Entry {
	if e.Miss == nil && e.Activations == nil && e.EmptySearches == nil && e.Calls == nil && len(e.Model) <= maxText &&
		finite(e.Cost) == e.Cost && finite(e.Saving) == e.Saving && orZero(e.Units) == e.Units && orZero(e.SavedUnits) == e.SavedUnits {
		return e
	}
	c := *e
	c.Model, c.Cost, c.Saving, c.Units, c.SavedUnits = clip(c.Model), finite(c.Cost), finite(c.Saving), orZero(c.Units), orZero(c.SavedUnits)
	if m := c.Miss; m != nil {
		c.Miss = &Miss{Cause: m.Cause, Where: clip(m.Where), Tokens: m.Tokens, Units: orZero(m.Units), Cost: finite(m.Cost)}
	}
	c.Activations, c.EmptySearches = slices.Clone(c.Activations), slices.Clone(c.EmptySearches)
	for i := range c.Activations {
		c.Activations[i].Tool = clip(c.Activations[i].Tool)
	}
	for i, query := range c.EmptySearches {
		c.EmptySearches[i] = clip(query)
	}
	c.Calls = slices.Clone(c.Calls)
	for i, tool := range c.Calls {
		c.Calls[i] = clip(tool)
	}
	return &c
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

func orZero(x float64) float64 {
	// The limit leaves room to add up.
	if math.Abs(x) < 1e100 {
		return x
	}
	return 0
}

func finite(x *float64) *float64 {
	if x == nil || orZero(*x) != *x {
		return nil
	}
	return x
}
