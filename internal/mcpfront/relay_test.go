package mcpfront

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
)

const (
	listRequest   = `{"jsonrpc":"2.0","id":7,"method":"tools/list"}`
	searchRequest = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"search_tool_bm25","arguments":{"query":"a"}}}`
	lastPage      = `{"id":7,"result":{"tools":[{"name":"a"}],"ttlMs":1.0,"resultType":"complete"}}`
	asJSON        = "application/json"
	asEvents      = "text/event-stream"
)

func post(t *testing.T, body string, next Next) *httptest.ResponseRecorder {
	t.Helper()
	w := httptest.NewRecorder()
	// A MultiReader hides the length, as a chunked request does.
	if err := New(5).Serve(w, httptest.NewRequest(http.MethodPost, "/mcp", io.MultiReader(strings.NewReader(body))), next); err != nil {
		t.Fatal(err)
	}
	return w
}

func replying(status int, kind, body string) Next {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", kind)
		w.Header().Set("Www-Authenticate", "Bearer")
		w.WriteHeader(status)
		half := len(body) / 2
		_, _ = io.WriteString(w, body[:half])
		w.(http.Flusher).Flush()
		_, err := io.WriteString(w, body[half:])
		return err
	}
}

func TestOtherRequestsPassUntouched(t *testing.T) {
	for _, body := range []string{
		"", "not JSON", "[" + listRequest + "]", `{"method":"tools/list"}`,
		`{ "id":1.0, "method":"tools/call", "params":{"name":"other"} }`,
		listRequest + strings.Repeat(" ", 2*maxRequest),
	} {
		w := post(t, body, func(w http.ResponseWriter, r *http.Request) error {
			if got, _ := io.ReadAll(r.Body); string(got) != body {
				t.Errorf("%.60q arrives as %.60q", body, got)
			}
			return replying(http.StatusOK, asJSON, lastPage)(w, r)
		})
		if w.Body.String() != lastPage {
			t.Errorf("%.60q is answered with %s", body, w.Body)
		}
	}
}

func TestListEditsOnlyTheLastPage(t *testing.T) {
	const before = ": hello\r\n\r\nid: 1\ndata:\n\n" + `data: {"method":"notifications/message"}` + "\n\n"
	extended := strings.Replace(lastPage, `}]`, `},{"name":"search_tool_bm25",`+definition+`]`, 1)
	for _, c := range []struct {
		status           int
		kind, body, want string
	}{
		{200, asJSON + "; charset=utf-8", lastPage, extended},
		{200, asEvents, before + "id: 2\r\ndata: " + lastPage + "\r\n\r\n: cut", before + "id: 2\r\ndata: " + extended + "\n\n: cut"},
		{status: 200, kind: asJSON, body: `{ "id":7, "result":{"tools":[ ],"nextCursor":"x"} }`},
		{status: 200, kind: asJSON, body: `{"id":7,"error":{"code":1}}`},
		{status: 200, kind: asJSON, body: lastPage[:30]},
		{status: 200, kind: asJSON, body: lastPage + strings.Repeat(" ", maxListing)},
		{status: 200, kind: "text/html", body: lastPage},
		{status: 401, kind: asJSON, body: lastPage},
	} {
		if c.want == "" {
			c.want = c.body
		}
		if w := post(t, listRequest, replying(c.status, c.kind, c.body)); w.Code != c.status || w.Body.String() != c.want {
			t.Errorf("%.200q becomes %d %.900q", c.body, w.Code, w.Body)
		}
	}
}

func TestSearchRelaysTheServersRefusal(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{401, "log in", "log in"},
		{404, `{"id":"ccproxy-1","error":{"code":1}}`, `{"id":7,"error":{"code":1}}`},
		{200, `{"id":"ccproxy-1","error":{"code":1}}`, `{"jsonrpc":"2.0","id":7,"error":{"code":1}}`},
	} {
		w := post(t, searchRequest, replying(c.status, asJSON, c.body))
		if w.Code != c.status || w.Body.String() != c.want || w.Header().Get("Www-Authenticate") != "Bearer" {
			t.Errorf("%+v becomes %d %s %v", c, w.Code, w.Body, w.Header())
		}
	}
}

func TestSearchEndsWhateverTheServerDoes(t *testing.T) {
	endless := func(padding int) Next {
		return func(w http.ResponseWriter, r *http.Request) error {
			return replying(200, asJSON, `{"result":{"tools":[`+strings.Repeat(" ", padding)+`],"nextCursor":"`+rand.Text()+`"}}`)(w, r)
		}
	}
	for want, next := range map[string]Next{
		"do not end":         replying(200, asJSON, `{"result":{"tools":[],"nextCursor":"same"}}`),
		"tools do not end":   endless(0),
		"more than 32 MB":    endless(maxListing / 2),
		"holds no response":  replying(200, asEvents, ": nothing\n\n"),
		"no response within": replying(202, asJSON, ""),
		"These tools match":  replying(200, asJSON, `{"error":null,`+lastPage[1:]),
		"broke off":          func(http.ResponseWriter, *http.Request) error { panic(http.ErrAbortHandler) },
		`"isError":false,"resultType":"complete"}`: func(w http.ResponseWriter, r *http.Request) error {
			_ = replying(200, asEvents, "data: "+lastPage+"\n\n")(w, r)
			<-r.Context().Done()
			panic(http.ErrAbortHandler)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := post(t, searchRequest, next).Body.String(); !strings.Contains(got, want) || !strings.Contains(got, `"id":7`) {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
