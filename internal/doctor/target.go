package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/wrap"
)

// APIs lists the APIs that can be checked.
var APIs = []string{"messages", "chat", "responses", "gemini"}

// usual gives the variable that holds a provider's key, and its API.
var usual = map[string]struct{ keyVariable, api string }{
	"anthropic":  {"ANTHROPIC_API_KEY", "messages"},
	"openai":     {"OPENAI_API_KEY", "responses"},
	"gemini":     {"GEMINI_API_KEY", "gemini"},
	"openrouter": {"OPENROUTER_API_KEY", "chat"},
}

// A Target is the model to check. Complete fills in what is empty.
type Target struct {
	Provider, API, Model string
	// Upstream is the provider's base URL, with or without the API's version.
	Upstream *url.URL
	// KeyVariable names the environment variable that holds the key. It may stay empty for a generic provider.
	KeyVariable string
}

// Complete takes the first provider that has a key in the environment if none is named, and sends the key
// where that provider's own SDK would.
func (t *Target) Complete() error {
	for _, s := range wrap.Services {
		if t.Provider == "" && t.KeyVariable == "" && os.Getenv(usual[s.Name].keyVariable) != "" {
			t.Provider = s.Name
		}
		if t.Provider == s.Name && t.Upstream == nil {
			if err := t.findUpstream(s); err != nil {
				return err
			}
		}
	}
	t.KeyVariable, t.API = cmp.Or(t.KeyVariable, usual[t.Provider].keyVariable), cmp.Or(t.API, usual[t.Provider].api, "chat")
	if _, known := usual[t.Provider]; known {
		t.Model = cmp.Or(t.Model, t.flavor().Model())
	}
	switch {
	case t.Provider == "" && t.KeyVariable != "":
		return errors.New("--key-env needs --provider or --upstream, to say where the key may go")
	case t.Provider == "":
		return errors.New("no key was found: set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY, or give --upstream")
	case t.Upstream == nil:
		return fmt.Errorf("the provider %s needs --upstream URL", t.Provider)
	case !slices.Contains(APIs, t.API):
		return fmt.Errorf("--api is %q, but must be one of: %s", t.API, strings.Join(APIs, ", "))
	case t.Model == "":
		return fmt.Errorf("the provider %s needs --model NAME", t.Provider)
	case t.KeyVariable != "" && t.key() == "":
		// The value of --key-env is not quoted, in case it is the key itself.
		return fmt.Errorf("there is no key: set %s, or give --key-env the name of a variable that holds one", cmp.Or(usual[t.Provider].keyVariable, "a variable"))
	}
	return nil
}

func (t *Target) findUpstream(s wrap.Service) (err error) {
	t.Upstream = &url.URL{Scheme: "https", Host: s.Host, Path: s.Path}
	for _, name := range s.Variables {
		if base := strings.TrimSpace(os.Getenv(name)); base != "" {
			if t.Upstream, err = url.Parse(base); err != nil || t.Upstream.Host == "" || t.Upstream.User != nil || t.Upstream.RawQuery != "" {
				return fmt.Errorf("%s is not a plain URL; give --upstream", name)
			}
			break
		}
	}
	return nil
}

func (t *Target) key() string { return strings.TrimSpace(os.Getenv(t.KeyVariable)) }

// flavor returns the kind of agent that echoes what this provider needs back.
func (t *Target) flavor() sim.API {
	switch {
	case t.API == "chat" && t.Provider == "openrouter":
		return sim.OpenRouter
	case t.API == "chat" && strings.HasPrefix(t.Model, "deepseek"):
		return sim.DeepSeek
	}
	return sim.API(t.API)
}

// root returns Upstream without the part of its path that the agent adds.
func (t *Target) root() *url.URL {
	u := *t.Upstream
	u.RawPath, u.Path = "", strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/v1"), "/v1beta")
	if t.flavor() == sim.OpenRouter {
		u.Path = strings.TrimSuffix(u.Path, "/api")
	}
	return &u
}
