package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/wire"
)

func newLedger(t testing.TB) *ledger.Ledger {
	t.Helper()
	l, err := ledger.Open(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

var catalog = func() *ledger.Surface {
	s := &ledger.Surface{ID: "s", Loading: "native", Index: strings.Repeat("i", 400), Resident: []ledger.ToolCost{{Name: "Read", Tokens: 900}}}
	for i := range 100 {
		s.Withheld = append(s.Withheld, ledger.ToolCost{Name: fmt.Sprint("tool_", i), Tokens: 91})
	}
	return s
}()

// turn returns the nth request of a conversation. The first misses, and the second loads a tool.
func turn(conversation string, n int) *ledger.Entry {
	e := &ledger.Entry{
		Time: time.Now(), Conversation: conversation, Provider: "anthropic", API: "messages", Model: "claude-sonnet-5", Status: 200, Surface: catalog,
		Usage: wire.Usage{Input: 50, Read: 800, Write: 150, Output: 20}, Cost: new(0.25), Saving: new(0.75), Units: 100, SavedUnits: 300,
	}
	switch n {
	case 0:
		e.Miss = &ledger.Miss{Cause: "expired", Tokens: 150, Units: 170, Cost: new(0.125)}
	case 1:
		e.HiddenRounds, e.Activations = 1, []ledger.Activation{{Tool: "tool_7", Trigger: "search"}}
		e.HiddenDuration = 1500 * time.Millisecond
		e.Calls = []string{"tool_7"}
	}
	return e
}

// ask calls the handler itself: the addresses are only values in the request.
func ask(h http.Handler, method, target, client, host string, header http.Header) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	r.RemoteAddr, r.Host, r.Header = client, host, header
	h.ServeHTTP(w, r)
	return w
}

func TestCrossSiteRequestsAreRefused(t *testing.T) {
	h := New(newLedger(t))
	for site, expectedStatus := range map[string]int{"same-origin": http.StatusOK, "cross-site": http.StatusForbidden} {
		header := http.Header{"Sec-Fetch-Site": {site}, "Sec-Fetch-Mode": {"no-cors"}}
		if w := ask(h, "GET", Path+"api/overview", "127.0.0.1:1", "localhost:8787", header); w.Code != expectedStatus {
			t.Errorf("Sec-Fetch-Site %s: status %d, expected %d", site, w.Code, expectedStatus)
		}
	}
}

func TestOnlyTheLocalMachineIsAnswered(t *testing.T) {
	h := New(newLedger(t))
	for _, c := range []struct {
		client, host, header string
		status               int
	}{
		{"127.0.0.1:1", "127.0.0.1:8787", "", 200},
		{"[::1]:1", "[::1]:8787", "", 200},
		{"[::ffff:127.0.0.1]:1", "LocalHost", "", 200},
		{"192.0.2.1:1", "localhost:8787", "", 403},
		{"[2001:db8::1]:1", "127.0.0.1", "", 403},
		{"@", "localhost", "", 403},
		{"127.0.0.1:1", "rebound.example:8787", "", 403},
		{"127.0.0.1:1", "localhost.example", "", 403},
		{"127.0.0.1:1", "127.0.0.1.example", "", 403},
		{"127.0.0.1:1", "0.0.0.0:8787", "", 403},
		{"127.0.0.1:1", "", "", 403},
		{"127.0.0.1:1", "localhost", "X-Forwarded-For", 403},
		{"127.0.0.1:1", "localhost", "Forwarded", 403},
	} {
		for _, page := range []string{"", "app.js", "api/overview"} {
			w := ask(h, "GET", Path+page, c.client, c.host, http.Header{c.header: {"192.0.2.1"}})
			if w.Code != c.status || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
				t.Errorf("%+v, %q: status %d, headers %v", c, page, w.Code, w.Header())
			}
		}
	}
}

func TestOddRequests(t *testing.T) {
	h := New(newLedger(t))
	for request, want := range map[string]int{
		"GET /_ccproxy": 307, "POST /_ccproxy/api/overview": 405, "GET /_ccproxy/absent": 404, "GET /_ccproxy/api/conversation?id=%27+OR+1": 404,
		"GET /_ccproxy/api/overview?range=year": 200, "GET /_ccproxy/api/conversations?older=x": 200,
	} {
		method, target, _ := strings.Cut(request, " ")
		if w := ask(h, method, target, "127.0.0.1:1", "localhost", nil); w.Code != want {
			t.Errorf("%s: status %d, want %d", request, w.Code, want)
		}
	}
}

// BenchmarkPage loads each page from a ledger of 100,000 requests over 90 days: its data alone, and in
// Chromium from navigation until it is drawn. The target is 300 ms.
func BenchmarkPage(b *testing.B) {
	const requests = 100_000
	for _, turns := range []int{1, 50, 2000} {
		l := newLedger(b)
		for i := range requests {
			e := turn(strconv.Itoa(i/turns), i%turns)
			e.Time = e.Time.Add(-90 * 24 * time.Hour / requests * time.Duration(requests-i))
			if l.Add(e); i%1000 == 999 {
				if err := l.Flush(); err != nil {
					b.Fatal(err)
				}
			}
		}
		h := New(l)
		for _, page := range []struct {
			name, hash string
			calls      []string
		}{
			{"overview", "", []string{"overview", "conversations"}},
			{"conversation", "#conversation=7", []string{"conversation?id=7"}},
		} {
			b.Run(fmt.Sprintf("%d turns each/%s/data", turns, page.name), func(b *testing.B) {
				for b.Loop() {
					for _, call := range page.calls {
						if w := ask(h, "GET", Path+"api/"+call, "127.0.0.1:1", "localhost", nil); w.Code != 200 {
							b.Fatal(w.Body)
						}
					}
				}
			})
			b.Run(fmt.Sprintf("%d turns each/%s/chromium", turns, page.name), func(b *testing.B) {
				tab := browse(b, h)
				for i := 0; b.Loop(); i++ {
					tab.open(fmt.Sprint("?", i, page.hash))
					tab.until(`document.querySelector('.chart')?.offsetHeight > 0`)
				}
			})
		}
	}
}
