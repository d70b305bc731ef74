package sim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

const (
	fiveMinutes = 5 * time.Minute
	halfHour    = 30 * time.Minute
	halfDay     = 12 * time.Hour
	maxMarkers  = 4
	lookback    = 20
)

type marker struct {
	path string
	ttl  time.Duration
}

// marker reads a cache_control or cachePoint value and counts it. It returns 0 if there is none.
func (x *exchange) marker(v gjson.Result, path func() string) time.Duration {
	if !present(v) {
		return 0
	}
	ttl := map[string]time.Duration{"": fiveMinutes, "5m": fiveMinutes, "1h": time.Hour}[v.Get("ttl").Str]
	if want := pick(x.API == Converse, "default", "ephemeral"); v.Get("type").Str != want {
		x.refuse("%s.cache_control.type: Input should be '%s'", path(), want)
	} else if ttl == 0 {
		x.refuse("%s.cache_control.ttl: Input should be '5m' or '1h'", path())
	}
	x.marks = append(x.marks, marker{path(), ttl})
	return ttl
}

// checkMarkers places the top-level marker, if there is one, and applies Claude's rules on count and order.
func (x *exchange) checkMarkers(automatic gjson.Result) {
	if ttl := x.marker(automatic, func() string { return "request" }); ttl > 0 {
		for i := len(x.blocks) - 1; i >= 0; i-- {
			b := &x.blocks[i]
			if b.kind == kindReasoning {
				continue
			}
			if b.mark == ttl && len(x.marks) <= maxMarkers {
				x.marks = x.marks[:len(x.marks)-1]
			} else if b.mark != 0 && b.mark != ttl {
				x.refuse("cache_control: the last block already has a cache_control with a different ttl")
			}
			b.mark = ttl
			break
		}
	}
	if len(x.marks) > maxMarkers {
		x.refuse("A maximum of 4 blocks with cache_control may be provided. Found %d.", len(x.marks))
	}
	for i := 1; i < len(x.marks); i++ {
		if x.marks[i].ttl > x.marks[i-1].ttl {
			x.refuse("%s.cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.", x.marks[i].path)
		}
	}
}

// breakpoint reads OpenAI's marker on a content part.
func (x *exchange) breakpoint(part fields) time.Duration {
	v := part["prompt_cache_breakpoint"]
	if !present(v) || x.API == OpenRouter && x.traits.Cache != BreakpointCache {
		return 0
	}
	switch kind := part["type"].Str; {
	case x.traits.Cache != BreakpointCache:
		x.refuse("prompt_cache_breakpoint is not supported on this model").param = "prompt_cache_breakpoint"
	case !slices.Contains([]string{"input_text", "input_image", "input_file", "text", "image_url", "input_audio", "file"}, kind):
		x.refuse("Unknown parameter: 'prompt_cache_breakpoint'.").code = "unknown_parameter"
	case v.Get("mode").Str != "explicit":
		x.refuse("Invalid value for 'prompt_cache_breakpoint.mode'. Supported values are: 'explicit'.")
	}
	return x.breakpointTTL(v.Get("ttl").Str)
}

func (x *exchange) breakpointTTL(ttl string) time.Duration {
	if ttl != "" && ttl != "30m" && (ttl != "12h" || x.API != Responses) {
		x.refuse("Invalid value: '%s' is not a supported prompt cache ttl.", ttl)
	}
	return cmp.Or(map[string]time.Duration{"30m": halfHour, "12h": halfDay}[ttl], x.implicitTTL, halfHour)
}

// readCacheOptions reads the cache settings that Chat and Responses share.
func (x *exchange) readCacheOptions() {
	options := x.body["prompt_cache_options"]
	if present(options) && x.traits.Cache != BreakpointCache && x.API != OpenRouter {
		x.refuse("prompt_cache_options is not supported on this model").param = "prompt_cache_options"
	}
	x.scope = x.body["prompt_cache_key"].Str
	x.explicitOnly, x.implicitTTL = options.Get("mode").Str == "explicit", x.breakpointTTL(options.Get("ttl").Str)
}

// A point is a prefix of the prompt: its first at+1 blocks.
type point struct {
	at  int
	ttl time.Duration
}

// points returns the prefixes that the request writes, in order, and those that it looks up.
func (x *exchange) points() (writes []point, lookups []int) {
	for i := range x.blocks {
		if x.traits.Cache == AutomaticCache {
			long := x.API == DeepSeek || x.body["prompt_cache_retention"].Str == "24h"
			writes, lookups = append(writes, point{i, pick(long, 2*halfDay, fiveMinutes)}), append(lookups, i)
		} else if ttl := x.blocks[i].mark; ttl > 0 && x.traits.Cache != NoCache {
			writes = append(writes, point{i, ttl})
		}
	}
	switch x.traits.Cache {
	case MarkerCache:
		return writes, x.lookBack(writes)
	case BreakpointCache:
		return x.breakpoints(writes)
	default:
		return writes, lookups
	}
}

func (x *exchange) lookBack(markers []point) (lookups []int) {
	runsOnce := x.API == Messages && !x.provider.BlockByBlock
	for _, m := range markers {
		for i, left := m.at, lookback; i >= 0 && left > 0; i-- {
			lookups = append(lookups, i)
			kind := x.blocks[i].kind
			if inRun := i > 0 && x.blocks[i-1].kind == kind && (kind == kindCall || kind == kindResult); !runsOnce || !inRun {
				left--
			}
		}
	}
	return lookups
}

func (x *exchange) breakpoints(explicit []point) (writes []point, lookups []int) {
	for i, m := range explicit {
		if i < 2 || i >= len(explicit)-50 {
			lookups = append(lookups, m.at)
		}
	}
	var ends []int
	opening := true
	for i := range x.blocks {
		b, next := &x.blocks[i], &block{}
		if i+1 < len(x.blocks) {
			next = &x.blocks[i+1]
		}
		opening = opening && (b.role == roleTools || b.role == roleSystem)
		switch {
		case opening && b.role == roleSystem && next.role != roleSystem:
			ends, lookups = append(ends, i), pick(x.explicitOnly, lookups, append(lookups, i))
		case b.kind == kindResult && next.kind != kindResult,
			b.kind != kindResult && b.role == roleUser && (next.role != roleUser || next.msg != b.msg):
			ends = append(ends, i)
		}
	}
	if x.explicitOnly || len(ends) == 0 {
		return explicit[max(0, len(explicit)-maxMarkers):], lookups
	}
	writes = append(explicit[max(0, len(explicit)-maxMarkers+1):], point{ends[len(ends)-1], x.implicitTTL})
	slices.SortStableFunc(writes, func(a, b point) int { return a.at - b.at })
	return writes, append(lookups, ends[max(0, len(ends)-lookback-1):]...)
}

type entry struct {
	ttl     time.Duration
	expires time.Time
}

// A cache holds prefixes by their hash. The Provider's lock guards it.
type cache struct {
	entries map[uint64]entry
	sweepAt int
}

// A visit is a request's prompt as the cache sees it: the hash and the tokens of each prefix.
type visit struct {
	keys    []uint64
	tokens  []int
	writes  []point
	lookups []int
}

// render fixes the prompt and measures it.
func (x *exchange) render() *visit {
	v := &visit{keys: make([]uint64, len(x.blocks)), tokens: make([]int, len(x.blocks))}
	x.Prompt = make([]Segment, len(x.blocks))
	key, size, salt := digest(x.credential, string(x.API), x.Model, x.scope, x.headSalt), 0, x.historySalt
	for i := range x.blocks {
		s := x.blocks[i].segment()
		if x.blocks[i].msg != head {
			key, salt = mix(key, digest(salt)), ""
		}
		key, size = mix(key, digest(s.Role, s.Kind, s.ID, s.Name, s.Text)), size+s.size()
		x.Prompt[i], v.keys[i], v.tokens[i] = s, key, size/4
		if ttl := x.blocks[i].mark; ttl > 0 {
			x.Markers = append(x.Markers, Marker{i, ttl})
		}
	}
	x.Usage.Input = (size + len(x.Late)) / 4
	v.writes, v.lookups = x.points()
	v.writes = slices.DeleteFunc(v.writes, func(p point) bool { return v.tokens[p.at] < x.traits.MinTokens })
	return v
}

// read renews the entries that the request finds and divides its prompt into what is read, written
// and plain. It returns the entries to store once the response has begun.
func (c *cache) read(x *exchange, v *visit) map[uint64]entry {
	live := func(at int) (entry, bool) {
		e, ok := c.entries[v.keys[at]]
		return e, ok && x.Time.Before(e.expires)
	}
	// On OpenAI a new 12-hour marker bills everything before it again, and a shorter read does not renew it.
	upgrading, longest := false, time.Duration(0)
	for _, w := range v.writes {
		e, ok := live(w.at)
		upgrading, longest = upgrading || w.ttl == halfDay && (!ok || e.ttl != halfDay), max(longest, w.ttl)
	}
	hit := point{at: -1}
	for _, at := range v.lookups {
		e, ok := live(at)
		if !ok || upgrading && e.ttl != halfDay {
			continue
		}
		if e.ttl != halfDay || longest == halfDay {
			c.entries[v.keys[at]] = entry{e.ttl, x.Time.Add(e.ttl)}
		}
		if at > hit.at {
			hit = point{at, e.ttl}
		}
	}
	u := &x.Usage
	if hit.at >= 0 {
		u.Read = v.tokens[hit.at]
	}
	fresh, long, last := map[uint64]entry{}, u.Read, u.Read
	for _, w := range v.writes {
		if w.at <= hit.at {
			if _, ok := live(w.at); ok {
				continue
			}
			w.ttl = min(w.ttl, hit.ttl) // What was not paid for outlives nothing that was.
		}
		if w.ttl >= fresh[v.keys[w.at]].ttl {
			fresh[v.keys[w.at]] = entry{w.ttl, x.Time.Add(w.ttl)}
		}
		last = max(last, v.tokens[w.at])
		long = pick(w.ttl >= time.Hour, last, long)
	}
	if x.traits.Cache == AutomaticCache {
		u.Read -= u.Read % 128
	} else {
		u.WriteLong, u.WriteShort = long-u.Read, last-long
		u.WriteHalfDay = pick(longest == halfDay, u.WriteLong, 0)
	}
	u.Input -= u.Read + u.WriteShort + u.WriteLong
	return fresh
}

func (c *cache) store(fresh map[uint64]entry, now time.Time) {
	if c.entries == nil {
		c.entries = map[uint64]entry{}
	}
	for key, e := range fresh {
		if e.expires.After(c.entries[key].expires) {
			c.entries[key] = e
		}
	}
	if len(c.entries) < c.sweepAt {
		return
	}
	maps.DeleteFunc(c.entries, func(_ uint64, e entry) bool { return !now.Before(e.expires) })
	for key := range c.entries {
		if len(c.entries) <= maxEntries/2 {
			break
		}
		delete(c.entries, key)
	}
	c.sweepAt = max(64, 2*len(c.entries))
}

// maxEntries bounds the cache when entries come faster than they expire.
const maxEntries = 1 << 20
