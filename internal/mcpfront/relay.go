package mcpfront

import (
	"bytes"
	"mime"
	"net/http"
	"strconv"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// relay sends a request on and its reply back, showing edit each JSON-RPC message of the reply.
// The message is only valid during that call, and edit returns nil to leave it as it is.
func relay(w http.ResponseWriter, r *http.Request, next Next, edit func(jsonspan.Span) []byte) error {
	r.Header.Del("Accept-Encoding")
	t := &tap{out: w, edit: edit}
	if err := next(t, r); err != nil {
		if t.mode == whole {
			w.Header().Del("Content-Length")
		}
		return err
	}
	if t.mode == whole {
		if edited := t.edited(t.held); edited != nil {
			t.held = edited
			w.Header().Del("Etag")
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(t.held)))
	}
	return t.release()
}

// A mode is how a tap treats a reply's body.
type mode uint8

const (
	unstarted mode = iota
	untouched      // an error, an unknown type or encoding, or more than maxListing
	whole          // JSON, held with its status until it ends
	events         // server-sent events, each held until it ends
)

// A tap is the ResponseWriter of a relay.
type tap struct {
	out  http.ResponseWriter
	edit func(jsonspan.Span) []byte
	mode mode
	held []byte
	sse  wire.SSE
}

func (t *tap) Header() http.Header { return t.out.Header() }

func (t *tap) WriteHeader(status int) {
	if t.mode != unstarted {
		return
	}
	kind, _, _ := mime.ParseMediaType(t.Header().Get("Content-Type"))
	readable := status == http.StatusOK && t.Header().Get("Content-Encoding") == ""
	switch {
	case status < http.StatusOK:
	case readable && kind == "application/json":
		t.mode = whole
		return
	case readable && kind == "text/event-stream":
		t.mode = events
		t.Header().Del("Content-Length")
	default:
		t.mode = untouched
	}
	t.out.WriteHeader(status)
}

func (t *tap) Write(p []byte) (int, error) {
	if t.WriteHeader(http.StatusOK); t.mode == untouched {
		return t.out.Write(p)
	}
	t.held = append(t.held, p...)
	for t.mode == events {
		n := t.sse.FrameLength(t.held)
		if n == 0 {
			break
		}
		if _, err := t.out.Write(t.event(t.held[:n])); err != nil {
			return 0, err
		}
		t.held = t.held[n:]
	}
	if len(t.held) > maxListing {
		return len(p), t.release()
	}
	return len(p), nil
}

// Flush does nothing while the status is held.
func (t *tap) Flush() {
	if t.WriteHeader(http.StatusOK); t.mode != whole {
		_ = http.NewResponseController(t.out).Flush() // the next Write reports a lost client
	}
}

// release writes what is held, and lets the rest of the reply pass.
func (t *tap) release() error {
	if t.mode == whole {
		t.out.WriteHeader(http.StatusOK)
	}
	held := t.held
	if t.held, t.mode = nil, untouched; len(held) == 0 {
		return nil
	}
	_, err := t.out.Write(held)
	return err
}

func (t *tap) edited(data []byte) []byte {
	message, err := jsonspan.Parse(data)
	if err != nil {
		return nil
	}
	return t.edit(message)
}

// event returns an event with its message edited. It keeps its id, by which a client resumes.
func (t *tap) event(frame []byte) []byte {
	_, data := t.sse.DecodeFrame(frame)
	if data = t.edited(data); data == nil {
		return frame
	}
	var out []byte
	for line := range bytes.Lines(frame) {
		if !bytes.HasPrefix(line, []byte("data:")) && len(bytes.TrimSpace(line)) > 0 {
			out = append(out, line...)
		}
	}
	return t.sse.AppendFrame(out, "", data)
}
