// Package response turns the upstream rounds of one turn into the one response that the client gets.
//
// A Machine is a state machine: Step takes an Event and returns the Actions that the caller must run, in order.
// It does no I/O, takes no lock and reads no clock. Quirks of a server's stream belong in its dialect, which
// gives the Machine regular events.
package response

import (
	"net/http"

	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
)

// An EventKind says what an Event is.
type EventKind uint8

// The kinds of Event. A round has one RoundStarted, at most one HeaderReceived, any DataReceived, and one RoundEnded.
const (
	// RoundStarted says that the request for Plan is being sent. After RoundFailed, it replaces the failed round.
	RoundStarted EventKind = iota
	// HeaderReceived has upstream's Status, ContentType and IsEncoded.
	HeaderReceived
	// DataReceived has the next Data of upstream's body.
	DataReceived
	// BufferExhausted says, with Err, that no memory is left for what the round has buffered.
	BufferExhausted
	// RoundEnded says that upstream's response is over. Err is set if it ended abnormally.
	RoundEnded
	// LoadingRefused follows RoundFailed if upstream refused the native loading in the last hidden round.
	LoadingRefused
	// RetriesExhausted follows RoundFailed if the round will not be tried again.
	RetriesExhausted
)

// An Event is an input of the Machine. Its Kind says which fields are set.
type Event struct {
	Kind EventKind
	Plan *plan.Plan

	Status      int
	ContentType string
	// IsEncoded says that the body has a content encoding, so that it cannot be read.
	IsEncoded bool
	// Data is not retained after Step.
	Data []byte
	Err  *Error
}

// An ActionKind says what an Action is.
type ActionKind uint8

// The kinds of Action.
const (
	// StartStream sends Status and the round's header to the client, for a stream whose length may change.
	StartStream ActionKind = iota
	// StartRelay is StartStream for a body that is upstream's own, byte for byte.
	StartRelay
	// Emit sends Data to the client.
	Emit
	// Respond sends Status, the round's header and Data, which is the whole body.
	Respond
	// RespondError sends Err in the API's shape, as the whole response.
	RespondError
	// Abort cuts the client's connection, as upstream cut the proxy's.
	Abort
	// StartKeepAlive asks for calls to Machine.GetKeepAlive whenever the stream is idle.
	StartKeepAlive

	// Commit stores the turn's record. It precedes any Emit or Respond that lets the client ask for that record.
	Commit
	// ReleaseSiblings says that the provider has processed the prompt, so its cache entries are readable.
	ReleaseSiblings
	// DiscloseRoundLimit says that the turn ends because it has used all its rounds.
	DiscloseRoundLimit

	// ExpectEnd says that the final event has arrived, so upstream's response may be cancelled if it stays open.
	ExpectEnd
	// ExpectMore revokes ExpectEnd.
	ExpectMore
	// CancelRound stops reading upstream's response, because of Err.
	CancelRound

	// NextRound asks for another round, with Round added to the hidden rounds of the plan.
	NextRound
	// ReplaceRound replaces the last hidden round with Round. It answers LoadingRefused.
	ReplaceRound
	// RoundFailed describes a round that has no usable response. The caller answers with RoundStarted to try
	// again, or with RetriesExhausted.
	RoundFailed
	// Finish is the last action of a turn.
	Finish
)

// An Action is an output of the Machine. Its Kind says which fields are set.
type Action struct {
	Kind   ActionKind
	Status int
	// Data is valid until the next Step. For RoundFailed it is upstream's error body.
	Data   []byte
	Err    *Error
	Commit *record.Commit
	Round  *record.Round
	// Session is, for NextRound, the provider's sandbox in which Round ran code, or "".
	Session string
	// IsTransient says, for RoundFailed, that the same request may succeed and that the client has none of this round.
	IsTransient bool
}

// An Error is a failure that the proxy itself reports to the client.
type Error struct {
	Status  int
	Message string
	// IsTransient says that the connection to upstream failed, so another attempt may succeed.
	IsTransient bool
}

func (e *Error) Error() string { return e.Message }

// NewUpstreamError returns the Error for a response that is missing or incomplete because of cause.
func NewUpstreamError(cause string) *Error {
	return &Error{Status: http.StatusBadGateway, Message: "ccproxy got no whole response from upstream: " + cause, IsTransient: true}
}

func newBadGateway(message string) *Error {
	return &Error{Status: http.StatusBadGateway, Message: message}
}

var (
	errNoResponse   = NewUpstreamError("the next handler wrote no response; put ccproxy in the same block as its reverse_proxy")
	errNoFinalEvent = NewUpstreamError("the stream ended before its last event")
	errUnreadable   = newBadGateway("ccproxy could not read upstream's response to a hidden round")
	errOversized    = newBadGateway("upstream's response is beyond ccproxy's limits: 32 MB for one event or held call, 128 MB unstreamed, 512 MB streamed")
	errBadEnvelope  = newBadGateway("the model's tool call had conflicting or malformed arguments, and was aborted; try again")
	errNoCall       = newBadGateway("the model was required to call a tool, but made no valid call in five tries")
)
