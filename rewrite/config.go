package rewrite

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
)

// The ways of loading a withheld tool's schema.
const (
	LoadAuto   = plan.LoadAuto
	LoadNative = plan.LoadNative
	LoadBridge = plan.LoadBridge
	LoadAppend = plan.LoadAppend
)

// The values that Config's settings take.
var (
	Loadings = []string{LoadAuto, LoadNative, LoadBridge, LoadAppend}
	TailTTLs = []string{"auto", "5m", "1h"}
)

// Config is how a Proxy behaves. Start from Defaults.
type Config struct {
	// Provider says whose behaviour to expect: one of models.Providers.
	Provider string
	// Upstream names where requests go, such as its host. A record applies only to the one that made it.
	Upstream string
	// Models is what is known about providers and models. Nil means the built-in data.
	Models *Models

	// ToolDeferral withholds tools from the model until it needs them.
	ToolDeferral bool
	// Loading is one of Loadings.
	Loading string
	// Policy adds resident tools and index headings.
	Policy deferral.Policy
	// SearchLimit is the most tools that one search loads.
	SearchLimit int

	// CacheMarkers adds cache markers, and raises the lifetime of the client's on tools and system.
	CacheMarkers bool
	// TailTTL is the lifetime of the marker on the history: one of TailTTLs.
	TailTTL string
	// SiblingWait is the longest that a request waits for a sibling to write their shared prefix.
	SiblingWait time.Duration
	// KeepWarm renews the cache of a paused conversation, spending at most KeepWarmBudget dollars a day.
	KeepWarm       bool
	KeepWarmBudget float64
	// Prune replaces stale tool output with stubs, except that of the tools that PruneSpare matches.
	Prune      bool
	PruneSpare []string

	// Observe changes no byte, and reports what would have been saved.
	Observe bool
	// Subscriptions allows requests with a subscription login to be rewritten.
	Subscriptions bool
	// Resigned says that a SigV4 request is signed again on its way upstream. If not, it is only observed.
	Resigned bool
}

// Defaults returns the configuration for a provider that nothing is known about.
func Defaults() Config {
	return Config{
		Provider:       "generic",
		ToolDeferral:   true,
		Loading:        LoadAuto,
		SearchLimit:    5,
		CacheMarkers:   true,
		TailTTL:        "auto",
		SiblingWait:    10 * time.Second,
		KeepWarmBudget: 2,
	}
}

// Validate names the first setting that has a value it may not take.
func (c Config) Validate() error {
	for _, s := range []struct {
		name, value string
		valid       []string
	}{
		{"provider", c.Provider, models.Providers},
		{"loading", c.Loading, Loadings},
		{"tail_ttl", c.TailTTL, TailTTLs},
	} {
		if !slices.Contains(s.valid, s.value) {
			return fmt.Errorf("%s is %q, but must be one of: %s", s.name, s.value, strings.Join(s.valid, ", "))
		}
	}
	switch {
	case c.SearchLimit < 1:
		return fmt.Errorf("search_limit is %d, but must be 1 or more", c.SearchLimit)
	case c.SiblingWait < 0:
		return fmt.Errorf("sibling_wait is %s, but must be 0 or more, such as 10s", c.SiblingWait)
	case c.KeepWarmBudget < 0:
		return fmt.Errorf("keep_warm_budget is %g, but must be 0 or more dollars", c.KeepWarmBudget)
	}
	return c.Policy.Validate()
}

// buildPolicy returns the settings that the planner needs. The result points into c.
func (c *Config) buildPolicy() plan.Policy {
	return plan.Policy{
		ToolDeferral: c.ToolDeferral,
		Loading:      c.Loading,
		Tools:        &c.Policy,
		SearchLimit:  c.SearchLimit,
		CacheMarkers: c.CacheMarkers,
		TailTTL:      map[string]wire.Lifetime{"5m": wire.Short, "1h": wire.Long}[c.TailTTL],
		Prune:        c.Prune,
		PruneSpare:   c.PruneSpare,
	}
}
