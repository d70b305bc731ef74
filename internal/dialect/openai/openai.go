// Package openai holds what the Chat Completions and Responses dialects share: errors, usage, function
// tools, content with its markers, and a history in which every result is an element of its own.
package openai

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// Shared has the methods of wire.Dialect that are the same in both APIs.
type Shared struct{}

// Error implements wire.Dialect.
func (Shared) Error(header http.Header, status int, message string) []byte {
	kind, code := "invalid_request_error", []byte("null")
	switch {
	case status == http.StatusTooManyRequests:
		kind, code = "rate_limit_error", jsonspan.Quote("rate_limit_exceeded")
	case status >= http.StatusInternalServerError:
		kind, code = "server_error", jsonspan.Quote("server_error")
	}
	header.Set("Content-Type", "application/json")
	detail := jsonspan.Edit(nil, jsonspan.Set("message", jsonspan.Quote(message)), SetText("type", kind), jsonspan.Set("param", []byte("null")), jsonspan.Set("code", code))
	return jsonspan.Edit(nil, jsonspan.Set("error", detail))
}

// ErrorDetail returns the object that describes the error in a body. Compatible servers give a bare
// object, a list of one, a string or plain text instead.
func ErrorDetail(body []byte) []byte {
	v, _ := jsonspan.Parse(body)
	for first := range v.Elements() {
		v = first
		break
	}
	if inner := v.Get("error"); inner.Exists() {
		v = inner
	}
	if v.Get("message").IsString() {
		return v.Raw
	}
	return jsonspan.Edit([]byte(`{"type":"server_error"}`), jsonspan.Set("message", jsonspan.Quote(cmp.Or(v.String(), string(body)))))
}

// Note implements wire.Dialect.
func (Shared) Note(text string) wire.Part {
	note := stringPart(jsonspan.Quote(text))
	note.Name = wire.Postscript
	return note
}

// SetText is a change that gives a member this text, or removes it if the text is empty.
func SetText(key, text string) jsonspan.Field {
	if text == "" {
		return jsonspan.Delete(key)
	}
	return jsonspan.Set(key, jsonspan.Quote(text))
}

// Function returns the definition of a function, with head's members before it.
func Function(head, name, description string, schema []byte) []byte {
	return jsonspan.Edit([]byte(head), SetText("name", name), SetText("description", description), jsonspan.Set("parameters", schema))
}

// ReadTool reads an entry of a tool list. definition is the object that holds its name and schema.
func ReadTool(entry, definition jsonspan.Span) wire.Tool {
	outer, f := entry.Fields(), definition.Fields()
	kind := outer.Get("type").String()
	t := wire.Tool{Raw: entry.Raw, Name: f.Get("name").String(), Description: f.Get("description").String(), Strict: f.Get("strict").Bool()}
	if schema := f.Get("parameters"); schema.Exists() {
		t.Schema = schema.Raw
	}
	t.Defers = outer.Get("defer_loading").Bool() || f.Get("defer_loading").Bool() || strings.Contains(kind, "tool_search")
	t.Fixed = kind != "function" || t.Name == "" || f.Get("allowed_callers").Exists()
	// These change how the provider makes a call, and would not apply to one through the bridge.
	t.Fixed = t.Fixed || f.Get("async").Bool() || outer.Get("async").Bool() || outer.Get("allowed_callers").Exists()
	if t.Name == "" {
		t.Name = builtinName(entry)
	}
	return t
}

// builtinName names an entry that is no function. A request may have several MCP servers.
func builtinName(entry jsonspan.Span) string {
	return strings.TrimSuffix(entry.Get("type").String()+":"+entry.Get("server_label").String(), ":")
}

// Nested returns the member that an object's type names, as Chat nests it, or else the object.
func Nested(v jsonspan.Span) jsonspan.Span {
	if inner := v.Get(v.Get("type").String()); inner.IsObject() {
		return inner
	}
	return v
}

// ReadToolID returns the ToolID that a reference to a tool names.
func ReadToolID(reference jsonspan.Span) string {
	if name := Nested(reference).Get("name").String(); name != "" && !reference.Get("server_label").Exists() {
		return wire.ToolID(reference.Get("namespace").String(), name)
	}
	return builtinName(reference)
}

func readChoice(v jsonspan.Span) wire.Choice {
	switch {
	case !v.IsObject():
		return wire.Choice{Required: v.String() == "required" || v.String() == "any"}
	case v.Get("type").String() != "allowed_tools":
		return wire.Choice{Required: true, Only: []string{ReadToolID(v)}}
	}
	choice := wire.Choice{Required: Nested(v).Get("mode").String() == "required"}
	for tool := range Nested(v).Get("tools").Elements() {
		choice.Only = append(choice.Only, ReadToolID(tool))
	}
	return choice
}

// Read fills in what both APIs spell alike. It must come before TakeSystem.
func Read(req *wire.Request) {
	f := req.Fields
	if req.Model = f.Get("model").String(); req.Model == "" {
		_, rest, _ := strings.Cut(req.Path, "/deployments/")
		req.Model, _, _ = strings.Cut(rest, "/")
	}
	req.Stream = f.Get("stream").Bool()
	req.Choice = readChoice(f.Get("tool_choice"))
	req.HasOutputFormat = IsOutputFormat(f.Get("response_format")) || slices.ContainsFunc(f, isDecodingConstraint)
	req.CacheKey = f.Get("prompt_cache_key").String()
	req.Auto = wire.LifetimeOf(f.Get(cacheControl))
	req.OwnCaching = f.Get("prompt_cache_options").Exists() || f.Get("prompt_cache_retention").Exists()
	for _, m := range req.Messages {
		if m.Marked && !req.OwnCaching {
			req.OwnCaching = bytes.Contains(m.Raw, []byte(`"`+breakpoint+`"`))
		}
		if m.First == wire.Addition {
			req.StandDown = wire.ClientDefers
		}
	}
}

// TakeSystem moves the leading system and developer messages to Leading, and their parts to System.
func TakeSystem(req *wire.Request) {
	all := req.Messages
	for i, m := range all {
		if m.Role != wire.System || m.Len() == 0 || slices.ContainsFunc(m.Outline(), standsAlone) {
			return
		}
		req.System, req.Leading, req.Messages = append(req.System, m.Parts()...), all[:i+1], all[i+1:]
	}
}

// Changes returns the changes to top-level members that both APIs spell alike.
func Changes(req *wire.Request, view *wire.View) (changes []jsonspan.Field) {
	if view.Tools != nil {
		changes = append(changes, jsonspan.Set("tools", view.Tools))
	}
	if view.CacheKey != "" && req.CacheKey == "" {
		changes = append(changes, SetText("prompt_cache_key", view.CacheKey))
	}
	return changes
}

// BadCallErrors is Rejections.BadCall, in the words of Groq and Ollama.
var BadCallErrors = []string{"tool_use_failed", "tool call validation failed", "error parsing tool call"}

// IsOutputFormat reports whether a response_format or text.format value constrains the response's text.
func IsOutputFormat(format jsonspan.Span) bool {
	return format.IsObject() && format.Get("type").Exists() && !format.Get("type").Is("text")
}

// isDecodingConstraint reports whether a top-level member constrains the response's text on vLLM, SGLang,
// llama.cpp or NVIDIA NIM.
func isDecodingConstraint(member jsonspan.Field) bool {
	switch member.Key {
	case "guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs", "json_schema", "grammar", "regex", "ebnf":
		return member.Value.Exists() && len(member.Value.Raw) > len(`""`)
	case "nvext":
		return member.Value.Get("guided_json", "guided_regex", "guided_choice", "guided_grammar").Exists()
	}
	return false
}
