package rewrite

import (
	"errors"
	"net/http"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/buffer"
	"example.com/ccproxy/rewrite/internal/response"
)

var (
	// errClientLeft has the status that Caddy logs for such a request.
	errClientLeft        = &response.Error{Status: 499, Message: "the client closed the request"}
	errJournalUnreadable = &response.Error{Status: http.StatusServiceUnavailable, Message: "ccproxy cannot read its journal, which this conversation needs; try again"}
	// On this status, Codex falls back to HTTP at once.
	errWebSocket = &response.Error{Status: http.StatusUpgradeRequired, Message: "ccproxy does not carry WebSocket connections; use HTTP"}
)

// convertUpstreamError returns what the client of r is told about err, a failure to get a response, or nil for nil.
func convertUpstreamError(r *http.Request, err error) *response.Error {
	if err == nil {
		return nil
	}
	if r.Context().Err() != nil {
		return errClientLeft
	}
	if own, ok := errors.AsType[*response.Error](err); ok {
		return own
	}
	converted := response.NewUpstreamError(redactCredentials(r, err.Error()))
	var withStatus interface{ Status() int }
	if errors.As(err, &withStatus) && withStatus.Status() >= http.StatusBadRequest {
		converted.Status = withStatus.Status()
	}
	return converted
}

// convertBodyError returns the response to a request whose body could not be read or reserved.
func convertBodyError(err error) *response.Error {
	_, exceedsServerLimit := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, buffer.ErrBusy):
		return &response.Error{Status: http.StatusServiceUnavailable, Message: err.Error()}
	case buffer.IsLimitError(err):
		return &response.Error{Status: http.StatusRequestEntityTooLarge, Message: err.Error()}
	case exceedsServerLimit:
		return &response.Error{Status: http.StatusRequestEntityTooLarge, Message: "the request body is larger than this server's limit"}
	}
	return &response.Error{Status: http.StatusBadRequest, Message: "ccproxy could not read the request body: " + err.Error()}
}

// sendError sends err in the shape of dialect, with header, and returns its status.
func sendError(client clientSink, header http.Header, dialect wire.Dialect, err *response.Error) int {
	if err.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	body := dialect.Error(header, err.Status, err.Message)
	client.start(err.Status, header)
	_ = client.write(body) // a client that has left needs no answer
	return err.Status
}
