// Package wire holds what the dialects and the engine share: the neutral representation of a
// request and of a response, and the Dialect interface.
package wire

import (
	"net/http"
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
)

// A Dialect knows where things are in one API's JSON and how to frame its stream. It decides nothing.
// It has no state, and keeps no bytes of a request: they return to a pool.
type Dialect interface {
	// API describes the API.
	API() *API
	// Match reports whether a POST to this path is a request for a response, or for a count of its tokens.
	Match(path string) bool

	RequestReader
	RequestRenderer
	ResponseReader
	ResponseRenderer
}

// A RequestReader parses a client's request into the neutral types.
type RequestReader interface {
	// ReadTools reads the member that API.Tools names. The result is shared by later requests.
	ReadTools(member jsonspan.Span) Catalog
	// ReadMessage reads one element of the history, and appends its parts to an empty slice. list is the
	// slice of the element that holds them all, where the API has one (see WriteMessage).
	ReadMessage(element jsonspan.Span, empty []Part) (role Role, list []byte, parts []Part)
	// Read fills in the rest of a request from its URL, Header, Fields, Catalog and Messages.
	Read(req *Request)
}

// A RequestRenderer makes the proxy's own tools and parts, and writes the request for upstream.
type RequestRenderer interface {
	// Declare returns the definition of one of the proxy's own tools, for Tool.Raw.
	Declare(name, description string, schema []byte) []byte
	// Note returns a part with text of the proxy's, for a user message.
	Note(text string) Part
	// Result returns a part that answers a call with text.
	Result(call Call, text string, failed bool) Part
	// Load returns the parts that load withheld tools natively, or nil if that cannot be done here, as is
	// always so without API.Loads.
	// If search is not nil, the first part is the result of that call.
	Load(req *Request, tools []Tool, search *Call) []Part
	// RewriteCall returns a call part that makes another call, or a result part that answers another. An
	// empty ID or Namespace is removed, and nil Args leave the arguments alone.
	RewriteCall(p Part, as Call) Part

	// RenderTools returns the value of the member that API.Tools names, for these tools in this order.
	// It depends on its arguments alone, since the result is shared.
	RenderTools(catalog *Catalog, tools []Tool, profile *models.Profile) []byte
	// Render writes the body for upstream, and may change the header that goes with it. Whatever the
	// view does not speak of stays as the client sent it.
	Render(req *Request, view *View, header http.Header, body *jsonspan.Body)
}

// A ResponseReader parses upstream's responses.
type ResponseReader interface {
	// Stream returns the Stream for the rounds of one streamed turn.
	Stream(req *Request) Stream
	// ReadReply reads a response that is not streamed. It reports false if body is no such response.
	ReadReply(req *Request, body jsonspan.Span) ([]Part, Outcome, bool)
}

// A ResponseRenderer writes the client's response when it is not streamed.
type ResponseRenderer interface {
	// AssistantText returns a part with text of the proxy's, for RenderReply.
	AssistantText(text string) Part
	// RenderReply returns the one response for the client. It is last, the body of the last round,
	// holding the given parts instead: those of each round that the client is to see.
	RenderReply(req *Request, last jsonspan.Span, rounds [][]Part, end Ending) []byte
	// Error returns an error body in the API's shape, and sets the headers that go with it.
	Error(header http.Header, status int, message string) []byte
}

// A ResponseStore is a Dialect whose responses can be read and deleted, at the path of their request plus their id.
type ResponseStore interface {
	Dialect
	// RenderStored returns last, the stored response of a turn's last round, as the client is to see it.
	RenderStored(last jsonspan.Span, turn StoredTurn) []byte
}

// A StoredTurn describes a turn as the client knows it.
type StoredTurn struct {
	// ID is the response id that the client asked for, and Previous the one that its request continued.
	ID, Previous string
	// Output is the parts that the client received, or nil if they are those of the stored response.
	Output []Part
	// Index and ProxyToolNames are what the proxy added to the request.
	Index          string
	ProxyToolNames []string
}

// API is the data that describes a dialect.
type API struct {
	// Name is the dialect's name in records, the ledger and the model data.
	Name string
	// History and Tools are the spellings of the top-level members that hold them.
	History, Tools []string
	// DropsReasoning says that clients do not echo Reasoning parts, so their absence means nothing.
	DropsReasoning bool
	// OneText says that a turn has only one text, so the dialect puts a blank line between those of rounds.
	OneText bool
	// Loads says that the API has a native way of loading tools, and DeclaresWithheld that this declares
	// every withheld tool on every request.
	Loads, DeclaresWithheld bool
	// ShortID is the length of the only call ids that some servers take, or 0.
	ShortID int
	// MaxTools is the most tools that a request may declare, or 0.
	MaxTools int
	// Rejections holds, in lower case, words by which an error body names what the provider refused.
	Rejections Rejections
	// Unsign, if set, returns a call or text part without its signature, in a form that the provider takes.
	Unsign func(Part) Part
	// WaiveSignature, if set, returns a call with the value that makes the provider skip its signature check.
	WaiveSignature func(Part) Part
}

// Rejections lists, by cause, lower-case substrings of a provider's error bodies.
type Rejections struct {
	Reasoning, Markers, Loading, Extras []string
	// UnsignedCall identifies an error about a call in the history that lacks its signature.
	UnsignedCall []string
	// BadCall identifies an error that is about a call that the model made, not about the request.
	BadCall []string
}

// Mentions reports whether the start of errorBody contains one of the lower-case keywords, in any letter case.
func Mentions(errorBody []byte, keywords []string) bool {
	const maxSearchedBytes = 64 << 10
	text := strings.ToLower(string(errorBody[:min(len(errorBody), maxSearchedBytes)]))
	return slices.ContainsFunc(keywords, func(keyword string) bool { return strings.Contains(text, keyword) })
}
