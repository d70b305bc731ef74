package rewrite

import (
	"cmp"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/history"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
	"example.com/ccproxy/rewrite/internal/response"
)

// A planner gathers the input of plan.Build for one client request from the shared state, and updates it
// from round to round.
type planner struct {
	proxy   *Proxy
	request *clientRequest
	input   plan.Input
	// writer stores the turn's record. It is nil until the history is loaded.
	writer *history.Writer
	// markers is the first round's choice of cache markers, which later rounds keep.
	markers *cachemark.Plan
	// isServing says that the request counts as traffic. It is false in Explain.
	isServing bool
	// isRescued says that the request was to bypass the proxy, and that upstream refused it.
	isRescued bool
}

// newPlanner loads the records of request's conversation, unless the request bypasses the proxy. It changes
// no state other than caches.
func newPlanner(proxy *Proxy, request *clientRequest, now time.Time) *planner {
	parsed := &request.parsed
	catalog := plan.NewCatalog(parsed.Catalog, proxy.state.memoize)
	scope := wire.KeyOf(request.dialect.API().Name + "\n" + proxy.config.Upstream + "\n" + parsed.Model)
	identity := plan.NewIdentity(parsed, catalog, digestCredential(request.http), scope)
	p := &planner{proxy: proxy, request: request}
	p.input = plan.Input{
		Dialect:   request.dialect,
		Request:   parsed,
		Catalog:   catalog,
		Identity:  identity,
		Snapshot:  new(record.Snapshot),
		Policy:    proxy.policy,
		Bypass:    request.bypass,
		Fallbacks: plan.Fallbacks{Disabled: proxy.state.refusals.listDisabled(identity, now)},
		Now:       now,
	}
	if !p.input.SendsOriginal() {
		p.input.Snapshot = p.loadHistory()
	}
	return p
}

// loadHistory returns the conversation's records, and sets writer.
func (p *planner) loadHistory() *record.Snapshot {
	request, journal := p.input.Request, p.proxy.state.journal
	if p.input.Catalog == nil && request.Previous == "" {
		return new(record.Snapshot)
	}
	query := &history.Query{Identity: *p.input.Identity, Previous: request.Previous, Resumes: request.Resumes}
	if p.input.Catalog != nil {
		query.Messages = request.Messages
	}
	p.writer = journal.NewWriter(query)
	return journal.Load(p.request.http.Context(), query, p.input.Now)
}

// joinTraffic marks the request as one that is served, and relates it to its conversation's last request.
func (p *planner) joinTraffic() {
	p.isServing = true
	request, state := p.input.Request, p.proxy.state
	if request.Count || !p.input.Continues() {
		return
	}
	conversation := p.input.GetConversationID(wire.Key{})
	last := state.tracker.GetLastRequest(conversation, request.Messages)
	p.input.LastRequest = last
	if !p.proxy.config.KeepWarm {
		return
	}
	var timeLeft *time.Duration
	if last != nil && p.canKeepWarm() {
		timeLeft = new(cachemark.TTL(request.Profile, last.Tail) - p.input.Now.Sub(last.Time))
	}
	state.warmer.RecordReturn(conversation, timeLeft)
}

func (p *planner) canKeepWarm() bool {
	request := p.input.Request
	return p.proxy.config.KeepWarm && p.request.bypass == "" && request.Profile.Prewarm && !request.NoWarm && !p.input.HasStoodDown()
}

// planRound returns the next request for upstream.
func (p *planner) planRound() *plan.Outbound { return plan.Build(p.input).AddMarkers(p.planMarkers) }

// planMarkers is a plan.MarkerPlanner.
func (p *planner) planMarkers(input cachemark.PlanInput) cachemark.Plan {
	if p.markers == nil {
		stats := p.proxy.state.tracker.Stats
		hints := stats.GetHints(input)
		p.markers = new(cachemark.NewPlan(input, hints))
		if p.isServing {
			stats.RecordAccess(input, hints)
		}
	}
	return *p.markers
}

// addHiddenRound applies a NextRound action for the round that answered outbound.
func (p *planner) addHiddenRound(outbound *plan.Outbound, action response.Action) {
	p.input.PinnedSelection = outbound.Selection
	p.input.Rounds = append(p.input.Rounds, *action.Round)
	p.input.Session = cmp.Or(action.Session, p.input.Session)
}

// planAlternative returns the request that was not sent: the proxy's if it only observes, and otherwise the
// client's own.
func (p *planner) planAlternative() *plan.Outbound {
	input := p.input
	input.Rounds = nil
	input.PinnedSelection = nil
	input.Policy.Prune = false
	input.Snapshot = new(record.Snapshot)
	input.IsHypothetical = true
	if input.Bypass == "" {
		input.Bypass = switchedOff
	} else {
		input.Bypass = ""
	}
	return plan.Build(input).AddMarkers(p.planMarkers)
}
