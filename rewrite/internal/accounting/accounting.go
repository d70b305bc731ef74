// Package accounting turns the result of a turn into its ledger entry: the cost, the cause of a cache miss,
// and the estimated saving. It starts no request.
package accounting

import (
	"slices"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/response"
)

// A Turn is a client request that went upstream.
type Turn struct {
	// First and Last are the requests of its first and last round.
	First, Last Request
	Result      response.Result
	// WasAssisted says that a sibling wait or keep-warm may have changed the bill.
	WasAssisted bool
	// BuildAlternative returns the request that was not sent: the client's own, or the proxy's if it only observed.
	BuildAlternative func() *plan.Outbound
	// AlternativeCache models the provider's cache as those requests would have left it.
	AlternativeCache Cache
}

// A Request is one upstream request.
type Request struct {
	*plan.Outbound
	SentAt time.Time
	// Latency is how long the response took to begin.
	Latency time.Duration
	// ExpectedHit is the last point of Prompt that this process knew to be cached, or -1.
	ExpectedHit int
}

// A Cache is a model of the provider's cache, such as promptcache.Cache.
type Cache interface {
	FindHit(prompt *cachemark.Prompt, now time.Time) int
	RecordWrite(prompt *cachemark.Prompt, hit int, sentAt time.Time, latency time.Duration)
}

// Complete fills in what entry says of turn's rounds. It returns the trace that the conversation's next request
// is compared with, or nil if the provider reported no usage.
func Complete(entry *ledger.Entry, turn *Turn) *cachemark.Trace {
	result := &turn.Result
	for _, outcome := range slices.Concat(result.Discarded, result.Rounds) {
		entry.DroppedReasoning += outcome.Dropped
		addUsage(entry, turn.Last.Request.Profile, outcome.Usage)
	}
	for _, activation := range result.Activations {
		entry.Activations = append(entry.Activations, ledger.Activation(activation))
	}
	entry.Calls = result.DeferredCalls
	entry.EmptySearches = result.EmptySearches
	entry.HiddenRounds = len(turn.Last.HiddenRounds)
	entry.Markers = turn.Last.Marks.Added

	billed := slices.DeleteFunc(slices.Clone(result.Rounds), func(outcome wire.Outcome) bool { return !outcome.Usage.Reported })
	if len(billed) == 0 {
		return nil
	}
	usage := &billedTurn{Turn: turn, first: billed[0], last: billed[len(billed)-1]}
	entry.Pruned = int(turn.Last.Pruning.CountTokens(usage.last))
	trace := usage.buildTrace(entry.Model)
	usage.recordMiss(entry, trace)
	usage.recordSaving(entry)
	return trace
}

// CompleteWarmUp fills in the cost of a keep-warm request, all of which counts against the saving.
func CompleteWarmUp(entry *ledger.Entry, profile *models.Profile, usage wire.Usage) {
	addUsage(entry, profile, usage)
	if usage.Reported {
		entry.SavedUnits = -entry.Units
		entry.Saving = cachemark.Dollars(profile, entry.SavedUnits)
	}
}

func addUsage(entry *ledger.Entry, profile *models.Profile, usage wire.Usage) {
	if usage.Reported {
		entry.Usage.Add(usage)
		entry.Units += cachemark.Units(profile, usage)
		entry.Cost = cachemark.Dollars(profile, entry.Units)
	}
}

// A billedTurn is a Turn with the outcomes of its first and last round that reported usage.
type billedTurn struct {
	*Turn
	first, last wire.Outcome
}

func (t *billedTurn) buildTrace(model string) *cachemark.Trace {
	last := t.Last
	trace := &cachemark.Trace{
		Time:       last.SentAt.Round(0),
		Tail:       last.Prompt.Tail(),
		Model:      model,
		Settings:   last.GetCacheSource().Settings,
		Usage:      t.last.Usage,
		HeadTokens: int64(wire.Tokens(last.Prompt.HeadBytes())),
	}
	if last.Layout != nil {
		trace.Tools = last.Layout.ToolSums
	}
	trace.Note(last.Request)
	trace.Follow(last.LastRequest, last.Request.Profile, last.Now)
	return trace
}

// recordMiss sets entry.Miss if the first round read less from the cache than it could have.
func (t *billedTurn) recordMiss(entry *ledger.Entry, trace *cachemark.Trace) {
	previous := t.Last.LastRequest
	miss := trace.Explain(previous, t.first.Usage, &t.First.Prompt, entry.Time)
	if miss == nil {
		return
	}
	hasShrunk := entry.Pruned > 0 && previous != nil && t.last.Usage.Prompt() < previous.Usage.Prompt()
	if miss.Cause == "unexplained" && (t.Last.Pruning.NewCut != nil || hasShrunk) {
		miss.Cause = "message_edited"
		miss.Where = "pruned results"
	}
	cost := cachemark.Dollars(t.Last.Request.Profile, miss.Units)
	entry.Miss = &ledger.Miss{Cause: miss.Cause, Where: miss.Where, Tokens: miss.Tokens, Units: miss.Units, Cost: cost}
}

// recordSaving sets entry.Estimate and the saving that follows from it.
func (t *billedTurn) recordSaving(entry *ledger.Entry) {
	// If the two requests would cost the same, the bill is its own estimate.
	estimate := entry.Usage
	if t.Last.Bypass == "" || entry.Observed {
		alternative := t.BuildAlternative()
		estimated := t.estimateUsage(alternative)
		if changesCost(alternative) || changesCost(t.Last.Outbound) || t.WasAssisted || entry.Pruned > 0 {
			estimate = estimated
		}
	}
	profile := t.Last.Request.Profile
	entry.Estimate = &estimate
	entry.SavedUnits = cachemark.Units(profile, estimate) - entry.Units
	if entry.Observed {
		entry.SavedUnits = -entry.SavedUnits
	}
	entry.Saving = cachemark.Dollars(profile, entry.SavedUnits)
}

func changesCost(request *plan.Outbound) bool {
	return request.Defers() || request.Marks.Added+request.Marks.Raised > 0
}
