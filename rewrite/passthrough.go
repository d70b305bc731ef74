package rewrite

import (
	"cmp"
	"net/http"

	"example.com/ccproxy/internal/wire"
)

// passThrough relays r and its response unread, and returns the status. dialect, which may be nil, gives the
// shape of an error.
func (p *Proxy) passThrough(w http.ResponseWriter, r *http.Request, next Next, dialect wire.Dialect) int {
	writer := &statusWriter{ResponseWriter: w}
	err := next(writer, r)
	if err == nil || writer.status != 0 {
		return cmp.Or(writer.status, http.StatusOK)
	}
	failure := convertUpstreamError(r, err)
	p.state.logFailure(r, failure)
	return sendError(newHTTPSink(w, r), http.Header{}, cmp.Or(dialect, dialects[0]), failure)
}

// A statusWriter notes the status of a response.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	if w.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(data []byte) (int, error) {
	w.status = cmp.Or(w.status, http.StatusOK)
	return w.ResponseWriter.Write(data)
}

// Flush serves handlers that assert http.Flusher.
func (w *statusWriter) Flush() {
	w.status = cmp.Or(w.status, http.StatusOK)
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the next write reports a broken connection
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
