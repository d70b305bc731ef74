package ledger

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

// maxNames bounds each map of a Summary. Further names are counted as "other".
const maxNames = 64

// A Summary is the totals of some entries. The zero value is empty. Its methods are safe for concurrent
// use. In its JSON, a figure that no entry gave is null.
type Summary struct {
	mu sync.Mutex

	// Since is the time of the first entry.
	Since time.Time `json:"since,omitzero"`
	// Requests counts the clients' requests, and Failed those that got an error.
	Requests     int64 `json:"requests"`
	Failed       int64 `json:"failed"`
	WarmUps      int64 `json:"warm_ups"`
	HiddenRounds int64 `json:"hidden_rounds"`
	// HiddenSeconds is the time that the hidden rounds took, and TimedHiddenRounds how many of them it
	// covers: an entry may have hidden rounds and no HiddenDuration.
	HiddenSeconds     float64 `json:"hidden_seconds"`
	TimedHiddenRounds int64   `json:"timed_hidden_rounds"`
	// Deferred counts the requests whose tools were deferred, and StandDowns the others by reason.
	Deferred   int64            `json:"deferred"`
	StandDowns map[string]int64 `json:"stand_downs"`

	Tokens Tokens `json:"tokens"`
	// Cost is in dollars, and Units in plain input tokens.
	Cost  float64 `json:"cost"`
	Units float64 `json:"units"`
	// Coverage says how many entries the tokens and the cost are made of.
	Coverage Coverage `json:"coverage"`
	// Saved is the estimate for the requests that the proxy handled, and WouldHaveSaved for the observed.
	Saved          Saving `json:"saved"`
	WouldHaveSaved Saving `json:"would_have_saved"`

	// Activations counts by trigger, and Recoveries by name.
	Activations      map[string]int64 `json:"activations"`
	EmptySearches    int64            `json:"empty_searches"`
	Recoveries       map[string]int64 `json:"recoveries"`
	DroppedReasoning int64            `json:"dropped_reasoning"`
	Markers          int64            `json:"markers"`
	Pruned           int64            `json:"pruned_tokens"`
	Waits            int64            `json:"waits"`
	WaitSeconds      float64          `json:"wait_seconds"`

	// Losses is what the misses of each cause cost.
	Losses map[string]Loss `json:"losses"`
}

// Tokens is usage as billed. Input is the part of the prompt that was neither read nor written.
type Tokens struct {
	Input  int64 `json:"input"`
	Read   int64 `json:"cache_read"`
	Write  int64 `json:"cache_write"`
	Output int64 `json:"output"`
}

// Prompt returns all tokens of the prompts.
func (t Tokens) Prompt() int64 { return t.Input + t.Read + t.Write }

// Coverage counts the entries that a provider may have billed, and those for which each figure is known.
type Coverage struct {
	Billable int64 `json:"billable"`
	Usage    int64 `json:"usage"`
	Cache    int64 `json:"cache"`
	Price    int64 `json:"price"`
}

// A Saving is an estimate of what the proxy saved. It may be negative.
type Saving struct {
	// Estimates counts the entries that had one.
	Estimates int64 `json:"estimates"`
	// Dollars is nil if none of them had a price.
	Dollars *float64 `json:"dollars"`
	// Units is the saving in plain input tokens, out of DirectUnits, the cost without the proxy.
	Units       float64 `json:"units"`
	DirectUnits float64 `json:"direct_units"`
}

// A Loss is the misses of one cause, and what they cost above a read.
type Loss struct {
	Misses  int64    `json:"misses"`
	Tokens  int64    `json:"tokens"`
	Units   float64  `json:"units"`
	Dollars *float64 `json:"dollars"`
	// Where and Conversation are those of the latest.
	Where        string `json:"where,omitempty"`
	Conversation string `json:"conversation,omitempty"`
}

// Add counts an entry.
func (s *Summary) Add(e *Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(e.bounded())
}

func (s *Summary) add(e *Entry) {
	s.begin(e.Time)
	failed := e.Status >= http.StatusBadRequest
	s.WarmUps += one(e.WarmUp)
	if !e.WarmUp {
		s.Requests++
		s.Failed += one(failed)
		s.Deferred += one(e.Surface != nil && !e.Observed)
		if e.StandDown != "" {
			count(&s.StandDowns, string(e.StandDown), 1)
		}
	}
	usage, cache := e.reported()
	s.addUsage(e.tokens(),
		Coverage{one(usage || !failed), one(usage), one(cache), one(e.Cost != nil)})
	if e.Cost != nil {
		s.Cost += *e.Cost
	}
	s.Units += e.Units
	saving := Saving{one(e.Estimate != nil || e.Saving != nil || e.SavedUnits != 0), e.Saving, e.SavedUnits, e.Units}
	if e.Observed {
		s.WouldHaveSaved.merge(saving)
	} else {
		saving.DirectUnits += e.SavedUnits
		s.Saved.merge(saving)
	}

	s.HiddenRounds += int64(e.HiddenRounds)
	if e.HiddenDuration > 0 {
		s.HiddenSeconds += e.HiddenDuration.Seconds()
		s.TimedHiddenRounds += int64(e.HiddenRounds)
	}
	s.EmptySearches += int64(len(e.EmptySearches))
	s.DroppedReasoning += int64(e.DroppedReasoning)
	s.Markers += int64(e.Markers)
	s.Pruned += int64(e.Pruned)
	s.Waits += one(e.Wait > 0)
	s.WaitSeconds += e.Wait.Seconds()
	for _, a := range e.Activations {
		count(&s.Activations, a.Trigger, 1)
	}
	for _, name := range e.Recoveries {
		count(&s.Recoveries, name, 1)
	}
	if m := e.Miss; m != nil {
		s.lose(m.Cause, Loss{1, m.Tokens, m.Units, m.Cost, m.Where, e.Conversation})
	}
}

// merge adds the totals of later entries.
func (s *Summary) merge(o *Summary) {
	s.begin(o.Since)
	s.Requests += o.Requests
	s.Failed += o.Failed
	s.WarmUps += o.WarmUps
	s.HiddenRounds += o.HiddenRounds
	s.HiddenSeconds += o.HiddenSeconds
	s.TimedHiddenRounds += o.TimedHiddenRounds
	s.Deferred += o.Deferred
	s.addUsage(o.Tokens, o.Coverage)
	s.Cost += o.Cost
	s.Units += o.Units
	s.Saved.merge(o.Saved)
	s.WouldHaveSaved.merge(o.WouldHaveSaved)
	s.EmptySearches += o.EmptySearches
	s.DroppedReasoning += o.DroppedReasoning
	s.Markers += o.Markers
	s.Pruned += o.Pruned
	s.Waits += o.Waits
	s.WaitSeconds += o.WaitSeconds
	countAll(&s.StandDowns, o.StandDowns)
	countAll(&s.Activations, o.Activations)
	countAll(&s.Recoveries, o.Recoveries)
	for cause, loss := range o.Losses {
		s.lose(cause, loss)
	}
}

func (s *Summary) begin(t time.Time) {
	if !t.IsZero() && (s.Since.IsZero() || t.Before(s.Since)) {
		s.Since = t
	}
}

func (s *Summary) addUsage(t Tokens, c Coverage) {
	s.Tokens.Input += t.Input
	s.Tokens.Read += t.Read
	s.Tokens.Write += t.Write
	s.Tokens.Output += t.Output
	s.Coverage.Billable += c.Billable
	s.Coverage.Usage += c.Usage
	s.Coverage.Cache += c.Cache
	s.Coverage.Price += c.Price
}

func (s *Summary) lose(cause string, l Loss) {
	cause = slot(&s.Losses, cause)
	old := s.Losses[cause]
	s.Losses[cause] = Loss{old.Misses + l.Misses, old.Tokens + l.Tokens, old.Units + l.Units, sum(old.Dollars, l.Dollars), l.Where, l.Conversation}
}

func (s *Saving) merge(o Saving) {
	*s = Saving{s.Estimates + o.Estimates, sum(s.Dollars, o.Dollars), s.Units + o.Units, s.DirectUnits + o.DirectUnits}
}

// Share returns the saving as a part of the cost without the proxy, or nil if there is no estimate.
func (s Saving) Share() *float64 {
	return known(s.Units/s.DirectUnits, s.Estimates > 0 && s.DirectUnits > 0)
}

// MarshalJSON adds the share.
func (s Saving) MarshalJSON() ([]byte, error) {
	type fields Saving
	return json.Marshal(struct {
		fields
		Units *float64 `json:"units"`
		Share *float64 `json:"share"`
	}{fields(s), known(s.Units, s.Estimates > 0), s.Share()})
}

// CacheRate returns the tokens read from the cache over all prompt tokens, or nil if no provider gave a count.
func (s *Summary) CacheRate() *float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cacheRate()
}

func (s *Summary) cacheRate() *float64 {
	return known(float64(s.Tokens.Read)/float64(s.Tokens.Prompt()), s.Coverage.Cache > 0 && s.Tokens.Prompt() > 0)
}

// getHiddenRoundRate returns the hidden rounds per client request, or nil if there is no request.
func (s *Summary) getHiddenRoundRate() *float64 {
	return known(float64(s.HiddenRounds)/float64(s.Requests), s.Requests > 0)
}

// getHiddenSeconds returns HiddenSeconds, or nil if there are hidden rounds and none of them was timed.
func (s *Summary) getHiddenSeconds() *float64 {
	return known(s.HiddenSeconds, s.TimedHiddenRounds > 0 || s.HiddenRounds == 0)
}

// has reports whether a sum over n entries says anything. With nothing billable, it is a true zero.
func (c Coverage) has(n int64) bool { return n > 0 || c.Billable == 0 }

func (s *Summary) usage() Usage {
	c := s.Coverage
	return usageOf(s.Tokens, c.has(c.Usage), c.has(c.Cache))
}

// MarshalJSON writes the shape of `stats --json`, which json.Unmarshal reads back without loss.
func (s *Summary) MarshalJSON() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	misses := map[string]int64{}
	for cause, loss := range s.Losses {
		misses[cause] = loss.Misses
	}
	// Readers get an object, even an empty one.
	slot(&s.StandDowns, "")
	slot(&s.Activations, "")
	slot(&s.Recoveries, "")
	slot(&s.Losses, "")
	type fields Summary
	return json.Marshal(struct {
		*fields
		Tokens          Usage            `json:"tokens"`
		CacheRate       *float64         `json:"cache_rate"`
		Cost            *float64         `json:"cost"`
		Misses          map[string]int64 `json:"misses"`
		HiddenRoundRate *float64         `json:"hidden_rounds_per_request"`
		HiddenSeconds   *float64         `json:"hidden_seconds"`
	}{(*fields)(s), s.usage(), s.cacheRate(), known(s.Cost, s.Coverage.has(s.Coverage.Price)), misses, s.getHiddenRoundRate(), s.getHiddenSeconds()})
}

func one(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

func known[T any](value T, is bool) *T {
	if !is {
		return nil
	}
	return new(value)
}

// sum adds what is known. It changes neither operand.
func sum(a, b *float64) *float64 {
	if a == nil {
		return b
	} else if b == nil {
		return a
	}
	return new(*a + *b)
}

// slot makes the map if need be, and returns the key under which name is kept.
func slot[V any](m *map[string]V, name string) string {
	if *m == nil {
		*m = map[string]V{}
	}
	if _, ok := (*m)[name]; !ok && len(*m) >= maxNames {
		return "other"
	}
	return name
}

func count(m *map[string]int64, name string, n int64) {
	name = slot(m, name)
	(*m)[name] += n
}

func countAll(m *map[string]int64, more map[string]int64) {
	for name, n := range more {
		count(m, name, n)
	}
}
