// Package record defines what the journal stores, and derives the keys under which it is stored. It does no I/O.
//
// Format 1 is released. Its JSON tags, field order and key derivations never change, and a new field is optional.
// Everything that the model reads is stored as it was sent, so that new wording cannot edit a running conversation.
package record

import (
	"slices"

	"example.com/ccproxy/internal/wire"
)

// A Record is what the provider saw of one assistant turn and the client did not. It is immutable once it
// is committed. A more complete record may replace it while the turn is streaming.
type Record struct {
	// Scope is a digest of the dialect, the upstream and the model.
	Scope wire.Key `json:"scope"`
	// ToolSet is the key of the turn's ToolSet. It is zero if the turn had none.
	ToolSet wire.Key `json:"surface"`
	// System is a digest of the system text.
	System wire.Key `json:"system"`
	// Announced is a digest of the tool names that the model knows.
	Announced wire.Key `json:"announced"`
	// Repeats says that the record adds nothing to an earlier one of its conversation. It matters only after
	// the client has removed that earlier turn from its history.
	Repeats bool `json:"repeats,omitempty"`
	// Keys lists the keys of the ids and signatures in the turn.
	Keys []wire.Key `json:"keys,omitempty"`
	// Notice is what the proxy appended to the request that led to the turn.
	Notice *Notice `json:"notice,omitempty"`
	// Rounds holds the hidden rounds in full, then an outline of the last round. It is empty if the client
	// received the turn unchanged.
	Rounds []Round `json:"rounds,omitempty"`
	// Done says that the last round was received to its end.
	Done bool `json:"done,omitempty"`
	// After is the last part of the paused turn that Rounds continue. A client may echo both as one message.
	After *Part `json:"after,omitempty"`
	// Dropped lists the signatures of the reasoning that is permanently removed from the conversation.
	Dropped []wire.Key `json:"dropped,omitempty"`
	// Cut describes the tool results that were pruned in the request that led to the turn.
	Cut *Cut `json:"cut,omitempty"`
	// Adopted holds, by text key, the records of earlier turns that have no id. Another conversation may
	// later cause a conflict under such a key, while this turn's reasoning depends on the record.
	Adopted map[wire.Key]*Record `json:"adopted,omitempty"`
	// Chain is set if the provider stores the response, so that a later request may continue it by id.
	Chain *Chain `json:"chain,omitempty"`
	// Owner identifies the conversation. It is zero in the records of the first release.
	Owner Owner `json:"owner,omitzero"`
}

// ChangesView reports whether the record makes the provider's view differ from the client's history.
func (r *Record) ChangesView() bool {
	return r.Notice != nil || len(r.Rounds) > 0 || len(r.Dropped) > 0 || r.Cut != nil
}

// GetHeader returns the fields that are constant during a turn.
func (r *Record) GetHeader() *Record {
	return &Record{Scope: r.Scope, ToolSet: r.ToolSet, System: r.System, Announced: r.Announced, Owner: r.Owner}
}

// An Owner holds digests of what the client sent before a turn. Record.System belongs with them.
type Owner struct {
	// Caller is derived from the credential.
	Caller wire.Key `json:"caller"`
	// Tools covers the tool definitions, in any order.
	Tools wire.Key `json:"tools"`
	// History covers the text and media of the earlier messages.
	History wire.Key `json:"history"`
	// Lineage is chosen at a conversation's first recorded turn. Later turns and forks inherit it.
	Lineage wire.Key `json:"lineage"`
}

// A Notice tells the model about deferred tools that were added or removed.
type Notice struct {
	Parts   []Part   `json:"parts,omitempty"`
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// A Cut replaces tool results with stubs.
type Cut struct {
	// IDs lists the call ids of the results.
	IDs []string `json:"ids"`
	// Stub is the replacement text, in which {id} stands for the call id.
	Stub string `json:"stub"`
}

// A Chain holds what a request's history would show, for a history that the provider stores.
type Chain struct {
	// Last is the id of the turn's last response.
	Last         string   `json:"last"`
	Conversation string   `json:"conversation"`
	Loads        []Load   `json:"loads,omitempty"`
	Notices      []Notice `json:"notices,omitempty"`
	// Hidden lists the response ids of the hidden rounds, in order.
	Hidden []string `json:"hidden,omitempty"`
	// Previous is the id of the response that the client's request continued.
	Previous string `json:"previous,omitempty"`
}

// MaxRounds is the most responses that one turn takes from upstream.
const MaxRounds = 5

// ListModelRounds returns the rounds that upstream generated. A further one stands for the proxy's own text.
func (r *Record) ListModelRounds() []Round { return r.Rounds[:min(len(r.Rounds), MaxRounds)] }

// A Round is the model's output in one upstream response, and the proxy's notes about it as a whole.
type Round struct {
	Parts []Part `json:"parts,omitempty"`
	Notes []Part `json:"notes,omitempty"`
}

// NeedsRestoring reports whether the echo of a last round may differ from what the provider produced.
func (r *Round) NeedsRestoring() bool {
	return slices.ContainsFunc(r.Parts, func(p Part) bool {
		hasNamespace := p.Kind == wire.CallPart && p.Namespace != ""
		return p.Answer != nil || p.Sent != nil || len(p.Loads) > 0 || hasNamespace
	})
}

// A Load is a deferred tool whose schema was put in the model's view.
type Load struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// Sum is the digest of the definition.
	Sum wire.Key `json:"sum"`
	// Raw and Group hold the definition, if later requests must declare it.
	Raw   []byte `json:"raw,omitempty"`
	Group []byte `json:"group,omitempty"`
}

// ID returns the tool's identity.
func (l *Load) ID() string { return wire.ToolID(l.Namespace, l.Name) }
