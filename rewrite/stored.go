package rewrite

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
	"example.com/ccproxy/rewrite/internal/response"
)

// A storedRequest reads or deletes a response that the provider stores. For the client, one id stands for a
// whole turn. The provider has one response for each round.
type storedRequest struct {
	http    *http.Request
	dialect wire.ResponseStore
	// collection is the path without its last segment, which is id.
	collection, id string
}

// parseStoredRequest returns nil if r is no such request.
func parseStoredRequest(r *http.Request) *storedRequest {
	if r.Method != http.MethodGet && r.Method != http.MethodDelete {
		return nil
	}
	collection, id, _ := strings.CutLast(r.URL.Path, "/")
	dialect, ok := findDialect(collection).(wire.ResponseStore)
	if !ok || hasSigV4Signature(r) {
		return nil
	}
	return &storedRequest{http: r, dialect: dialect, collection: collection, id: id}
}

func (p *Proxy) serveStored(w http.ResponseWriter, s *storedRequest, next Next) {
	r := s.http
	snapshot := p.state.journal.LoadResponse(r.Context(), s.id, time.Now())
	client := newHTTPSink(w, r)
	var result *bufferedResponse
	var err error
	switch {
	case snapshot.ReadFailed && snapshot.IsIncomplete && p.getBypassReason(r) == "":
		err = errJournalUnreadable
	case snapshot.Continued == nil || !snapshot.ToolSet.Defers():
		p.passThrough(w, r, next, s.dialect)
		return
	case r.Method == http.MethodDelete:
		result, err = s.deleteRounds(next, snapshot.Continued.Chain)
	case r.URL.Query().Get("stream") == "true":
		p.passThrough(w, s.cloneFor(snapshot.Continued.Chain.Last), next, s.dialect)
		return
	default:
		result, err = s.getTurn(next, snapshot)
	}
	if err != nil {
		failure := convertUpstreamError(r, err)
		p.state.logFailure(r, failure)
		sendError(client, http.Header{}, s.dialect, failure)
		return
	}
	result.sendTo(client)
}

// cloneFor returns the client's request for the response with id.
func (s *storedRequest) cloneFor(id string) *http.Request {
	request := s.http.Clone(s.http.Context())
	request.URL.Path = s.collection + "/" + id
	request.URL.RawPath = ""
	return request
}

// deleteRounds deletes the turn's other responses first, so that a client which gets an error can try its id again.
func (s *storedRequest) deleteRounds(from upstream, chain *record.Chain) (*bufferedResponse, error) {
	for _, id := range append(slices.Clip(chain.Hidden), chain.Last) {
		if id == s.id {
			continue
		}
		result, err := fetchResponse(from, s.cloneFor(id))
		if err != nil || result.status >= http.StatusBadRequest && result.status != http.StatusNotFound {
			return result, err
		}
	}
	return fetchResponse(from, s.cloneFor(s.id))
}

// getTurn returns the response of the turn's last round, as the client received the turn.
func (s *storedRequest) getTurn(from upstream, snapshot *record.Snapshot) (*bufferedResponse, error) {
	result, err := fetchResponse(from, s.cloneFor(snapshot.Continued.Chain.Last))
	if err == nil && result.status == http.StatusOK {
		result.body = response.RenderStored(s.dialect, result.body, s.id, snapshot)
	}
	return result, err
}
