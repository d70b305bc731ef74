// Package mcpfront adds a search tool to a streamable-HTTP MCP server. It keeps nothing between
// requests: each search asks the server for its tools as the caller, and ranks what comes back.
package mcpfront

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
)

// toolNames is what the search tool is called: the first of these that the server does not list.
var toolNames = []string{"search_tool_bm25", "ccproxy_search_tool_bm25"}

const (
	// maxRequest is the largest request that is read. A larger one streams through.
	maxRequest = 1 << 20
	// maxListing bounds one reply that is edited, and all the pages of one search together.
	maxListing = 32 << 20
	// maxPages bounds the requests of one search.
	maxPages = 2000
)

// Next sends a request to the MCP server.
type Next = func(http.ResponseWriter, *http.Request) error

// A Front stands before one MCP server. It is safe for concurrent use.
type Front struct{ limit int }

// New returns a Front whose searches describe limit tools at most.
func New(limit int) *Front { return &Front{limit: limit} }

// A request is a JSON-RPC request of the client's.
type request struct {
	http       *http.Request
	body       []byte
	id, params jsonspan.Span
	next       Next
}

// Serve adds the search tool to tools/list and answers calls to it. Everything else goes to next
// untouched. A search calls next once for each page of tools, each time with a request of its own.
func (f *Front) Serve(w http.ResponseWriter, r *http.Request, next Next) error {
	if r.Method != http.MethodPost || r.Body == nil || r.ContentLength > maxRequest {
		return next(w, r)
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequest+1))
	if err != nil {
		http.Error(w, "ccproxy could not read the request: "+err.Error(), http.StatusBadRequest)
		return nil
	}
	if len(body) > maxRequest {
		whole := *r
		whole.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(body), r.Body), r.Body}
		return next(w, &whole)
	}

	message, _ := jsonspan.Parse(body) // what is not JSON has no members
	req := &request{http: r, body: body, id: message.Get("id"), params: message.Get("params"), next: next}
	switch method := message.Get("method").String(); {
	case !req.id.Exists():
	case method == "tools/list":
		return list(w, req)
	case method == "tools/call" && slices.Contains(toolNames, req.params.Get("name").String()):
		return f.search(w, req)
	}
	return next(w, req.with(body))
}

// with returns a copy of the client's HTTP request that carries a body.
func (req *request) with(body []byte) *http.Request {
	r := req.http.Clone(req.http.Context())
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
	r.ContentLength, r.TransferEncoding = int64(len(body)), nil
	r.Header.Del("Content-Length")
	return r
}

// isResponse reports whether a message is a response. The reply to a POST holds only its own.
func isResponse(message jsonspan.Span) bool {
	return message.Get("result").Exists() || message.Get("error").Exists()
}
