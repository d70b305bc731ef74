package plan

import (
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// restoreCalls returns the echo of a last round with the calls that the model made, and those calls in order.
// round is the outline of that round.
func restoreCalls(dialect wire.Dialect, echo []wire.Part, round []record.Part) (parts []wire.Part, calls []*record.Part) {
	echoIndexes := alignParts(echo, round)
	origins := make([]*record.Part, len(echo))
	// hiddenBefore[j] lists the hidden calls that precede echo[j]. Each goes before the next part that can be
	// recognised, and before the text that stood between the two.
	hiddenBefore := make([][]*record.Part, len(echo)+1)
	next := len(echo)
	for i := len(round) - 1; i >= 0; i-- {
		stored := &round[i]
		switch {
		case isAnswered(stored):
			hiddenBefore[next] = slices.Insert(hiddenBefore[next], 0, stored)
		case echoIndexes[i] >= 0:
			next = echoIndexes[i]
			origins[next] = stored
		case stored.Kind == wire.TextPart && next > 0 && isText(echo[next-1]):
			next--
		}
	}
	for j, hidden := range hiddenBefore {
		for _, stored := range hidden {
			parts = append(parts, stored.ToWire())
			calls = append(calls, stored)
		}
		if j == len(echo) {
			break
		}
		part := echo[j]
		if stored := origins[j]; stored != nil && stored.Kind == wire.CallPart {
			part = restoreCall(dialect, part, stored)
			calls = append(calls, stored)
		}
		parts = append(parts, part)
	}
	return parts, calls
}

// alignParts returns the index in echo of each part of round, or -1.
func alignParts(echo []wire.Part, round []record.Part) []int {
	indexes := make([]int, len(round))
	isTaken := make([]bool, len(echo))
	for i := range round {
		indexes[i] = findUntakenEcho(echo, isTaken, &round[i], i)
		if indexes[i] >= 0 {
			isTaken[indexes[i]] = true
		}
	}
	return indexes
}

// findUntakenEcho returns the index of stored in echo, or -1. It searches from start, where most parts are.
func findUntakenEcho(echo []wire.Part, isTaken []bool, stored *record.Part, start int) int {
	if stored.Kind == wire.TextPart || isAnswered(stored) {
		return -1
	}
	for offset := range echo {
		j := (start + offset) % len(echo)
		if !isTaken[j] && isEchoOf(echo[j], stored) {
			return j
		}
	}
	if stored.Kind != wire.CallPart {
		return -1
	}
	// Without ids, calls with one name are matched in order.
	for j := range echo {
		if !isTaken[j] && echo[j].Kind == wire.CallPart && echo[j].ID == "" && echo[j].Name == stored.GetClientCall().Name {
			return j
		}
	}
	return -1
}

// restoreCall returns echoed as the model made it, around the client's edit of its arguments if it made one.
func restoreCall(dialect wire.Dialect, echoed wire.Part, stored *record.Part) wire.Part {
	lostNamespace := echoed.Name == stored.Name && echoed.Namespace != stored.Namespace
	if echoed.Kind != wire.CallPart || stored.Sent == nil && !lostNamespace {
		return echoed
	}
	call := stored.GetModelCall()
	echoedArgs := echoed.Call().Args
	switch {
	case stored.Args == nil:
	case jsonspan.IsSameJSON(echoedArgs, stored.Sent.Args):
		call.Args = stored.Args
	case stored.Bridged:
		name := jsonspan.SpanOf(stored.Args).Get("name").Raw
		call.Args = jsonspan.Edit(nil, jsonspan.Set("name", name), jsonspan.Set("arguments", wire.Arguments(echoedArgs)))
	}
	return rewriteCall(dialect, echoed, call)
}

// rewriteCall is Dialect.RewriteCall, keeping the part's cache marker.
func rewriteCall(dialect wire.Dialect, part wire.Part, call wire.Call) wire.Part {
	rewritten := dialect.RewriteCall(part, call)
	rewritten.Mark = part.Mark
	return rewritten
}
