package rewrite

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"example.com/ccproxy/rewrite/internal/buffer"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/promptcache"
	"example.com/ccproxy/rewrite/internal/response"
)

const (
	// unreservedBytes is how much of a response may be buffered outside the budget.
	unreservedBytes = 64 << 10
	// endTimeout is how long upstream may take to end its response after the final event. A connection that
	// ends in time can be used again.
	endTimeout = 200 * time.Millisecond
)

// A roundDriver gives one upstream response to the response machine as events, and runs its actions.
type roundDriver struct {
	exchange *exchange
	outbound *plan.Outbound
	// write is nil for a request that only counts tokens.
	write *promptcache.Write
	// header is upstream's.
	header http.Header
	// result is the last of the actions NextRound, ReplaceRound, RoundFailed and Finish.
	result response.Action

	// cancel aborts the upstream request, and endTimer calls it after endTimeout.
	cancel   context.CancelFunc
	endTimer *time.Timer
	// err, once set, tells upstream to stop sending.
	err           error
	reservedBytes int
}

// run sends request, and returns when the machine has decided what follows the round.
func (r *roundDriver) run(request *http.Request) {
	ctx, cancel := context.WithCancel(request.Context())
	r.cancel = cancel
	defer cancel()
	r.step(response.Event{Kind: response.RoundStarted, Plan: r.outbound.Plan})
	err := ctx.Err() // the client may have left during a wait
	if err == nil {
		err = r.exchange.upstream.roundTrip(request.WithContext(ctx), r)
	}
	r.stopEndTimer()
	if r.err != nil {
		err = r.err
	}
	r.step(response.Event{Kind: response.RoundEnded, Err: convertUpstreamError(r.exchange.request.http, err)})
}

func (r *roundDriver) stopEndTimer() {
	if r.endTimer != nil {
		r.endTimer.Stop()
	}
}

func (r *roundDriver) receiveHeader(status int, header http.Header) {
	r.header = header
	r.step(response.Event{Kind: response.HeaderReceived, Status: status, ContentType: header.Get("Content-Type"), IsEncoded: buffer.GetEncoding(header) != ""})
	if status == http.StatusOK {
		r.exchange.rememberRecoveries()
	}
}

func (r *roundDriver) receiveData(data []byte) error {
	if r.err == nil {
		r.step(response.Event{Kind: response.DataReceived, Data: data})
	}
	if r.err == nil {
		r.reserveBufferedBytes()
	}
	return r.err
}

func (r *roundDriver) flush() { r.exchange.client.flush() }

// reserveBufferedBytes keeps what the machine buffers within the budget.
func (r *roundDriver) reserveBufferedBytes() {
	request := r.exchange.request
	bufferedBytes := r.exchange.machine.CountBufferedBytes()
	if bufferedBytes <= unreservedBytes+r.reservedBytes {
		return
	}
	r.reservedBytes += bufferedBytes
	if request.reservation.ReserveBytes(request.http.Context(), bufferedBytes) != nil {
		r.step(response.Event{Kind: response.BufferExhausted, Err: convertBodyError(buffer.ErrBusy)})
	}
}

// step gives event to the machine, and runs the resulting actions in order.
func (r *roundDriver) step(event response.Event) {
	client := r.exchange.client
	client.pauseKeepAlive()
	defer client.resumeKeepAlive()
	for _, action := range r.exchange.machine.Step(event) {
		r.runAction(action)
	}
}

func (r *roundDriver) runAction(action response.Action) {
	e := r.exchange
	switch action.Kind {
	case response.StartStream:
		r.header.Del("Content-Length")
		r.startResponse(action.Status)
	case response.StartRelay:
		r.startResponse(action.Status)
	case response.Emit:
		if err := e.client.write(action.Data); err != nil && r.err == nil {
			r.err = err
		}
	case response.Respond:
		r.header.Set("Content-Length", strconv.Itoa(len(action.Data)))
		r.startResponse(action.Status)
		_ = e.client.write(action.Data) // nothing can be done for a client that has left
	case response.RespondError:
		e.respondError(action.Err)
	case response.Abort:
		e.client.abort()
	case response.StartKeepAlive:
		e.client.startKeepAlive()
	case response.Commit:
		if e.request.http.Context().Err() == nil {
			e.planner.writer.Commit(action.Commit)
		}
	case response.ReleaseSiblings:
		r.releaseSiblings()
	case response.DiscloseRoundLimit:
		e.disclose(recoveryRoundLimit)
	case response.ExpectEnd:
		r.endTimer = time.AfterFunc(endTimeout, r.cancel)
	case response.ExpectMore:
		r.stopEndTimer()
	case response.CancelRound:
		r.err = action.Err
	case response.NextRound, response.ReplaceRound, response.RoundFailed, response.Finish:
		r.result = action
	}
}

func (r *roundDriver) startResponse(status int) {
	r.exchange.describeTo(r.header)
	r.exchange.entry.Status = status
	r.exchange.client.start(status, r.header)
}

func (r *roundDriver) releaseSiblings() {
	if r.write != nil {
		r.write.Release(true)
		r.exchange.last.Latency = r.write.Latency
	}
}
