package wire

import (
	"encoding/json"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"example.com/ccproxy/internal/jsonspan"
)

// A Tool is one tool that a request declares: a function, a member of a namespace or declaration
// list, or an entry of another type.
type Tool struct {
	// Name is the tool's name, or the type of an entry that has none.
	Name, Namespace string
	Description     string
	// Schema is the JSON Schema of the arguments, or nil.
	Schema []byte
	// Raw is the definition as the client sent it, less its cache marker.
	Raw []byte
	// Group is the dialect's note of what encloses the tool, such as a namespace without its members.
	Group []byte
	// Fixed says that the tool cannot be withheld: it is a server tool, a free-form or unknown type,
	// or one whose calls the provider makes differently, as with allowed_callers or async.
	Fixed bool
	// Strict says that the provider is to enforce the schema.
	Strict bool
	// Defers says that the entry shows the client deferring by itself: defer_loading, or a tool-search type.
	Defers bool
	// Markable says that the API takes a cache marker on this tool.
	Markable bool
	// Marker is the client's marker as it was sent, and Had is its lifetime. Mark is the one to render.
	Marker    []byte
	Had, Mark Lifetime
	// Withheld tells Dialect.RenderTools that the tool must stay out of the prompt until it is loaded.
	Withheld bool
}

// ID returns the tool's identity: its name, after its namespace and a dot if it has one.
func (t *Tool) ID() string { return ToolID(t.Namespace, t.Name) }

// Size returns the bytes of the definition without the space between its tokens, which no model sees.
func (t *Tool) Size() int { return len(pretty.Ugly(t.Raw)) }

// ToolID joins a namespace and a name.
func ToolID(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "." + name
}

// Line returns the tool as the model reads it in text: one line of JSON.
func (t *Tool) Line() string {
	schema := json.RawMessage(t.Schema)
	if !gjson.ValidBytes(schema) {
		schema = json.RawMessage(`{"type":"object"}`)
	}
	return string(jsonspan.JSON(struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Schema      json.RawMessage `json:"input_schema"`
	}{t.ID(), t.Description, schema}))
}

// A Catalog is the member of a request that declares tools. Requests share it, so it never changes.
type Catalog struct {
	Tools []Tool
	// Rest is what else that member holds, where it is more than a list of tools.
	Rest jsonspan.Fields
	// Shared says that a later request with the same bytes will get this same Catalog.
	Shared bool
}

// Tokens estimates the tokens in n bytes of prompt.
func Tokens(n int) int { return n / 4 }
