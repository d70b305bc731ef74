package rewrite

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
)

// An Explanation says what a request becomes, and why.
type Explanation struct {
	API   string `json:"api"`
	Model string `json:"model"`
	// StandDown is why the tools are not deferred. If they are, Surface is what the model sees of them.
	StandDown wire.Reason     `json:"stand_down,omitempty"`
	Surface   *ledger.Surface `json:"surface,omitempty"`
	// Why says why each resident tool is one, if the surface was chosen for this request.
	Why     map[string]string `json:"why,omitempty"`
	Markers []Marker          `json:"markers"`
	// Restored counts the hidden rounds that were put back.
	Restored int `json:"restored"`
	// ClientTokens and ProviderTokens estimate the prompt as the client sent it and as the model sees it.
	ClientTokens   int `json:"client_tokens"`
	ProviderTokens int `json:"provider_tokens"`
	// Body is what would go upstream.
	Body json.RawMessage `json:"body"`
}

// A Marker is a cache marker in the provider's view. Ours says that the proxy added it.
type Marker struct {
	Where    string `json:"where"`
	Lifetime string `json:"lifetime"`
	Ours     bool   `json:"ours"`
}

// Explain rewrites r as Serve would, but sends nothing and changes no state.
func (p *Proxy) Explain(r *http.Request) (*Explanation, error) {
	dialect := findDialect(r.URL.Path)
	if dialect == nil {
		return nil, fmt.Errorf("%s is not the path of an API that ccproxy reads", r.URL.Path)
	}
	request := p.newClientRequest(r, dialect)
	defer request.reservation.Release()
	passReason, err := request.read(p)
	if err != nil {
		return nil, err
	}
	if passReason != "" {
		return nil, fmt.Errorf("this is not a %s request that ccproxy can read (%s), so it would pass untouched", dialect.API().Name, passReason)
	}
	planner := newPlanner(p, request, time.Now())
	outbound := planner.planRound()
	if outbound.LacksRecords {
		return nil, errJournalUnreadable
	}
	original := outbound
	if !outbound.SendsOriginal() {
		original = planner.planAlternative()
	}
	explanation := &Explanation{
		API:            dialect.API().Name,
		Model:          outbound.Request.Model,
		StandDown:      outbound.StandDown,
		Why:            outbound.ResidentReasons,
		Markers:        listMarkers(outbound),
		Restored:       outbound.RestoredRoundCount,
		ClientTokens:   estimateTokens(original),
		ProviderTokens: estimateTokens(outbound),
		Body:           bytes.Clone(request.body.Decoded),
	}
	if outbound.Defers() {
		explanation.Surface = outbound.Layout.Report
	}
	if !outbound.SendsOriginal() {
		var body jsonspan.Body
		dialect.Render(outbound.Request, outbound.View, http.Header{}, &body)
		explanation.Body = body.Bytes()
	}
	return explanation, nil
}

// estimateTokens returns the size of the tools, the system prompt and the history of outbound.
func estimateTokens(outbound *plan.Outbound) int {
	byteCount := len(outbound.View.Index)
	if outbound.Layout != nil {
		byteCount += outbound.Layout.CacheInfo.Bytes
	}
	for _, part := range outbound.View.System {
		if !part.Volatile {
			byteCount += len(part.Raw)
		}
	}
	for _, message := range outbound.View.Messages {
		byteCount += message.Size()
	}
	return wire.Tokens(byteCount)
}

func listMarkers(outbound *plan.Outbound) []Marker {
	markers := []Marker{}
	add := func(clientTTL, outputTTL wire.Lifetime, format string, args ...any) {
		if outputTTL != wire.Unmarked {
			lifetime := formatTTL(outbound.Request.Profile, outputTTL)
			markers = append(markers, Marker{Where: fmt.Sprintf(format, args...), Lifetime: lifetime, Ours: clientTTL == wire.Unmarked})
		}
	}
	if outbound.Layout != nil {
		for _, tool := range outbound.Layout.ApplyMarks(outbound.Marks) {
			add(tool.Had, tool.Mark, "tool %s", tool.ID())
		}
	}
	view := outbound.View
	for i, part := range view.System {
		add(part.Had, part.Mark, "system block %d", i+1)
	}
	add(wire.Unmarked, view.IndexMark, "tool index")
	for i, message := range view.Messages {
		for j, part := range message.Peek() {
			add(part.Had, part.Mark, "message %d, block %d", i+1, j+1)
		}
	}
	add(outbound.Request.Auto, outbound.Request.Auto, "the tail, by the provider")
	return markers
}

func formatTTL(profile *models.Profile, ttl wire.Lifetime) string {
	minutes := profile.ShortMinutes
	if ttl == wire.Long {
		minutes = max(profile.LongMinutes, 60)
	}
	if minutes%60 == 0 {
		return fmt.Sprintf("%dh", minutes/60)
	}
	return fmt.Sprintf("%dm", minutes)
}
