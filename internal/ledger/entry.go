// Package ledger keeps an account of every request: what the proxy did, what the provider billed, and
// why the cache missed. It holds no credential and none of the user's text.
package ledger

import (
	"time"

	"example.com/ccproxy/internal/wire"
)

// An Entry is the account of one client request, or of one warm-up. It does not change once reported.
type Entry struct {
	Time     time.Time     `json:"time"`
	Duration time.Duration `json:"duration"`
	// Conversation is a short hash that the requests of one conversation share. It is empty for a request
	// that the proxy did not read.
	Conversation string `json:"conversation,omitempty"`
	Provider     string `json:"provider"`
	API          string `json:"api,omitempty"`
	Model        string `json:"model,omitempty"`
	// Status is the HTTP status that the client got.
	Status int `json:"status"`
	// WarmUp says that the proxy made this request by itself, to keep the cache warm.
	WarmUp bool `json:"warm_up,omitempty"`
	// Observed says that no byte was changed, and that Estimate is what the proxy would have made of it.
	Observed bool `json:"observed,omitempty"`

	// Usage is the sum of all rounds, as billed. Its Reported and CacheReported say what is known.
	Usage wire.Usage `json:"usage"`
	// Cost is the dollars for Usage, or nil if the price or the usage is unknown.
	Cost *float64 `json:"cost"`
	// Estimate is the usage of the way not taken: the client's own request with its own markers, or, if
	// Observed, the request through the proxy. It is nil if there is no estimate.
	Estimate *wire.Usage `json:"estimate,omitempty"`
	// Saving is the estimated dollars that the proxy saved, or would have; it may be negative. It is nil
	// if unknown.
	Saving *float64 `json:"saving"`
	// Units and SavedUnits are the cost and the estimated saving in plain input tokens. They need no price.
	Units      float64 `json:"units"`
	SavedUnits float64 `json:"saved_units"`

	// StandDown is why tools were not deferred, or why the request passed untouched.
	StandDown wire.Reason `json:"stand_down,omitempty"`
	// Surface is what the model saw of the tools, if they were deferred. Many entries share one.
	Surface      *Surface `json:"-"`
	HiddenRounds int      `json:"hidden_rounds,omitempty"`
	// HiddenDuration is the part of Duration that the hidden rounds took.
	HiddenDuration time.Duration `json:"hidden_duration,omitempty"`
	// Calls holds the IDs of the deferred tools that the client was given calls to.
	Calls []string `json:"calls,omitempty"`
	// Markers counts the cache markers that the proxy added.
	Markers int `json:"markers,omitempty"`
	// Wait is how long the request waited for a sibling.
	Wait time.Duration `json:"wait,omitempty"`
	// Pruned counts the tokens of tool output that were replaced by stubs.
	Pruned int `json:"pruned,omitempty"`
	// Recoveries names what the proxy gave up to get the request through.
	Recoveries []string `json:"recoveries,omitempty"`
	// DroppedReasoning counts the reasoning that was dropped, by a recovery or by the provider.
	DroppedReasoning int          `json:"dropped_reasoning,omitempty"`
	Activations      []Activation `json:"activations,omitempty"`
	// EmptySearches holds the queries that found no tool.
	EmptySearches []string `json:"empty_searches,omitempty"`
	// Miss is why the first round read less from the cache than it could have, if it did.
	Miss *Miss `json:"miss,omitempty"`
}

// An Activation is the loading of one withheld tool.
type Activation struct {
	Tool string `json:"tool"`
	// Trigger is "search", "direct" (a valid direct call), "repaired" or "refused".
	Trigger string `json:"trigger"`
}

// A Miss is a cache miss and its cause.
type Miss struct {
	// Cause is "first_request", "expired", "model_changed", "tool_changed", "system_changed",
	// "message_edited", "beyond_lookback", "below_minimum" or "unexplained".
	Cause string `json:"cause"`
	// Where names the tool, or gives the position of the system block or message.
	Where string `json:"where,omitempty"`
	// Tokens is how many tokens were paid for again, Units what that cost above a read, in plain input
	// tokens, and Cost the same in dollars if the price is known.
	Tokens int64    `json:"tokens"`
	Units  float64  `json:"units"`
	Cost   *float64 `json:"cost"`
}

// A Surface describes what the model sees of a catalog.
type Surface struct {
	// ID is a hash of the rest.
	ID      string `json:"id"`
	Loading string `json:"loading"`
	// Resident is the client's tools that are in view, Own the proxy's, and Withheld the rest.
	Resident []ToolCost `json:"resident"`
	Own      []ToolCost `json:"own"`
	Withheld []ToolCost `json:"withheld"`
	// Index is the text that names the withheld tools.
	Index string `json:"index"`
}

// A ToolCost is a tool and the tokens of its definition.
type ToolCost struct {
	Name   string `json:"name"`
	Tokens int    `json:"tokens"`
}
