package wire

import (
	"net/http"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
)

// A Request is a client's request, split into spans.
type Request struct {
	// Path and RawQuery are those of the URL.
	Path, RawQuery string
	Header         http.Header
	// Fields is the top-level members of the body.
	Fields jsonspan.Fields
	// Catalog is nil if the request declares no tools.
	Catalog *Catalog
	// Messages is the history. Read moves those that it takes as System to Leading.
	Messages, Leading []Message

	// The rest is for Dialect.Read to fill in.

	// Model is the model's name, from the body or the path.
	Model string
	// System is the system prompt, in the order in which the provider renders it.
	System []Part
	// HasInstructions says that System starts with a top-level member that a stored response does not keep.
	HasInstructions bool
	// Stream says that the response is to be streamed, and Count that only tokens are to be counted.
	Stream, Count bool
	// StandDown, if set, is why the tools must be left alone.
	StandDown Reason
	// Unsupported, if set, names a feature that hidden rounds cannot serve. A new conversation with it is not
	// deferred. A running one keeps its tool set.
	Unsupported Reason
	// Choice is the request's limit on calls.
	Choice Choice
	// Withdrawn lists the ToolIDs that the history removes and does not add again.
	Withdrawn []string
	// HasOutputFormat says that the response's text must be one document, such as JSON.
	HasOutputFormat bool
	// HasPrefill says that the last message is assistant text which the model is to continue.
	HasPrefill bool
	// Safeguards says that the provider passes verdicts on calls, so none may be bridged or changed.
	Safeguards bool
	// OwnsMismatch says that the client chose what happens when reasoning does not match its prefix.
	OwnsMismatch bool
	Continuation
	// Auto is the lifetime of the marker that the provider itself puts on the tail. It takes a slot.
	Auto Lifetime
	// OwnCaching says that the client has made caching choices beside which no marker may be added.
	OwnCaching bool
	// CacheKey is the client's value that partitions the provider's cache.
	CacheKey string
	// CanClear says that View.Clear may be set: the API has such a setting, and the client does not use it.
	CanClear bool
	// NoWarm says that the provider would refuse to renew the cache with this request's settings.
	NoWarm bool
	// Settings is the JSON of the parameters, other than the prompt, that the cached history depends on.
	Settings [][]byte

	// Profile is what is known about the provider and model. The engine sets it after Read.
	Profile *models.Profile
	// Deferred says that upstream gets other tools than these. The engine sets it too.
	Deferred bool
	// ProxyToolNames is the names of the proxy's own tools, if Deferred.
	ProxyToolNames []string
}

// A Continuation says where the history is, apart from Request.Messages. With the zero value, the client
// sends all of it, now and in its next request.
type Continuation struct {
	// Previous is the id of the stored response that this request continues.
	Previous string
	// Resumes is the Key of the token with which the request asks for the rest of a long response.
	Resumes Key
	// Stored says that the provider keeps the response, so a later request may name it as Previous.
	Stored bool
}

// A Choice is a request's limit on calls.
type Choice struct {
	// Required says that the model must call a tool.
	Required bool
	// Only lists the ToolIDs that may be called, if the request names any.
	Only []string
}

// A Reason says why the proxy left a request's tools, or the whole request, alone.
type Reason string

// The reasons that a dialect can see.
const (
	Unreadable    Reason = "unreadable" // the body is not this API's; every byte passes
	ClientDefers  Reason = "client_defers"
	Thread        Reason = "thread" // also rules out markers
	Conversation  Reason = "conversation"
	CachedContent Reason = "cached_content"
	Background    Reason = "background"
	ManyChoices   Reason = "many_choices"
	// UndeclaredTools is for a request that lets the model call functions which its catalog does not name,
	// as computer use does.
	UndeclaredTools Reason = "undeclared_tools"
)

// The values of Request.Unsupported.
const (
	// Resumption has tokens that are valid only with the upstream request and all of its output.
	Resumption Reason = "resumption"
	// ServerFallback lets the provider change the model within a response, and discard the output before that.
	ServerFallback Reason = "server_fallback"
	// MultiAgent lets the provider run subagents, which share the tools but not the history.
	MultiAgent Reason = "multi_agent"
	// AudioOutput gives a response one audio clip, which cannot be joined across rounds.
	AudioOutput Reason = "audio_output"
)
