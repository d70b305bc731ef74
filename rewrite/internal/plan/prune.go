package plan

import (
	"slices"
	"strings"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

const (
	// recentTurnCount is how many of the last turns keep their results.
	recentTurnCount = 6
	// minResultTokens is the smallest result that is worth a stub.
	minResultTokens = 200
	// minBatchTokens is the least that one cut removes, or minColdBatchTokens if the cache has expired anyway.
	minBatchTokens     = 30000
	minColdBatchTokens = 5000
	// clearingTriggerTokens is the prompt size from which the provider is asked to clear results.
	clearingTriggerTokens = 60000

	// RecallPrefix starts a search query for a pruned result. The call id follows it.
	RecallPrefix = "pruned:"
	// ResultGoneMessage answers such a query if the client no longer sends the result.
	ResultGoneMessage = "That output is no longer in the conversation. Run the tool again."
)

// sparedTools matches the tools whose results are instructions, plans or work that is expensive to redo.
var sparedTools = []string{"*skill*", "*todo*", "*plan*", "*memory*", "task", "agent", "*_agent", "*search_tool*", "tool_search", "toolsearch"}

// Pruning is what the provider's view lacks of the client's tool results.
type Pruning struct {
	// NewCut describes the results that this request is the first to prune, or is nil.
	NewCut *record.Cut

	// stubs has the replacement text for each pruned result, by call id.
	stubs      map[string]string
	savedBytes int
	// clearing is set if the provider is asked to prune instead.
	clearing *wire.Clearing
}

// IsPruned reports whether the result of the call with id is replaced by a stub.
func (p *Pruning) IsPruned(id string) bool { return p.stubs[id] != "" }

// IsActive reports whether the provider may count fewer tokens than the client sent.
func (p *Pruning) IsActive() bool { return p.savedBytes > 0 || p.clearing != nil }

// CountTokens returns the tokens that the model did not see in the round with outcome.
func (p *Pruning) CountTokens(outcome wire.Outcome) int64 {
	if p.clearing != nil {
		return outcome.Cleared
	}
	return int64(wire.Tokens(p.savedBytes))
}

// planPruning repeats the conversation's earlier cuts, and adds one if the policy asks for it and it pays.
func planPruning(p *Plan) Pruning {
	var pruning Pruning
	for _, turn := range p.Snapshot.Turns {
		if p.Defers() && turn.Record != nil && turn.Record.Cut != nil {
			pruning.addStubs(turn.Record.Cut)
		}
	}
	if !p.Policy.Prune || p.Bypass != "" || p.Request.Previous != "" || p.HasStoodDown() {
		return pruning
	}
	spared := slices.Concat(sparedTools, p.Policy.PruneSpare)
	profile := p.Request.Profile
	switch {
	// A stub would invalidate bound reasoning, and without the search tool nothing could recall its text.
	case profile.Clearing && (!profile.Unbound || !p.Defers()):
		pruning.clearing = planClearing(p, spared)
	case p.Defers() && !p.Request.Count && !p.hasBoundReasoning(p.Request.Messages):
		candidates := pruning.findCandidates(p.Request.Messages, spared)
		if candidates.isWorthCutting(&p.Input) {
			stub := "[Pruned to save context. To read it again, call " + p.ToolSet.Search.Name + " with the query `" + RecallPrefix + "{id}`.]"
			pruning.NewCut = &record.Cut{IDs: candidates.ids, Stub: stub}
			pruning.addStubs(pruning.NewCut)
		}
	}
	return pruning
}

func planClearing(p *Plan, spared []string) *wire.Clearing {
	if p.Catalog == nil || !p.Request.CanClear {
		return nil
	}
	clearing := &wire.Clearing{Trigger: clearingTriggerTokens, AtLeast: minBatchTokens, Keep: recentTurnCount}
	for i := range p.Catalog.Tools {
		if tool := &p.Catalog.Tools[i]; deferral.Match(spared, tool) {
			clearing.Spare = append(clearing.Spare, tool.Name)
		}
	}
	if p.Defers() { // its results hold the loaded tools
		clearing.Spare = append(clearing.Spare, p.ToolSet.Search.Name)
	}
	slices.Sort(clearing.Spare)
	return clearing
}

func (p *Pruning) addStubs(cut *record.Cut) {
	if p.stubs == nil {
		p.stubs = map[string]string{}
	}
	for _, id := range cut.IDs {
		p.stubs[id] = cut.Stub
	}
}

// cutCandidates describes the stale results that a cut would remove.
type cutCandidates struct {
	ids []string
	// staleBytes is their size, and rewrittenBytes that of the later history, which must be cached again.
	staleBytes, rewrittenBytes int
	turnCount                  int
}

func (p *Pruning) findCandidates(messages []wire.Message, spared []string) cutCandidates {
	var found cutCandidates
	recentStart := len(messages)
	for i := len(messages) - 1; i > 0; i-- {
		if isAssistant(messages[i]) && !isAssistant(messages[i-1]) {
			found.turnCount++
			if found.turnCount <= recentTurnCount {
				recentStart = i
			}
		}
	}
	isPrunable := map[string]bool{}
	for i, message := range messages {
		keptBytes := message.Size()
		isStale := i < recentStart
		for _, part := range message.Parts() {
			switch {
			case part.Kind == wire.CallPart && isStale:
				isPrunable[part.ID] = !wire.Guessable(part.ID) && !deferral.Match(spared, &wire.Tool{Name: part.Name, Namespace: part.Namespace})
			case !isResult(part):
			case p.IsPruned(part.ID):
				keptBytes -= len(part.Body)
			case isStale && isPrunable[part.ID] && wire.Tokens(len(part.Body)) >= minResultTokens && getResultText(part) != "":
				found.ids = append(found.ids, part.ID)
				found.staleBytes += len(part.Body)
				keptBytes -= len(part.Body)
			}
		}
		if len(found.ids) > 0 {
			found.rewrittenBytes += keptBytes
		}
	}
	return found
}

func (c *cutCandidates) isWorthCutting(in *Input) bool {
	profile, last := in.Request.Profile, in.LastRequest
	// An automatic cache has no stated TTL, and some last for days.
	isCold := profile.Markers != "" && in.FollowsLastRequest() && in.Now.Sub(last.Time) > cachemark.TTL(profile, last.Tail)
	rewriteCost := float64(c.rewrittenBytes) * (profile.WriteShort - profile.Read)
	// A conversation is likely to continue for half its length so far.
	readSavings := float64(c.staleBytes) * profile.Read * float64(c.turnCount) / 2
	staleTokens := wire.Tokens(c.staleBytes)
	return isCold && staleTokens >= minColdBatchTokens || rewriteCost < readSavings && staleTokens >= minBatchTokens
}

// getResultText returns a result as text, or "" if it holds anything else.
func getResultText(result wire.Part) string {
	body := jsonspan.SpanOf(result.Body)
	for block := range body.Elements() {
		if !block.Get("text").IsString() {
			return ""
		}
	}
	if body.IsObject() {
		return string(result.Body)
	}
	return wire.Text(result.Body)
}

// replaceResults returns messages with stubs for the pruned results, and sets savedBytes.
func (p *Pruning) replaceResults(dialect wire.Dialect, messages []wire.Message) []wire.Message {
	if len(p.stubs) == 0 {
		return messages
	}
	messages = slices.Clone(messages)
	for i := range messages {
		message := &messages[i]
		for j, part := range message.Outline() {
			if !isResult(part) || !p.IsPruned(part.ID) {
				continue
			}
			text := strings.Replace(p.stubs[part.ID], "{id}", part.ID, 1)
			stub := dialect.Result(wire.Call{ID: part.ID, Name: part.Name}, text, false)
			stub.Mark = part.Mark
			message.Edited = message.Parts()
			p.savedBytes += len(message.Edited[j].Raw) - len(stub.Raw)
			message.Edited[j] = stub
		}
	}
	return messages
}
