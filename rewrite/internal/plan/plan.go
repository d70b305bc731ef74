// Package plan decides what the provider sees of a request: which tools, which history and which cache markers.
//
// It is pure. It does no I/O, takes no lock and reads no clock, so the same Input gives the same Plan. A hidden
// round is another Build with one more round, and a recovery is another Build with one more fallback.
package plan

import (
	"slices"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// A Policy is the user's configuration, as far as it affects a Plan. rewrite.Config documents the fields.
type Policy struct {
	ToolDeferral bool
	Loading      string
	// Tools is compared by address in memo keys, so it must not change.
	Tools        *deferral.Policy
	SearchLimit  int
	CacheMarkers bool
	// TailTTL is Unmarked to let cachemark choose.
	TailTTL    wire.Lifetime
	Prune      bool
	PruneSpare []string
}

// An Input is everything that a Plan depends on.
type Input struct {
	Dialect wire.Dialect
	Request *wire.Request
	// Catalog is nil if the request declares no tools.
	Catalog  *Catalog
	Identity *record.Identity
	Snapshot *record.Snapshot
	Policy   Policy
	// Bypass, if set, is why the client's bytes must go upstream unchanged.
	Bypass    wire.Reason
	Fallbacks Fallbacks
	// LastRequest is the conversation's previous request, or nil if this process did not serve it.
	LastRequest *cachemark.Trace
	// IsHypothetical plans as if the proxy had served the conversation from its start, for an estimate.
	IsHypothetical bool
	// Now is when the client's request arrived.
	Now time.Time

	// Rounds lists the rounds that were hidden since the client's request.
	Rounds []record.Round
	// PinnedSelection, unless nil, is the Selection that those rounds were made with.
	PinnedSelection *Selection
	// Session is the id of the provider's sandbox in those rounds, if they used one.
	Session string
}

// A Plan is the provider's view of a request, before cache markers. It is immutable.
type Plan struct {
	// Input has its own copy of Request, with the fields that the planner sets.
	Input
	*Selection
	// Layout is nil if the request declares no tools.
	Layout *Layout
	// Loaded is the deferred tools whose schemas are in the model's view.
	Loaded *LoadedTools
	// Notices lists the tool changes that the model has been told of, and Notice is the one that this request adds.
	Notices []record.Notice
	Notice  *record.Notice
	// Announced is record.Record.Announced.
	Announced wire.Key
	Pruning   Pruning
	// HiddenRounds is Rounds, after those of the paused turn that the request resumes.
	HiddenRounds []record.Round
	// RestoredRoundCount counts the hidden rounds of earlier turns that are in the view.
	RestoredRoundCount int

	messages []wire.Message
	// previousID is the stored response that upstream is to continue.
	previousID string
	// droppedReasoning has the signatures of the reasoning that is left out.
	droppedReasoning map[wire.Key]bool
}

// Build returns the plan for the next upstream request.
func Build(input Input) *Plan {
	p := &Plan{Input: input, Selection: input.PinnedSelection, previousID: input.Request.Previous}
	if p.Selection == nil {
		p.Selection = selectToolSet(&input)
	}
	p.Request = new(*input.Request)
	if p.Catalog != nil {
		p.Layout = p.Catalog.getLayout(p.ToolSet, p.ToolSetKey)
		p.Announced = p.Catalog.namesDigest
	}
	if p.Defers() {
		p.Request.Deferred = true
		p.Request.ProxyToolNames = p.ToolSet.ListOwnNames()
	}
	p.Loaded = &LoadedTools{catalog: p.Catalog}
	p.Pruning = planPruning(p)
	p.droppedReasoning = collectDroppedReasoning(&input)

	replayer := &replayer{plan: p}
	replayer.replayHistory()
	replayer.shortenMintedIDs()
	replayer.replayCurrentTurn()
	p.messages = replayer.output
	return p
}

// Defers reports whether any tool is deferred.
func (p *Plan) Defers() bool { return p.ToolSet.Defers() }

// SendsOriginal reports whether upstream gets the client's bytes.
func (in *Input) SendsOriginal() bool { return in.Bypass != "" || in.Request.StandDown == wire.Thread }

// IsRecorded reports whether the journal is to have a record of the turn.
func (in *Input) IsRecorded() bool { return in.Catalog != nil && !in.SendsOriginal() }

// HasStoodDown reports whether the dialect found a reason that rules out hidden rounds, even in a running conversation.
func (in *Input) HasStoodDown() bool {
	return in.Request.StandDown != "" && in.Request.StandDown != wire.ClientDefers
}

// HasPrefill reports whether the request ends in assistant text that hidden rounds can be inserted before.
func (in *Input) HasPrefill() bool {
	messages := in.Request.Messages
	return in.Request.HasPrefill && !in.hasBoundReasoning(messages[wire.FindTrailingTurn(messages):])
}

// Continues reports whether the request has earlier turns, in its history or stored upstream.
func (in *Input) Continues() bool {
	return in.Request.Previous != "" || slices.ContainsFunc(in.Request.Messages, isAssistant)
}

// FollowsLastRequest reports whether no other node has served the conversation since LastRequest.
func (in *Input) FollowsLastRequest() bool { return in.LastRequest != nil && !in.LastRequest.Overtaken }

func isAssistant(message wire.Message) bool { return message.Role == wire.Assistant }
