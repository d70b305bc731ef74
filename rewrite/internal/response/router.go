package response

import (
	"bytes"
	"slices"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// A disposition is what becomes of a part of a response.
type disposition uint8

const (
	unclassified disposition = iota
	// held parts, and all after them, wait until they can be resolved.
	held
	// forwarded parts go to the client.
	forwarded
	// answered calls are the proxy's to answer. The client never sees them.
	answered
	// unsent text belongs to a hidden round, and is not part of the answer.
	unsent
	// dropped parts are neither sent nor recorded.
	dropped
)

// A partState is one part of a round.
type partState struct {
	// part has its content once isClosed.
	part        wire.Part
	isClosed    bool
	disposition disposition
	// isDelivered says that the client has the whole part.
	isDelivered bool

	// isBridged says that the model called the bridge, and argsPrefix is the start of its arguments.
	isBridged  bool
	argsPrefix []byte
	// tool is the tool that the client is to run, if the request declares it.
	tool *wire.Tool
	// rewritten is the call that the client gets instead of part, or nil.
	rewritten *wire.Call
	// hasFinalArgs says that rewritten.Args were settled before the call was opened.
	hasFinalArgs bool
	// unwrapper extracts the arguments of a bridged call that streams.
	unwrapper *unwrapper

	// answer is the text of the proxy's result, and isRefused says that it is an error.
	answer    string
	isRefused bool
	// recalledID is the call id of the pruned result that a search asks for.
	recalledID string
	// loads lists the tools whose schemas the call puts in view, and trigger is why.
	loads   []wire.Tool
	trigger string
	// stored caches the part's form in the record.
	stored *record.Part
}

// A router sends each event of a round to the client, withholds it, or queues it behind a held part.
type router struct {
	resolver resolver
	parts    []*partState
	byIndex  map[int]*partState
	// queue holds the events from the first held part on, and queuedBytes is their size.
	queue       []queuedEvent
	queuedBytes int
	// clientParts lists the parts that the client has received whole, as it received them.
	clientParts []wire.Part
}

type queuedEvent struct {
	event wire.Event
	// part is nil for an event that belongs to no part.
	part *partState
}

// hasCall reports whether the round has a call with the given disposition.
func (r *router) hasCall(expected disposition) bool {
	return slices.ContainsFunc(r.parts, func(p *partState) bool { return p.part.Kind == wire.CallPart && p.disposition == expected })
}

// route handles a Pass, Open, Delta or Close event.
func (r *router) route(event *wire.Event) {
	var p *partState
	if event.Kind != wire.Pass {
		p = r.updatePart(event)
		if p == nil {
			return
		}
	}
	if len(r.queue) == 0 && r.tryResolve(p) {
		r.emit(event, p)
		return
	}
	r.resolver.turn.output.splice()
	if p == nil || p.disposition != answered {
		r.enqueue(*event, p)
	}
	r.drain()
}

// updatePart applies event to its part, and returns that, or nil if it was never opened.
func (r *router) updatePart(event *wire.Event) *partState {
	if event.Kind == wire.Open {
		opened := &partState{part: event.Part}
		opened.part.Raw = nil // the frame's bytes are not retained
		opened.part.Body = nil
		if r.byIndex == nil {
			r.byIndex = map[int]*partState{}
		}
		r.byIndex[event.Index] = opened
		r.parts = append(r.parts, opened)
	}
	p := r.byIndex[event.Index]
	switch {
	case p == nil:
	case event.Kind == wire.Close:
		p.part = event.Part
		p.isClosed = true
	case p.disposition <= held && len(p.argsPrefix) < maxEnvelopePrefix:
		p.argsPrefix = append(p.argsPrefix, event.Args...)
	}
	return p
}

func (r *router) enqueue(event wire.Event, p *partState) {
	const eventOverhead = 256
	event.Frame = bytes.Clone(event.Frame)
	event.Args = bytes.Clone(event.Args)
	if event.Kind == wire.Open {
		event.Part = event.Part.Clone()
	}
	r.queue = append(r.queue, queuedEvent{event, p})
	r.queuedBytes += len(event.Frame) + len(event.Args) + eventOverhead
}

// drain emits the events that no longer wait for a held part.
func (r *router) drain() {
	for len(r.queue) > 0 && r.tryResolve(r.queue[0].part) {
		r.emit(&r.queue[0].event, r.queue[0].part)
		r.queue = r.queue[1:]
	}
	if len(r.queue) == 0 {
		r.queuedBytes = 0
	}
}

// tryResolve settles the disposition of p if that is possible yet, and reports whether it is settled.
func (r *router) tryResolve(p *partState) bool {
	if p == nil {
		return true
	}
	if p.disposition == unclassified {
		r.classifyPart(p)
	}
	switch {
	case p.disposition != held, p.part.Kind != wire.CallPart:
	case p.isClosed:
		r.resolver.resolveToolCall(p)
	case p.isBridged:
		r.resolver.tryStreamBridgedCall(p)
	}
	return p.disposition != held
}

// classifyPart decides what can be decided about a part from its start.
func (r *router) classifyPart(p *partState) {
	roundPlan := r.resolver.plan
	p.disposition = forwarded
	switch {
	case !roundPlan.Defers():
	case p.part.Kind == wire.CallPart && !p.part.Foreign:
		r.resolver.classifyCall(p)
	// Only the last round's text may be part of a structured answer, so it waits until the round has ended.
	case p.part.Kind == wire.TextPart && (roundPlan.Request.HasOutputFormat || roundPlan.HasPrefill()) && !r.hasCall(forwarded):
		p.disposition = held
	}
}

// flush ends the round. It drops the held calls that are incomplete, and emits what waited behind them.
func (r *router) flush() {
	r.resolveHeldText()
	for len(r.queue) > 0 {
		if p := r.queue[0].part; !r.tryResolve(p) {
			p.disposition = dropped
		}
		r.drain()
	}
}

func (r *router) resolveHeldText() {
	isHeldText := func(p *partState) bool { return p.disposition == held && p.part.Kind == wire.TextPart }
	if !slices.ContainsFunc(r.parts, isHeldText) {
		return
	}
	for _, p := range r.parts {
		r.tryResolve(p)
	}
	isHidden := r.resolver.turn.needsHiddenRound()
	for _, p := range r.parts {
		switch {
		case !isHeldText(p):
		case !isHidden:
			p.disposition = forwarded
		case r.resolver.plan.HasPrefill() || !p.isClosed: // the next round continues the prefill anew
			p.disposition = dropped
		default:
			p.disposition = unsent
		}
	}
}

// emit gives the client event, if its part p is forwarded or nil.
func (r *router) emit(event *wire.Event, p *partState) {
	output := &r.resolver.turn.output
	switch {
	case p != nil && p.disposition != forwarded:
		output.splice()
		return
	case !output.isStream:
	case p == nil || p.rewritten == nil:
		output.write(event, nil)
	default:
		output.splice()
		r.emitRewritten(event, p)
	}
	if event.Kind == wire.Close && p.disposition == forwarded {
		r.markDelivered(p)
	}
}

// emitRewritten writes an event of a streamed call that the client gets in another form.
func (r *router) emitRewritten(event *wire.Event, p *partState) {
	t := r.resolver.turn
	args := event.Args
	switch {
	case event.Kind == wire.Open:
		p.hasFinalArgs = p.rewritten.Args != nil
		if p.hasFinalArgs {
			args = p.rewritten.Args
		}
		t.output.write(event, p.rewritten)
	case p.hasFinalArgs:
		args = nil
	case event.Kind == wire.Close && len(p.rewritten.Args) == 0 && p.unwrapper == nil:
		args = p.part.Call().Args // no delta had them
	}
	if p.unwrapper != nil {
		args = p.unwrapper.extract(args)
	}
	if p.unwrapper != nil && event.Kind == wire.Close {
		var ok bool
		args, ok = p.unwrapper.finish(p.rewritten.Args)
		if !ok {
			p.disposition = dropped
			t.round.err = errBadEnvelope
			return
		}
	}
	if len(args) > 0 {
		if !p.hasFinalArgs {
			p.rewritten.Args = append(p.rewritten.Args, args...)
		}
		t.output.write(&wire.Event{Kind: wire.Delta, Index: event.Index, Args: args}, p.rewritten)
	}
	if event.Kind == wire.Close {
		t.output.write(event, p.rewritten)
	}
}

// markDelivered notes that the client gets the whole of p, and may echo it.
func (r *router) markDelivered(p *partState) {
	t := r.resolver.turn
	p.isDelivered = true
	received := p.part
	switch {
	case p.rewritten == nil:
	case t.output.isStream:
		received.ID = p.rewritten.ID
	default:
		if p.rewritten.Args == nil {
			p.rewritten.Args = p.part.Call().Args
		}
		received = t.plan.Dialect.RewriteCall(received, *p.rewritten)
		t.output.splice()
	}
	r.clientParts = append(r.clientParts, received)
	t.recorder.addKeys(received, t.plan)
}
