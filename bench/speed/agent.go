//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"go/build"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"example.com/ccproxy/internal/sim"
)

// source is real code for tool results, since the cost of JSON depends on how much of it is escaped.
var source = sync.OnceValue(func() (text string) {
	files, _ := filepath.Glob(filepath.Join(build.Default.GOROOT, "src/net/http/*.go"))
	for _, name := range files {
		data, _ := os.ReadFile(name)
		text += string(data)
	}
	return text
})

var results = sync.OnceValue(func() (quoted []string) {
	for r := mathrand.New(mathrand.NewPCG(1, 1)); len(quoted) < 2000; {
		quoted = append(quoted, excerpt(r, 400+r.IntN(4000)))
	}
	return quoted
})

// excerpt returns n bytes of source as a JSON string without its first quote.
func excerpt(r *mathrand.Rand, n int) string {
	at := r.IntN(len(source()) - n)
	return quote(strings.ToValidUTF8(source()[at:at+n], ""))[1:]
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true, WriteBufferSize: 64 << 10}}

// An agent plays one conversation of a scenario against one target.
type agent struct {
	scenario
	format *format
	target *target
	random *mathrand.Rand
	// body is the request so far, without its last result: that holds the marker, which moves on.
	body         []byte
	result       string
	head, turns  int
	base         int
	baseID       string
	lastID       string
	measuredRuns int
}

func newAgent(s scenario, f *format, t *target, seed uint64) (*agent, error) {
	a := &agent{scenario: s, format: f, target: t, random: mathrand.New(mathrand.NewPCG(seed, 2))}
	var tools []sim.Tool
	system := sim.Prose(100, 1)
	if s.tools > 0 {
		tools, system = sim.Catalog(s.tools, 1), sim.Prose(3000, 1)
	}
	a.body = []byte(f.head(tools, system, s.events > 0))
	a.head = len(a.body)
	a.begin()
	// The conversation grows through the target, so that the proxy has a record of every turn.
	for !s.fresh && (len(a.body) < s.size*97/100 || 2*a.turns < s.messages || a.turns == 0) {
		if _, err := a.send(order{search: a.turns%8 == 1 && a.turns < 32, check: a.turns < 3}); err != nil {
			return nil, err
		}
	}
	a.base, a.baseID = len(a.body), a.lastID
	return a, nil
}

func (a *agent) begin() {
	a.body, a.result = append(a.body[:a.head], fill(a.format.user, "$TEXT", quote(rand.Text()+sim.Prose(300, 2)))...), ""
}

// add appends a turn and its result.
func (a *agent) add(id, think string) {
	if a.result != "" {
		a.body = append(a.body, strings.Replace(a.result, "$MARK", "", 1)...)
	}
	values := readCall(id)
	a.body = append(append(a.body, ','), fill(strings.Replace(a.format.said, "$THINK", think, 1), values...)...)
	a.turns++
	a.answer(id)
}

// answer makes up a new result for a call.
func (a *agent) answer(id string) {
	text := `"` + rand.Text() + results()[a.random.IntN(len(results()))]
	switch {
	case a.images && len(a.body) < a.size*97/100:
		text = fill(a.format.image, "$TEXT", `"`+strings.Repeat(rand.Text(), 500_000/26)+`"`)
	case a.messages > 0:
		text = `"` + rand.Text() + excerpt(a.random, 200)
	}
	a.lastID, a.result = id, ","+fill(a.format.result, "$ID", id, "$NAME", "Read", "$TEXT", text)
}

// step makes one measured request, with bytes that were never sent before.
func (a *agent) step() (time.Duration, error) {
	switch a.measuredRuns++; {
	case a.fresh:
		for a.begin(); a.tools > 0 && len(a.body) < a.size; {
			a.add(rand.Text(), "")
		}
	case len(a.body) > a.base+max(a.base/16, 8000): // a fork keeps the size where it is
		a.body = a.body[:a.base]
		a.answer(a.baseID)
	}
	return a.send(order{search: a.searches, check: a.measuredRuns == 1})
}

func (a *agent) send(o order) (time.Duration, error) {
	defers := a.target.rewrites && a.tools > 0
	o.id, o.events, o.search, o.check = rand.Text(), a.events, o.search && defers, o.check && defers
	path := a.format.path
	if a.events > 0 {
		path = a.format.streamPath
	}
	body := append(append(a.body, strings.Replace(a.result, "$MARK", a.format.marker, 1)...), "]}"...)
	a.body = body[:len(a.body)]
	req, err := http.NewRequest(http.MethodPost, a.target.url+path, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header = a.target.header.Clone()
	req.Header.Set(orderHeader, o.header())
	start := time.Now()
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	reply, err := io.ReadAll(resp.Body)
	took := time.Since(start)
	resp.Body.Close()
	switch deferral := resp.Header.Get("X-Ccproxy-Deferral"); {
	case err != nil:
		return 0, err
	case resp.StatusCode != http.StatusOK || !bytes.Contains(reply, []byte(o.id)):
		return 0, fmt.Errorf("%s answered %d: %.300s", a.target.name, resp.StatusCode, reply)
	case defers && !strings.Contains(deferral, "withheld="):
		return 0, fmt.Errorf("ccproxy did not defer: %s", deferral)
	}
	if !a.fresh {
		a.add(o.id, a.format.think)
	}
	return took, nil
}
