package response

import (
	"net/http"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
)

// A round reads one response from upstream, and gives its events to the router.
type round struct {
	turn   *turn
	plan   *plan.Plan
	router router

	status int
	// body is the whole of a response that is not streamed, or the start of a stream's next frame.
	body          []byte
	receivedBytes int
	// reply is body, if it is a whole response that the dialect could read.
	reply   jsonspan.Span
	outcome wire.Outcome
	// events is reused for each frame.
	events []wire.Event

	isStreamed, isRelayed bool
	// isEnding says that the frames since the last part belong to the round's end.
	isEnding bool
	// hasOutput says that a part has begun, and hasFinalEvent that nothing more is expected.
	hasOutput, hasFinalEvent bool

	// err is why there is no whole response. hasErrorEvent says that the stream reported an error itself.
	err           *Error
	hasErrorEvent bool
	// wasCallRejected says that upstream answered the model's own call with an error.
	wasCallRejected bool

	// notes follow the proxy's results if the round is hidden.
	notes               []wire.Part
	avoidsNativeLoading bool
}

// hasFailed reports whether the round leaves nothing to continue from.
func (r *round) hasFailed() bool {
	return r.err != nil || r.hasErrorEvent || r.isRelayed || r.status != http.StatusOK
}

func (r *round) describeFailure() Action {
	isTransient := r.err != nil && r.err.IsTransient || r.status == http.StatusTooManyRequests || r.status >= http.StatusInternalServerError
	hasReachedClient := r.turn.output.isStream && len(r.router.parts) > 0
	return Action{Kind: RoundFailed, Status: r.status, Data: r.body, Err: r.err, IsTransient: isTransient && !hasReachedClient}
}

// readFrames handles the complete frames in body and data, and keeps the rest in body.
func (r *round) readFrames(data []byte) {
	hasPartialFrame := len(r.body) > 0
	if hasPartialFrame {
		r.body = append(r.body, data...)
		data = r.body
	}
	for len(data) > 0 && r.err == nil {
		length := r.turn.output.stream.FrameLength(data)
		if length == 0 {
			break
		}
		r.readFrame(data[:length])
		data = data[length:]
	}
	if !hasPartialFrame || len(data) < len(r.body) {
		r.body = append(r.body[:0], data...)
	}
}

func (r *round) readFrame(frame []byte) {
	r.events = r.turn.output.stream.Read(r.events[:0], frame)
	r.handleEvents(frame)
}

// handleEvents handles r.events, and relays or withholds frame, which holds them.
func (r *round) handleEvents(frame []byte) {
	t, output := r.turn, &r.turn.output
	if !output.isSplicing && len(r.events) > 0 && r.events[0].Kind == wire.Delta { // a stop reason was not the end
		output.releaseWithheld()
	}
	isRelayable := true
	for i := range r.events {
		event := &r.events[i]
		r.trackProgress(event)
		r.handleEvent(event)
		if event.Kind == wire.Drop {
			isRelayable = r.plan.Bypass != "" || !event.Extra && !r.plan.Defers()
		}
	}
	if output.isSplicing {
		return
	}
	if r.isEnding && !t.isComplete {
		r.outcome = output.stream.Outcome()
		if r.outcome.Stop != wire.Unfinished && !t.needsHiddenRound() {
			t.markComplete()
		}
	}
	if isRelayable {
		output.withheld = append(output.withheld, frame...)
	}
	// The frames of the end wait until it is known that no hidden round follows.
	if !r.isEnding || t.isComplete || r.hasErrorEvent {
		output.releaseWithheld()
	}
}

// trackProgress reports the first output and the final event.
func (r *round) trackProgress(event *wire.Event) {
	output := &r.turn.output
	if event.Kind == wire.Open && !r.hasOutput { // frames before that may precede the processing of the prompt
		r.hasOutput = true
		output.add(Action{Kind: ReleaseSiblings})
	}
	if r.hasFinalEvent && (event.Kind == wire.Open || event.Kind == wire.Delta) {
		r.hasFinalEvent = false
		output.add(Action{Kind: ExpectMore})
	}
	if event.Final && !r.hasFinalEvent {
		r.hasFinalEvent = true
		output.add(Action{Kind: ExpectEnd})
	}
}

func (r *round) handleEvent(event *wire.Event) {
	output := &r.turn.output
	if event.Echoes {
		output.splice()
	}
	switch {
	case r.wasCallRejected:
	case event.Kind == wire.Failure && !r.hasErrorEvent && r.turn.isRejectedCall(event.Frame):
		r.wasCallRejected = true
		r.hasErrorEvent = true
		output.splice()
	case event.Kind == wire.Failure:
		r.hasErrorEvent = true
		output.spliced = append(output.spliced, event.Frame...)
	case event.Kind == wire.Stop:
		r.isEnding = true
	case event.Kind == wire.Pending:
		r.isEnding = r.isEnding || r.plan.Defers()
	case event.Kind == wire.Drop, r.hasErrorEvent:
	default:
		if event.Kind == wire.Open || event.Kind == wire.Delta {
			r.isEnding = false
		}
		r.router.route(event)
	}
}

// end handles the end of upstream's response. err is set if that was abnormal.
func (r *round) end(err *Error) {
	stream := r.turn.output.stream
	if r.isStreamed && !r.isRelayed && r.err == nil {
		if wire.IsCompleteEvent(r.body) {
			r.readFrame(r.body)
			r.body = nil
		}
		r.events = stream.End(r.events[:0])
		r.handleEvents(nil)
	}
	switch {
	case r.err != nil:
	case err != nil && !r.hasFinalEvent: // after that event, it does not matter how the connection ends
		r.err = err
	case r.status == 0:
		r.err = errNoResponse
	case r.isRelayed:
	case r.status >= http.StatusBadRequest:
		r.wasCallRejected = r.turn.isRejectedCall(r.body)
	case r.status == http.StatusOK && !r.turn.output.isStream:
		r.readReply()
	}
	if r.isStreamed {
		r.outcome = stream.Outcome()
	}
	if r.err == nil {
		r.router.flush()
	}
	if r.err == nil && r.status == http.StatusOK && !r.hasErrorEvent && !r.hasOutput {
		r.turn.output.add(Action{Kind: ReleaseSiblings})
	}
}

// readReply handles a response that is not streamed, as the events that its stream would have had.
func (r *round) readReply() {
	body, err := jsonspan.Parse(r.body)
	if err != nil || r.plan.Request.Count {
		return
	}
	parts, outcome, ok := r.plan.Dialect.ReadReply(r.plan.Request, body)
	if !ok {
		return
	}
	r.reply = body
	r.outcome = outcome
	output := &r.turn.output
	if outcome.Echoes || r.plan.Pruning.IsActive() {
		output.splice()
	}
	for i, part := range parts {
		if r.plan.Catalog == nil && !output.isSplicing && part.Kind != wire.CallPart {
			continue // it will be neither recorded nor changed
		}
		r.router.route(&wire.Event{Kind: wire.Open, Index: i, Part: part})
		isCutOff := i == len(parts)-1 && outcome.Stop == wire.Interrupted && r.router.byIndex[i].disposition == held
		if !isCutOff {
			r.router.route(&wire.Event{Kind: wire.Close, Index: i, Part: part})
		}
	}
}
