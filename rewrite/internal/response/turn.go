package response

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
)

// A turn is the sequence of rounds that answers one client request. It decides which rounds are hidden, and
// how the response ends.
type turn struct {
	ctx    context.Context
	mintID func() string

	// round is the current round, and plan is its plan.
	round *round
	plan  *plan.Plan
	// rounds lists the hidden rounds, then the current one.
	rounds    []*round
	discarded []wire.Outcome
	// hasCorrected says that the model has been told of a swallowed call. That happens at most once.
	hasCorrected bool
	// isComplete says that the last round has been received to its end.
	isComplete bool
	// closingText is the proxy's own text at the end of a turn that used all its rounds, or nil.
	closingText *wire.Part

	output   output
	recorder recorder
}

func (t *turn) startRound(roundPlan *plan.Plan) {
	if len(t.rounds) == 0 {
		t.output.isStream = roundPlan.Request.Stream
	}
	t.plan = roundPlan
	t.round = &round{turn: t, plan: roundPlan}
	t.round.router = router{resolver: resolver{turn: t, plan: roundPlan}}
	t.rounds = append(t.rounds, t.round)
}

// discardRound forgets the current round, which is to be tried again.
func (t *turn) discardRound() {
	t.discarded = append(t.discarded, t.round.outcome)
	t.rounds = t.rounds[:len(t.rounds)-1]
}

// needsHiddenRound reports whether the proxy answers the current round by itself, and asks again.
func (t *turn) needsHiddenRound() bool {
	round := t.round
	if round.wasCallRejected {
		return true
	}
	if !t.canContinue() || t.isComplete || round.hasFailed() {
		return false
	}
	return round.outcome.Stop == wire.Normal && round.router.hasCall(answered) || t.needsCorrection()
}

// canContinue reports whether another round is allowed after the current one.
func (t *turn) canContinue() bool {
	return t.plan.Defers() && len(t.rounds) < MaxRounds && !t.round.router.hasCall(forwarded)
}

// needsCorrection reports whether the provider swallowed a call, for the first time in this turn. Some
// providers say so, and others bill for output and deliver none.
func (t *turn) needsCorrection() bool {
	const minCallTokens = 8
	round := t.round
	hasContent := slices.ContainsFunc(round.router.parts, func(p *partState) bool { return plan.HasContent(p.part) })
	isBilledButEmpty := round.outcome.Stop == wire.Normal && t.plan.ToolSet.Bridge != nil && round.outcome.Usage.Output >= minCallTokens && !hasContent
	return !t.hasCorrected && (round.wasCallRejected || round.outcome.Stop == wire.BadCall || isBilledButEmpty)
}

// isRejectedCall reports whether errorBody is about the model's call, and can be answered with a correction.
func (t *turn) isRejectedCall(errorBody []byte) bool {
	return t.canContinue() && !t.hasCorrected && wire.Mentions(errorBody, t.plan.Dialect.API().Rejections.BadCall)
}

// hideRound asks for another round, after the current one and the proxy's reply to it.
func (t *turn) hideRound() {
	round := t.round
	if t.needsCorrection() {
		t.hasCorrected = true
		round.notes = append(round.notes, t.plan.Dialect.Note(formatCorrection(t.plan.ToolSet)))
	}
	if len(t.rounds) == MaxRounds-1 {
		round.notes = append(round.notes, t.plan.Dialect.Note(searchClosedMessage))
	}
	t.output.splice()
	t.flush()
	t.output.add(Action{Kind: NextRound, Round: new(encodeHiddenRound(round)), Session: round.outcome.Session})
}

// replaceHiddenRound answers the last hidden round again, without native loading.
func (t *turn) replaceHiddenRound() {
	round := t.rounds[len(t.rounds)-2]
	round.avoidsNativeLoading = true
	for _, p := range round.router.parts {
		p.stored = nil
	}
	t.output.add(Action{Kind: ReplaceRound, Round: new(encodeHiddenRound(round))})
}

// markComplete notes the end of the last round, before the client is told of it.
func (t *turn) markComplete() {
	outcome := t.round.outcome
	if parts := t.round.router.parts; len(parts) > 0 && outcome.Stop == wire.Interrupted && parts[len(parts)-1].isRefused {
		// The output limit cut the call off, so its faults are not the model's.
		parts[len(parts)-1].disposition = dropped
		parts[len(parts)-1].loads = nil
	}
	if outcome.Resumes != (wire.Key{}) && len(t.plan.HiddenRounds) > 0 {
		t.recorder.keys = append(t.recorder.keys, outcome.Resumes)
	}
	t.isComplete = true
	t.recorder.isDirty = true
}

// flush emits what is ready, after committing the record that the client could then ask for.
func (t *turn) flush() {
	data := t.output.takeReady()
	if len(data) > 0 {
		t.commit()
		t.output.add(Action{Kind: Emit, Data: data})
	}
}

func (t *turn) commit() {
	if commit := t.recorder.buildCommit(t); commit != nil {
		t.output.add(Action{Kind: Commit, Commit: commit})
	}
}

// finish ends the client's response after the last round.
func (t *turn) finish() {
	round, output := t.round, &t.output
	hasEnded := !round.hasFailed() && round.outcome.Stop != wire.Unfinished
	if hasEnded && len(t.rounds) == MaxRounds && round.router.hasCall(answered) && !round.router.hasCall(forwarded) {
		t.endAtRoundLimit()
		hasEnded = round.err == nil
	}
	if hasEnded && !t.isComplete {
		t.markComplete()
	}
	switch {
	case !output.isStarted:
		t.respond()
		return
	case !output.isSplicing:
		output.releaseWithheld()
		output.ready = append(output.ready, round.body...)
	case hasEnded:
		output.spliced = output.stream.Finish(output.spliced, t.describeEnding())
	case !round.hasErrorEvent:
		status, body := t.getStreamError()
		output.spliced = output.stream.Fail(output.spliced, status, body)
	}
	t.flush()
	wasCut := round.isRelayed || output.isStream && !output.isSplicing && !t.isComplete && round.status == http.StatusOK
	if round.err != nil && wasCut {
		output.add(Action{Kind: Abort})
	}
}

// endAtRoundLimit handles a last permitted round whose calls are all the proxy's, so that the client gets
// an explanation and not an empty response.
func (t *turn) endAtRoundLimit() {
	request := t.plan.Request
	if request.Choice.Required {
		t.round.err = errNoCall
		return
	}
	t.output.add(Action{Kind: DiscloseRoundLimit})
	hasText := slices.ContainsFunc(t.round.router.clientParts, func(part wire.Part) bool { return part.Kind == wire.TextPart })
	if t.round.outcome.Stop != wire.Normal || hasText && (request.HasOutputFormat || request.HasPrefill) {
		return
	}
	text := t.plan.Dialect.AssistantText(roundLimitMessage)
	if t.output.isStream {
		t.output.spliced, text = t.output.stream.WriteText(t.output.spliced, roundLimitMessage)
	}
	t.closingText = &text
	t.recorder.keys = text.Keys(t.recorder.keys)
}

// respond sends a response of which nothing has been sent.
func (t *turn) respond() {
	round := t.round
	if round.err == nil && round.status == http.StatusOK && len(t.plan.HiddenRounds) > 0 && !round.reply.Exists() {
		round.err = errUnreadable
	}
	if round.err != nil {
		t.output.add(Action{Kind: RespondError, Err: round.err})
		return
	}
	body := round.body
	if t.output.isSplicing && round.reply.Exists() {
		body = t.plan.Dialect.RenderReply(t.plan.Request, round.reply, t.listClientParts(), t.describeEnding())
	}
	t.commit()
	t.output.add(Action{Kind: Respond, Status: round.status, Data: body})
}

// getStreamError returns the error with which a spliced stream ends after a failed round: upstream's own if
// it has the API's shape, and otherwise the proxy's.
func (t *turn) getStreamError() (status int, body []byte) {
	round := t.round
	if round.err == nil {
		upstream, _ := jsonspan.Parse(round.body) // invalid JSON has neither member
		if upstream.Get("error").Exists() || round.status != http.StatusOK && upstream.Get("message").Exists() {
			return round.status, upstream.Raw
		}
		round.err = errNoFinalEvent
		if round.status != http.StatusOK {
			round.err = &Error{Status: round.status, Message: "upstream answered a hidden round with status " + strconv.Itoa(round.status)}
		}
	}
	return round.err.Status, t.plan.Dialect.Error(http.Header{}, round.err.Status, round.err.Message)
}

// listClientParts returns the parts that the client receives, by round.
func (t *turn) listClientParts() [][]wire.Part {
	var parts [][]wire.Part
	for _, round := range t.rounds {
		parts = append(parts, round.router.clientParts)
	}
	if t.closingText != nil {
		parts = append(parts, []wire.Part{*t.closingText})
	}
	return parts
}

func (t *turn) describeEnding() wire.Ending {
	ending := wire.Ending{Pruned: t.plan.Pruning.CountTokens(t.round.outcome)}
	for _, round := range t.rounds {
		ending.Rounds = append(ending.Rounds, round.outcome.Usage)
		ending.Calls = ending.Calls || round.router.hasCall(forwarded)
		if round != t.round && !t.output.isStream {
			ending.Earlier = append(ending.Earlier, round.reply)
		}
	}
	return ending
}

// listRecordedRounds returns the rounds for the turn's record: the hidden ones, then an outline of the last.
// It returns nil if the client's echo will need no change.
func (t *turn) listRecordedRounds() []record.Round {
	hidden := slices.Clip(t.plan.HiddenRounds)
	switch {
	case t.closingText != nil:
		return append(hidden, encodeHiddenRound(t.round), record.Round{Parts: record.NewParts(*t.closingText)})
	case len(hidden) > 0 || t.plan.Defers() && needsRestoring(t.round):
		return append(hidden, encodeLastRound(t.round))
	}
	return nil
}

func (t *turn) getResult() Result {
	result := Result{
		Discarded:    t.discarded,
		ClientParts:  slices.Concat(t.listClientParts()...),
		FirstCallKey: t.recorder.firstCallKey,
		IsComplete:   t.isComplete,
	}
	for _, round := range t.rounds {
		result.Err = round.err
		result.Rounds = append(result.Rounds, round.outcome)
		result.EmptySearches = append(result.EmptySearches, round.router.resolver.emptySearches...)
		for _, p := range round.router.parts {
			if p.isDelivered && p.tool != nil && round.plan.Layout.IsDeferred(p.tool.ID()) {
				result.DeferredCalls = append(result.DeferredCalls, p.tool.ID())
			}
			for i := range p.loads {
				result.Activations = append(result.Activations, Activation{Tool: p.loads[i].ID(), Trigger: p.trigger})
			}
		}
	}
	return result
}
