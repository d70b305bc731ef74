package response

import (
	"bytes"
	"regexp"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// An envelope is the arguments of a call to the bridge: {"name": TOOL, "arguments": {...}}. No provider checks
// what is inside, so this file makes sure that no argument is lost, invented or left wrapped.

// wrapperKeys lists the keys under which models put a tool's arguments.
var wrapperKeys = []string{"arguments", "parameters", "args", "params", "input"}

// unwrapCall returns the call in the envelope args. It reports false if that would lose or invent an argument.
func (r *resolver) unwrapCall(args []byte) (wire.Call, bool) {
	parsed, err := jsonspan.Parse(args)
	envelope := parseObject(parsed)
	inner := parseObject(envelope.Get("arguments"))
	call := wire.Call{Name: envelope.Get("name").String()}
	if err != nil || !inner.IsObject() || call.Name == "" {
		return call, false
	}
	siblings := listSiblings(envelope)
	if r.isCallTo(r.plan.ToolSet.Bridge, call) && len(siblings) == 0 {
		return r.unwrapCall(inner.Raw)
	}
	if tool := r.plan.Catalog.Resolve(call); tool != nil {
		if !areProperties(tool, siblings) || isWrapped(tool, inner) {
			return call, false
		}
	}
	call.Args = mergeSiblings(inner.Raw, siblings)
	return call, call.Args != nil
}

// parseObject returns value, or the object that it holds as a string. A missing value is an empty object.
func parseObject(value jsonspan.Span) jsonspan.Span {
	if value.IsString() || !value.Exists() {
		return jsonspan.SpanOf(wire.Arguments(value.Bytes()))
	}
	return value
}

// hasProperty reports whether key is an argument of tool. If the schema's root is composed of subschemas,
// a mention of key at any depth counts.
func hasProperty(tool *wire.Tool, key string) bool {
	schema := jsonspan.SpanOf(tool.Schema)
	if schema.Get("$ref", "allOf", "anyOf", "oneOf").Exists() {
		return bytes.Contains(tool.Schema, jsonspan.Quote(key))
	}
	return len(schema.Get("properties").Get(key).Raw) > 0
}

func areProperties(tool *wire.Tool, fields jsonspan.Fields) bool {
	return !slices.ContainsFunc(fields, func(field jsonspan.Field) bool { return !hasProperty(tool, field.Key) })
}

// listSiblings returns the members of envelope other than its first name and its first arguments.
func listSiblings(envelope jsonspan.Span) jsonspan.Fields {
	fields := envelope.Fields()
	for _, key := range []string{"name", "arguments"} {
		if i := slices.IndexFunc(fields, func(field jsonspan.Field) bool { return field.Key == key }); i >= 0 {
			fields = slices.Delete(fields, i, i+1)
		}
	}
	return fields
}

// isWrapped reports whether args is a second envelope around the arguments of tool.
func isWrapped(tool *wire.Tool, args jsonspan.Span) bool {
	fields := slices.DeleteFunc(args.Fields(), func(field jsonspan.Field) bool { return field.Key == "name" })
	if len(fields) != 1 || !slices.Contains(wrapperKeys, fields[0].Key) || hasProperty(tool, fields[0].Key) {
		return false
	}
	// A tool that takes any key may well be given one of these.
	schema := jsonspan.SpanOf(tool.Schema)
	isFreeForm := len(schema.Get("properties").Fields()) == 0 && string(schema.Get("additionalProperties").Raw) != "false"
	if isFreeForm && !args.Get("name").Is(tool.ID()) {
		return false
	}
	return parseObject(fields[0].Value).IsObject()
}

// mergeSiblings appends siblings to the object args. It returns nil if a key would have two values.
func mergeSiblings(args []byte, siblings jsonspan.Fields) []byte {
	for _, sibling := range siblings {
		object := jsonspan.SpanOf(args)
		existing := object.Get(sibling.Key).Raw
		if len(existing) > 0 && jsonspan.IsSameJSON(existing, sibling.Value.Raw) {
			continue
		}
		if len(existing) > 0 || sibling.Key == "name" || sibling.Key == "arguments" {
			return nil
		}
		separator := []byte(",")
		if len(object.Fields()) == 0 {
			separator = nil
		}
		member := jsonspan.Wrap(sibling.Key, sibling.Value.Raw)[len("{"):]
		args = slices.Concat(args[:len(args)-len("}")], separator, member)
	}
	return args
}

// envelopePrefix matches an envelope up to the first key of the inner arguments. Its groups are the text
// before those arguments, the tool's name, and that key.
var envelopePrefix = regexp.MustCompile(`^(\s*\{\s*"name"\s*:\s*"([^"\\]+)"\s*,\s*"arguments"\s*:\s*)\{\s*"([^"\\]+)"`)

// maxEnvelopePrefix is how many bytes of a call are matched against envelopePrefix.
const maxEnvelopePrefix = 512

// tryStreamBridgedCall forwards an incomplete bridged call, if its start shows a regular envelope for a
// tool whose schema the model has seen.
func (r *resolver) tryStreamBridgedCall(p *partState) {
	if r.hasRefused || r.plan.Request.Safeguards {
		return
	}
	match := envelopePrefix.FindSubmatch(p.argsPrefix[:min(len(p.argsPrefix), maxEnvelopePrefix)])
	if match == nil {
		return
	}
	tool := r.plan.Catalog.Resolve(wire.Call{Name: string(match[2])})
	if tool == nil || tool.Strict || tool.Fixed || !r.plan.IsInView(tool) || !r.isPermitted(tool) {
		return
	}
	// Any other first key may start a second envelope.
	if firstKey := string(match[3]); firstKey != "name" && hasProperty(tool, firstKey) {
		r.forward(p, tool, nil)
		p.unwrapper = &unwrapper{tool: tool, skipCount: len(match[1])}
	}
}

// An unwrapper extracts the inner arguments from an envelope as it arrives, except for their closing brace.
type unwrapper struct {
	tool *wire.Tool
	// skipCount is how many bytes still precede the inner arguments.
	skipCount, depth      int
	isInString, isEscaped bool
	// isClosed says that the inner arguments have ended, and tail is the text after them.
	isClosed bool
	tail     []byte
}

// extract returns the part of chunk, the next bytes of the envelope, that belongs to the inner arguments.
func (u *unwrapper) extract(chunk []byte) []byte {
	skipped := min(u.skipCount, len(chunk))
	u.skipCount -= skipped
	chunk = chunk[skipped:]
	if u.isClosed {
		u.tail = append(u.tail, chunk...)
		return nil
	}
	for i, c := range chunk {
		switch {
		case u.isEscaped:
			u.isEscaped = false
		case c == '"':
			u.isInString = !u.isInString
		case u.isInString:
			u.isEscaped = c == '\\'
		case c == '{':
			u.depth++
		case c == '}' && u.depth > 1:
			u.depth--
		case c == '}':
			u.isClosed = true
			u.tail = bytes.Clone(chunk[i+1:])
			return chunk[:i]
		}
	}
	return chunk
}

// finish returns the text that completes sent, the arguments so far: the members that followed them in the
// envelope, and the closing brace. It reports false if those members are malformed, unknown or conflict.
func (u *unwrapper) finish(sent []byte) ([]byte, bool) {
	if !u.isClosed {
		return nil, true
	}
	if len(bytes.Trim(u.tail, "} \t\r\n")) == 0 {
		return []byte("}"), true
	}
	envelope, err := jsonspan.Parse(slices.Concat([]byte(`{"name":0,"arguments":0`), u.tail))
	if err != nil {
		return nil, false
	}
	siblings := listSiblings(envelope)
	merged := mergeSiblings(slices.Concat(sent, []byte("}")), siblings)
	if merged == nil || !areProperties(u.tool, siblings) {
		return nil, false
	}
	return merged[len(sent):], true
}
