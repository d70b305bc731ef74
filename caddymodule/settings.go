package caddymodule

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/caddyserver/caddy/v2"
	"github.com/dustin/go-humanize"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/hostguard"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/rewrite"
)

// A Setting is one Caddyfile subdirective, and the flag of the same name with - for _.
type Setting struct {
	Name string
	// Usage is the flag's help. A word in backquotes stands for the value.
	Usage string
	Value
}

// A Value fills one field from text.
type Value struct {
	// Takes says what the setting may be, to follow "must be".
	Takes string
	// List says that the setting takes several values, and Switch that without one it means "on".
	List, Switch bool

	set func(values []string) (ok bool)
}

// Set stores the values, or says what they should have been.
func (v Value) Set(values ...string) error {
	if len(values) == 0 && v.Switch {
		values = []string{"on"}
	}
	if len(values) == 0 || len(values) > 1 && !v.List || slices.Contains(values, "") || !v.set(values) {
		return fmt.Errorf("must be %s", v.Takes)
	}
	return nil
}

// Settings returns the settings that a Caddyfile and the command line share.
func (h *Handler) Settings() []Setting {
	return []Setting{
		{"provider", "whose behaviour to expect, by `NAME`: " + strings.Join(models.Providers, ", ") + " (default: by the upstream's host)", oneOf(&h.Provider, models.Providers)},
		{"tool_deferral", "withhold tools until the model needs them: `on|off` (default $" + deferralVariable + ", or on)", single(&h.ToolDeferral, "on or off", optional(parseSwitch))},
		{"loading", "how a withheld schema reaches the model: `auto|native|bridge|append` (default auto)", oneOf(&h.Loading, rewrite.Loadings)},
		{"index", "how the index lists withheld tools: `signatures|names` (default signatures)", oneOf(&h.Index, deferral.IndexForms)},
		{"resident", "never withhold the tools that match `GLOB`; repeat it, or separate with commas", globs(&h.Resident)},
		{"group", "list withheld tools under a heading, written `HEADING=GLOB,GLOB`", group(&h.Groups)},
		{"search_limit", "load at most `N` tools for one search (default 5)", count(&h.SearchLimit)},
		{"cache_markers", "add cache markers: `on|off` (default on)", single(&h.CacheMarkers, "on or off", optional(parseSwitch))},
		{"tail_ttl", "lifetime of the marker on the history: `auto|5m|1h` (default auto)", oneOf(&h.TailTTL, rewrite.TailTTLs)},
		{"sibling_wait", "longest `DURATION` to wait for a sibling to write a shared prefix; 0 never waits (default 10s)", single(&h.SiblingWait, "a duration such as 10s, or 0", optional(parseDuration))},
		{"keep_warm", "renew the cache of a paused conversation, which spends money", toggle(&h.KeepWarm)},
		{"keep_warm_budget", "most `DOLLARS` a day to spend on keeping caches warm (default 2)", single(&h.KeepWarmBudget, "a number of dollars, 0 or more", optional(parseDollars))},
		{"prune", "replace stale tool output with stubs, where that pays", toggle(&h.Prune)},
		{"prune_spare", "never prune the output of the tools that match `GLOB`", globs(&h.PruneSpare)},
		{"observe", "change no byte, and report what would have been saved", toggle(&h.Observe)},
		{"subscriptions", "rewrite requests with a subscription login too", toggle(&h.Subscriptions)},
		{"resign", "sign SigV4 requests again with this machine's AWS credentials, so that they can be rewritten", toggle(&h.Resign)},
		{"callers_authenticated", "state that only trusted callers reach the proxy, which allows re-signing beyond loopback", toggle(&h.CallersAuthenticated)},
		newAllowHostSetting(&h.AllowHost),
	}
}

// Settings returns the settings that a Caddyfile and the command line share.
func (a *App) Settings() []Setting {
	return []Setting{
		{"state_dir", "keep the journal and the ledger in `DIR` (default " + DefaultStateDir() + ")", text(&a.StateDir, "one directory")},
		{"store", "keep the journal in Redis or Valkey at `URL`, such as redis://cache:6379", text(&a.Store, "one URL, such as redis://cache:6379")},
		{"retention", "keep a record for `DURATION` after its last use (default 30d)", single(&a.Retention, "a duration above 0, such as 30d or 12h", parseRetention)},
		{"max_buffered", "hold at most `SIZE` in memory for all running requests (default 1GiB)", single(&a.MaxBuffered, "a size such as 512MiB, with its unit", parseSize)},
		{"models", "read further model data and prices from `FILE`", text(&a.Models, "one file")},
	}
}

func newAllowHostSetting(field *[]string) Setting {
	set := func(values []string) bool {
		*field = append(*field, values...)
		return !slices.ContainsFunc(values, func(value string) bool { return !hostguard.IsValidPattern(value) })
	}
	return Setting{
		Name:  "allow_host",
		Usage: "on a loopback listener, also serve `HOST` as a Host or a browser's Origin; repeat it, or separate with commas",
		Value: Value{Takes: "one or more host names, such as proxy.example or *.example, with no path", List: true, set: set},
	}
}

func single[T any](field *T, takes string, parse func(string) (T, bool)) Value {
	return Value{Takes: takes, set: func(values []string) (ok bool) {
		*field, ok = parse(values[0])
		return ok
	}}
}

func optional[T any](parse func(string) (T, bool)) func(string) (*T, bool) {
	return func(s string) (*T, bool) {
		value, ok := parse(s)
		return &value, ok
	}
}

func text(field *string, takes string) Value {
	return single(field, takes, func(s string) (string, bool) { return s, true })
}

func oneOf(field *string, valid []string) Value {
	return single(field, "one of: "+strings.Join(valid, ", "), func(s string) (string, bool) { return s, slices.Contains(valid, s) })
}

func count(field *int) Value {
	return single(field, "a whole number, 1 or more", func(s string) (int, bool) {
		n, err := strconv.Atoi(s)
		return n, err == nil && n > 0
	})
}

func toggle(field *bool) Value {
	value := single(field, "on or off", parseSwitch)
	value.Switch = true
	return value
}

func globs(field *[]string) Value {
	return Value{Takes: "one or more tool names or globs, such as mcp__github__get_*, between commas in a flag and between spaces in a Caddyfile", List: true, set: func(values []string) bool {
		*field = append(*field, values...)
		return deferral.Policy{Resident: values}.Validate() == nil
	}}
}

func group(field *[]Group) Value {
	return Value{Takes: `a heading without : or *, and then tool names or globs: --group "Tickets=a_*,b_*", or in a Caddyfile, group Tickets a_* b_*`, List: true, set: func(values []string) bool {
		*field = append(*field, Group{values[0], values[1:]})
		return len(values) > 1 && deferral.Policy{Groups: []deferral.Group{{Heading: values[0], Globs: values[1:]}}}.Validate() == nil
	}}
}

func parseSwitch(s string) (on, ok bool) {
	s = strings.ToLower(strings.TrimSpace(s))
	on = slices.Contains([]string{"on", "true", "yes", "1"}, s)
	return on, on || slices.Contains([]string{"off", "false", "no", "0"}, s)
}

func parseDollars(s string) (float64, bool) {
	dollars, err := strconv.ParseFloat(s, 64)
	return dollars, err == nil && dollars >= 0 && !math.IsInf(dollars, 0)
}

func parseDuration(s string) (caddy.Duration, bool) {
	d, err := caddy.ParseDuration(s)
	return caddy.Duration(d), err == nil && d >= 0
}

func parseRetention(s string) (caddy.Duration, bool) {
	d, ok := parseDuration(s)
	return d, ok && d > 0
}

func parseSize(s string) (int64, bool) {
	n, err := humanize.ParseBytes(s)
	return int64(n), err == nil && int64(n) > 0 && strings.ContainsFunc(s, unicode.IsLetter)
}
