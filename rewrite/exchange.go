package rewrite

import (
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/accounting"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/promptcache"
	"example.com/ccproxy/rewrite/internal/record"
	"example.com/ccproxy/rewrite/internal/response"
)

// An exchange serves one client request for a model's response, from its first byte to its ledger entry.
type exchange struct {
	proxy    *Proxy
	request  *clientRequest
	upstream upstream
	client   *keepAliveSink
	entry    *ledger.Entry

	// planner and machine are nil if the request is not readable.
	planner *planner
	machine *response.Machine
	// first and last describe the requests of the first round and of the latest.
	first, last accounting.Request
	// sentCount counts the requests to upstream, and retryCount those that repeated the current round after a transient failure.
	sentCount, retryCount int
	// newlyDisabled lists the features that this turn's recoveries have disabled.
	newlyDisabled []plan.Feature
}

// run asks upstream for rounds until the client has its response. The request has been read.
func (e *exchange) run() {
	e.start()
	for {
		outbound := e.planner.planRound()
		e.entry.StandDown = outbound.StandDown
		if outbound.LacksRecords {
			e.respondError(errJournalUnreadable)
			return
		}
		round := e.sendRound(outbound)
		switch round.result.Kind {
		case response.NextRound:
			e.planner.addHiddenRound(outbound, round.result)
			e.entry.HiddenDuration += time.Since(e.last.SentAt)
			e.retryCount = 0
		case response.RoundFailed:
			if !e.recoverFromRefusal(round) && !e.waitToRetry(round) {
				round.step(response.Event{Kind: response.RetriesExhausted})
				return
			}
		default:
			return
		}
	}
}

// start loads the conversation, and creates the planner and the machine.
func (e *exchange) start() {
	const maxModelBytes = 256
	model := e.request.parsed.Model
	e.entry.Model = strings.Clone(model[:min(len(model), maxModelBytes)])
	e.entry.Observed = isObserved(e.request.bypass)
	e.planner = newPlanner(e.proxy, e.request, e.entry.Time)
	e.planner.joinTraffic()
	e.machine = response.NewMachine(e.request.http.Context(), mintCallID)
	e.client.getKeepAlive = e.machine.GetKeepAlive
}

func mintCallID() string { return record.MintedIDPrefix + rand.Text() }

// sendRound waits for siblings if that pays, sends outbound, and runs the machine on upstream's response.
func (e *exchange) sendRound(outbound *plan.Outbound) *roundDriver {
	round := &roundDriver{exchange: e, outbound: outbound}
	isFirstRound := len(outbound.Rounds) == 0
	e.last = accounting.Request{Outbound: outbound, SentAt: time.Now()}
	if !outbound.Request.Count {
		round.write = e.acquireCache(outbound)
		defer round.write.Release(false)
		e.last.SentAt = round.write.SentAt
		e.last.ExpectedHit = round.write.Hit
	}
	if isFirstRound {
		e.first = e.last
	}
	if isFirstRound && round.write != nil {
		e.first.ExpectedHit = round.write.LocalHit
	}
	request := e.request.buildUpstreamRequest(outbound)
	if e.sentCount > 0 {
		removeSingleUseHeaders(request.Header)
	}
	e.sentCount++
	round.run(request)
	return round
}

// acquireCache blocks while a sibling writes a prefix of outbound. A repeated request has only the rest of its wait.
func (e *exchange) acquireCache(outbound *plan.Outbound) *promptcache.Write {
	const minReportedWait = 5 * time.Millisecond
	request := outbound.Request
	access := promptcache.Access{Prompt: &outbound.Prompt, IsStream: request.Stream, GetHeadKey: outbound.GetHeadKey}
	if len(outbound.Rounds) == 0 && request.Profile.Siblings && request.Previous == "" && !outbound.SendsOriginal() && !e.planner.isRescued {
		access.Timeout = e.proxy.config.SiblingWait - e.entry.Wait
	}
	write := e.proxy.state.tracker.Acquire(e.request.http.Context(), access)
	if write.Waited >= minReportedWait {
		e.entry.Wait += write.Waited
	}
	return write
}

// respondError sends err, in the API's shape, as the whole response.
func (e *exchange) respondError(err *response.Error) {
	header := http.Header{}
	if e.last.Outbound != nil {
		e.describeTo(header)
	}
	e.entry.Status = sendError(e.client, header, e.request.dialect, err)
}

// close releases what the exchange holds, and reports and returns its entry, or nil for a request that only
// counts tokens. It also runs if the response was aborted.
func (e *exchange) close() *ledger.Entry {
	e.client.stopKeepAlive()
	defer e.request.reservation.Release()
	if e.request.parsed.Count {
		return nil
	}
	e.entry.Duration = max(time.Since(e.entry.Time), 1)
	if e.planner != nil {
		e.account()
	}
	e.proxy.state.report(e.entry)
	return e.entry
}

// account completes the entry, and leaves what the conversation's next request and keep-warm need.
func (e *exchange) account() {
	state := e.proxy.state
	result := e.machine.GetResult()
	e.entry.Conversation = e.planner.input.GetConversationID(result.FirstCallKey)
	last := e.last.Outbound
	if last == nil {
		return
	}
	if result.Err != nil {
		state.logFailure(e.request.http, result.Err)
	}
	if last.Defers() {
		e.entry.Surface = last.Layout.Report
	}
	trace := accounting.Complete(e.entry, &accounting.Turn{
		First:            e.first,
		Last:             e.last,
		Result:           result,
		WasAssisted:      e.entry.Wait > 0 || e.proxy.config.KeepWarm && e.request.bypass == "",
		BuildAlternative: e.planner.planAlternative,
		AlternativeCache: state.tracker.Alternative,
	})
	if trace == nil {
		return
	}
	mayContinue := last.Catalog != nil || last.Continues()
	if mayContinue || trace.Tail != wire.Unmarked {
		state.tracker.Observe(e.entry.Conversation, trace)
	}
	if mayContinue && trace.Tail != wire.Unmarked && result.IsComplete && e.planner.canKeepWarm() {
		state.warmer.Schedule(e.buildRenewal(trace))
	}
}
