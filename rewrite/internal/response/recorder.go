package response

import (
	"slices"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
)

// A recorder builds the turn's record whenever the client is about to get something by which it could ask for it.
type recorder struct {
	// keys lists the keys of the ids and signatures that the client has received.
	keys []wire.Key
	// aliases lists the other keys by which it may echo them. Only a required record is stored under these.
	aliases      []wire.Key
	firstCallKey wire.Key
	// isDirty says that the record has changed since the last commit.
	isDirty      bool
	hasCommitted bool
}

// addKeys notes that the client receives part.
func (r *recorder) addKeys(part wire.Part, p *plan.Plan) {
	oldCount := len(r.keys)
	r.keys = part.Keys(r.keys)
	if len(r.keys) == oldCount {
		return
	}
	r.isDirty = true
	if part.Kind != wire.CallPart {
		return
	}
	isFirstCall := r.firstCallKey == (wire.Key{})
	if isFirstCall && !wire.Guessable(part.ID) {
		r.firstCallKey = r.keys[oldCount]
	}
	if stripped := record.StripID(part.ID); p.Defers() && isFirstCall && stripped != part.ID {
		r.aliases = append(r.aliases, wire.KeyOf(stripped))
	}
	if p.Defers() && p.Request.Stored && !wire.Guessable(part.ItemID) {
		r.aliases = append(r.aliases, wire.KeyOf(part.ItemID))
	}
}

// buildCommit returns what is to be stored of t now, or nil.
func (r *recorder) buildCommit(t *turn) *record.Commit {
	if !r.isDirty || !t.plan.IsRecorded() {
		return nil
	}
	r.isDirty = false
	built := r.buildRecord(t)
	isRequired := r.isRequired(built, t.plan)
	if !isRequired && !t.isComplete {
		return nil
	}
	built.Repeats = !isRequired
	if isRequired {
		r.keys = append(r.keys, r.aliases...)
		r.aliases = nil
		built.Keys = slices.Clone(r.keys)
	}
	commit := &record.Commit{Record: built, Keys: slices.Clip(r.keys), IsDurable: isRequired}
	if t.plan.IsNew && !r.hasCommitted {
		commit.ToolSet = t.plan.ToolSet
	}
	if t.isComplete && r.firstCallKey == (wire.Key{}) {
		messages := t.plan.Request.Messages
		prefill := wire.JoinParts(messages[wire.FindTrailingTurn(messages):])
		commit.Text = new(wire.TextKey(append(prefill, slices.Concat(t.listClientParts()...)...)))
	}
	r.hasCommitted = true
	return commit
}

// buildRecord returns the record of what the client has received of t.
func (r *recorder) buildRecord(t *turn) *record.Record {
	p := t.plan
	built := &record.Record{
		Scope:     p.Identity.Scope,
		ToolSet:   p.ToolSetKey,
		System:    p.Identity.System,
		Announced: p.Announced,
		Notice:    p.Notice,
		Rounds:    t.listRecordedRounds(),
		After:     findPausedPart(p),
		Dropped:   p.Fallbacks.DroppedReasoning,
		Cut:       p.Pruning.NewCut,
		Owner:     p.Snapshot.Owner,
	}
	built.Done = t.isComplete && len(built.Rounds) > 0
	if p.ToolSet != nil && len(r.keys) > 0 {
		built.Adopted = p.Snapshot.TextKeyed
	}
	if p.ToolSet != nil && t.isComplete && p.Request.Stored && t.round.outcome.ID != "" {
		built.Chain = r.buildChain(t)
	}
	return built
}

// findPausedPart returns the last part of the paused turn that the hidden rounds continue, or nil.
func findPausedPart(p *plan.Plan) *record.Part {
	messages := p.Request.Messages
	if len(p.HiddenRounds) == 0 || wire.FindTrailingTurn(messages) == len(messages) {
		return nil
	}
	parts := messages[len(messages)-1].Outline()
	if len(parts) == 0 || !parts[len(parts)-1].OfServerTool() {
		return nil
	}
	return new(record.NewPart(parts[len(parts)-1]))
}

func (r *recorder) buildChain(t *turn) *record.Chain {
	p := t.plan
	chain := &record.Chain{Last: t.round.outcome.ID, Conversation: p.GetConversationID(r.firstCallKey), Notices: p.Notices, Previous: p.Request.Previous}
	for _, load := range p.Loaded.Loads {
		chain.Loads = append(chain.Loads, *load)
	}
	if p.Notice != nil {
		chain.Notices = append(slices.Clip(p.Notices), record.Notice{Added: p.Notice.Added, Removed: p.Notice.Removed})
	}
	for _, round := range t.rounds {
		if round != t.round && round.outcome.ID != "" {
			chain.Hidden = append(chain.Hidden, round.outcome.ID)
		}
	}
	return chain
}

// isRequired reports whether a later request would differ without built. A record that only repeats the one
// before it matters after the client has cut its history, and need not delay the response.
func (r *recorder) isRequired(built *record.Record, p *plan.Plan) bool {
	if built.ChangesView() || len(built.Adopted) > 0 || built.Chain != nil {
		return true
	}
	snapshot, latest := p.Snapshot, p.Snapshot.Latest
	if p.ToolSet == nil { // the record only keeps this conversation from finding another's under the same key
		return len(snapshot.Turns) == 0 && (len(r.keys) == 0 || !p.Identity.HasRandomIDs)
	}
	if latest == nil || !snapshot.HasFullRecord {
		return true
	}
	return built.ToolSet != latest.ToolSet || built.System != latest.System || built.Announced != latest.Announced || built.Owner.Lineage != latest.Owner.Lineage
}
