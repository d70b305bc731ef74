package gemini

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"path"
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// skipSignature stands in for the signature of a call that has none.
const skipSignature = "skip_thought_signature_validator"

// signatureKey returns the Key of a signature. It is bytes, which SDKs echo in either base64 alphabet.
func signatureKey(v jsonspan.Span) wire.Key {
	text := make([]byte, 0, 1024)
	for piece := range bytes.SplitSeq(v.Bytes(), []byte("=")) {
		text = append(text, piece...)
	}
	for i, c := range text {
		text[i] = urlSafe[c]
	}
	for _, dummy := range dummySignatures {
		if string(text) == dummy {
			return wire.Key{}
		}
	}
	return wire.KeyOfBytes(text)
}

// dummySignatures is what the provider takes in the place of a signature, as text and as base64.
var dummySignatures = func() (all []string) {
	for _, dummy := range []string{skipSignature, "context_engineering_is_the_way_to_go"} {
		all = append(all, dummy, base64.RawURLEncoding.EncodeToString([]byte(dummy)))
	}
	return all
}()

// urlSafe maps base64's standard alphabet to the one for URLs.
var urlSafe = func() (table [256]byte) {
	for c := range table {
		table[c] = byte(c)
	}
	table['+'], table['/'] = '-', '_'
	return table
}()

// ReadMessage implements wire.Dialect.
func (Dialect) ReadMessage(element jsonspan.Span, parts []wire.Part) (wire.Role, []byte, []wire.Part) {
	role := wire.User
	if name := element.Get("role").Bytes(); bytes.EqualFold(name, []byte("model")) || string(name) == "assistant" {
		role = wire.Assistant
	}
	list := element.Get("parts")
	return role, list.Raw, readParts(parts, list)
}

func readParts(parts []wire.Part, list jsonspan.Span) []wire.Part {
	for v := range repeated(list) {
		p, _ := readPart(v)
		parts = append(parts, p)
	}
	return parts
}

// readPart also reports whether the part is text and nothing more, which may be joined to its like.
func readPart(part jsonspan.Span) (p wire.Part, plain bool) {
	p.Raw, plain = part.Raw, true
	thought, other := false, ""
	for key, v := range part.Members() {
		if !v.Exists() {
			continue
		}
		switch string(key) {
		case "text":
			if v.IsString() && p.Kind == wire.Other {
				p.Kind, p.Body = wire.TextPart, v.Raw
			}
			continue
		case "thought":
			thought = v.Bool()
			continue
		case "thoughtSignature", "thought_signature":
			p.Sig = signatureKey(v)
		case "functionCall", "function_call":
			readFunction(&p, wire.CallPart, v)
		case "functionResponse", "function_response":
			readFunction(&p, wire.Result, v)
		default:
			other = cmp.Or(other, string(key))
		}
		plain = false
	}
	switch {
	case p.Kind == wire.Other:
		p.Name = camel(cmp.Or(other, p.Name))
		if other == "" && p.Name == "" && p.Sig != (wire.Key{}) {
			p.Kind = wire.Reasoning
		}
	case p.Kind == wire.TextPart && (thought || len(p.Body) == 2 && p.Sig != wire.Key{}):
		p.Kind = wire.Reasoning // empty text is there for its signature alone
	}
	return p, plain && len(p.Body) > 0
}

func readFunction(p *wire.Part, kind wire.Kind, function jsonspan.Span) {
	p.Kind, p.Body = kind, nil
	for key, v := range function.Members() {
		switch string(key) {
		case "id":
			p.ID = v.String()
		case "name":
			p.Name = v.String()
		case "args":
			if v.Exists() {
				p.Body = v.Raw
			}
		case "response":
			if only := v.Only(); v.IsObject() && only.IsString() { // such as {"output": "text"}
				v = only
			}
			p.Body = v.Raw
		}
	}
	if kind == wire.CallPart && p.Name == "" { // a later piece of a call whose arguments were streamed
		p.Kind, p.Name = wire.Other, callPiece
	}
}

// callPiece is the Name of an Other part that continues a call.
const callPiece = "functionCall"

// Read implements wire.Dialect.
func (Dialect) Read(req *wire.Request) {
	f, at := req.Fields, req.Path
	tuned, _, _ := strings.Cut(path.Base(at), ":")
	req.Model = cmp.Or(wire.Between(at, "/models/", ":"), tuned)
	req.Stream, req.Count, req.NoWarm = strings.HasSuffix(at, streamed), strings.HasSuffix(at, count), true
	if !f.Get("contents").IsArray() {
		req.StandDown = wire.Unreadable
		return
	}
	req.System = readParts(nil, f.Get("systemInstruction", "system_instruction").Get("parts"))
	req.Resumes = signatureKey(f.Get(tokenKeys...))

	config := f.Get("generationConfig", "generation_config")
	req.HasOutputFormat = hasOutputFormat(config)
	req.HasPrefill = req.Resumes == (wire.Key{}) && wire.EndsInAssistantText(req.Messages)
	calling := f.Get("toolConfig", "tool_config").Get("functionCallingConfig", "function_calling_config")
	mode := calling.Get("mode")
	req.Choice.Required = strings.EqualFold(mode.String(), "ANY") || mode.Int() == 2
	names := calling.Get("allowedFunctionNames", "allowed_function_names")
	if names.IsString() {
		req.Choice.Only = []string{names.String()}
	}
	for name := range names.Elements() {
		req.Choice.Only = append(req.Choice.Only, name.String())
	}
	req.Settings = [][]byte{calling.Raw, config.Get("thinkingConfig", "thinking_config").Raw}

	switch {
	case f.Get("cachedContent", "cached_content").String() != "":
		req.StandDown = wire.CachedContent
	case config.Get("candidateCount", "candidate_count").Int() > 1:
		req.StandDown = wire.ManyChoices
	case req.Catalog != nil && slices.ContainsFunc(req.Catalog.Tools, usesComputer):
		req.StandDown = wire.UndeclaredTools
	}
}

func usesComputer(t wire.Tool) bool { return t.Fixed && camel(t.Name) == "computerUse" }

// hasOutputFormat reports whether a generationConfig constrains the response's text.
func hasOutputFormat(config jsonspan.Span) bool {
	for key, value := range config.Members() {
		switch camel(string(key)) {
		case "responseSchema", "responseJsonSchema":
			if value.Exists() {
				return true
			}
		case "responseMimeType":
			if isStructuredType(value) {
				return true
			}
		case "responseFormat":
			for format := range repeated(value) {
				text := format.Get("text")
				if text.Get("schema").Exists() || isStructuredType(text.Get("mimeType", "mime_type")) {
					return true
				}
			}
		}
	}
	return false
}

func isStructuredType(mimeType jsonspan.Span) bool {
	return !slices.Contains([]string{"", "text/plain", "TEXT_PLAIN", "MIME_TYPE_UNSPECIFIED"}, mimeType.String())
}
