package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/internal/wire"
)

// A tab is a page of headless Chromium on one dashboard.
type tab struct {
	t   testing.TB
	ctx context.Context
	url string
}

// browse fails the test on any exception, and on anything that the content security policy had to stop.
func browse(t testing.TB, h http.Handler) *tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.StartTimeout(time.Minute), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, end := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			} else if m.Source != "network" {
				t.Errorf("console: %s", m)
			}
		}
	})
	t.Cleanup(func() { closeTab(); end(); reading.Wait() })
	return &tab{t, ctx, server.URL + Path}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) open(rest string) { b.t.Helper(); b.do(chromedp.Navigate(b.url + rest)) }

func (b *tab) click(selector string) { b.t.Helper(); b.do(chromedp.Click(selector)) }

// until waits for an expression to be true.
func (b *tab) until(expression string) {
	b.t.Helper()
	for end := time.Now().Add(20 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		} else if time.Now().After(end) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.t.Fatalf("never true: %s (%v) on:\n%s", expression, err, text)
		}
	}
}

// shows waits for each text, with any white space between its words.
func (b *tab) shows(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf(`document.body.innerText.replace(/\s+/g, ' ').includes(%q)`, text))
	}
}

func (b *tab) counts(selector string, n int) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelectorAll(%q).length === %d`, selector, n))
}

func TestFromEmptyToAConversation(t *testing.T) {
	testsize.SkipUnlessCI(t, "starts Chromium")
	l := newLedger(t)
	var down atomic.Bool
	h := New(l)
	b := browse(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		h.ServeHTTP(w, r)
	}))
	b.open("")
	b.shows("No requests yet", "ccproxy wrap -- claude")

	for i := range 12 {
		l.Add(turn(fmt.Sprint("run", i/4), i%4))
	}
	b.shows("Cache rate 80.0%", "Cost $3.00", "Saved (estimate) $9.00 75.0% less", "Requests 12 3 hidden rounds (0.250 per request, 4.5 s in all)",
		"Expired 3 misses", ledger.Causes["expired"].Advice, "resident tool_7", "3 of 3")
	b.click(`a[href="#range=week"]`)
	b.counts(".column", 2*56)

	b.click(`td a[href="#conversation=run1"]`)
	b.shows("1,000 tokens of tools and index instead of 10,000: 90.0% less", "Withheld (100)", "tool_7 loaded", "Miss: expired", "tool_7 (search)", "1 hidden round (1.5 s)")
	b.counts(".column b.read", 4)
	b.counts(".column:nth-child(1) i.miss, .column:nth-child(2) i.load", 2)
	b.click(".column:nth-child(2)")
	b.shows("Turn 2 Read 800 Written 150 Uncached 50")

	// An update must not take the filter from someone who is typing.
	b.do(chromedp.SendKeys("input[type=search]", "TOOL_9"))
	b.counts(".short .meter b.read", 11)
	l.Add(turn("run1", 4))
	b.counts(".column", 5)
	b.until(`document.activeElement.value === 'TOOL_9'`)

	down.Store(true)
	b.shows("ccproxy does not answer", "Not updating")
	down.Store(false)
	b.open("#conversation=absent")
	b.shows("no such conversation", "Live")
	b.until(`performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))`)
}

func TestThemesAndNarrowScreens(t *testing.T) {
	testsize.SkipUnlessCI(t, "starts Chromium")
	l := newLedger(t)
	l.Add(turn("c", 0))
	b := browse(t, NewSimulated(l))
	const background = `getComputedStyle(document.body).backgroundColor`
	b.open("")
	b.shows("Simulated data", "Theme: auto")
	b.click("#theme")
	b.until(background + ` === 'rgb(245, 246, 248)'`)
	b.click("#theme")
	b.do(chromedp.EmulateViewport(420, 800))
	for i, page := range []string{"", "#conversation=c"} {
		b.open("?" + strconv.Itoa(i) + page)
		b.shows("Why the cache missed")
		b.until(background + ` === 'rgb(14, 17, 22)' && document.documentElement.scrollWidth <= 420`)
	}
}

func TestUnknownIsNotZeroAndObservedIsNotSaved(t *testing.T) {
	testsize.SkipUnlessCI(t, "starts Chromium")
	l := newLedger(t)
	l.Add(&ledger.Entry{Time: time.Now(), Conversation: "c", Observed: true, Usage: wire.Usage{Input: 1000, Output: 5}, Units: 1000, SavedUnits: 400})
	b := browse(t, New(l))
	b.open("")
	b.shows("Cache rate unknown", "Cost unknown", "Would have saved (estimate) 40.0%", "in input tokens")
	b.until(`!document.body.innerText.includes('$0')`)
	b.open("#conversation=c")
	b.shows("unknown unknown 1,000 5 unknown", "observed only")
}

func TestHostileTextStaysText(t *testing.T) {
	testsize.SkipUnlessCI(t, "starts Chromium")
	const markup = `</code><img src=x onerror="window.ran=1"><script>window.ran=1</script>`
	hostile := func(what string) string { return what + markup + "\x1b[2J\u202e" }
	shown := func(what string) string { return what + markup + `\u001b[2J\u202e` }
	l := newLedger(t)
	for i := range 3 {
		e := turn(hostile(strconv.Itoa(i)), 0)
		e.Model, e.Miss.Where, e.EmptySearches = hostile("model"), hostile("where"), []string{hostile("query")}
		e.Activations, e.Recoveries = []ledger.Activation{{Tool: hostile("tool"), Trigger: "direct"}}, []string{hostile("recovery")}
		e.Calls = []string{hostile("tool")}
		e.Surface = &ledger.Surface{ID: "h", Index: hostile("index"), Withheld: []ledger.ToolCost{{Name: hostile("tool"), Tokens: 1}}}
		l.Add(e)
	}
	b := browse(t, New(l))
	b.open("")
	b.shows(shown("2"), shown("model"), shown("where"), shown("query"), shown("recovery"))
	const harmless = `!window.ran && !document.querySelector('main img, main script') && !document.body.innerText.includes('--resident')`
	b.until(harmless)
	b.click("td a")
	b.shows(shown("index"), shown("tool")+" loaded", shown("tool")+" (direct)", "Found nothing: "+shown("query"))
	b.click(".column")
	b.until(fmt.Sprintf(`document.querySelector('.tip').innerText.includes(%q)`, strings.TrimSpace(shown("tool"))))
	b.until(harmless)
}
