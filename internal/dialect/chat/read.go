package chat

import (
	"slices"
	"strings"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// ReadTools implements wire.Dialect.
func (Dialect) ReadTools(member jsonspan.Span) wire.Catalog {
	var tools []wire.Tool
	for entry := range member.Elements() {
		if !entry.IsObject() {
			return wire.Catalog{}
		}
		t := openai.ReadTool(entry, openai.Nested(entry))
		t.TakeMarker(entry.Get("cache_control"))
		t.Markable = !t.Fixed || t.Had != wire.Unmarked
		tools = append(tools, t)
	}
	return wire.Catalog{Tools: tools}
}

// ReadMessage implements wire.Dialect.
func (Dialect) ReadMessage(element jsonspan.Span, parts []wire.Part) (wire.Role, []byte, []wire.Part) {
	role := wire.User
	switch name := element.Get("role").Bytes(); string(name) {
	case "assistant":
		role, parts = wire.Assistant, readAssistant(parts, element)
		if refusal := element.Get("refusal"); len(refusal.Bytes()) > 0 {
			parts = append(parts, memberPart("refusal", refusal.Raw))
		}
	case "tool":
		parts = append(parts, readResult(element))
	case "system", "developer":
		role, parts = wire.System, spelling.ReadContent(parts, element.Get("content"))
		if tools := element.Get("tools"); tools.Exists() {
			parts = append(parts[:0], wire.Part{Raw: element.Raw, Body: tools.Raw, Kind: wire.Addition})
		}
	case "user":
		parts = spelling.ReadContent(parts, element.Get("content"))
	default:
		parts = append(parts, openai.Element(element.Raw, string(name)))
	}
	// Some clients mark the message itself, and gateways move that to its last part.
	if had := wire.LifetimeOf(element.Get("cache_control")); had != wire.Unmarked && len(parts) > 0 {
		last := &parts[len(parts)-1]
		openai.CountInner(last, had)
		last.Markable = last.Had != wire.Unmarked
	}
	return role, nil, parts
}

func readResult(message jsonspan.Span) wire.Part {
	return spelling.ReadResult(message, message.Get("tool_call_id").String())
}

// readAssistant appends a message's reasoning, content and calls, in that order.
func readAssistant(parts []wire.Part, message jsonspan.Span) []wire.Part {
	for _, key := range reasoningTexts {
		if v := message.Get(key); v.IsString() {
			parts = append(parts, memberPart(key, v.Raw))
		}
	}
	for _, key := range reasoningLists {
		parts = readEntries(parts, key, message.Get(key))
	}
	if content, from := message.Get("content"), len(parts); string(content.Raw) != `""` {
		parts = spelling.ReadContent(parts, content)
		for i := from; i < len(parts); i++ {
			parts[i].Markable = parts[i].Had != wire.Unmarked
		}
	}
	for call := range message.Get("tool_calls").Elements() {
		parts = append(parts, readCall(call))
	}
	return parts
}

// memberPart returns the part for the whole value of a member.
func memberPart(key string, value []byte) wire.Part {
	switch {
	case key == "content":
		return wire.Part{Raw: value, Body: value, Kind: wire.TextPart}
	case slices.Contains(reasoningTexts, key):
		return wire.Part{Raw: value, Body: value, Kind: wire.Reasoning, Namespace: key}
	}
	return wire.Part{Raw: value, Name: key, Namespace: key}
}

// textKeys is the spellings of the text in an entry of a reasoning list.
var textKeys = []string{"text", "summary", "thinking"}

func readEntry(key string, entry jsonspan.Span) wire.Part {
	p := wire.Part{Raw: entry.Raw, Kind: wire.Reasoning, Name: entry.Get("type").String(), Namespace: key}
	p.Sig = wire.KeyOf(string(entry.Get("signature").Bytes()) + string(entry.Get("data").Bytes()))
	if text := entry.Get(textKeys...); text.IsString() {
		p.Body = text.Raw
	}
	return p
}

// readEntries appends a reasoning list. Some clients echo an entry in the pieces in which it was streamed,
// with the signature on the last: those make one part, whose Raw spans them all.
func readEntries(parts []wire.Part, key string, list jsonspan.Span) []wire.Part {
	from := len(parts)
	for entry := range list.Elements() {
		p := readEntry(key, entry)
		for p.Sig != (wire.Key{}) && len(parts) > from {
			before := parts[len(parts)-1]
			if before.Sig != (wire.Key{}) || before.Name != p.Name {
				break
			}
			p.Raw, parts = before.Raw[:cap(before.Raw)-cap(p.Raw)+len(p.Raw)], parts[:len(parts)-1]
		}
		parts = append(parts, p)
	}
	return parts
}

func readCall(call jsonspan.Span) wire.Part {
	target := call.Get("function")
	p := wire.Part{Raw: call.Raw, Kind: wire.CallPart, ID: call.Get("id").String()}
	p.Foreign = !target.IsObject() || call.Get("type").Is("custom") && call.Get("custom").IsObject()
	args := target.Get("arguments")
	if p.Foreign {
		target = openai.Nested(call)
		args = target.Get("arguments", "input")
	}
	p.Name = target.Get("name").String()
	if args.Exists() {
		p.Body = args.Raw
	}
	if signature := call.Get("extra_content").Get("google").Get("thought_signature"); signature.Exists() && !signature.Is(skipSignature) {
		p.Sig = wire.KeyOfString(signature)
	}
	openai.CountInner(&p, wire.LifetimeOf(call.Get("cache_control")))
	return p
}

// Read implements wire.Dialect.
func (Dialect) Read(req *wire.Request) {
	f := req.Fields
	openai.Read(req)
	openai.TakeSystem(req)
	req.NoWarm = true
	req.HasPrefill = wire.EndsInAssistantText(req.Messages) && continuesLastMessage(req)
	for modality := range f.Get("modalities").Elements() {
		if modality.Is("audio") {
			req.Unsupported = wire.AudioOutput
		}
	}
	for _, key := range []string{"parallel_tool_calls", "response_format", "verbosity", "reasoning_effort", "reasoning"} {
		req.Settings = append(req.Settings, f.Get(key).Raw)
	}
	switch {
	case !f.Get("messages").IsArray():
		req.StandDown = wire.Unreadable
	case f.Get("n").Int() > 1:
		req.StandDown = wire.ManyChoices
	case f.Get("extra_body").Get("google").Get("cached_content").Exists():
		req.StandDown = wire.CachedContent
	}
}

func asksForUsage(req *wire.Request) bool {
	return req.Fields.Get("stream_options").Get("include_usage").Bool()
}

// continuesLastMessage reports whether the server continues a final assistant message. By default it starts
// another. DeepSeek and Mistral take prefix, and Kimi and Qwen partial.
func continuesLastMessage(req *wire.Request) bool {
	last := jsonspan.SpanOf(req.Messages[len(req.Messages)-1].Raw)
	return req.Fields.Get(continueFinalMessage).Bool() || last.Get("prefix").Bool() || last.Get("partial").Bool() ||
		strings.Contains(strings.ToLower(req.Model), "claude")
}

const continueFinalMessage = "continue_final_message"
