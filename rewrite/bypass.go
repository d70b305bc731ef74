package rewrite

import (
	"net/http"
	"slices"
	"strings"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
)

// The reasons for which upstream gets the client's bytes. The ledger stores these values.
const (
	switchedOff       wire.Reason = "header_off"
	observing         wire.Reason = "observe"
	signedBySigV4     wire.Reason = "sigv4"
	subscriptionLogin wire.Reason = "subscription"
)

// getBypassReason returns why every byte of r must stay the client's, or "".
func (p *Proxy) getBypassReason(r *http.Request) wire.Reason {
	c := &p.config
	switch {
	case strings.EqualFold(r.Header.Get(headerSwitch), "off"):
		return switchedOff
	case c.Observe:
		return observing
	case !c.ToolDeferral && !c.CacheMarkers && !c.Prune:
		return plan.DeferralOff
	case !p.canEdit(r):
		return signedBySigV4
	case !c.Subscriptions && hasSubscriptionLogin(r, c.Upstream):
		return subscriptionLogin
	}
	return ""
}

// canEdit reports whether upstream would accept r after a change.
func (p *Proxy) canEdit(r *http.Request) bool { return p.config.Resigned || !hasSigV4Signature(r) }

// isObserved reports whether the ledger estimates what the proxy would have saved on a request with bypass.
func isObserved(bypass wire.Reason) bool {
	return bypass == observing || bypass == signedBySigV4 || bypass == subscriptionLogin
}

func hasSigV4Signature(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Authorization"), sigV4Prefix) || strings.Contains(r.URL.RawQuery, "X-Amz-Signature=")
}

// hasSubscriptionLogin reports whether r is made with a consumer plan's login.
func hasSubscriptionLogin(r *http.Request, upstream string) bool {
	hasOAuthBeta := slices.ContainsFunc(r.Header["Anthropic-Beta"], func(betas string) bool { return strings.Contains(betas, "oauth-") })
	return hasOAuthBeta || r.Header.Get("Chatgpt-Account-Id") != "" || strings.Contains(upstream, "chatgpt.com") || strings.Contains(r.URL.Path, "/backend-api/")
}
