package messages

import (
	"bytes"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// ReadTools implements wire.Dialect.
func (Dialect) ReadTools(member jsonspan.Span) (catalog wire.Catalog) {
	for entry := range member.Elements() {
		if !entry.IsObject() {
			return wire.Catalog{}
		}
		f := entry.Fields()
		kind := f.Get("type").String()
		t := wire.Tool{
			Name:        f.Get("name").String(),
			Description: f.Get("description").String(),
			Schema:      f.Get("input_schema").Raw,
			Raw:         entry.Raw,
			Strict:      f.Get("strict").Bool(),
			Defers:      f.Get("defer_loading").Bool() || strings.HasPrefix(kind, "tool_search"),
		}
		t.Fixed = kind != "" && kind != "custom" || t.Name == "" || f.Get("allowed_callers").Exists()
		if t.Name == "" {
			t.Name = kind
		}
		t.TakeMarker(f.Get("cache_control"))
		t.Markable = !t.Fixed && !t.Defers || t.Had != wire.Unmarked
		catalog.Tools = append(catalog.Tools, t)
	}
	return catalog
}

// ReadMessage implements wire.Dialect.
func (Dialect) ReadMessage(element jsonspan.Span, parts []wire.Part) (wire.Role, []byte, []wire.Part) {
	role, fleeting := wire.User, false
	var content jsonspan.Span
	for key, v := range element.Members() {
		switch string(key) {
		case "content":
			content = v
		case "clear_at":
			fleeting = v.Exists()
		case "role":
			switch string(v.Raw) {
			case `"assistant"`:
				role = wire.Assistant
			case `"system"`:
				role = wire.System
			}
		}
	}
	parts = readContent(parts, content)
	for i := range parts {
		parts[i].Markable = parts[i].Markable && !fleeting
	}
	return role, content.Raw, parts
}

// readContent appends a list of blocks, or a string, which is then the Raw of the one part.
func readContent(parts []wire.Part, content jsonspan.Span) []wire.Part {
	if content.IsString() && len(content.Raw) > 2 {
		return append(parts, wire.Part{Raw: content.Raw, Body: content.Raw, Kind: wire.TextPart, Markable: !jsonspan.Blank(content.Raw)})
	}
	for block := range content.Elements() {
		parts = append(parts, wire.Part{})
		readInto(&parts[len(parts)-1], block)
	}
	return parts
}

func readBlock(block jsonspan.Span) (p wire.Part) {
	readInto(&p, block)
	return p
}

// readInto reads only the members that the block's type defines. Any other may mean something else.
func readInto(p *wire.Part, block jsonspan.Span) {
	kind := block.Get("type")
	p.Raw = block.Raw
	p.Had = wire.LifetimeOf(block.Get("cache_control"))
	p.Mark = p.Had
	switch string(kind.Bytes()) {
	case "text":
		text := block.Get("text")
		p.Kind, p.Body, p.Markable = wire.TextPart, text.Raw, text.IsString() && !jsonspan.Blank(text.Raw)
	case "thinking":
		p.Kind, p.Body, p.Sig = wire.Reasoning, block.Get("thinking").Raw, wire.KeyOfString(block.Get("signature"))
	case "redacted_thinking":
		p.Kind, p.Sig = wire.Reasoning, wire.KeyOfString(block.Get("data"))
	case "tool_use":
		caller := block.Get("caller")
		p.Kind, p.Body, p.Markable = wire.CallPart, block.Get("input").Raw, true
		p.ID, p.Name = block.Get("id").String(), block.Get("name").String()
		p.IsServerCall = caller.IsObject() && !caller.Get("type").Is("direct")
		p.Foreign = p.IsServerCall || block.Get("toolset_name").Exists()
	case "tool_result":
		content := block.Get("content")
		p.Kind, p.Body, p.Markable = wire.Result, content.Raw, true
		p.ID = block.Get("tool_use_id").String()
		countInner(p, content)
	case "tool_removal":
		p.Name, p.ChangesTools = kind.String(), true
	case "tool_addition":
		tool := block.Get("tool")
		p.Kind, p.Body, p.ChangesTools = wire.Addition, tool.Raw, true
		p.Inner[wire.LifetimeOf(tool.Get("definition").Get("cache_control"))]++
		p.Inner[wire.Unmarked] = 0
		p.Markable = p.Inner == wire.Part{}.Inner
	case "image", "document":
		source := block.Get("source")
		p.Name, p.Body, p.Markable = kind.String(), source.Raw, true
		countInner(p, source.Get("content"))
	case "compaction":
		p.Name, p.Body, p.Sig = kind.String(), block.Get("content").Raw, wire.KeyOfString(block.Get("signature"))
		p.ChangesTools = block.Get("tool_changes").IsArray()
	default:
		p.Name = kind.String()
		readOtherBlock(p, block)
	}
}

// readOtherBlock reads a server tool's call or result, or a block of an unknown type.
func readOtherBlock(p *wire.Part, block jsonspan.Span) {
	content := block.Get("content")
	switch {
	case strings.HasSuffix(p.Name, "_tool_use"):
		p.IsServerCall, p.ID, p.Body = true, block.Get("id").String(), block.Get("input").Raw
	case strings.HasSuffix(p.Name, "_tool_result"):
		p.IsServerResult, p.ID, p.Body = true, block.Get("tool_use_id").String(), content.Raw
	case p.Name == "search_result":
		p.Body = content.Raw
	}
	countInner(p, content)
}

// countInner counts the markers in a list of blocks, at any depth.
func countInner(p *wire.Part, blocks jsonspan.Span) {
	for block := range blocks.Elements() {
		for key, v := range block.Members() {
			switch string(key) {
			case "cache_control":
				if had := wire.LifetimeOf(v); had != wire.Unmarked && p.Inner[had] < 255 {
					p.Inner[had]++
				}
			case "content":
				countInner(p, v)
			case "source":
				countInner(p, v.Get("content"))
			}
		}
	}
}

// Read implements wire.Dialect.
func (d Dialect) Read(req *wire.Request) {
	f, path := req.Fields, req.Path
	req.Model, req.Stream = f.Get("model").String(), f.Get("stream").Bool()
	req.Count = strings.HasSuffix(path, "/count_tokens") || strings.HasSuffix(path, "/count-tokens:rawPredict")
	switch {
	case d.Bedrock:
		req.Model, req.Stream = wire.Between(path, "/model/", "/invoke"), strings.HasSuffix(path, bedrockStream)
		if !f.Get("anthropic_version").Exists() { // another vendor's model, with a body of its own
			req.StandDown = wire.Unreadable
			return
		}
	case req.Model == "":
		req.Model = wire.Between(path, "/models/", ":")
	}
	req.System = readContent(nil, f.Get("system"))
	if len(req.System) > 0 && bytes.HasPrefix(req.System[0].Body, []byte(`"x-anthropic-billing-header:`)) {
		req.System[0].Volatile, req.System[0].Markable = true, false
	}
	if f.Get("thread").Exists() {
		req.StandDown = wire.Thread
	}
	choice, thinking, output := f.Get("tool_choice"), f.Get("thinking"), f.Get("output_config")
	switch choice.Get("type").String() {
	case "any":
		req.Choice.Required = true
	case "tool":
		req.Choice = wire.Choice{Required: true, Only: []string{choice.Get("name").String()}}
	}
	wire.AnthropicFields(f).Read(req)
	req.Withdrawn = wire.ListWithdrawn(req.Messages, readToolChanges)
	req.CanClear = canClear(f)
	req.Safeguards = f.Get("safeguards").Exists()
	req.OwnsMismatch = thinking.Get("block_binding").Get("prefix_mismatch_behavior").Exists()
	req.Auto = wire.LifetimeOf(f.Get("cache_control"))
	req.NoWarm = req.Choice.Required || thinking.Get("type").String() == "enabled" || req.HasOutputFormat || f.Get("compaction").Exists()
	req.Settings = [][]byte{choice.Raw, thinking.Raw, output.Get("effort").Raw, f.Get("speed").Raw}
}

// sendsBeta reports whether the client sends a beta value that starts with prefix.
func (d Dialect) sendsBeta(req *wire.Request, prefix string) bool {
	for _, values := range req.Header.Values("Anthropic-Beta") {
		if strings.Contains(values, prefix) {
			return true
		}
	}
	return d.Bedrock && bytes.Contains(req.Fields.Get("anthropic_beta").Raw, []byte(prefix))
}
