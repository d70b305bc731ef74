package plan

import (
	"cmp"
	"slices"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// A replayer converts the client's history into the provider's, by putting back what the records hold.
// It sets the fields of plan that follow from the history.
type replayer struct {
	plan *Plan
	// input is the client's history, and its first position messages have been converted into output.
	input    []wire.Message
	position int
	output   []wire.Message
	// pending is what the reply to the last turn in output must gain.
	pending pendingResults
}

// replayHistory converts the whole of the client's history.
func (r *replayer) replayHistory() {
	p := r.plan
	r.input = p.Pruning.replaceResults(p.Dialect, p.Request.Messages)
	if len(p.Snapshot.Turns) == 0 && p.Snapshot.Continued == nil {
		r.output = r.input
		return
	}
	capacity := len(r.input)
	for _, turn := range p.Snapshot.Turns {
		if turn.Record != nil {
			capacity += 2 * len(turn.Record.Rounds)
		}
	}
	r.output = make([]wire.Message, 0, capacity)
	if p.Snapshot.Continued != nil {
		r.continueStoredTurn(p.Snapshot.Continued)
	}
	if p.Defers() { // otherwise hidden rounds would refer to tools that are not declared
		for _, turn := range p.Snapshot.Turns {
			r.replayTurn(turn)
		}
	}
	p.planNotice()
	r.copyMessages(len(r.input), p.Notice)
}

// continueStoredTurn takes up a stored response. Upstream has its turn, but awaits the proxy's results.
func (r *replayer) continueStoredTurn(stored *record.Record) {
	p := r.plan
	p.previousID = stored.Chain.Last
	p.Loaded.add(stored.Chain.Loads)
	if stored.ToolSet == p.ToolSetKey {
		p.Notices = slices.Clone(stored.Chain.Notices)
	}
	if rounds := stored.ListModelRounds(); len(rounds) > 0 {
		parts := rounds[len(rounds)-1].Parts
		for i := range parts {
			if parts[i].Kind == wire.CallPart {
				r.pending.calls = append(r.pending.calls, &parts[i])
			}
		}
	}
	r.pending.notes = r.collectNotes(r.pending.calls, nil, nil)
	if p.Catalog != nil && !p.Defers() {
		r.pending.notes = nil
	}
}

func (r *replayer) replayTurn(turn record.Turn) {
	stored := turn.Record
	if stored == nil {
		r.addNamespaces(turn)
		return
	}
	if stored.Notice != nil && stored.ToolSet == r.plan.ToolSetKey {
		r.plan.Notices = append(r.plan.Notices, *stored.Notice)
	}
	if stored.Notice != nil || len(stored.Rounds) > 0 {
		r.copyMessages(turn.Start, stored.Notice)
	}
	if len(stored.Rounds) > 0 {
		r.restoreRounds(r.input[turn.Start:turn.End], stored)
		r.position = turn.End
	}
}

// copyMessages converts the client's messages up to end. The first reply among them gains what is pending,
// and the last reply gains notice, unless that is nil.
func (r *replayer) copyMessages(end int, notice *record.Notice) {
	messages := r.input[r.position:end]
	pending := r.pending
	r.position = end
	r.pending = pendingResults{}
	var notes []wire.Part
	if notice != nil {
		notes = record.ToWireParts(notice.Parts)
	}
	if !pending.isEmpty() {
		replyEnd := slices.IndexFunc(messages, isAssistant)
		if replyEnd < 0 {
			pending.notes = append(pending.notes, notes...)
			r.appendReply(messages, pending)
			return
		}
		r.appendReply(messages[:replyEnd], pending)
		messages = messages[replyEnd:]
	}
	if notice == nil {
		r.output = append(r.output, messages...)
		return
	}
	_, replyStart := wire.LastTurn(messages)
	r.output = append(r.output, messages[:replyStart]...)
	r.appendReply(messages[replyStart:], pendingResults{notes: notes})
}

// restoreRounds appends the hidden rounds of a turn, then its last round as the client has it in echo.
func (r *replayer) restoreRounds(echo []wire.Message, stored *record.Record) {
	api := r.plan.Dialect.API()
	parts := wire.JoinParts(echo)
	if stored.After != nil {
		if end := findEcho(parts, stored.After) + 1; end > 0 {
			r.output = append(r.output, wire.Compose(wire.Assistant, parts[:end:end]))
			parts = parts[end:]
		}
	}
	rest, hiddenCount := subtractRounds(parts, stored)
	expandClosingText(rest, stored)
	hidden := stored.Rounds[:hiddenCount]
	if api.OneText && hasClientOutput(hidden) {
		rest = removeBlankLine(rest)
	}
	// If the client stripped the turn's reasoning, that of the hidden rounds goes too.
	keepsReasoning := func(part *record.Part) bool {
		return api.DropsReasoning || !bindsPrefix(part.ToWire()) || findEcho(parts, part) >= 0
	}
	for _, round := range hidden {
		r.appendHiddenRound(round, keepsReasoning)
		if api.Unsign != nil {
			unsignMergedText(rest, round, api.Unsign)
		}
	}
	r.plan.RestoredRoundCount += hiddenCount
	if last := &stored.Rounds[hiddenCount]; hiddenCount == len(stored.Rounds)-1 && last.NeedsRestoring() {
		rest, r.pending.calls = restoreCalls(r.plan.Dialect, rest, last.Parts)
		r.pending.notes = r.collectNotes(r.pending.calls, nil, rest)
	}
	switch {
	case len(rest) == 0:
	case len(echo) == 1:
		r.output = append(r.output, wire.Message{Shape: echo[0].Shape, Raw: echo[0].Raw, Edited: rest})
	default:
		r.output = append(r.output, wire.Compose(wire.Assistant, rest))
	}
}

// appendHiddenRound appends round and the proxy's reply to it. keepsReasoning selects its reasoning parts.
func (r *replayer) appendHiddenRound(round record.Round, keepsReasoning func(*record.Part) bool) {
	var output, reply []wire.Part
	var calls []*record.Part
	for i := range round.Parts {
		part := &round.Parts[i]
		if part.Kind == wire.Reasoning && !keepsReasoning(part) {
			continue
		}
		output = append(output, part.ToWire())
		if part.Answer != nil {
			calls = append(calls, part)
			reply = append(reply, r.getAnswer(part))
		}
	}
	if len(output) > 0 {
		r.output = append(r.output, wire.Compose(wire.Assistant, output))
	}
	reply = append(reply, r.collectNotes(calls, round.Notes, output)...)
	r.output = append(r.output, wire.Compose(wire.User, reply))
}

// collectNotes returns the notes of calls followed by roundNotes, and registers what they load. If turn leaves
// a server tool's call open, only results may follow it, so there are no notes.
func (r *replayer) collectNotes(calls []*record.Part, roundNotes []record.Part, turn []wire.Part) []wire.Part {
	allowsNotes := !hasOpenServerCall(turn)
	var notes []wire.Part
	for _, call := range calls {
		notes = append(notes, record.ToWireParts(call.Notes)...)
		if allowsNotes || call.Answer != nil {
			r.plan.Loaded.add(call.Loads)
		}
	}
	if !allowsNotes {
		return nil
	}
	return append(notes, record.ToWireParts(roundNotes)...)
}

func hasOpenServerCall(turn []wire.Part) bool {
	for i, call := range turn {
		isResult := func(part wire.Part) bool { return part.IsServerResult && part.ID == call.ID }
		if call.IsServerCall && !slices.ContainsFunc(turn[i:], isResult) {
			return true
		}
	}
	return false
}

// replayCurrentTurn appends the hidden rounds of the turn in progress. They go before a prefill, which must
// stay last. Those of a paused turn come first, since its resumption token is valid only after them.
func (r *replayer) replayCurrentTurn() {
	p := r.plan
	if resumed := p.Snapshot.Resumed; resumed != nil && resumed.ToolSet == p.ToolSetKey {
		p.HiddenRounds = resumed.Rounds[:len(resumed.Rounds)-1]
	}
	p.HiddenRounds = slices.Concat(p.HiddenRounds, p.Rounds)
	if len(p.HiddenRounds) == 0 {
		return
	}
	end := len(r.output)
	if p.HasPrefill() {
		end = wire.FindTrailingTurn(r.output)
	}
	prefill := r.output[end:]
	r.output = slices.Clip(r.output[:end])
	for _, round := range p.HiddenRounds {
		r.appendHiddenRound(round, func(*record.Part) bool { return true })
	}
	r.output = append(r.output, prefill...)
}

// addNamespaces gives a namespace to each call in another model's turn that goes to a natively loaded tool.
// The provider refuses such a call without one.
func (r *replayer) addNamespaces(turn record.Turn) {
	p := r.plan
	if p.ToolSet.Loading != LoadNative || p.declaresDeferred() || len(p.Loaded.Loads) == 0 {
		return
	}
	r.input = slices.Clone(r.input)
	for i := turn.Start; i < turn.End; i++ {
		parts := r.input[i].Parts()
		for j, part := range parts {
			if part.Kind != wire.CallPart || part.Foreign || part.Namespace != "" {
				continue
			}
			tool := p.Catalog.Resolve(part.Call())
			if tool != nil && p.Loaded.latest[tool.ID()] != nil {
				parts[j] = rewriteCall(p.Dialect, part, wire.Call{ID: part.ID, Name: part.Name, Namespace: cmp.Or(tool.Namespace, tool.Name)})
				r.input[i].Edited = parts
			}
		}
	}
}

// shortenMintedIDs cuts the proxy's call ids to a length that every server accepts, where no record
// restores the server's own: in a request without deferred tools, and in another model's turns.
func (r *replayer) shortenMintedIDs() {
	p := r.plan
	length := p.Dialect.API().ShortID
	isFullyRestored := p.Catalog != nil && !p.Snapshot.HasOtherRecords && (p.Defers() || p.Snapshot.Latest == nil)
	if length == 0 || p.Bypass != "" || p.IsHypothetical || !p.Policy.ToolDeferral || isFullyRestored {
		return
	}
	isMinted := func(part wire.Part) bool { return record.IsMintedID(part.ID) }
	r.output = slices.Clone(r.output)
	for i, message := range r.output {
		if !slices.ContainsFunc(message.Peek(), isMinted) {
			continue
		}
		parts := message.Parts()
		for j, part := range parts {
			if isMinted(part) {
				parts[j] = rewriteCall(p.Dialect, part, wire.Call{ID: part.ID[len(part.ID)-length:], Name: part.Name})
			}
		}
		r.output[i].Edited = parts
	}
}
