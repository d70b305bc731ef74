// Package openaitest holds what the tests of Chat and Responses need beyond dialecttest.
package openaitest

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v4/packages/ssestream"

	"example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// An Exchange is a request, and a view of it that a test changes.
type Exchange struct {
	*wire.Request
	View wire.View

	at dialecttest.Endpoint
}

// Post reads a body, for a provider that takes breakpoints. The view starts as the client's own.
func Post(t testing.TB, at dialecttest.Endpoint, body string) *Exchange {
	t.Helper()
	req := at.Request(t, body)
	req.Profile.Markers = "breakpoint"
	return &Exchange{req, wire.View{System: slices.Clone(req.System), Messages: slices.Clone(req.Messages)}, at}
}

// Sends checks the body that goes upstream.
func (x *Exchange) Sends(t testing.TB, want string) {
	t.Helper()
	dialecttest.SameJSON(t, x.body().Raw, want)
}

// SendsHistory checks the history in that body.
func (x *Exchange) SendsHistory(t testing.TB, want string) {
	t.Helper()
	dialecttest.SameJSON(t, x.body().Get(x.at.API().History...).Raw, want)
}

func (x *Exchange) body() jsonspan.Span {
	return x.at.Rendered(x.Request, func(v *wire.View) { *v = x.View })
}

// Frames returns a stream with one event for each line.
func Frames(lines ...string) []byte {
	return []byte("data: " + strings.Join(lines, "\n\ndata: ") + "\n\n")
}

// Lines is Frames for the lines of one text.
func Lines(text string) []byte { return Frames(strings.Split(text, "\n")...) }

// Decode returns the events of a stream as the official SDK reads them, up to its first error.
func Decode[T any](stream []byte) (events []T, err error) {
	s := ssestream.NewStream[T](ssestream.NewDecoder(&http.Response{Body: io.NopCloser(bytes.NewReader(stream))}), nil)
	for s.Next() {
		events = append(events, s.Current())
	}
	return events, s.Err()
}

// Relay measures the reading and writing of the last of these events.
func Relay(b *testing.B, d wire.Dialect, lines ...string) {
	s := d.Stream(&wire.Request{})
	s.Begin()
	var read []wire.Event
	var frame, out []byte
	relay := func() {
		read = s.Read(read[:0], frame)
		out = s.Write(out[:0], &read[0], nil)
	}
	for _, line := range lines {
		frame = Frames(line)
		relay()
	}
	b.ReportAllocs()
	for b.Loop() {
		relay()
	}
}
