package responses

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// ReadTools implements wire.Dialect.
func (Dialect) ReadTools(member jsonspan.Span) (catalog wire.Catalog) {
	for entry := range member.Elements() {
		t := openai.ReadTool(entry, entry)
		var members []jsonspan.Span
		if entry.Get("type").String() == "namespace" {
			members = slices.Collect(entry.Get("tools").Elements())
		}
		if len(members) == 0 {
			catalog.Tools = append(catalog.Tools, t)
			continue
		}
		group := jsonspan.Edit(entry.Raw, jsonspan.Delete("tools"))
		for _, v := range members {
			inner := openai.ReadTool(v, v)
			inner.Namespace, inner.Group, inner.Defers = t.Name, group, inner.Defers || t.Defers
			catalog.Tools = append(catalog.Tools, inner)
		}
	}
	return catalog
}

// ReadMessage implements wire.Dialect.
func (Dialect) ReadMessage(element jsonspan.Span, parts []wire.Part) (wire.Role, []byte, []wire.Part) {
	var it item
	it.read(element)
	if kind, role := it.kind.Bytes(), it.role.Bytes(); len(role) > 0 && string(role) != "assistant" && (len(kind) == 0 || string(kind) == "message") {
		from := wire.User
		if string(role) == "developer" || string(role) == "system" {
			from = wire.System
		}
		return from, nil, spelling.ReadContent(parts, it.content)
	}
	parts = append(parts, wire.Part{})
	return it.fill(&parts[len(parts)-1]), nil, parts
}

// itemPart reads an item that is no message of the user's or the developer's.
func itemPart(item jsonspan.Span) wire.Part {
	p, _ := readItem(item)
	return p
}

func readItem(v jsonspan.Span) (p wire.Part, from wire.Role) {
	var it item
	it.read(v)
	from = it.fill(&p)
	return p, from
}

// An item is an element of the history, with the members that most have.
type item struct {
	jsonspan.Span
	kind, role, id, callID, name, namespace, content, caller, environment jsonspan.Span
}

func (it *item) read(v jsonspan.Span) {
	it.Span = v
	for key, member := range v.Members() {
		switch string(key) {
		case "type":
			it.kind.Default(member)
		case "role":
			it.role.Default(member)
		case "id":
			it.id.Default(member)
		case "call_id":
			it.callID.Default(member)
		case "name":
			it.name.Default(member)
		case "namespace":
			it.namespace.Default(member)
		case "content":
			it.content.Default(member)
		case "caller":
			it.caller.Default(member)
		case "environment":
			it.environment.Default(member)
		}
	}
}

// fill fills in an empty part, and returns whose it is.
func (it *item) fill(p *wire.Part) wire.Role {
	item, kind, id, callID, content := it.Span, it.kind.Bytes(), it.id, it.callID, it.content
	if len(kind) == 0 && it.role.Exists() {
		kind = []byte("message")
	} else if len(kind) == 0 && len(id.Bytes()) > 0 {
		kind = []byte("item_reference")
	}
	switch p.Raw = item.Raw; string(kind) {
	case "message":
		p.Kind, p.ID, p.Body = wire.TextPart, id.String(), readMessageText(content)
		for inner := range content.Elements() {
			openai.CountInner(p, openai.MarkerOf(inner))
		}
	case "reasoning":
		p.Kind, p.ID, p.Sig, p.Body = wire.Reasoning, id.String(), wire.KeyOfString(item.Get("encrypted_content")), textOf(item.Get("summary"))
		if content.IsArray() && len(content.Raw) > 2 {
			p.Body = textOf(content)
		}
	case "function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call", "computer_call", "mcp_approval_request":
		if string(kind) == "shell_call" && strings.HasPrefix(it.environment.Get("type").String(), "container") { // the provider runs it
			*p = otherItem(item, string(kind))
			break
		}
		it.fillCall(p, kind)
	case "function_call_output", "custom_tool_call_output":
		*p = spelling.ReadResult(item, callID.String())
		return wire.User
	case "local_shell_call_output", "shell_call_output", "apply_patch_call_output", "computer_call_output", "mcp_approval_response":
		// These have no Body, since text cannot stand in for their output.
		p.Kind, p.ID = wire.Result, cmp.Or(callID.String(), item.Get("approval_request_id").String(), id.String())
		return wire.User
	case "additional_tools":
		p.Kind, p.Body = wire.Addition, payload(item)
		return wire.System
	case configurationUpdate:
		*p = otherItem(item, string(kind))
		p.ChangesTools = true
		return wire.User
	case "item_reference":
		if *p = otherItem(item, string(kind)); strings.HasPrefix(p.ID, "rs_") {
			*p = wire.Part{Raw: item.Raw, ID: p.ID, Kind: wire.Reasoning}
		}
	case "compaction", "mcp_list_tools", "program", "program_output", "current_time_reminder", "reasoning_deadline", "clock_call_output", "multi_agent_call_output":
		*p = otherItem(item, string(kind))
	default:
		return it.fillOther(p, kind)
	}
	return wire.Assistant
}

// fillCall fills in a call that the client must answer.
func (it *item) fillCall(p *wire.Part, kind []byte) {
	p.Kind, p.ID, p.ItemID = wire.CallPart, it.callID.String(), it.id.String()
	p.Name, p.Namespace = it.name.String(), it.namespace.String()
	if p.Name == "" {
		p.Name = string(kind)
	}
	if string(kind) == "function_call" {
		p.Body = it.Get("arguments").Raw
	} else {
		p.Body = payload(it.Span)
	}
	p.Foreign = string(kind) != "function_call" || cmp.Or(it.caller.Get("type").String(), "direct") != "direct"
	if p.Foreign {
		p.ID = cmp.Or(p.ID, p.ItemID)
	}
}

// fillOther is fill for an item of a built-in tool, which may run on either side, or of an unknown type.
func (it *item) fillOther(p *wire.Part, kind []byte) wire.Role {
	execution := it.Get("execution")
	isCall, isOutput := bytes.HasSuffix(kind, []byte("_call")), bytes.HasSuffix(kind, []byte("_call_output"))
	switch {
	case isCall && execution.Is("client"):
		it.fillCall(p, kind)
		return wire.Assistant
	case isOutput && execution.Is("client"):
		p.Kind, p.ID = wire.Result, it.callID.String()
		return wire.User
	}
	*p = otherItem(it.Span, string(kind))
	// The provider gives its items an id, and most of them a status. A client may give these two an id too.
	hasProviderID := it.id.Exists() && p.Name != "compaction_trigger" && p.Name != "agent_message"
	isGenerated := isCall || execution.Is("server") || hasProviderID || it.Get("status").Exists()
	if !isGenerated || execution.Is("client") {
		return wire.User
	}
	return wire.Assistant
}

func otherItem(item jsonspan.Span, kind string) wire.Part {
	p := openai.Element(item.Raw, kind)
	p.ID, p.Body = item.Get("id").String(), payload(item)
	return p
}

// payload returns the content of an item, without the ids that differ between siblings.
func payload(item jsonspan.Span) []byte {
	return item.Get("arguments", "input", "action", "operation", "tools", "content", "encrypted_content", "output", "result").Raw
}

// readMessageText is textOf, except that a refusal is the text of a message that has no other.
func readMessageText(content jsonspan.Span) []byte {
	for part := range content.Elements() {
		if part.Get("type").Is("refusal") && strings.TrimSpace(wire.Text(content.Raw)) == "" {
			return part.Get("refusal").Raw
		}
	}
	return textOf(content)
}

// textOf returns the string in a list of one text, or else the content as it is.
func textOf(content jsonspan.Span) []byte {
	if text := content.Only().Get("text"); content.IsArray() && text.IsString() {
		return text.Raw
	}
	return content.Raw
}

// Read implements wire.Dialect.
func (d Dialect) Read(req *wire.Request) {
	f := req.Fields
	openai.Read(req)
	for _, m := range req.Messages {
		if m.First == wire.Other && m.Len() > 0 && strings.HasPrefix(m.Outline()[0].Name, "tool_search_") {
			req.StandDown = wire.ClientDefers
		}
	}
	if input := f.Get("input"); input.IsString() {
		req.Messages = []wire.Message{wire.ReadMessage(d, jsonspan.SpanOf(slices.Concat([]byte(`{"role":"user","content":`), input.Raw, []byte("}"))))}
	}
	if instructions := f.Get("instructions"); instructions.IsString() {
		req.System = []wire.Part{{Raw: instructions.Raw, Body: instructions.Raw, Kind: wire.TextPart}}
		req.HasInstructions = !jsonspan.Blank(instructions.Raw)
	}
	// In a stored chain the input does not start the prompt.
	if req.Previous = f.Get("previous_response_id").String(); req.Previous == "" {
		openai.TakeSystem(req)
	}
	req.HasOutputFormat = req.HasOutputFormat || openai.IsOutputFormat(findTextFormat(req))
	if req.Catalog != nil {
		req.Withdrawn = listWithdrawn(req)
	}
	if f.Get("multi_agent").Get("enabled").Bool() {
		req.Unsupported = wire.MultiAgent
	}
	req.Count = strings.HasSuffix(req.Path, countPath)
	req.Stored = string(f.Get("store").Raw) != "false" && !req.Count
	req.Settings = [][]byte{f.Get("parallel_tool_calls").Raw, f.Get("text").Raw, f.Get("reasoning").Get("effort").Raw}
	if options := f.Get("prompt_cache_options"); options.Get("mode").String() != "explicit" {
		req.Auto = max(req.Auto, wire.Short, wire.LifetimeOf(options))
	}
	switch input := f.Get("input"); {
	case input.Exists() && !input.IsString() && !input.IsArray():
		req.StandDown = wire.Unreadable
	case f.Get("conversation").Exists():
		req.StandDown, req.NoWarm = wire.Conversation, true
	case f.Get("background").Bool():
		req.StandDown, req.NoWarm = wire.Background, true
	}
	if compacts(req) {
		// The reply hands the user's messages back, and would bring our breakpoints with them.
		req.OwnCaching, req.NoWarm = true, true
	}
}

// findTextFormat returns the text.format in effect: that of the last configuration_update item with one, or
// else the request's.
func findTextFormat(req *wire.Request) jsonspan.Span {
	for _, m := range slices.Backward(req.Messages) {
		if !m.ChangesTools {
			continue
		}
		if format := jsonspan.SpanOf(m.Raw).Get("text").Get("format"); format.Exists() {
			return format
		}
	}
	return req.Fields.Get("text").Get("format")
}
