package sim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// responsesFormat is OpenAI's Responses API.
type responsesFormat struct{}

func (responsesFormat) read(x *exchange) {
	x.readCacheOptions()
	x.Prewarm = x.body["prompt_cache_options"].Get("prewarm").Bool()
	x.thinks = x.thinks && x.body["reasoning"].Get("effort").Str != "none"
	x.headSalt = fmt.Sprint(x.body["parallel_tool_calls"].Raw, compact(x.body["text"].Raw), x.body["reasoning"].Get("effort").Str)
	deferred, searchable := false, false
	for _, d := range x.responsesTools(x.body["tools"], "", "tools") {
		x.offer(d, 0)
		deferred, searchable = deferred || d.deferred, searchable || d.server && strings.Contains(d.name, "tool_search")
	}
	if deferred && !searchable {
		x.refuse("Invalid Value: 'tools.defer_loading'. Deferred tools require tools.tool_search.").param = "tools.defer_loading"
	}
	x.readOpenAIChoice()
	if text := x.body["instructions"].Str; x.traits.LateInstructions {
		x.Late = text
	} else if text != "" {
		x.blocks = append(x.blocks, block{role: roleSystem, kind: kindText, msg: head, text: text})
	}
	x.link = &link{size: len(x.Body) + 1024}
	if id := x.body["previous_response_id"].Str; id != "" {
		if x.link.parent = x.provider.chain(x.chainKey(id)); present(x.body["conversation"]) {
			x.refuse("Mutually exclusive parameters: 'previous_response_id' and 'conversation'.")
		} else if x.link.parent == nil {
			r := x.refuse("Previous response with id '%s' not found.", id)
			r.param, r.code = "previous_response_id", "previous_response_not_found"
		}
	}
	x.link.blocks = x.readInput(x.link.parent == nil)
	x.checkItems(x.link.blocks)
	x.blocks = x.link.appendTo(x.blocks)
	x.checkNamespaces()
	x.checkClientItems()
	x.checkToolUpdates()
	x.checkAlternation()
	if call, result := x.pair(pairing{}); call != nil {
		x.refuse("No tool output found for function call %s.", call.id).param = "input"
	} else if result != nil {
		x.refuse("No tool call found for function call output with call_id %s.", result.id).param = "input"
	}
}

// chainKey keeps one credential from another's responses.
func (x *exchange) chainKey(id string) string { return x.credential + " " + id }

func (x *exchange) stored() bool { return x.body["store"].Type != gjson.False }

func (x *exchange) responsesTools(tools gjson.Result, namespace, path string) (out []*declaration) {
	for i, v := range tools.Array() {
		t, path := v.Map(), fmt.Sprintf("%s[%d]", path, i)
		if present(t["prompt_cache_breakpoint"]) {
			x.refuse("Unknown parameter: '%s.prompt_cache_breakpoint'.", path).code = "unknown_parameter"
		}
		switch kind := t["type"].Str; kind {
		case "namespace":
			if !t["tools"].Get("0").Exists() {
				x.refuse("Invalid '%s.tools': empty array. Expected an array with minimum length 1.", path).code = "empty_array"
			}
			out = append(out, x.responsesTools(t["tools"], t["name"].Str, path+".tools")...)
		case "function", "custom":
			d := x.function(namespace, t, path, 128)
			d.deferred, d.freeform = t["defer_loading"].Bool(), kind == "custom"
			out = append(out, d)
		default:
			out = append(out, &declaration{name: kind + t["server_label"].Str, line: compact(v.Raw), server: true})
		}
	}
	return out
}

// responsesItem reads the items that both requests and responses hold. A message's parts are joined.
func responsesItem(item fields) block {
	b := block{role: roleAssistant, kind: kindOther, item: item["id"].Str}
	switch kind := item["type"].Str; kind {
	case "function_call", "custom_tool_call":
		b.kind, b.id, b.name, b.namespace = kindCall, item["call_id"].Str, item["name"].Str, item["namespace"].Str
		b.args, b.freeform = item["arguments"].Str+item["input"].Str, kind == "custom_tool_call"
	case "reasoning", "message":
		b.kind, b.seal = pick(kind == "message", kindText, kindReasoning), item["encrypted_content"].Str
		for _, part := range item[pick(kind == "message", "content", "summary")].Array() {
			b.text += part.Get("text").Str
		}
	}
	return b
}

func (x *exchange) inputParts(content gjson.Result, role, path string) (blocks []block) {
	want := pick(role == roleAssistant, "output_text", "input_text")
	for j, v := range textOrParts(content, want) {
		part := v.Map()
		b := block{role: role, kind: kindText, idx: j, text: part["text"].Str, mark: x.breakpoint(part)}
		if kind := part["type"].Str; kind != want && strings.HasSuffix(kind, "text") {
			x.refuse("Invalid value: '%s'. Supported values include: '%s'.", kind, want).param = fmt.Sprintf("%s.content[%d]", path, j)
		} else if kind != want {
			b.kind, b.text = kindOther, otherText(part, "prompt_cache_breakpoint")
		}
		blocks = append(blocks, b)
	}
	return blocks
}

func (x *exchange) readInput(opening bool) (blocks []block) {
	input := x.body["input"]
	if input.Type == gjson.String {
		return x.inputParts(input, roleUser, "input")
	}
	if !present(input) && opening {
		x.refuse("Missing required parameter: 'input'.").param = "input"
	}
	for i, v := range input.Array() {
		item := v.Map()
		for _, b := range x.readItem(item, fmt.Sprintf("input[%d]", i)) {
			opening = opening && b.role == roleSystem
			b.msg, b.item = pick(opening, head, i), item["id"].Str
			blocks = append(blocks, b)
		}
	}
	return blocks
}

func (x *exchange) readItem(item fields, path string) []block {
	if present(item["prompt_cache_breakpoint"]) {
		x.refuse("Unknown parameter: '%s.prompt_cache_breakpoint'.", path).code = "unknown_parameter"
	}
	if id := item["call_id"].Str; len(id) > 64 {
		x.refuse("Invalid '%s.call_id': string too long. Expected a string with maximum length 64.", path).code = "string_above_max_length"
	}
	b := responsesItem(item)
	switch kind := cmp.Or(item["type"].Str, pick(present(item["role"]), "message", "item_reference")); {
	case kind == "message":
		return x.inputParts(item["content"], pick(item["role"].Str == "developer", roleSystem, item["role"].Str), path)
	case kind == "function_call_output", kind == "custom_tool_call_output":
		b = joinResult(item["call_id"].Str, x.inputParts(item["output"], roleUser, path))
		b.role = roleUser
	case kind == "additional_tools", kind == "tool_search_output":
		if !x.traits.Deferral || kind == "additional_tools" && item["role"].Str != "developer" {
			x.refuse("Invalid value: '%s'. It needs a model that takes it, and the role 'developer'.", kind).param = path
		}
		b = block{role: roleSystem, kind: kindLoad, tools: x.responsesTools(item["tools"], "", path+".tools")}
		for _, d := range b.tools {
			d.selfNamed = d.namespace == ""
		}
		b.text = lines(b.tools)
	case kind == "item_reference":
		stored, ok := x.findStoredItem(b.item)
		if ok {
			return []block{stored}
		}
		fallthrough
	case kind == "reasoning" && b.seal == "" && !x.stored():
		x.refuse("Item with id '%s' not found. Items are not persisted when `store` is set to false.", b.item).status = http.StatusNotFound
	case b.kind == kindCall && (b.id == "" || !b.freeform && item["arguments"].Type != gjson.String):
		x.refuse("Invalid '%s': a call needs a call_id, and arguments as a string.", path).code = "invalid_type"
	case b.kind == kindOther:
		b.role, b.text = pick(strings.HasSuffix(kind, "_call"), roleAssistant, roleUser), otherText(item, "id")
	}
	return []block{b}
}

// An item's id says which reasoning item it follows and at what distance, so that pairing needs no state.
const linkMark = "0a"

func linkedID(prefix, reasoning string, distance int) string {
	return fmt.Sprintf("%s%s%s%04d", prefix, linkMark, strings.TrimPrefix(reasoning, "rs_"), distance)
}

func linkOf(id string) (reasoning string, first bool) {
	if _, rest, ok := strings.Cut(id, "_"+linkMark); ok && len(rest) == idLength+4 {
		return "rs_" + rest[:idLength], rest[idLength:] == "0000"
	}
	return "", false
}

// checkItems applies the rules that tie reasoning to the items after it.
func (x *exchange) checkItems(input []block) {
	if !x.hasRandomIDs() {
		return
	}
	seen := map[string]bool{}
	for i := range input {
		b, next := &input[i], &block{}
		if b.item == "" || b.idx > 0 {
			continue
		}
		if i+1 < len(input) {
			next = &input[i+1]
		}
		follows, first := linkOf(next.item)
		needs, _ := linkOf(b.item)
		switch {
		case seen[b.item]:
			x.refuse("Duplicate item found with id %s. Remove duplicate items from your input and try again.", b.item).param = "input"
		case b.kind == kindReasoning && (next.role != roleAssistant || next.kind == kindReasoning || next.item != "" && (follows != b.item || !first)):
			x.refuse("Item '%s' of type 'reasoning' was provided without its required following item.", b.item).param = "input"
		case needs != "" && !seen[needs]:
			x.refuse("Item '%s' of type '%s' was provided without its required 'reasoning' item: '%s'.", b.item, pick(b.kind == kindCall, "function_call", "message"), needs).param = "input"
		}
		seen[b.item] = true
	}
}

func (x *exchange) checkNamespaces() {
	var loaded []string
	for i := range x.blocks {
		b := &x.blocks[i]
		for _, d := range b.tools {
			if b.kind == kindLoad && d.namespace != "functions" { // That one is the default.
				loaded = append(loaded, d.name)
			}
		}
		if b.kind == kindCall && b.namespace == "" && x.declared[b.name] == nil && slices.Contains(loaded, b.name) {
			x.refuse("Missing namespace for function_call '%s'. It does not exist in the default namespace.", b.name).param = fmt.Sprintf("input[%d].namespace", b.msg)
		}
	}
}
