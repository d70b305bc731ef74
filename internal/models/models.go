// Package models says what a provider and model support, and what they cost. The knowledge is data:
// the rules in models.json, followed by the user's own.
package models

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"
)

// Providers lists the names that --provider takes.
var Providers = []string{"anthropic", "openai", "azure", "openrouter", "gemini", "bedrock", "vertex", "generic"}

// A Profile is what is known about one model, on one API of one provider. Whatever is not known has
// the portable value.
type Profile struct {
	// Native says that the API's own way of loading a withheld tool works.
	Native bool `json:"native"`
	// CallsWithheld says that the model emits the name of a withheld tool, so native loading needs no bridge.
	CallsWithheld bool `json:"calls_withheld"`
	// SystemMessages says that the history may hold system messages that add tools.
	SystemMessages bool `json:"system_messages"`
	// Unbound says that signed reasoning is known to survive an edit of its prefix.
	Unbound bool `json:"unbound"`
	// RandomIDs says that the provider generates its call ids and signatures randomly, so that one alone
	// identifies its conversation.
	RandomIDs bool `json:"random_ids"`
	// LateInstructions says that top-level instructions are rendered after the history, and never cached.
	LateInstructions bool `json:"late_instructions"`

	// Markers is the form of a cache marker: "cache_control", "breakpoint", "cache_point", or "" for none.
	Markers string `json:"markers"`
	// ToolMarkers says that a marker may go on a tool.
	ToolMarkers bool `json:"tool_markers"`
	// CacheKey says that a key in the request helps to route it to its cache.
	CacheKey bool `json:"cache_key"`
	// MinTokens is the shortest prefix that is cached.
	MinTokens int `json:"min_tokens"`
	// Lookback is how many positions back from a marker an entry is found; 0 if there is no such limit.
	Lookback int `json:"lookback"`
	// RunsCountOnce says that a run of calls, or of results, is one position.
	RunsCountOnce bool `json:"runs_count_once"`
	// ShortMinutes and LongMinutes are the lifetimes of an entry. No long one is bought if it is 0.
	ShortMinutes int `json:"short_minutes"`
	LongMinutes  int `json:"long_minutes"`
	// Siblings says that a request gains by waiting until one with the same prefix has begun its response.
	Siblings bool `json:"siblings"`
	// Prewarm says that there is a request that renews the cache and generates nothing.
	Prewarm bool `json:"prewarm"`
	// Clearing says that the provider can clear old tool results itself.
	Clearing bool `json:"clearing"`

	// Input and Output are dollars for a million tokens; 0 if unknown.
	Input  float64 `json:"input"`
	Output float64 `json:"output"`
	// Read, WriteShort and WriteLong are multiples of the input price.
	Read       float64 `json:"read"`
	WriteShort float64 `json:"write_short"`
	WriteLong  float64 `json:"write_long"`
	// Above SurchargeAbove prompt tokens, all prices are multiplied by Surcharge.
	SurchargeAbove int64   `json:"surcharge_above"`
	Surcharge      float64 `json:"surcharge"`
}

// Short returns how long an entry with the short lifetime lasts.
func (p *Profile) Short() time.Duration { return time.Duration(p.ShortMinutes) * time.Minute }

// Long returns how long an entry with the long lifetime lasts.
func (p *Profile) Long() time.Duration { return time.Duration(p.LongMinutes) * time.Minute }

// A rule sets fields of the Profile wherever its conditions hold. An empty condition always holds.
type rule struct {
	Providers []string        `json:"providers"`
	APIs      []string        `json:"apis"`
	Models    []string        `json:"models"`
	Set       json.RawMessage `json:"set"`

	models *regexp.Regexp
}

// A Table answers with the Profile that its rules give, applied in order.
type Table struct {
	rules    []rule
	profiles *otter.Cache[[3]string, *Profile]
}

//go:embed models.json
var builtin []byte

// New returns the built-in rules, followed by those in override, if it is not empty.
func New(override []byte) (*Table, error) {
	rules, err := parse(builtin)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(override)) > 0 {
		more, err := parse(override)
		if err != nil {
			return nil, err
		}
		rules = append(rules, more...)
	}
	return &Table{rules, otter.Must(&otter.Options[[3]string, *Profile]{MaximumSize: 1024})}, nil
}

func decode(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[dec.InputOffset():])) > 0 {
		return fmt.Errorf("more text follows at byte %d", dec.InputOffset())
	}
	return nil
}

func parse(data []byte) ([]rule, error) {
	var rules []rule
	if err := decode(data, &rules); err != nil {
		return nil, fmt.Errorf(`model data must be a JSON array of rules, each with "set" and any of "providers", "apis" and "models": %w`, err)
	}
	for i := range rules {
		if err := rules[i].compile(); err != nil {
			return nil, fmt.Errorf("model data, rule %d: %w", i+1, err)
		}
	}
	return rules, nil
}

func (r *rule) compile() error {
	var p Profile
	if err := decode(r.Set, &p); err != nil {
		return fmt.Errorf(`"set" must be an object of settings: %w`, err)
	}
	for _, check := range []struct{ got, valid []string }{
		{r.Providers, Providers},
		{r.APIs, []string{"messages", "chat", "responses", "gemini", "converse"}},
		{[]string{p.Markers}, []string{"", "cache_control", "breakpoint", "cache_point"}},
	} {
		for _, value := range check.got {
			if !slices.Contains(check.valid, value) {
				return fmt.Errorf("%q is not one of %q", value, check.valid)
			}
		}
	}
	if min(p.Input, p.Output, p.Read, p.WriteShort, p.WriteLong, p.Surcharge, float64(p.SurchargeAbove)) < 0 || min(p.MinTokens, p.Lookback, p.ShortMinutes, p.LongMinutes) < 0 {
		return fmt.Errorf("a price, count or lifetime is negative")
	}
	if len(r.Models) > 0 {
		// A name may carry a vendor or region before it, and a date or version after it.
		names := strings.NewReplacer(`\*`, `.*`, "\n", "|").Replace(regexp.QuoteMeta(normal(strings.Join(r.Models, "\n"))))
		r.models = regexp.MustCompile(`(^|/|anthropic-|amazon-|openai-)(` + names + `)([-@]20\d\d.*|-v\d.*|-latest|[:\[].*)?$`)
	}
	return nil
}

// normal evens out how platforms spell one model: claude-opus-5.5 is claude-opus-5-5.
func normal(model string) string { return strings.ReplaceAll(strings.ToLower(model), ".", "-") }

// Profile returns what is known about a model. The caller must not change it.
func (t *Table) Profile(provider, api, model string) *Profile {
	model = model[:min(len(model), 512)]
	key := [3]string{provider, api, model}
	if p, ok := t.profiles.GetIfPresent(key); ok {
		return p
	}
	p := new(Profile)
	holds := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	for _, r := range t.rules {
		if holds(r.Providers, provider) && holds(r.APIs, api) && (r.models == nil || r.models.MatchString(normal(model))) {
			_ = json.Unmarshal(r.Set, p) // compile has checked it
		}
	}
	key[2] = strings.Clone(model) // or it would keep all that it was cut from
	t.profiles.Set(key, p)
	return p
}

// hosts maps the end of a host name to its provider.
var hosts = []struct {
	pattern  *regexp.Regexp
	provider string
}{
	{regexp.MustCompile(`(^|\.)anthropic\.com$|^aws-external-anthropic\..*\.api\.aws$`), "anthropic"},
	{regexp.MustCompile(`(^|\.)(openai|chatgpt)\.com$`), "openai"},
	{regexp.MustCompile(`\.azure\.(com|us|cn)$`), "azure"},
	{regexp.MustCompile(`(^|\.)openrouter\.ai$`), "openrouter"},
	{regexp.MustCompile(`^generativelanguage\.googleapis\.com$`), "gemini"},
	{regexp.MustCompile(`aiplatform\.(.*\.)?googleapis\.com$`), "vertex"},
	{regexp.MustCompile(`(^|\.)bedrock.*\.(amazonaws\.com|api\.aws)$`), "bedrock"},
}

// ProviderOf returns the provider at a host name, or "generic".
func ProviderOf(host string) string {
	for _, h := range hosts {
		if h.pattern.MatchString(strings.ToLower(host)) {
			return h.provider
		}
	}
	return "generic"
}
