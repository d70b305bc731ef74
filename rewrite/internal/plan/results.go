package plan

import (
	"cmp"
	"slices"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// pendingResults is what the client's reply to a turn must gain on its way upstream.
type pendingResults struct {
	// calls lists the turn's calls in order: the proxy's with their answers, and the client's.
	calls []*record.Part
	// notes follow the results.
	notes []wire.Part
}

func (p pendingResults) isEmpty() bool { return len(p.calls) == 0 && len(p.notes) == 0 }

func isAnswered(call *record.Part) bool { return call.Answer != nil }

func isResult(part wire.Part) bool { return part.Kind == wire.Result }

// appendReply appends the client's reply to a turn, with the proxy's results among the client's in the order
// of the calls, and the notes after them.
func (r *replayer) appendReply(reply []wire.Message, pending pendingResults) {
	start := len(r.output)
	r.output = append(r.output, reply...)
	first, last := findResultMessages(reply)
	if first < 0 {
		if !slices.ContainsFunc(pending.calls, isAnswered) {
			return
		}
		r.output = slices.Insert(r.output, start, wire.Compose(wire.User, []wire.Part{}))
		first = 0
		last = 0
	}
	merger := resultMerger{replayer: r, pendingResults: pending, hasResult: make([]bool, len(pending.calls))}
	for i := first; i <= last; i++ {
		if message := &r.output[start+i]; message.Role == wire.User {
			merger.mergeToolResults(message, i == first, i == last)
		}
	}
}

// findResultMessages returns the indexes of the first and the last message with results. Without any, both
// are that of the first user message, or -1.
func findResultMessages(reply []wire.Message) (first, last int) {
	hasResults := func(message wire.Message) bool {
		return message.Role == wire.User && slices.ContainsFunc(message.Peek(), isResult)
	}
	first = slices.IndexFunc(reply, hasResults)
	if first < 0 {
		first = slices.IndexFunc(reply, func(message wire.Message) bool { return message.Role == wire.User })
		return first, first
	}
	last = len(reply) - 1
	for !hasResults(reply[last]) {
		last--
	}
	return first, last
}

// A resultMerger merges pendingResults into the messages of one reply.
type resultMerger struct {
	replayer *replayer
	pendingResults
	// hasResult says, for each of calls, that its result has been written.
	hasResult []bool
}

// mergeToolResults edits message. isFirst and isLast say where it is among the messages with results.
func (m *resultMerger) mergeToolResults(message *wire.Message, isFirst, isLast bool) {
	original := message.Parts()
	resultsEnd := len(original)
	for resultsEnd > 0 && !isResult(original[resultsEnd-1]) {
		resultsEnd--
	}
	merged := make([]wire.Part, 0, len(original)+len(m.notes))
	if isFirst {
		merged = m.appendAnswers(merged, 0)
	}
	isEdited := false
	for _, part := range original[:resultsEnd] {
		i := m.findCall(part)
		if i < 0 {
			merged = append(merged, part)
			continue
		}
		call := m.calls[i]
		if call.Sent != nil && m.hasResult[i] { // a repeat would answer a call that the provider does not know
			isEdited = true
			continue
		}
		if call.Sent != nil && (part.ID != call.ID || part.Name != "") {
			part = rewriteCall(m.replayer.plan.Dialect, part, call.GetModelCall())
			isEdited = true
		}
		m.hasResult[i] = true
		merged = append(merged, part)
		merged = m.appendAnswers(merged, i+1)
	}
	if isLast {
		for i := range m.calls {
			merged = m.appendAnswers(merged, i)
		}
		merged = append(merged, m.notes...)
	}
	merged = append(merged, original[resultsEnd:]...)
	if isEdited || len(merged) != len(original) {
		message.Edited = merged
	}
}

// appendAnswers appends the proxy's results for the calls from index start up to the client's next call.
func (m *resultMerger) appendAnswers(parts []wire.Part, start int) []wire.Part {
	for i := start; i < len(m.calls) && isAnswered(m.calls[i]) && !m.hasResult[i]; i++ {
		parts = append(parts, m.replayer.getAnswer(m.calls[i]))
		m.hasResult[i] = true
	}
	return parts
}

// findCall returns the index of the client's call that result answers, or -1. A result without an id answers
// the first open call with its name.
func (m *resultMerger) findCall(result wire.Part) int {
	for i, call := range m.calls {
		if !isResult(result) || isAnswered(call) {
			continue
		}
		sent := call.GetClientCall()
		if record.IsEchoOfID(result.ID, sent.ID) || result.ID == "" && result.Name == sent.Name && !m.hasResult[i] {
			return i
		}
	}
	return -1
}

// getAnswer returns the proxy's result for call. The journal never holds a result of the client's, so a
// recalled one is taken from each request.
func (r *replayer) getAnswer(call *record.Part) wire.Part {
	if call.Recalls == "" {
		return call.Answer.ToWire()
	}
	for _, message := range r.plan.Request.Messages {
		i := slices.IndexFunc(message.Outline(), func(part wire.Part) bool { return isResult(part) && part.ID == call.Recalls })
		if i >= 0 {
			text := cmp.Or(getResultText(message.Parts()[i]), ResultGoneMessage)
			return r.plan.Dialect.Result(call.GetModelCall(), text, false)
		}
	}
	return call.Answer.ToWire()
}
