package sim

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
)

// ask starts a conversation like a's with 100 tokens of text, and returns its prompt's usage.
func ask(t *testing.T, a *Agent, word string) Usage {
	t.Helper()
	b := a.Fork()
	b.Tell(strings.Repeat(word, 400))
	u := step(t, b).Usage
	u.Output = 0
	return u
}

// plain is an agent with 2,000 tokens of system text and no tools.
func plain(api API, style MarkerStyle) (*Provider, *Agent) {
	p, a := setUp(api)
	a.Tools, a.System, a.Markers = nil, Prose(2000, 1), style
	return p, a
}

func TestMarkerLifetimes(t *testing.T) {
	for _, api := range []API{Messages, Bedrock, OpenRouter, Converse} {
		synctest.Test(t, func(t *testing.T) {
			_, a := plain(api, Marked)
			equal(t, "cold", ask(t, a, "a"), Usage{WriteShort: 2100})
			time.Sleep(4 * time.Minute)
			equal(t, "another task", ask(t, a, "b"), Usage{Read: 2000, WriteShort: 100})
			time.Sleep(4 * time.Minute)
			equal(t, "only the head was renewed", ask(t, a, "a"), Usage{Read: 2000, WriteShort: 100})
			time.Sleep(5 * time.Minute)
			a.Long = true
			equal(t, "expired", ask(t, a, "a").Written(), 2100)
			time.Sleep(59 * time.Minute)
			equal(t, "within the hour", ask(t, a, "a"), Usage{Read: 2100})
			a.Key = "another"
			equal(t, "another key", ask(t, a, "a").Read, 0)
		})
	}
}

func TestMarkerBilling(t *testing.T) {
	p, a := plain(Messages, Unmarked)
	equal(t, "no markers", ask(t, a, "a"), Usage{Input: 2100})
	a.Markers, a.Extra = Marked, map[string]string{"system.0.cache_control": long}
	equal(t, "two lifetimes", ask(t, a, "a"), Usage{WriteLong: 2000, WriteShort: 100})
	equal(t, "markers", p.Requests()[1].Markers, []Marker{{0, time.Hour}, {1, fiveMinutes}})
	a.Extra["tool_choice"] = `{"type":"none"}`
	equal(t, "another tool_choice", ask(t, a, "a"), Usage{Read: 2000, WriteShort: 100})
	a.Model = "claude-haiku-4-5"
	equal(t, "below the minimum", ask(t, a, "a"), Usage{Input: 2100})
	equal(t, "cost", Usage{Input: 1, Read: 100, WriteShort: 4, WriteLong: 10, Output: 2}.Cost(0.1), 46.0)

	_, a = plain(Messages, AutomaticMarker)
	equal(t, "top-level", ask(t, a, "a"), Usage{WriteShort: 2100})
	equal(t, "entries exist only at markers", ask(t, a, "b").Read, 0)

	_, a = plain(Messages, ClaudeCodeMarkers)
	ask(t, a, "a")
	equal(t, "another attribution", ask(t, a, "a").Written(), 0)
}

func TestLookback(t *testing.T) {
	for _, c := range []struct {
		api          API
		blockByBlock bool
		calls        int
		hit          bool
	}{{Messages, false, 25, true}, {Messages, true, 9, true}, {Messages, true, 10, false}, {Converse, false, 10, false}} {
		p, a := setUp(c.api)
		p.BlockByBlock, a.Markers = c.blockByBlock, Marked
		run(t, a, use(Direct, slices.Repeat([]int{0}, c.calls)...))
		equal(t, fmt.Sprint(c), a.Replies[1].Usage.Read == a.Replies[0].Usage.Prompt(), c.hit)
	}
}

func TestKeyOrderCountsAndWhitespaceDoesNot(t *testing.T) {
	p, a := setUp(Messages)
	a.Markers = Marked
	body := thirdRequest(t, a)
	written := func(input string) bool {
		return gjson.Get(post(t, p, a, edit(t, body, "messages.3.content.3.input", input)).Body.String(), "usage.cache_creation_input_tokens").Int() > 0
	}
	equal(t, "whitespace", written(`{ "file_path": "sample\u0020file_path", "content": "sample content" }`), false)
	equal(t, "order", written(`{"content":"sample content","file_path":"sample file_path"}`), true)
}

func TestEntriesAreReadableOnceTheResponseBegins(t *testing.T) {
	for _, api := range []API{Messages, Responses} {
		synctest.Test(t, func(t *testing.T) {
			p, a := plain(api, Marked)
			p.Latency, p.Gap, a.Stream = 2*time.Second, time.Second, true
			var siblings sync.WaitGroup
			reads := make([]int, 3)
			for i := range reads {
				siblings.Go(func() { reads[i] = ask(t, a, fmt.Sprint(i)).Read })
				time.Sleep(1500 * time.Millisecond)
			}
			siblings.Wait()
			equal(t, "reads", reads, []int{0, 0, 2000})
		})
	}
}

func TestPrewarmAndCounting(t *testing.T) {
	for api, extra := range map[API]map[string]string{Messages: {"max_tokens": "0"}, Responses: {"prompt_cache_options.prewarm": "true"}} {
		p, a := plain(api, Marked)
		a.Extra = extra
		ask(t, a, "a")
		equal(t, "bill", p.Bill().Usage, Usage{WriteShort: 2100})
		a.Extra = nil
		equal(t, "after it", ask(t, a, "a"), Usage{Read: 2100})
	}
	p, a := plain(Messages, Marked)
	a.URL = "http://localhost/v1/messages/count_tokens?then="
	w := post(t, p, a, `{"model":"claude-opus-5-5","messages":[{"role":"user","content":"12345678"}]}`)
	equal(t, "count", w.Body.String(), `{"input_tokens":2}`)
	equal(t, "bill", p.Bill(), Bill{Requests: 1})
}

func TestBreakpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, a := plain(Responses, Unmarked)
		equal(t, "implicit", ask(t, a, "a"), Usage{WriteShort: 2100})
		equal(t, "the head is not stored by default", ask(t, a, "b").Read, 0)
		a.Markers = Marked
		ask(t, a, "c")
		time.Sleep(29 * time.Minute)
		equal(t, "marked head", ask(t, a, "d"), Usage{Read: 2000, WriteShort: 100})
		a.Long = true
		equal(t, "12 hours", ask(t, a, "d"), Usage{WriteLong: 2100, WriteHalfDay: 2100})
		a.Long, a.Extra = false, map[string]string{"prompt_cache_key": `"k"`}
		equal(t, "another cache key", ask(t, a, "d").Read, 0)
		a.Markers, a.Extra = Unmarked, map[string]string{"prompt_cache_options.mode": `"explicit"`}
		equal(t, "explicit with no marker", ask(t, a, "d"), Usage{Input: 2100})
		a.Extra, a.Instructions = nil, true
		ask(t, a, "eeeeeeeeeeee")
		equal(t, "late instructions", ask(t, a, "eeeeeeeeeeee"), Usage{Input: 2000, Read: 1200})
	})
}

func TestAutomaticCache(t *testing.T) {
	for api, read := range map[API]int{Azure: 1920, DeepSeek: 1920, Gemini: 0, Local: 0} {
		_, a := plain(api, Unmarked)
		equal(t, "cold", ask(t, a, "a"), Usage{Input: 2100})
		equal(t, string(api), ask(t, a, "b"), Usage{Input: 2100 - read, Read: read})
	}
}

func TestContextEditing(t *testing.T) {
	p, a := plain(Messages, Marked)
	a.Tools, a.ResultTokens, a.Betas = catalog[:1], [2]int{1000, 1000}, []string{"context-management-2025-06-27"}
	a.Extra = map[string]string{"context_management": `{"edits":[{"type":"clear_tool_uses_20250919","trigger":{"type":"input_tokens","value":9000},"keep":{"type":"tool_uses","value":2}}]}`}
	run(t, a, slices.Repeat(Script{use(Direct, 0)}, 14)...)
	log := p.Requests()
	var rewrites []int
	for i := 1; i < len(log); i++ {
		if log[i].Extends(log[i-1]) != nil {
			rewrites = append(rewrites, i)
		}
	}
	equal(t, "rewrites", rewrites, []int{7, 12})
	equal(t, "cleared", gjson.Get(a.Replies[14].Body, "context_management.applied_edits.0.cleared_tool_uses").Int(), 10)
	equal(t, "calls", len(a.Calls), 14)
}

func TestMemoryIsBounded(t *testing.T) {
	p, a := plain(Messages, Marked)
	now := time.Now()
	p.Now, p.LogLimit = func() time.Time { return now }, 5
	for i := range 300 {
		now = now.Add(time.Minute)
		ask(t, a, fmt.Sprint(i))
	}
	if log := p.Requests(); len(p.cache.entries) > 64 || len(log) != 5 || log[4].N != 299 {
		t.Errorf("%d entries and %d requests kept", len(p.cache.entries), len(log))
	}
}
