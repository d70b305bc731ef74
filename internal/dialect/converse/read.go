package converse

import (
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const (
	cachePoint  = "cachePoint"
	modelFields = "additionalModelRequestFields"
)

// member returns the one member of a union, which is how Converse spells every block, tool and delta.
func member(union jsonspan.Span) (name []byte, value jsonspan.Span) {
	for key, v := range union.Members() {
		if v.Exists() {
			return key, v
		}
	}
	return nil, jsonspan.Span{}
}

// ReadTools implements wire.Dialect. A cachePoint with no tool of its own before it caches nothing more.
func (Dialect) ReadTools(config jsonspan.Span) (catalog wire.Catalog) {
	fields := config.Fields()
	for entry := range fields.Get("tools").Elements() {
		switch kind, v := member(entry); {
		case len(kind) == 0:
			return wire.Catalog{}
		case string(kind) != cachePoint:
			catalog.Tools = append(catalog.Tools, readTool(entry, string(kind), v.Fields()))
		case len(catalog.Tools) > 0:
			if t := &catalog.Tools[len(catalog.Tools)-1]; t.Had == wire.Unmarked {
				t.Marker, t.Had, t.Mark, t.Markable = entry.Raw, wire.LifetimeOf(v), wire.LifetimeOf(v), true
			}
		}
	}
	catalog.Rest = slices.DeleteFunc(fields, func(f jsonspan.Field) bool { return f.Key == "tools" })
	return catalog
}

func readTool(entry jsonspan.Span, kind string, spec jsonspan.Fields) wire.Tool {
	t := wire.Tool{Raw: entry.Raw, Name: spec.Get("name").String(), Description: spec.Get("description").String()}
	t.Schema, t.Strict = spec.Get("inputSchema").Get("json").Raw, spec.Get("strict").Bool()
	t.Markable = kind == "toolSpec" && t.Name != ""
	t.Fixed = !t.Markable
	if t.Name == "" {
		t.Name = kind
	}
	return t
}

// ReadMessage implements wire.Dialect.
func (Dialect) ReadMessage(element jsonspan.Span, parts []wire.Part) (wire.Role, []byte, []wire.Part) {
	role := wire.User
	switch string(element.Get("role").Bytes()) {
	case "assistant":
		role = wire.Assistant
	case "system":
		role = wire.System
	}
	content := element.Get("content")
	return role, content.Raw, readContent(parts, content, role)
}

// readContent takes a cachePoint as the marker of the block before it. One that has no such block, or
// follows another, stays where it is as a part.
func readContent(parts []wire.Part, content jsonspan.Span, role wire.Role) []wire.Part {
	for block := range content.Elements() {
		p := readBlock(block, role)
		if n := len(parts) - 1; p.Volatile && n >= 0 && !parts[n].Volatile && parts[n].Had == wire.Unmarked {
			parts[n].Had = wire.LifetimeOf(block.Get(cachePoint))
			parts[n].Mark = parts[n].Had
			continue
		}
		parts = append(parts, p)
	}
	return parts
}

func readBlock(block jsonspan.Span, role wire.Role) wire.Part {
	p := wire.Part{Raw: block.Raw}
	switch kind, v := member(block); string(kind) {
	case "text":
		p.Kind, p.Body, p.Markable = wire.TextPart, v.Raw, v.IsString() && !jsonspan.Blank(v.Raw)
	case "reasoningContent":
		form, inner := member(v)
		if p.Kind = wire.Reasoning; string(form) == "reasoningText" {
			p.Body, inner = inner.Get("text").Raw, inner.Get("signature")
		}
		p.Sig = wire.KeyOfString(inner)
	case "toolUse":
		p.ID, p.Body = v.Get("toolUseId").String(), v.Get("input").Raw
		if tool := v.Get("type").String(); strings.HasPrefix(tool, "server_") {
			p.Name, p.IsServerCall = tool, true
		} else {
			p.Kind, p.Name, p.Markable = wire.CallPart, v.Get("name").String(), true
		}
	case "toolResult":
		p.ID, p.Body = v.Get("toolUseId").String(), v.Get("content").Raw
		if role == wire.Assistant { // only a server tool's result is the model's
			p.Name, p.IsServerResult = string(kind), true
		} else {
			p.Kind, p.Markable = wire.Result, true
		}
	case "citationsContent":
		content := v.Get("content")
		if text := content.Only().Get("text"); content.IsArray() && text.IsString() {
			p.Kind, p.Body = wire.TextPart, text.Raw
		} else {
			p.Name = string(kind)
		}
	case cachePoint:
		p.Name, p.Volatile = cachePoint, v.IsObject()
		if p.Volatile {
			p.Inner[wire.LifetimeOf(v)] = 1
		}
	case "toolAddition":
		p.Kind, p.Body, p.ChangesTools = wire.Addition, v.Raw, true
	case "toolRemoval":
		p.Name, p.Body, p.ChangesTools = string(kind), v.Raw, true
	default:
		p.Name, p.Body, p.Markable = string(kind), v.Raw, string(kind) == "image"
	}
	return p
}

// Read implements wire.Dialect.
func (Dialect) Read(req *wire.Request) {
	req.Model, req.Stream = modelIn(req.Path), strings.HasSuffix(req.Path, "-stream")
	if !req.Fields.Get("messages").IsArray() { // a managed prompt may bring its own
		req.StandDown = wire.Unreadable
		return
	}
	req.System = readContent(nil, req.Fields.Get("system"), wire.System)
	var choice jsonspan.Span
	if req.Catalog != nil {
		choice = req.Catalog.Rest.Get("toolChoice")
	}
	kind, v := member(choice)
	if req.Choice.Required = string(kind) == "any" || string(kind) == "tool"; string(kind) == "tool" {
		req.Choice.Only = []string{v.Get("name").String()}
	}
	// These go to the model as they are, in the words of its own API.
	native := req.Fields.Get(modelFields)
	if native.Get("tools").Exists() {
		req.StandDown = wire.UndeclaredTools
	}
	wire.AnthropicFields(native.Fields()).Read(req)
	req.HasOutputFormat = req.HasOutputFormat || req.Fields.Get("outputConfig").Get("textFormat").Exists()
	req.Withdrawn = wire.ListWithdrawn(req.Messages, readToolChanges)
	req.Safeguards = native.Get("safeguards").Exists()
	req.OwnsMismatch = native.Get("thinking").Get("block_binding").Get("prefix_mismatch_behavior").Exists()
	req.NoWarm = true
	req.Settings = [][]byte{choice.Raw, native.Raw, req.Fields.Get("outputConfig").Raw}
}
