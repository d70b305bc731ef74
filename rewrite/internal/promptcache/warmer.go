package promptcache

import (
	"bytes"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"go.uber.org/zap"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/wire"
)

const (
	// renewalMargin is how long before its expiry an entry is renewed.
	renewalMargin  = 30 * time.Second
	renewalTimeout = 2 * time.Minute
	// maxRenewalBytes bounds the requests that are kept for renewal.
	maxRenewalBytes = 256 << 20
	// assumedInputPrice is the dollars for a million input tokens that the budget assumes if none is known.
	assumedInputPrice = 5
	budgetPeriod      = 24 * time.Hour
)

// A Warmer renews the cache entries of paused conversations. It is safe for concurrent use.
type Warmer struct {
	tracker *Tracker
	log     *zap.Logger

	mu sync.Mutex
	// scheduled has the renewal of each conversation, and byteCount is the size of their requests.
	scheduled map[string]*Renewal
	byteCount int
	// spentDollars is the cost of the renewals since periodStart.
	spentDollars float64
	periodStart  time.Time
	// pauseCount counts the conversations that outlasted their entry, and returnCount those that then returned.
	pauseCount, returnCount float64
}

// A Budget is the keep-warm setting of one proxy.
type Budget struct {
	DollarsPerDay float64
	// isClosed is guarded by Warmer.mu.
	isClosed bool
}

// A Renewal is a conversation's request for no output. It holds the credential, so it is kept in memory only.
type Renewal struct {
	Conversation string
	Budget       *Budget
	// Trace and Prompt describe the conversation's last request.
	Trace  *cachemark.Trace
	Prompt cachemark.Prompt
	// Send sends the request, whose size is ByteCount, and returns its usage.
	Send      func(context.Context) wire.Usage
	ByteCount int

	// note tells this turn from a newer one on another node.
	note  []byte
	timer *time.Timer
	// spentUnits is the estimated cost of the renewals so far.
	spentUnits float64
}

func (r *Renewal) getTTL() time.Duration { return cachemark.TTL(r.Prompt.Profile, r.Trace.Tail) }

func (r *Renewal) getBoardKey() string { return "turn:" + r.Conversation }

func (r *Renewal) convertToDollars(units float64) float64 {
	if dollars := cachemark.Dollars(r.Prompt.Profile, units); dollars != nil {
		return *dollars
	}
	return units * assumedInputPrice / 1e6
}

// NewWarmer returns a Warmer that reports its renewals to tracker.
func NewWarmer(tracker *Tracker, log *zap.Logger) *Warmer {
	return &Warmer{tracker: tracker, log: log, scheduled: map[string]*Renewal{}}
}

// Schedule sends renewal shortly before its entry expires, and again for as long as that pays. It replaces
// the conversation's earlier renewal.
func (w *Warmer) Schedule(renewal *Renewal) {
	renewal.note = []byte(rand.Text())
	go w.tracker.post(renewal.getBoardKey(), renewal.note, budgetPeriod)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(w.scheduled[renewal.Conversation])
	if !renewal.Budget.isClosed && w.byteCount+renewal.ByteCount <= maxRenewalBytes {
		w.scheduled[renewal.Conversation] = renewal
		w.byteCount += renewal.ByteCount
		w.startTimer(renewal)
	}
}

// startTimer requires w.mu.
func (w *Warmer) startTimer(renewal *Renewal) {
	renewAt := renewal.Trace.Time.Add(renewal.getTTL() - renewalMargin)
	renewal.timer = time.AfterFunc(time.Until(renewAt), func() { w.run(renewal) })
}

// remove unschedules renewal, which may be nil or replaced already. It requires w.mu.
func (w *Warmer) remove(renewal *Renewal) {
	if renewal != nil && w.scheduled[renewal.Conversation] == renewal {
		renewal.timer.Stop()
		delete(w.scheduled, renewal.Conversation)
		w.byteCount -= renewal.ByteCount
	}
}

// RecordReturn stops renewing conversation, which has sent a request. timeLeft is how much of its entry's TTL
// remained then, or nil if that is unknown or the conversation cannot be kept warm.
func (w *Warmer) RecordReturn(conversation string, timeLeft *time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	renewal := w.scheduled[conversation]
	w.remove(renewal)
	if timeLeft != nil && (renewal != nil && renewal.spentUnits > 0 || *timeLeft < renewalMargin) {
		w.returnCount++
	}
}

// Close stops the renewals that budget pays for, now and in future.
func (w *Warmer) Close(budget *Budget) {
	w.mu.Lock()
	defer w.mu.Unlock()
	budget.isClosed = true
	for _, renewal := range w.scheduled {
		if renewal.Budget == budget {
			w.remove(renewal)
		}
	}
}

// run renews an entry, and schedules the next renewal if that succeeded.
func (w *Warmer) run(renewal *Renewal) {
	isRenewed := w.renew(renewal)
	w.mu.Lock()
	defer w.mu.Unlock()
	if isRenewed && w.scheduled[renewal.Conversation] == renewal {
		w.startTimer(renewal)
	} else {
		w.remove(renewal)
	}
}

// renew sends renewal if it pays, and reports whether the provider read the entry without writing it again.
func (w *Warmer) renew(renewal *Renewal) bool {
	defer func() {
		if value := recover(); value != nil { // nothing above this goroutine would
			w.log.Error("keep-warm failed", zap.Any("panic", value))
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), renewalTimeout)
	defer cancel()
	if !w.isNewestTurn(ctx, renewal) {
		return false
	}
	expectedUnits, ok := w.reserveBudget(renewal)
	if !ok {
		return false
	}
	sentAt := time.Now()
	usage := renewal.Send(ctx)
	w.mu.Lock()
	w.spentDollars += renewal.convertToDollars(cachemark.Units(renewal.Prompt.Profile, usage) - expectedUnits)
	w.mu.Unlock()
	if usage.Read == 0 || usage.Write > 0 {
		return false
	}
	w.tracker.actual.RecordWrite(&renewal.Prompt, len(renewal.Prompt.Points)-1, sentAt, 0)
	renewed := *renewal.Trace
	renewed.Time = sentAt.Round(0)
	if current, _ := w.tracker.traces.GetIfPresent(renewal.Conversation); current == renewal.Trace {
		w.tracker.Observe(renewal.Conversation, &renewed)
	}
	renewal.Trace = &renewed
	return true
}

// isNewestTurn reports whether no other node has served the conversation since. In doubt, it reports false.
func (w *Warmer) isNewestTurn(ctx context.Context, renewal *Renewal) bool {
	if w.tracker.board == nil {
		return true
	}
	notes, err := w.tracker.board.Peek(ctx, renewal.getBoardKey())
	return err == nil && bytes.Equal(notes[0], renewal.note)
}

// reserveBudget reserves the expected cost of renewal, if that is below its expected saving and within the budget.
func (w *Warmer) reserveBudget(renewal *Renewal) (units float64, ok bool) {
	const maxReturnProbability = 0.9
	w.mu.Lock()
	defer w.mu.Unlock()
	// A long response, or a machine's sleep, can outlast the entry. A renewal would then write it again.
	if w.scheduled[renewal.Conversation] != renewal || time.Since(renewal.Trace.Time) >= renewal.getTTL() {
		return 0, false
	}
	returnProbability := min((w.returnCount+1)/(w.pauseCount+2), maxReturnProbability)
	if renewal.spentUnits == 0 {
		w.pauseCount++
	}
	if time.Since(w.periodStart) >= budgetPeriod {
		w.periodStart = time.Now()
		w.spentDollars = 0
	}
	profile, usage := renewal.Prompt.Profile, renewal.Trace.Usage
	units = cachemark.Units(profile, wire.Usage{Read: usage.Read + usage.Write, Input: usage.Input})
	dollars := renewal.convertToDollars(units)
	if renewal.spentUnits+units > returnProbability*renewal.Trace.HitSavings(profile) || w.spentDollars+dollars > renewal.Budget.DollarsPerDay {
		return 0, false
	}
	renewal.spentUnits += units
	w.spentDollars += dollars
	return units, true
}
