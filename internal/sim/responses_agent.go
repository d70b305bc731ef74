package sim

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func responsesFunction(name, description, schema string) raw {
	return obj("type", "function", "name", name, "description", description, "parameters", raw(schema), "strict", false)
}

func responsesToolList(declared []draftTool) (tools []raw) {
	var namespaces []string
	members := map[string][]raw{}
	for _, t := range declared {
		if members[t.namespace] == nil && t.namespace != "" {
			namespaces = append(namespaces, t.namespace)
		}
		members[t.namespace] = append(members[t.namespace], responsesFunction(t.Name, t.Description, string(t.Schema)))
	}
	tools = members[""]
	for _, name := range namespaces {
		tools = append(tools, obj("type", "namespace", "name", name, "description", "The tools of "+name+".", "tools", members[name]))
	}
	return tools
}

func (responsesFormat) ask(a *Agent, d *draft, _ http.Header) (string, raw) {
	var input []raw
	chained, instructions := a.Chain && a.previous != "", ""
	if a.Instructions {
		for i := range d.system {
			instructions += pick(i > 0, "\n\n", "") + d.system[i].text
		}
	} else if !chained && d.system != nil {
		input = append(input, obj("role", "developer", "content", a.openAIContent(d, d.system, "input_text")))
	}
	for _, message := range d.messages[pick(chained, a.known, 0):] {
		for i := range message {
			switch b := &message[i]; {
			case b.item != "" && a.ItemReferences:
				input = append(input, obj("type", "item_reference", "id", b.item))
			case b.role == roleAssistant:
				input = append(input, outputItem(b, nil))
			case b.kind == kindResult:
				input = append(input, obj("type", "function_call_output", "call_id", b.id, "output", a.openAIContent(d, message[i:i+1], "input_text")))
			case b.kind == kindLoad:
				var tools []raw
				for _, t := range b.tools {
					tools = append(tools, responsesFunction(t.name, gjson.Get(t.line, "description").Str, t.schema))
				}
				input = append(input, obj("type", "additional_tools", "role", "developer", "tools", tools))
			default:
				input = append(input, obj("role", b.role, "content", a.openAIContent(d, message[i:i+1], "input_text")))
			}
		}
	}
	tools := responsesToolList(d.tools)
	return "/v1/responses", obj("model", d.model, "instructions", some(instructions), "previous_response_id", when(chained, a.previous),
		"input", input, "tools", when(tools != nil, tools), "store", a.Chain || a.ItemReferences, "stream", when(a.Stream, true))
}

func (responsesFormat) take(r *Reply, body gjson.Result) {
	r.expect(body.Get("object").Str == "response" && body.Get("output").IsArray(), "the body is not a response")
	r.ID, r.blocks = body.Get("id").Str, nil
	for _, item := range body.Get("output").Array() {
		b := responsesItem(item.Map())
		r.expect(b.item != "" && !slices.ContainsFunc(r.blocks, func(o block) bool { return o.item == b.item }), "the item id %q is missing or repeated", b.item)
		r.blocks = append(r.blocks, b)
	}
	r.finish(body.Get("status").Str, "", "incomplete")
	r.expect(r.Stop == "completed" || r.Truncated, "the status is %q", r.Stop)
	r.readOpenAIUsage(body.Get("usage"), "input_tokens", "output_tokens")
}

func (f responsesFormat) gather(r *Reply, events []event) {
	for n, e := range events {
		data := gjson.Parse(string(e.data))
		kind, index := data.Get("type").Str, count(data, "output_index")
		r.expect(e.name == "" || kind == e.name, "an event named %q has the type %q", e.name, kind)
		r.expect(data.Get("sequence_number").Exists() && count(data, "sequence_number") == n, "event %d, %s, has the sequence number %q", n, kind, data.Get("sequence_number").Raw)
		r.expect((n == 0) == (kind == "response.created") && r.Stop == "", "%s is out of place", kind)
		switch name := strings.TrimPrefix(kind, "response."); name {
		case "created":
			r.ID = data.Get("response.id").Str
		case "in_progress", "keepalive":
		case "output_item.added":
			r.start(index, responsesItem(data.Get("item").Map()))
		case "output_item.done":
			b, done := r.opened(index, ""), responsesItem(data.Get("item").Map())
			b.open, b.seal = false, done.seal
			r.expect(reflect.DeepEqual(*b, done), "item %d ends as %v, but was streamed as %v", index, done.segment(), b.segment())
		case "completed", "incomplete":
			id, streamed := r.ID, r.blocks
			f.take(r, data.Get("response"))
			r.expect(r.ID == id && r.Stop == name, "the response %s ends in %s as %s, %s", id, kind, r.ID, r.Stop)
			r.expect(reflect.DeepEqual(streamed, r.blocks), "the final output is not what was streamed")
		default:
			r.gatherItem(name, r.opened(index, ""), data)
		}
	}
}

func (r *Reply) gatherItem(name string, b *block, data gjson.Result) {
	r.expect(data.Get("item_id").Str == b.item, "%s names the item %q at the index of %q", name, data.Get("item_id").Str, b.item)
	switch name {
	case "function_call_arguments.delta":
		b.args += data.Get("delta").Str
	case "function_call_arguments.done":
		r.expect(data.Get("arguments").Str == b.args, "the arguments end as %s, but were streamed as %s", data.Get("arguments").Str, b.args)
	case "output_text.delta", "reasoning_summary_text.delta":
		b.text += data.Get("delta").Str
	case "output_text.done", "reasoning_summary_text.done", "content_part.added", "content_part.done", "reasoning_summary_part.added", "reasoning_summary_part.done":
	default:
		r.expect(false, "an event of the unknown type %s", name)
	}
}
