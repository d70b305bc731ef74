// Package dialecttest drives a dialect as the engine does, for the dialects' own tests.
package dialecttest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// An Endpoint is a dialect at one of its paths.
type Endpoint struct {
	wire.Dialect
	Path string
}

// Request reads a body that is posted to the endpoint.
func (e Endpoint) Request(t testing.TB, body string) *wire.Request {
	t.Helper()
	path, query, _ := strings.Cut(e.Path, "?")
	req := &wire.Request{Path: path, RawQuery: query, Header: http.Header{}}
	if !e.Match(req.Path) {
		t.Fatalf("%s is not matched", e.Path)
	}
	Must(t, wire.NewSplitter().Split(e.Dialect, []byte(body), req, func(int) error { return nil }))
	e.Read(req)
	req.Profile = new(models.Profile)
	return req
}

// Rendered returns the body for upstream, after edit has changed the client's own view.
func (e Endpoint) Rendered(req *wire.Request, edit func(*wire.View)) jsonspan.Span {
	view := &wire.View{System: slices.Clone(req.System), Messages: slices.Clone(req.Messages)}
	edit(view)
	var b jsonspan.Body
	e.Render(req, view, req.Header, &b)
	return jsonspan.SpanOf(b.Bytes())
}

// RoundTrip checks that a compact body is rendered as it came, and means the same after its tools and
// messages were taken apart and put together again.
func (e Endpoint) RoundTrip(t *testing.T, body string) {
	t.Helper()
	var compact bytes.Buffer
	Must(t, json.Compact(&compact, []byte(body)))
	req := e.Request(t, compact.String())
	Equal(t, string(e.Rendered(req, func(*wire.View) {}).Raw), compact.String())
	for _, remake := range []func(wire.Message, []wire.Part) wire.Message{
		func(m wire.Message, parts []wire.Part) wire.Message { m.Edited = parts; return m },
		func(m wire.Message, parts []wire.Part) wire.Message { return wire.Compose(m.Role, parts) },
	} {
		SameJSON(t, e.Rendered(req, func(v *wire.View) {
			v.Tools = e.RenderTools(req.Catalog, req.Catalog.Tools, req.Profile)
			for i, m := range v.Messages {
				parts := m.Parts()
				for j := range parts {
					parts[j] = parts[j].Clone()
				}
				v.Messages[i] = remake(m, parts)
			}
		}).Raw, body)
	}
}

// Paths checks what is read from each path, given as the model followed by "stream" or "count" if they
// hold. A path for which it is "" must not match.
func Paths(t *testing.T, d wire.Dialect, body string, want map[string]string) {
	t.Helper()
	for path := range want {
		got := ""
		if d.Match(path) {
			req := Endpoint{d, path}.Request(t, body)
			got = words(req.Model, when(req.Stream, "stream"), when(req.Count, "count"))
		}
		Equal(t, path+": "+got, path+": "+want[path])
	}
}

// Remark sets the marker of a message's part.
func Remark(m *wire.Message, part int, mark wire.Lifetime) {
	m.Edited = m.Parts()
	m.Edited[part].Mark = mark
}

var (
	kinds     = [...]string{"other", "text", "reasoning", "call", "result", "addition"}
	lifetimes = [...]string{"", "short", "long"}
)

func when(holds bool, word string) string {
	if holds {
		return word
	}
	return ""
}

func words(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(w string) bool { return w == "" }), " ")
}

// Parts describes each part in a line.
func Parts(parts []wire.Part) (lines []string) {
	for _, p := range parts {
		lines = append(lines, words(kinds[p.Kind], p.Name, p.ID, string(p.Body), when(p.Sig != wire.Key{}, "signed"),
			when(p.Markable, "markable"), lifetimes[p.Had], when(p.Inner != wire.Part{}.Inner, fmt.Sprint("inner", p.Inner[1:])),
			when(p.IsServerCall, "strict"), when(p.IsServerResult, "settles"), when(p.Foreign, "foreign"), when(p.Volatile, "volatile")))
	}
	return lines
}

// History describes the parts of all of a request's messages.
func History(req *wire.Request) (lines []string) {
	for _, m := range req.Messages {
		for _, line := range Parts(m.Parts()) {
			lines = append(lines, [...]string{"user", "assistant", "system"}[m.Role]+": "+line)
		}
	}
	return lines
}

// Tools describes each of a request's tools in a line.
func Tools(req *wire.Request) (lines []string) {
	for _, t := range req.Catalog.Tools {
		lines = append(lines, words(t.ID(), t.Description, string(t.Schema), when(t.Fixed, "fixed"), when(t.Strict, "strict"),
			when(t.Defers, "defers"), when(t.Markable, "markable"), lifetimes[t.Had]))
	}
	return lines
}

// Must stops the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal checks that two values are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}

// Lines checks a description.
func Lines(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// SameJSON checks that got is JSON with the value of want.
func SameJSON(t testing.TB, got []byte, want string) {
	t.Helper()
	var a, b any
	Must(t, json.Unmarshal([]byte(want), &b))
	if err := json.Unmarshal(got, &a); err != nil || !reflect.DeepEqual(a, b) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

// Serve returns the URL of a loopback server that gives every request this response.
func Serve(t testing.TB, status int, header http.Header, body []byte) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		maps.Copy(w.Header(), header)
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// ServeOK is Serve for a 200 with this content type.
func ServeOK(t testing.TB, contentType string, body []byte) string {
	return Serve(t, http.StatusOK, http.Header{"Content-Type": {contentType}}, body)
}
