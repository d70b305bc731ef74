package response

import (
	"net/http"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
)

// output collects the actions of one Step, and the bytes for the client.
//
// While nothing is hidden, held or changed, the client gets upstream's own frames. Each frame is then both in
// withheld, as upstream sent it, and in spliced, as the Stream wrote it. From the first change on, the response
// is spliced: the client gets only what the Stream writes.
type output struct {
	actions []Action
	// isStream says that the client is to get a stream, and stream is nil until a round has begun one.
	isStream bool
	stream   wire.Stream
	// isStarted says that the client has the header.
	isStarted  bool
	isSplicing bool
	// ready is the bytes for the next Emit.
	ready, withheld, spliced []byte
}

// reset starts a Step.
func (o *output) reset() { o.actions = o.actions[:0] }

func (o *output) add(action Action) { o.actions = append(o.actions, action) }

func (o *output) start(kind ActionKind, status int) {
	o.isStarted = true
	o.add(Action{Kind: kind, Status: status})
}

// beginStream starts a streamed round.
func (o *output) beginStream(roundPlan *plan.Plan) {
	if o.stream == nil {
		o.stream = roundPlan.Dialect.Stream(roundPlan.Request)
		o.start(StartStream, http.StatusOK)
	}
	o.stream.Begin()
}

// splice ends the relaying of upstream's own frames.
func (o *output) splice() {
	if o.isSplicing {
		return
	}
	o.isSplicing = true
	o.withheld = nil
	if o.isStream {
		o.add(Action{Kind: StartKeepAlive})
	}
}

// write appends the Stream's frames for event. call, unless nil, replaces the model's call.
func (o *output) write(event *wire.Event, call *wire.Call) {
	o.spliced = o.stream.Write(o.spliced, event, call)
}

// releaseWithheld relays the withheld frames, and discards what the Stream wrote for them.
func (o *output) releaseWithheld() {
	o.ready = append(o.ready, o.withheld...)
	o.withheld = o.withheld[:0]
	o.spliced = o.spliced[:0]
}

// takeReady returns the bytes for the client. They are valid until more are added.
func (o *output) takeReady() []byte {
	if o.isSplicing {
		o.ready = append(o.ready, o.spliced...)
		o.spliced = o.spliced[:0]
	}
	data := o.ready
	o.ready = o.ready[:0]
	return data
}
