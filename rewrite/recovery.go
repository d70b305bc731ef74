package rewrite

import (
	"net/http"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
	"example.com/ccproxy/rewrite/internal/response"
)

// The names in X-Ccproxy-Recovery, besides those of plan.Feature.
const (
	recoveryReasoningDropped = "reasoning_dropped"
	recoveryHistoryRestored  = "history_restored"
	recoverySignatureWaived  = "signature_waived"
	recoveryRoundLimit       = "round_limit"
)

// recoverFromRefusal changes the planner's input so that upstream may accept the round that it refused, and
// reports whether it did. plan.Outbound.ChooseRecovery decides what to change.
func (e *exchange) recoverFromRefusal(round *roundDriver) bool {
	failure := round.result
	refusalStatuses := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}
	if failure.Err != nil || !slices.Contains(refusalStatuses, failure.Status) {
		return false
	}
	if round.outbound.Bypass != "" {
		return e.rescueBypassed(failure.Data)
	}
	recovery, ok := round.outbound.ChooseRecovery(failure.Data)
	if !ok {
		return false
	}
	e.applyRecovery(recovery)
	input := &e.planner.input
	switch {
	case recovery.Feature == plan.NativeLoading && len(input.Rounds) > 0:
		round.step(response.Event{Kind: response.LoadingRefused})
		input.Rounds[len(input.Rounds)-1] = *round.result.Round
	case recovery.Feature == plan.NativeLoading, recovery.Feature == plan.OwnTools:
		e.planner.markers = nil // they were chosen for another tool set
	}
	return true
}

func (e *exchange) applyRecovery(recovery plan.Recovery) {
	fallbacks := &e.planner.input.Fallbacks
	switch {
	case recovery.WaivesSignatures:
		fallbacks.WaivesSignatures = true
		e.disclose(recoverySignatureWaived)
	case recovery.Feature == "":
		fallbacks.DroppedReasoning = append(fallbacks.DroppedReasoning, recovery.Reasoning...)
		e.entry.DroppedReasoning += len(recovery.Reasoning)
		e.disclose(recoveryReasoningDropped)
	default:
		fallbacks.Disabled = append(fallbacks.Disabled, recovery.Feature)
		e.newlyDisabled = append(e.newlyDisabled, recovery.Feature)
		e.disclose(string(recovery.Feature))
	}
}

// rescueBypassed continues a conversation that the proxy rewrote before it was switched off, and that upstream
// has refused with errorBody. It maps a stored history or repairs reasoning, and changes nothing else.
func (e *exchange) rescueBypassed(errorBody []byte) bool {
	p := e.planner
	request := p.input.Request
	isAboutReasoning := wire.Mentions(errorBody, p.input.Dialect.API().Rejections.Reasoning)
	if !e.proxy.canEdit(e.request.http) || request.StandDown == wire.Thread || !isAboutReasoning && request.Previous == "" {
		return false
	}
	input := p.input
	input.Bypass = ""
	input.Policy = plan.Policy{}
	input.Fallbacks = plan.Fallbacks{Disabled: slices.Collect(plan.ListFeatures())}
	input.Snapshot = p.loadHistory()
	hasStoredRounds := input.Snapshot.Continued != nil && len(input.Snapshot.Continued.Rounds) > 0
	canDropReasoning := isAboutReasoning && input.Snapshot.ToolSet.Defers() && !request.OwnsMismatch
	if !hasStoredRounds && !canDropReasoning {
		return false
	}
	p.input = input
	p.isRescued = true
	e.entry.Observed = false
	if hasStoredRounds {
		e.disclose(recoveryHistoryRestored)
		return true
	}
	outbound := p.planRound()
	if outbound.HasDroppedReasoning() { // an earlier turn has found out which
		return true
	}
	recovery, ok := outbound.ChooseRecovery(errorBody)
	if ok {
		e.applyRecovery(recovery)
	}
	return ok
}

func (e *exchange) disclose(recovery string) {
	if !slices.Contains(e.entry.Recoveries, recovery) {
		e.entry.Recoveries = append(e.entry.Recoveries, recovery)
	}
}

// rememberRecoveries notes that upstream accepted a request without the newly disabled features.
func (e *exchange) rememberRecoveries() {
	for _, feature := range e.newlyDisabled {
		e.proxy.state.refusals.add(e.planner.input.Identity, feature)
	}
}

// refusalTTL is how long a feature stays disabled for a credential, upstream and model.
const refusalTTL = time.Hour

// A refusalCache remembers until when each refused feature is disabled.
type refusalCache struct {
	expiries *otter.Cache[refusalKey, time.Time]
}

type refusalKey struct {
	credential, scope wire.Key
	feature           plan.Feature
}

func newRefusalCache() refusalCache {
	return refusalCache{otter.Must(&otter.Options[refusalKey, time.Time]{MaximumSize: 4096})}
}

func (c refusalCache) add(identity *record.Identity, feature plan.Feature) {
	c.expiries.Set(refusalKey{identity.Credential, identity.Scope, feature}, time.Now().Add(refusalTTL))
}

func (c refusalCache) listDisabled(identity *record.Identity, now time.Time) []plan.Feature {
	var disabled []plan.Feature
	for feature := range plan.ListFeatures() {
		expiresAt, _ := c.expiries.GetIfPresent(refusalKey{identity.Credential, identity.Scope, feature})
		if now.Before(expiresAt) {
			disabled = append(disabled, feature)
		}
	}
	return disabled
}
