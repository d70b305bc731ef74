package ledger

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/wire"
)

func TestSummary(t *testing.T) {
	observed, warmUp, hostile := full("c", time.Now()), full("c", time.Now()), full("c", time.Now())
	observed.Observed = true
	warmUp.WarmUp, warmUp.Saving, warmUp.SavedUnits = true, new(-1.0), -500
	hostile.Miss.Where = "\x1b[2J\n"
	for name, c := range map[string]struct {
		entries []*Entry
		json    map[string]string
		text    []string
	}{
		"empty": {nil, map[string]string{"requests": "0", "cache_rate": "null", "tokens.input": "0", "misses": "{}", "activations": "{}"}, []string{"No request"}},
		"public names": {
			[]*Entry{full("c", time.Now()), hostile},
			map[string]string{
				"requests": "2", "hidden_rounds": "2", "cache_rate": "0.8", "empty_searches": "2", "activations": `{"search":2}`, "misses": `{"tool_changed":2}`,
				"tokens": `{"input":20,"cache_read":1600,"cache_write":380,"output":100}`, "cost": "0.5", "saved.share": "0.75",
			},
			[]string{"80.0%", "$1.50, 75.0% of the cost without", `\x1b[2J\n`, "Tool changed: A tool in view"},
		},
		"hidden rounds": {
			[]*Entry{full("c", time.Now()), full("c", time.Now()), {}, {}},
			map[string]string{"hidden_rounds_per_request": "0.5", "hidden_seconds": "0.5"}, []string{"0.500 per request, 0.5 s in all\n"},
		},
		"untimed hidden rounds": {[]*Entry{{HiddenRounds: 2}}, map[string]string{"hidden_seconds": "null"}, []string{"2.000 per request\n"}},
		"partly timed hidden rounds": {
			[]*Entry{{HiddenRounds: 2}, {HiddenRounds: 1, HiddenDuration: time.Second}},
			map[string]string{"hidden_seconds": "1", "timed_hidden_rounds": "1"}, []string{"1.0 s in all (no time for 2 rounds)"},
		},
		"no usage": {[]*Entry{{Status: 200}}, map[string]string{"tokens.input": "null", "cost": "null", "saved.units": "null", "saved.dollars": "null"}, []string{"unknown uncached"}},
		"no cache count or price": {
			[]*Entry{{Usage: wire.Usage{Input: 9, Reported: true}}},
			map[string]string{"tokens.input": "9", "tokens.cache_read": "null", "cache_rate": "null", "cost": "null"},
			[]string{"unknown (no cache count for 1 request)", "unknown (no price"},
		},
		"partly priced": {[]*Entry{full("c", time.Now()), {}, {Status: 401}}, map[string]string{"cost": "0.25", "failed": "1"}, []string{"$0.25 (no price or usage for 1 request)"}},
		"observed savings stand apart": {
			[]*Entry{observed}, map[string]string{"saved.dollars": "null", "would_have_saved.dollars": "0.75", "deferred": "0"}, []string{"Would have saved"},
		},
		"a warm-up is billed, and may make a loss": {
			[]*Entry{full("c", time.Now()), warmUp}, map[string]string{"requests": "1", "warm_ups": "1", "cost": "0.5", "saved.dollars": "-0.25"}, []string{"-$0.25"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var s Summary
			for _, e := range c.entries {
				s.Add(e)
			}
			data := value(json.Marshal(&s))(t)
			for path, want := range c.json {
				if got := gjson.GetBytes(data, path).Raw; got != want {
					t.Errorf("%s is %s, want %s", path, got, want)
				}
			}
			var text strings.Builder
			s.WriteText(&text)
			for _, want := range c.text {
				if !strings.Contains(text.String(), want) {
					t.Errorf("no %q in:\n%s", want, &text)
				}
			}
		})
	}
}
