package explain

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/terminal"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite"
)

// A Report is what the proxy would make of a request.
type Report struct {
	Provider string `json:"provider"`
	*rewrite.Explanation
}

// AssumeUpstream sets the upstream that such a request usually goes to, and its provider unless one is given.
func (r *Request) AssumeUpstream(config *rewrite.Config, provider string) {
	usual := apis[r.api]
	if provider == "openrouter" || provider == "" && r.api == "chat" && strings.Contains(r.model, "/") {
		usual.provider, usual.host = "openrouter", "openrouter.ai"
	}
	config.Provider, config.Upstream = cmp.Or(provider, usual.provider), usual.host
}

// Explain asks the engine.
func (r *Request) Explain(config rewrite.Config, store journal.Store) (*Report, error) {
	state := rewrite.NewState(rewrite.Shared{Store: store})
	defer state.Close()
	proxy, err := rewrite.New(config, state)
	if err != nil {
		return nil, err
	}
	defer proxy.Close()
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	e, err := proxy.Explain(request)
	if err != nil {
		return nil, fmt.Errorf("%s, as a request to the %s API: %w", r.name, r.api, err)
	}
	return &Report{config.Provider, e}, nil
}

// Describe adds the report to a page.
func (r *Report) Describe(p *terminal.Page) {
	p.Row("Request", fmt.Sprintf("%s API, provider %s, model %s", r.API, r.Provider, cmp.Or(r.Model, terminal.Unknown)))
	p.Row("Prompt", fmt.Sprintf("about %s tokens from the client, %s to the model", terminal.Count(r.ClientTokens), terminal.Count(r.ProviderTokens)))
	if r.Restored > 0 {
		p.Row("History", terminal.Plural(r.Restored, "hidden round")+" put back")
	}
	describeSurface(p, r.Surface, r.StandDown, r.Why)
	p.Row()
	if len(r.Markers) == 0 {
		p.Row("No cache markers.")
		return
	}
	p.Row("Cache marker", "Lifetime", "Set by")
	for _, m := range r.Markers {
		p.Row(m.Where, m.Lifetime, map[bool]string{true: "ccproxy", false: "the client"}[m.Ours])
	}
}

func describeSurface(p *terminal.Page, s *ledger.Surface, standDown wire.Reason, why map[string]string) {
	if s == nil {
		p.Row("Tools", "left as they are"+reason(standDown))
		return
	}
	size := func(tools []ledger.ToolCost) string {
		var tokens int
		for _, tool := range tools {
			tokens += tool.Tokens
		}
		return fmt.Sprintf("%s (%s)", terminal.Count(len(tools)), terminal.Plural(tokens, "token"))
	}
	p.Row("Tools", "resident "+size(s.Resident)+", withheld "+size(s.Withheld))
	p.Row("Loading", s.Loading)
	p.Row()
	p.Row("In view", "Tokens", map[bool]string{true: "Why"}[len(why) > 0])
	for _, tool := range s.Resident {
		p.Row(tool.Name, terminal.Count(tool.Tokens), why[tool.Name])
	}
	for _, tool := range s.Own {
		p.Row(tool.Name, terminal.Count(tool.Tokens), "the proxy's own")
	}
	p.Row()
	p.Row("Index of the withheld tools, as the model reads it:")
	for line := range strings.Lines(strings.TrimSpace(s.Index)) {
		p.Paragraph("  ", strings.TrimSuffix(line, "\n"))
	}
}

func reason(r wire.Reason) string {
	if r == "" {
		return ""
	}
	return fmt.Sprintf(" (%s). %s", r, ledger.StandDowns[r])
}
