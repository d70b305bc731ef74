package plan

import "example.com/ccproxy/internal/wire"

// The reasons for which the planner does not defer tools. The journal and the ledger store these values.
const (
	DeferralOff      wire.Reason = "deferral_off"
	noTools          wire.Reason = "no_tools"
	fewTools         wire.Reason = "few_tools"
	littleToDefer    wire.Reason = "little_to_withhold"
	beganWithoutUs   wire.Reason = "began_without_proxy"
	limitsTools      wire.Reason = "tool_choice"
	hasSafeguards    wire.Reason = "safeguards"
	storeUnavailable wire.Reason = "store_unavailable"
	providerRefused  wire.Reason = "provider_refused"
	countingTokens   wire.Reason = "counting_tokens"
)
