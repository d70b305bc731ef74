package accounting

import (
	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
)

// estimateUsage returns what the provider would have reported for alternative, and records it in AlternativeCache.
func (t *billedTurn) estimateUsage(alternative *plan.Outbound) wire.Usage {
	actual, sent, prompt := t.last.Usage, &t.Last.Prompt, &alternative.Prompt
	if t.Last.Request.Previous != "" { // upstream has the history either way, so only the tools differ
		toolTokens := int64(wire.Tokens(prompt.Points[0].Bytes - sent.Points[0].Bytes))
		actual.Read = max(actual.Read+toolTokens, 0)
		return actual
	}
	now := t.Last.Now
	hit := max(t.AlternativeCache.FindHit(prompt, now), t.findUnexpectedHit(prompt))
	t.AlternativeCache.RecordWrite(prompt, hit, now, t.Last.Latency)

	missedExpectedHit := actual.Read+actual.Write == 0 && sent.Usage(t.Last.ExpectedHit, 0).Read > 0
	if !actual.CacheReported || missedExpectedHit { // this provider shows no sign of caching
		hit = -1
		for i := range prompt.Points {
			prompt.Points[i].Mark = wire.Unmarked
		}
	}
	historyTokens := max(actual.Prompt()+t.last.Cleared-int64(wire.Tokens(sent.HeadBytes())), 0)
	historyBytes := max(sent.Bytes()-sent.HeadBytes(), 1)
	usage := prompt.Usage(hit, float64(historyTokens)/float64(historyBytes))
	usage.Output = actual.Output
	if alternative.Defers() {
		t.addLoadingCost(&usage, alternative)
	}
	return usage
}

// findUnexpectedHit returns the last point of prompt that was cached for a reason unknown to this process, or -1.
// What another process wrote, or what the provider kept beyond its TTL, would have been there either way.
func (t *billedTurn) findUnexpectedHit(prompt *cachemark.Prompt) int {
	first := t.First
	readTokens := t.first.Usage.Read
	headTokens := int64(wire.Tokens(first.Prompt.HeadBytes()))
	if first.LastRequest != nil { // the size of the head is only an estimate
		headTokens = max(headTokens, (headTokens+first.LastRequest.Usage.Prompt())/2)
	}
	expectedHistory := first.ExpectedHit >= first.Prompt.Head && first.FollowsLastRequest()
	if first.Continues() && readTokens > headTokens && prompt.Tail() != wire.Unmarked && !expectedHistory {
		return len(prompt.Points) - 2 - wire.CountAfterLastTurnStart(first.Request.Messages)
	}
	if readTokens == 0 || first.ExpectedHit >= 0 {
		return -1
	}
	for i := prompt.Head - 1; i >= 0; i-- {
		if prompt.Points[i].Mark != wire.Unmarked {
			return i
		}
	}
	return -1
}

// addLoadingCost adds what loading deferred tools would have cost an observed request. The first call to each
// loads its definition, after a hidden round unless the index shows all its arguments.
func (t *billedTurn) addLoadingCost(usage *wire.Usage, alternative *plan.Outbound) {
	const searchTokens = 40
	isUsed := map[string]bool{}
	// findFirstUse returns the deferred tool that part calls, or nil if an earlier part called it.
	findFirstUse := func(part wire.Part) *wire.Tool {
		id := wire.ToolID(part.Namespace, part.Name)
		if part.Kind != wire.CallPart || !alternative.Layout.IsDeferred(id) || isUsed[id] {
			return nil
		}
		isUsed[id] = true
		return alternative.Catalog.Finder.Resolve(part.Namespace, part.Name)
	}
	repeatedTokens := &usage.Read
	if usage.Read+usage.Write == 0 && alternative.Request.Profile.Markers != "" {
		repeatedTokens = &usage.Input
	}
	for _, message := range alternative.Request.Messages {
		for _, part := range message.Outline() {
			if tool := findFirstUse(part); tool != nil {
				*repeatedTokens += int64(wire.Tokens(tool.Size()))
			}
		}
	}
	var loadedTokens int64
	needsSearch := false
	for _, part := range t.Result.ClientParts {
		if tool := findFirstUse(part); tool != nil {
			loadedTokens += int64(wire.Tokens(tool.Size()))
			needsSearch = needsSearch || !alternative.Index.Covers(tool.ID(), part.Call().Args)
		}
	}
	if needsSearch {
		*repeatedTokens += usage.Prompt()
		usage.Output += searchTokens
	}
	usage.Write += loadedTokens
}
