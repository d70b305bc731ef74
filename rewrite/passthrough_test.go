package rewrite_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/ccproxy/internal/sim"
)

// An error after an implicit status 200 must not be appended to the response.
func TestPassThroughSeesAnImplicitStatus(t *testing.T) {
	for name, test := range map[string]struct {
		respond   func(http.ResponseWriter)
		body      string
		isFlushed bool
	}{
		"write":              {func(w http.ResponseWriter) { _, _ = io.WriteString(w, "partial") }, "partial", false},
		"Flusher":            {func(w http.ResponseWriter) { w.(http.Flusher).Flush() }, "", true},
		"ResponseController": {func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }, "", true},
	} {
		for _, path := range []string{"/v1/embeddings", "/v1/messages"} {
			t.Run(name+path, func(t *testing.T) {
				r := newRig(t, sim.Messages, false)
				recorder := httptest.NewRecorder()
				request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader("not JSON"))
				entry := r.proxy.Serve(recorder, request, func(w http.ResponseWriter, _ *http.Request) error {
					test.respond(w)
					return io.ErrUnexpectedEOF
				})
				assertEqual(t, "the status", recorder.Code, http.StatusOK)
				assertEqual(t, "the body", recorder.Body.String(), test.body)
				assertEqual(t, "Flushed", recorder.Flushed, test.isFlushed)
				if path == "/v1/messages" {
					assertEqual(t, "Entry.Status", entry.Status, http.StatusOK)
				}
			})
		}
	}
}
