package ledger

import (
	"cmp"
	"regexp"
	"slices"

	"example.com/ccproxy/internal/sqlite"
	"example.com/ccproxy/internal/wire"
)

// A Cause is one cause of a miss, in words.
type Cause struct {
	Title string `json:"title"`
	// Advice says what to do about it.
	Advice string `json:"advice"`
}

// Causes holds each value of Miss.Cause.
var Causes = map[string]Cause{
	"first_request":   {"First request", "Nothing was cached yet. Runs that start with the same tools and system prompt share that part, so keep dates and paths out of both."},
	"expired":         {"Expired", "The conversation paused for longer than the cache lasts. For pauses of up to an hour, try --tail-ttl=1h or --keep-warm."},
	"model_changed":   {"Model changed", "Each model has a cache of its own. Switch at the start of a conversation, or give the other model a subagent."},
	"tool_changed":    {"Tool changed", "A tool in view was added, removed or edited, and everything after it was paid for again. Keep its definition fixed, or let it be withheld."},
	"system_changed":  {"System prompt changed", "Move what varies, such as the time or the state of a repository, from the system prompt into the newest message."},
	"message_edited":  {"Message edited", "The client changed or removed an earlier message. Append instead, or compact seldom and in large steps."},
	"beyond_lookback": {"Beyond the lookback", "One turn added more blocks than the provider looks back over. Leave a marker slot free, and --cache-markers on, so that the previous tail can be marked."},
	"below_minimum":   {"Below the minimum", "The prompt is shorter than the least that this model caches. It costs little, and needs no change."},
	"unexplained":     {"Unexplained", "Nothing that the proxy can see has changed. Providers evict early and route to cold machines; if it recurs, look for changing parameters, or a gateway that spreads requests over accounts."},
}

// CauseOf returns the words for a cause. One that is not known is its own title.
func CauseOf(name string) Cause { return cmp.Or(Causes[name], Cause{Title: name}) }

// StandDowns says in words why tools were not deferred.
var StandDowns = map[wire.Reason]string{
	"no_tools":            "The request declares no tools.",
	"few_tools":           "There are 30 tools or fewer.",
	"little_to_withhold":  "Deferral would save fewer than 2,000 tokens.",
	"client_defers":       "The client defers tools itself.",
	"began_without_proxy": "The conversation began without the proxy, and its reasoning is bound to the tools it had.",
	"tool_choice":         "The first request names or limits the callable tools.",
	"safeguards":          "The provider passes verdicts on calls, so none may go through the bridge.",
	"undeclared_tools":    "The model calls functions that the request does not name.",
	"thread":              "The provider holds the history, as a thread.",
	"conversation":        "The provider holds the history, as a conversation.",
	"cached_content":      "The request uses an explicit cache.",
	"background":          "The response is made in the background.",
	"many_choices":        "The request asks for more than one response.",
	"deferral_off":        "Tool deferral is turned off.",
	"header_off":          "The request has the header X-Ccproxy: off.",
	"observe":             "The proxy only observes.",
	"sigv4":               "The request is signed, so it is only observed. --resign allows changes.",
	"subscription":        "The request uses a subscription login, so it is only observed. --subscriptions allows changes.",
	"provider_refused":    "The provider refused the changed request.",
	"store_unavailable":   "The journal could not be reached.",
	"unreadable":          "The body could not be read, and passed untouched.",
	"unknown_encoding":    "The body's compression is not known, so it passed untouched.",
	"repeated_key":        "The body repeats a member, so it passed untouched.",
}

// minRuns is the fewest conversations that make a habit.
const minRuns = 3

// plainName matches what means the same as a glob, in a Caddyfile and in a shell. Suggestions get pasted there.
var plainName = regexp.MustCompile(`^\w[\w.:/-]*$`)

// A Suggestion is a withheld tool that most conversations call, and that may as well be resident.
type Suggestion struct {
	ToolCost
	// Called and Loaded count the conversations that called it and that loaded it, out of those from which
	// it was Withheld. A search loads several tools, so only calls decide.
	Called   int `json:"called"`
	Loaded   int `json:"loaded"`
	Withheld int `json:"withheld"`
}

// suggest takes conversations newest first.
func suggest(c *sqlite.Conn, conversations []Listing) ([]Suggestion, error) {
	loads := map[string]int{}
	calls := map[string]int{}
	for _, l := range conversations {
		for _, name := range l.Loaded {
			loads[name]++
		}
		for _, name := range l.Called {
			calls[name]++
		}
	}
	surfaces, found, taken := map[string]*Surface{}, map[string]Suggestion{}, map[string]bool{}
	for _, l := range conversations {
		surface, err := readSurface(c, l.surface, surfaces)
		if err != nil {
			return nil, err
		} else if surface == nil {
			continue
		}
		for _, tool := range surface.Resident {
			taken[tool.Name] = found[tool.Name].Withheld == 0
		}
		for _, tool := range surface.Withheld {
			if calls[tool.Name] >= minRuns && !taken[tool.Name] {
				s := cmp.Or(found[tool.Name], Suggestion{ToolCost: tool, Called: calls[tool.Name], Loaded: loads[tool.Name]})
				s.Withheld++
				found[tool.Name] = s
			}
		}
	}
	suggestions := []Suggestion{}
	for _, s := range found {
		s.Withheld = max(s.Withheld, s.Called)
		if 2*s.Called > s.Withheld && plainName.MatchString(s.Name) {
			suggestions = append(suggestions, s)
		}
	}
	slices.SortFunc(suggestions, func(a, b Suggestion) int { return cmp.Or(b.Called-a.Called, cmp.Compare(a.Name, b.Name)) })
	return suggestions, nil
}
