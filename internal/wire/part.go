package wire

import (
	"bytes"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
)

// Kind says what a Part is. The journal stores these values.
type Kind uint8

// The kinds of Part.
const (
	Other     Kind = iota // anything else: an image, a server tool's block, an unknown item
	TextPart              // text that the user or the model wrote
	Reasoning             // the model's thinking, signed or not
	CallPart              // a call to a tool that the client runs
	Result                // the result of such a call
	Addition              // the API's own way to add a tool in mid-conversation
)

// Lifetime is how long a cache marker keeps its entry.
type Lifetime uint8

// The lifetimes. What they come to is in models.Profile.
const (
	Unmarked Lifetime = iota
	Short
	Long
)

// A Part is one block, part or item of a message.
type Part struct {
	// Raw is the part as the API spells it. The dialect decides what it spans, and gets it back
	// unchanged in Render, also after it was stored. In a message, it is a slice of the message.
	Raw []byte
	// Body is a slice of Raw: the content without markers or ids. For text and reasoning it is a
	// string or a list that Text reads; for a call, the arguments, as an object or a string holding
	// one; for a result, its content. It is empty if the part has no such content.
	Body []byte
	// ID is a call's id, the id of the call that a result answers, or an item's id.
	ID string
	// ItemID is the id of a call's item, where the API has one beside the call's id. A client may echo only that.
	ItemID string
	// Name and Namespace identify the tool of a call, and of a result if the API repeats it there.
	// The Name of an Other part is its type.
	Name, Namespace string
	// Sig is the KeyOf the signature or encrypted content that the part carries.
	Sig  Key
	Kind Kind
	// Markable says that the API takes a cache marker on this part.
	Markable bool
	// Had is the marker that the client put on the part, and Mark the one that Render must leave on it.
	Had, Mark Lifetime
	// Inner counts the client's markers that are nested in the part, by lifetime. They stay as they are.
	Inner [Long + 1]uint8
	// Volatile says that the provider leaves the part out of the prompt, as it does an attribution block.
	Volatile bool
	// IsServerCall says that only results may follow this part's turn in the next message: it is a server
	// tool's call or a programmatic one. A later part with IsServerResult and the same ID lifts that.
	IsServerCall, IsServerResult bool
	// Foreign says that a call is not to a declared function: a toolset's member, a shell or patch call,
	// an approval request. It goes to the client as it is.
	Foreign bool
	// ChangesTools says that the part adds or removes tools, or is an item of a type that can.
	ChangesTools bool

	raw, body extent
}

// An extent is where a slice lies in its message.
type extent struct{ at, end int32 }

func extentOf(slice, in []byte) extent {
	if len(slice) == 0 {
		return extent{}
	}
	at := cap(in) - cap(slice)
	return extent{int32(at), int32(at + len(slice))}
}

// OfServerTool reports whether the part is a call that the provider runs, or what settles one.
func (p *Part) OfServerTool() bool { return p.IsServerCall || p.IsServerResult }

// Keys appends the keys by which a part of the model's can be recognised.
func (p *Part) Keys(keys []Key) []Key {
	if !Guessable(p.ID) && p.Kind != Result {
		keys = append(keys, KeyOf(p.ID))
	}
	if p.Sig != (Key{}) {
		keys = append(keys, p.Sig)
	}
	return keys
}

// WithBody returns the part with another JSON value in the place of its Body.
func (p Part) WithBody(body []byte) Part {
	at := int(extentOf(p.Body, p.Raw).at)
	p.Raw = slices.Concat(p.Raw[:at], body, p.Raw[at+len(p.Body):])
	p.Body = p.Raw[at : at+len(body)]
	return p
}

// Clone returns the part with bytes of its own.
func (p Part) Clone() Part {
	body := extentOf(p.Body, p.Raw)
	p.Raw = bytes.Clone(p.Raw)
	p.Body = p.Raw[body.at:body.end]
	return p
}

// A Call is a tool call as the model made it, or as the client is to see it.
type Call struct {
	ID        string `json:"id,omitempty"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// Args is the arguments' JSON text. It need not be valid.
	Args []byte `json:"args,omitempty"`
}

// Call returns the call that a CallPart makes.
func (p Part) Call() Call {
	args := p.Body
	if len(args) > 0 && args[0] == '"' {
		args = jsonspan.Span{Raw: args}.Bytes()
	}
	return Call{ID: p.ID, Name: p.Name, Namespace: p.Namespace, Args: args}
}

// RawParts returns the parts of all rounds as one JSON array.
func RawParts(rounds ...[]Part) []byte {
	var items [][]byte
	for _, p := range slices.Concat(rounds...) {
		items = append(items, p.Raw)
	}
	return jsonspan.Array(items...)
}
