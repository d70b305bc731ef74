package plan

import (
	"slices"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// A Selection is the tool set for a request, or the reason why it has none. It is immutable.
type Selection struct {
	// ToolSet is nil if the tools are the client's, and later requests need not know why.
	ToolSet    *record.ToolSet
	ToolSetKey wire.Key
	// StandDown is why no tool is deferred, or "".
	StandDown wire.Reason
	// LacksRecords says that the request depends on records that could not be read, and must not be sent.
	LacksRecords bool

	// IsNew says that ToolSet was built for this request. Only then are the fields below set.
	IsNew bool
	// ResidentReasons says, by ID, why each resident tool is one.
	ResidentReasons map[string]string
	Index           deferral.Index
}

// selectToolSet keeps the conversation's tool set if it still fits, and otherwise builds one or stands down.
func selectToolSet(in *Input) *Selection {
	snapshot := in.Snapshot
	skipReason := getSkipReason(in)
	switch {
	case in.Bypass != "":
		return &Selection{StandDown: in.Bypass}
	case !in.Policy.ToolDeferral:
		return &Selection{StandDown: DeferralOff}
	case in.HasStoodDown():
		return &Selection{StandDown: in.Request.StandDown}
	case snapshot.ReadFailed && snapshot.IsIncomplete && (skipReason == "" || snapshot.ToolSet != nil) && dependsOnRecords(in):
		return &Selection{StandDown: storeUnavailable, LacksRecords: true}
	case in.Catalog == nil:
		return &Selection{StandDown: skipReason}
	case canKeepToolSet(in):
		return &Selection{ToolSet: snapshot.ToolSet, ToolSetKey: snapshot.Latest.ToolSet, StandDown: snapshot.ToolSet.Plain}
	// The client has lost its cache. A small catalog is then shown whole, unless upstream stores the old index.
	case snapshot.ToolSet.Defers() && (skipReason != fewTools || in.Request.Previous != ""):
		return buildToolSet(in, snapshot.ToolSet)
	case skipReason != "":
		return &Selection{StandDown: skipReason}
	case in.Request.Count: // a client that measures its tools expects their full size
		return &Selection{StandDown: countingTokens}
	}
	return selectFirstToolSet(in)
}

// getSkipReason returns why a new conversation with this request would not be deferred, or "".
func getSkipReason(in *Input) wire.Reason {
	switch {
	case in.Request.StandDown == wire.ClientDefers || in.Catalog != nil && in.Catalog.isDeferredByClient:
		return wire.ClientDefers
	case in.Catalog == nil:
		return noTools
	case len(in.Catalog.Tools) <= deferral.Threshold:
		return fewTools
	}
	return in.Request.Unsupported
}

// dependsOnRecords reports whether upstream would refuse the request if its hidden rounds were missing.
func dependsOnRecords(in *Input) bool {
	return in.Request.Previous != "" || in.hasBoundReasoning(in.Request.Messages)
}

// canKeepToolSet reports whether the conversation's tool set still fits the request.
func canKeepToolSet(in *Input) bool {
	toolSet, latest := in.Snapshot.ToolSet, in.Snapshot.Latest
	if toolSet == nil || latest.Scope != in.Identity.Scope {
		return false
	}
	if !toolSet.Defers() {
		return toolSet.Names == in.Catalog.namesDigest
	}
	hasSameSystem := latest.System == in.Identity.System || latest.System == in.Identity.SystemSpelling
	if !hasSameSystem && in.Request.Previous == "" { // a stored history may have its system text only once
		return false
	}
	layout := in.Catalog.getLayout(toolSet, latest.ToolSet)
	return layout != nil && !slices.ContainsFunc(in.Request.Choice.Only, layout.IsDeferred)
}

// selectFirstToolSet decides for a conversation whose tools have not been deferred so far.
func selectFirstToolSet(in *Input) *Selection {
	snapshot := in.Snapshot
	switch {
	case in.Fallbacks.IsDisabled(OwnTools):
		return selectPlain(in.Catalog, providerRefused)
	case exceedsToolLimit(in): // the provider accepts such a catalog in no other way
	case snapshot.ReadFailed || snapshot.WritesFail:
		return selectPlain(in.Catalog, storeUnavailable)
	case in.Request.Previous != "" || !snapshot.HasOtherRecords && !in.IsHypothetical && in.hasBoundReasoning(in.Request.Messages):
		return selectPlain(in.Catalog, beganWithoutUs)
	case len(in.Request.Choice.Only) > 0:
		return selectPlain(in.Catalog, limitsTools)
	}
	return buildToolSet(in, nil)
}

func exceedsToolLimit(in *Input) bool {
	limit := in.Dialect.API().MaxTools
	return limit > 0 && len(in.Catalog.Tools) > limit
}

// selectPlain returns the tool set that leaves catalog unchanged for the rest of the conversation.
func selectPlain(catalog *Catalog, reason wire.Reason) *Selection {
	return memoize(catalog, reason, 0.5, func() *Selection {
		return newSelection(&record.ToolSet{Plain: reason, Names: catalog.namesDigest})
	})
}

func newSelection(toolSet *record.ToolSet) *Selection {
	return &Selection{ToolSet: toolSet, ToolSetKey: toolSet.ComputeKey(), StandDown: toolSet.Plain, IsNew: true}
}
