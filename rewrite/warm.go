package rewrite

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/accounting"
	"example.com/ccproxy/rewrite/internal/promptcache"
)

// A warmUp is the request that renews a conversation's cache entries and generates nothing. It outlives its
// exchange, so it has its own copy of the body.
type warmUp struct {
	state    *State
	upstream upstream
	dialect  wire.Dialect
	profile  *models.Profile
	request  *http.Request
	body     []byte
	// entry has the fields that all of its ledger entries share.
	entry ledger.Entry
}

// buildRenewal returns the renewal of the turn's last request, which trace describes.
func (e *exchange) buildRenewal(trace *cachemark.Trace) *promptcache.Renewal {
	last := e.last.Outbound
	view := *last.View
	view.Warm = true
	request := e.request.render(last.Request, &view)
	body := make([]byte, request.ContentLength)
	_, _ = io.ReadFull(request.Body, body) // it reads memory that is still reserved
	request.Body = nil
	request.GetBody = nil
	warm := &warmUp{
		state:    e.proxy.state,
		upstream: e.upstream,
		dialect:  e.request.dialect,
		profile:  last.Request.Profile,
		request:  request.WithContext(context.Background()),
		body:     body,
		entry:    ledger.Entry{Conversation: e.entry.Conversation, Provider: e.entry.Provider, API: e.entry.API, Model: e.entry.Model, WarmUp: true},
	}
	return &promptcache.Renewal{Conversation: e.entry.Conversation, Budget: e.proxy.warmBudget, Trace: trace, Prompt: last.Prompt, Send: warm.send, ByteCount: len(body)}
}

// send sends the request, reports its entry, and returns its usage.
func (w *warmUp) send(ctx context.Context) wire.Usage {
	request := w.request.Clone(ctx)
	request.Body = io.NopCloser(bytes.NewReader(w.body))
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(w.body)), nil }
	removeSingleUseHeaders(request.Header)
	entry := w.entry
	entry.Time = time.Now()
	result, err := fetchResponse(w.upstream, request)
	entry.Duration = time.Since(entry.Time)
	entry.Status = result.status
	if err != nil {
		entry.Status = http.StatusBadGateway
	}
	body, err := jsonspan.Parse(result.body)
	if err == nil && entry.Status == http.StatusOK {
		_, outcome, _ := w.dialect.ReadReply(&wire.Request{Path: request.URL.Path, Profile: w.profile}, body)
		accounting.CompleteWarmUp(&entry, w.profile, outcome.Usage)
	}
	w.state.report(&entry)
	return entry.Usage
}
