package response

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
)

// MaxRounds is the most responses that one turn takes from upstream.
const MaxRounds = record.MaxRounds

const (
	// maxHeldBytes bounds one event of a stream, and all that waits behind a held call.
	maxHeldBytes = 32 << 20
	// maxReplyBytes bounds a response that is not streamed.
	maxReplyBytes = 128 << 20
	// maxStreamBytes bounds one streamed round, whose text is kept until it ends.
	maxStreamBytes = 512 << 20
)

// A State is where a Machine is in its turn. docs/architecture.md draws the transitions.
type State uint8

// The states.
const (
	// Idle awaits the start of a round.
	Idle State = iota
	// AwaitingHeader has sent a request.
	AwaitingHeader
	// Sniffing awaits the first byte of a response that claims to be JSON, although a stream was requested.
	Sniffing
	// Streaming reads the response frame by frame.
	Streaming
	// Buffering collects a whole reply, or an error body.
	Buffering
	// Relaying copies a response that it cannot read.
	Relaying
	// Cancelled discards the rest of a response.
	Cancelled
	// Failed awaits the decision whether to try the round again.
	Failed
	// Finished has completed the client's response.
	Finished
)

// A Machine produces the response to one client request. It is not safe for concurrent use.
type Machine struct {
	turn  *turn
	state State
}

// NewMachine returns an Idle Machine. The cancellation of ctx stops long argument checks. mintID returns a new
// random call id that record.IsMintedID accepts.
func NewMachine(ctx context.Context, mintID func() string) *Machine {
	return &Machine{turn: &turn{ctx: ctx, mintID: mintID}}
}

// GetState returns the current state.
func (m *Machine) GetState() State { return m.state }

// Step handles event. The actions are valid until the next call. It panics on an event that the state does not allow.
func (m *Machine) Step(event Event) []Action {
	m.turn.output.reset()
	isInRound := m.state >= AwaitingHeader && m.state <= Cancelled
	switch {
	case event.Kind == RoundStarted && (m.state == Idle || m.state == Failed):
		m.startRound(event.Plan)
	case event.Kind == HeaderReceived && m.state == AwaitingHeader:
		m.receiveHeader(event)
	case event.Kind == DataReceived && isInRound && m.state != AwaitingHeader:
		m.receiveData(event.Data)
	case event.Kind == BufferExhausted && isInRound:
		m.stopBuffering(event.Err)
		m.turn.flush()
	case event.Kind == RoundEnded && isInRound:
		m.endRound(event.Err)
	case event.Kind == LoadingRefused && m.state == Failed:
		m.turn.replaceHiddenRound()
	case event.Kind == RetriesExhausted && m.state == Failed:
		m.finish()
	default:
		panic(fmt.Sprintf("response: event %d is not allowed in state %d", event.Kind, m.state))
	}
	return m.turn.output.actions
}

func (m *Machine) startRound(roundPlan *plan.Plan) {
	if m.state == Failed {
		m.turn.discardRound()
	}
	m.turn.startRound(roundPlan)
	m.state = AwaitingHeader
}

func (m *Machine) receiveHeader(event Event) {
	t := m.turn
	t.round.status = event.Status
	switch {
	case event.IsEncoded && len(t.plan.HiddenRounds) > 0:
		m.cancelRound(errUnreadable)
	case event.IsEncoded:
		m.startRelaying()
	case event.Status != http.StatusOK || !t.output.isStream:
		m.state = Buffering
	case t.plan.Defers() && strings.HasPrefix(event.ContentType, "application/json"):
		m.state = Sniffing
	default:
		m.startStreaming()
	}
}

func (m *Machine) startStreaming() {
	m.state = Streaming
	m.turn.round.isStreamed = true
	m.turn.output.beginStream(m.turn.plan)
	if m.turn.plan.Pruning.IsActive() { // the usage must be corrected
		m.turn.output.splice()
	}
}

// startRelaying passes the rest of the response on unread, after what is buffered of it.
func (m *Machine) startRelaying() {
	round, output := m.turn.round, &m.turn.output
	m.state = Relaying
	round.isRelayed = true
	if !output.isStarted {
		output.start(StartRelay, round.status)
	}
	output.releaseWithheld()
	output.ready = append(output.ready, round.body...)
	round.body = nil
}

func (m *Machine) cancelRound(err *Error) {
	m.state = Cancelled
	m.turn.round.err = err
	m.turn.output.add(Action{Kind: CancelRound, Err: err})
}

// sniff tells a stream from the whole reply that some servers give instead. If the first round is whole, so is the turn.
func (m *Machine) sniff(data []byte) {
	data = bytes.TrimSpace(data)
	switch {
	case len(data) == 0:
	case data[0] != '{':
		m.startStreaming()
	default:
		m.state = Buffering
		m.turn.output.isStream = m.turn.output.stream != nil
	}
}

func (m *Machine) receiveData(data []byte) {
	round := m.turn.round
	round.receivedBytes += len(data)
	if m.state == Sniffing {
		m.sniff(data)
	}
	maxBufferedBytes := maxReplyBytes
	switch m.state {
	case Relaying:
		m.turn.output.ready = append(m.turn.output.ready, data...)
	case Buffering:
		round.body = append(round.body, data...)
	case Streaming:
		maxBufferedBytes = maxHeldBytes
		round.readFrames(data)
	}
	switch {
	case m.state != Streaming && m.state != Buffering:
	case round.err != nil:
		m.cancelRound(round.err)
	case m.CountBufferedBytes() > maxBufferedBytes || round.receivedBytes > maxStreamBytes:
		m.stopBuffering(errOversized)
	}
	m.turn.flush()
}

// CountBufferedBytes returns how much of the current round is held in memory.
func (m *Machine) CountBufferedBytes() int {
	round := m.turn.round
	return len(round.body) + round.router.queuedBytes + len(m.turn.output.withheld)
}

// stopBuffering relays the response unread if it can have nothing to hide, and otherwise cancels it with err.
func (m *Machine) stopBuffering(err *Error) {
	if m.turn.plan.Defers() {
		m.cancelRound(err)
	} else {
		m.startRelaying()
	}
}

func (m *Machine) endRound(err *Error) {
	t := m.turn
	round := t.round
	round.end(err)
	switch {
	case t.needsHiddenRound():
		t.hideRound()
		m.state = Idle
	case round.hasFailed() && !round.isRelayed && !round.hasErrorEvent:
		t.output.add(round.describeFailure())
		m.state = Failed
	default:
		m.finish()
	}
}

func (m *Machine) finish() {
	m.turn.finish()
	m.turn.output.add(Action{Kind: Finish})
	m.state = Finished
}

// GetKeepAlive returns a frame that keeps the client waiting, or nil. It must not be called between a Step
// and the end of its actions, since the frame may take the next sequence number.
func (m *Machine) GetKeepAlive() []byte {
	if m.turn.output.stream == nil || m.state == Finished {
		return nil
	}
	return m.turn.output.stream.KeepAlive(nil)
}

// A Result is what the turn has produced so far, for accounting.
type Result struct {
	// Rounds has the outcome of each round in order, and Discarded that of each attempt that was replaced.
	Rounds, Discarded []wire.Outcome
	// ClientParts lists the parts that the client received, and FirstCallKey is the key of the first call among them.
	ClientParts  []wire.Part
	FirstCallKey wire.Key
	// Activations lists the loads of deferred tools.
	Activations []Activation
	// DeferredCalls lists the IDs of the deferred tools that the client received calls to.
	DeferredCalls []string
	// EmptySearches lists the queries that matched no tool.
	EmptySearches []string
	// IsComplete says that the last round was received to its end.
	IsComplete bool
	// Err is why the last round has no whole response, or nil.
	Err *Error
}

// An Activation is the load of one tool. Trigger is as in ledger.Activation.
type Activation struct{ Tool, Trigger string }

// GetResult returns the result so far.
func (m *Machine) GetResult() Result { return m.turn.getResult() }
