package openai

import (
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// The members that hold a marker.
const (
	cacheControl = "cache_control"
	breakpoint   = "prompt_cache_breakpoint"
)

// element is the Namespace of an Other part that is a whole element of the history, not content.
const element = "element"

var breakpoints = [...][]byte{wire.Short: []byte(`{"mode":"explicit"}`), wire.Long: []byte(`{"mode":"explicit","ttl":"12h"}`)}

// A Spelling is one API's words for content.
type Spelling struct {
	// Text is the type of a text part in a request.
	Text string
	// Media is the types of the other parts that take a marker.
	Media []string
	// Output is the member of a result that holds its content.
	Output string
	// Head is the members that come before the role in a message of the proxy's.
	Head string
}

// Element returns the part for a whole element of the history that is no message, call or result.
func Element(raw []byte, kind string) wire.Part {
	return wire.Part{Raw: raw, Name: kind, Namespace: element}
}

func standsAlone(p wire.Part) bool {
	return p.Kind == wire.Result || p.Kind == wire.Addition || p.Namespace == element
}

func stringPart(literal []byte) wire.Part {
	return wire.Part{Raw: literal, Body: literal, Kind: wire.TextPart, Markable: !jsonspan.Blank(literal)}
}

// ReadContent appends a list of content parts, or a string, which is then the Raw of the one part.
func (s *Spelling) ReadContent(parts []wire.Part, content jsonspan.Span) []wire.Part {
	if content.IsString() {
		return append(parts, stringPart(content.Raw))
	}
	for v := range content.Elements() {
		p := wire.Part{Raw: v.Raw, Had: MarkerOf(v)}
		if kind, text := v.Get("type"), v.Get("text"); text.IsString() && isTextType(kind) {
			p.Kind, p.Body, p.Markable = wire.TextPart, text.Raw, kind.Is(s.Text) && !jsonspan.Blank(text.Raw)
		} else {
			p.Name = kind.String()
			p.Body, p.Markable = v.Get("image_url", "file_id", "file_data", "file_url", p.Name).Raw, slices.Contains(s.Media, p.Name)
		}
		p.Mark, p.Markable = p.Had, p.Markable || p.Had != wire.Unmarked
		parts = append(parts, p)
	}
	return parts
}

func isTextType(kind jsonspan.Span) bool {
	switch string(kind.Bytes()) {
	case "", "text", "input_text", "output_text":
		return true
	}
	return false
}

// MarkerOf returns the lifetime of the marker on a content part.
func MarkerOf(part jsonspan.Span) wire.Lifetime {
	return max(wire.LifetimeOf(part.Get(cacheControl)), wire.LifetimeOf(part.Get(breakpoint)))
}

// ReadResult reads an element that answers a call. Its marker is the one on its last content part.
func (s *Spelling) ReadResult(result jsonspan.Span, id string) wire.Part {
	var content, name, namespace jsonspan.Span
	for key, v := range result.Members() {
		switch string(key) {
		case s.Output:
			content.Default(v)
		case "name":
			name.Default(v)
		case "namespace":
			namespace.Default(v)
		}
	}
	p := wire.Part{Raw: result.Raw, Body: content.Raw, Kind: wire.Result, ID: id, Name: name.String(), Namespace: namespace.String()}
	if content.IsString() {
		p.Markable = !jsonspan.Blank(content.Raw)
		return p
	}
	inner := s.ReadContent(make([]wire.Part, 0, 1), content)
	for i := range inner {
		CountInner(&p, p.Had)
		p.Had, p.Mark, p.Markable = inner[i].Had, inner[i].Had, inner[i].Markable
	}
	// Clients turn a string into a list of one text for as long as it holds their marker.
	if len(inner) == 1 && inner[0].Kind == wire.TextPart {
		p.Body = inner[0].Body
	}
	return p
}

// CountInner counts a marker of the client's that must stay where it is in the part.
func CountInner(p *wire.Part, had wire.Lifetime) {
	if had != wire.Unmarked && p.Inner[had] < 255 {
		p.Inner[had]++
	}
}

// AnswerAs returns a result that answers another call. idKey is the member that quotes the call's id.
func AnswerAs(result wire.Part, idKey string, as wire.Call) jsonspan.Span {
	changes := []jsonspan.Field{SetText(idKey, as.ID)}
	if result.Name != "" && as.Name != "" {
		changes = append(changes, SetText("name", as.Name), SetText("namespace", as.Namespace))
	}
	return jsonspan.SpanOf(jsonspan.Edit(result.Raw, changes...))
}

// CallAs returns the changes to an object with a function's name and arguments that make another call.
func CallAs(as wire.Call) []jsonspan.Field {
	changes := []jsonspan.Field{SetText("name", as.Name), SetText("namespace", as.Namespace)}
	if as.Args != nil {
		changes = append(changes, jsonspan.Set("arguments", jsonspan.Quote(string(as.Args))))
	}
	return changes
}
