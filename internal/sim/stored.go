package sim

import (
	"net/http"
	"strings"
)

// parseStoredRequest returns the id of the stored response that r reads or deletes.
func parseStoredRequest(r *http.Request) (id string, ok bool) {
	collection, id, _ := strings.CutLast(r.URL.Path, "/")
	return id, strings.HasSuffix(collection, "/responses") && (r.Method == http.MethodGet || r.Method == http.MethodDelete)
}

// serveStored answers a GET or DELETE request for the stored response id. It is neither logged nor billed.
func (x *exchange) serveStored(w http.ResponseWriter, r *http.Request, id string) {
	x.API = Responses
	x.credential = credentialOf(r)
	stored := x.provider.chain(x.chainKey(id))
	switch {
	case stored == nil:
		x.writeFailure(w, &refusal{status: http.StatusNotFound, message: "Response with id '" + id + "' not found."}, "")
	case r.Method == http.MethodGet:
		writeJSON(w, http.StatusOK, stored.response)
	default:
		x.provider.mu.Lock()
		x.provider.chains.remove(x.chainKey(id))
		x.provider.mu.Unlock()
		writeJSON(w, http.StatusOK, obj("id", id, "object", "response.deleted", "deleted", true))
	}
}

// CountStoredResponses returns how many responses are stored, for all credentials together.
func (p *Provider) CountStoredResponses() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.chains.links)
}

// findStoredItem returns the output item with id from the caller's stored responses.
func (x *exchange) findStoredItem(id string) (block, bool) {
	x.provider.mu.Lock()
	defer x.provider.mu.Unlock()
	for key, stored := range x.provider.chains.links {
		for _, b := range stored.blocks {
			if b.item == id && strings.HasPrefix(key, x.chainKey("")) {
				return b, true
			}
		}
	}
	return block{}, false
}
