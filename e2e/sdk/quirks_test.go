package sdk

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/rewrite"
)

// A quirk is one way in which a compatible server's stream differs from the provider's own.
type quirk struct {
	name string
	// render returns the data of each event of a response that makes the call.
	render func(c call) []string
	// open replaces the suite's client, unless it is nil.
	open func(*testing.T, target) sender
	// text is the text of that response.
	text string
	// hasSibling says that siblingCall comes before the call.
	hasSibling bool
	// breaksSDK says that the SDK alone does not accumulate the call, and isRepaired that the proxy changes
	// the stream even if it has nothing to hide.
	breaksSDK, isRepaired bool
	// isUnterminated leaves out the last blank line. closesLate delays the end of the HTTP response.
	isUnterminated, closesLate bool
}

// A quirkSuite is the quirks of one API. The first is a regular stream.
type quirkSuite struct {
	name   string
	open   func(*testing.T, target) sender
	quirks []quirk
}

const closeDelay = 10 * time.Second

var (
	siblingCall  = call{"call_Sb4Kq9Xm2Vt7Rn5Lp8Zc", catalog[1].Name, catalog[1].Args()}
	residentCall = call{"call_Aq7Lm2Xv9Rt4Bn6Kp1Zs", catalog[0].Name, catalog[0].Args()}
	shortIDCall  = call{"call_0", residentCall.name, residentCall.args}
	deferredCall = call{"", catalog[40].Name, catalog[40].Args()}
	searchCall   = call{"call_Bw3Hy8Cd5Jf0Gu2Ne7Vo", "search_tools", fmt.Sprintf(`{"query":%q}`, deferredCall.name)}
	bridgeCall   = call{"call_Ck6Tz1Wq8Hs3Yd9Mf4Xb", "call_tool", fmt.Sprintf(`{"name":%q,"arguments":%s}`, deferredCall.name, deferredCall.args)}
)

func TestStreamQuirks(t *testing.T) {
	for _, suite := range quirkSuites {
		for _, q := range testsize.SampleUnlessFull(t, suite.quirks, 3) {
			t.Run(suite.name+"/"+q.name, func(t *testing.T) {
				t.Parallel()
				suite.runScenarios(t, q)
			})
		}
	}
}

func (s quirkSuite) runScenarios(t *testing.T, q quirk) {
	if q.open != nil {
		s.open = q.open
	}
	regular := s.quirks[0]
	search := regular.respond(searchCall)
	if !q.breaksSDK && !q.closesLate { // some SDKs read up to EOF
		t.Run("direct", func(t *testing.T) {
			s.expectReply(t, &scriptedUpstream{responses: []scriptedResponse{q.respond(residentCall)}}, q, residentCall)
		})
	}
	t.Run("unchanged", func(t *testing.T) {
		response := q.respond(residentCall)
		recorder := &bodyRecorder{next: wrapInProxy(t, response)}
		if q.breaksSDK && !q.isRepaired {
			_, _ = s.send(t, recorder) // the SDK fails as it does without the proxy
		} else {
			s.expectReply(t, recorder, q, residentCall)
		}
		if body := recorder.getBody(); !q.isRepaired && body != response.body {
			t.Errorf("the client got\n%s\nexpected upstream's bytes\n%s", body, response.body)
		}
	})
	t.Run("short id", func(t *testing.T) { s.expectReply(t, wrapInProxy(t, q.respond(shortIDCall)), q, residentCall) })
	t.Run("after a search", func(t *testing.T) { s.expectReply(t, wrapInProxy(t, search, q.respond(residentCall)), q, residentCall) })
	t.Run("bridged", func(t *testing.T) { s.expectReply(t, wrapInProxy(t, search, q.respond(bridgeCall)), q, deferredCall) })
	t.Run("in the search", func(t *testing.T) {
		proxy := wrapInProxy(t, q.respond(searchCall), regular.respond(bridgeCall))
		if q.hasSibling { // a round with a call for the client is the last
			s.expectReply(t, proxy, q)
		} else {
			s.expectReply(t, proxy, q, deferredCall)
		}
	})
}

func (s quirkSuite) send(t *testing.T, server http.Handler) (reply, error) {
	return s.open(t, target{url: listen(t, server), model: "local-model", stream: true})(t.Context(), "Go on.", nil)
}

// expectReply checks that the SDK accumulates the quirk's text and sibling, and then the expected calls.
func (s quirkSuite) expectReply(t *testing.T, server http.Handler, q quirk, expected ...call) {
	t.Helper()
	if q.hasSibling {
		expected = slices.Insert(expected, 0, siblingCall)
	}
	recorder := &bodyRecorder{next: server}
	start := time.Now()
	got, err := s.send(t, recorder)
	if elapsed := time.Since(start); elapsed >= closeDelay {
		t.Errorf("the reply took %s: it waited for the end of upstream's HTTP response", elapsed)
	}
	body := recorder.getBody()
	if err != nil || got.text != q.text || !slices.EqualFunc(got.calls, expected, isSameCall) {
		t.Errorf("got %+v and error %v, expected text %q and calls %+v, from\n%s", got, err, q.text, expected, body)
	}
	if strings.Contains(body, searchCall.id) || strings.Contains(body, searchCall.name) || strings.Contains(body, bridgeCall.name) {
		t.Errorf("one of the proxy's calls reached the client:\n%s", body)
	}
	if strings.Contains(q.respond(residentCall).body, citedURL) && strings.Count(body, citedURL) != 1 {
		t.Errorf("expected %s once in\n%s", citedURL, body)
	}
}

func isSameCall(a, b call) bool {
	normalize := func(args string) string {
		var value any
		if json.Unmarshal([]byte(args), &value) != nil {
			return args
		}
		return fmt.Sprintf("%#v", value)
	}
	return a.name == b.name && normalize(a.args) == normalize(b.args)
}

type scriptedResponse struct {
	body       string
	closesLate bool
}

func (q quirk) respond(c call) scriptedResponse {
	var body string
	for _, data := range q.render(c) {
		var event struct{ Type string }
		if json.Unmarshal([]byte(data), &event) == nil && event.Type != "" {
			body += "event: " + event.Type + "\n"
		}
		body += "data: " + data + "\n\n"
	}
	if q.isUnterminated {
		body = strings.TrimSuffix(body, "\n")
	}
	return scriptedResponse{body, q.closesLate}
}

// A scriptedUpstream gives its responses in order, one for each request.
type scriptedUpstream struct{ responses []scriptedResponse }

func (u *scriptedUpstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if len(u.responses) == 0 {
		http.Error(w, "the script has no further response", http.StatusBadRequest)
		return
	}
	response := u.responses[0]
	u.responses = u.responses[1:]
	w.Header().Set("Content-Type", "text/event-stream")
	for event := range strings.SplitAfterSeq(response.body, "\n\n") {
		_, _ = io.WriteString(w, event)
		_ = http.NewResponseController(w).Flush()
	}
	if response.closesLate {
		select {
		case <-r.Context().Done():
		case <-time.After(closeDelay):
		}
	}
}

var loadModels = sync.OnceValues(func() (*models.Table, error) { return models.New(nil) })

// wrapInProxy returns an in-process proxy in front of an upstream with these responses.
func wrapInProxy(t *testing.T, responses ...scriptedResponse) http.Handler {
	t.Helper()
	modelData, err := loadModels()
	if err != nil {
		t.Fatal(err)
	}
	config := rewrite.Defaults()
	config.Provider = "generic"
	config.Models = modelData
	state := rewrite.NewState(rewrite.Shared{Store: journal.NewMemory()})
	t.Cleanup(func() { state.Close() })
	proxy, err := rewrite.New(config, state)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { proxy.Close() })
	return proxy.Wrap(&scriptedUpstream{responses})
}

// A bodyRecorder keeps the body that next writes in response to one request.
type bodyRecorder struct {
	next http.Handler
	mu   sync.Mutex // held while the request is served
	body bytes.Buffer
}

func (b *bodyRecorder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.next.ServeHTTP(teeWriter{w, &b.body}, r)
}

func (b *bodyRecorder) getBody() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.body.String()
}

type teeWriter struct {
	http.ResponseWriter
	body *bytes.Buffer
}

func (w teeWriter) Write(data []byte) (int, error) {
	w.body.Write(data)
	return w.ResponseWriter.Write(data)
}

func (w teeWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }
