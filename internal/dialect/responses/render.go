package responses

import (
	"net/http"
	"slices"
	"strings"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// Declare implements wire.Dialect. Unless told not to, the provider makes a schema strict, which closes
// the bridge's open object.
func (Dialect) Declare(name, description string, schema []byte) []byte {
	return openai.Function(`{"type":"function","strict":false}`, name, description, schema)
}

// Result implements wire.Dialect. The API has no flag for a failure.
func (Dialect) Result(call wire.Call, text string, _ bool) wire.Part {
	return itemPart(jsonspan.SpanOf(jsonspan.Edit([]byte(`{"type":"function_call_output"}`), openai.SetText("call_id", call.ID), jsonspan.Set("output", jsonspan.Quote(text)))))
}

// Load implements wire.Dialect.
func (d Dialect) Load(_ *wire.Request, tools []wire.Tool, search *wire.Call) (parts []wire.Part) {
	if len(tools) == 0 {
		return nil
	}
	if search != nil {
		names := make([]string, len(tools))
		for i := range tools {
			names[i] = tools[i].ID()
		}
		parts = append(parts, d.Result(*search, "Loaded, and ready to call: "+strings.Join(names, ", "), false))
	}
	item := jsonspan.Edit([]byte(`{"type":"additional_tools","role":"developer"}`), jsonspan.Set("tools", toolList(tools)))
	return append(parts, itemPart(jsonspan.SpanOf(item)))
}

// RewriteCall implements wire.Dialect.
func (Dialect) RewriteCall(p wire.Part, as wire.Call) wire.Part {
	if p.Kind == wire.Result {
		q := itemPart(openai.AnswerAs(p, "call_id", as))
		q.Mark = p.Mark
		return q
	}
	changes := []jsonspan.Field{openai.SetText("call_id", as.ID)}
	if !p.Foreign {
		changes = append(changes, openai.CallAs(as)...)
	}
	return itemPart(jsonspan.SpanOf(jsonspan.Edit(p.Raw, changes...)))
}

// unsign takes the id off a message, which ties it to what the provider has stored.
func unsign(p wire.Part) wire.Part {
	if p.Kind != wire.TextPart || p.ID == "" {
		return p
	}
	return itemPart(jsonspan.SpanOf(jsonspan.Edit(p.Raw, jsonspan.Delete("id"))))
}

// RenderTools implements wire.Dialect.
func (Dialect) RenderTools(_ *wire.Catalog, tools []wire.Tool, _ *models.Profile) []byte {
	return toolList(slices.DeleteFunc(slices.Clone(tools), func(t wire.Tool) bool { return t.Withheld }))
}

// toolList returns the tools as a list, with each namespace where its first member is.
func toolList(tools []wire.Tool) []byte {
	members := map[string][][]byte{}
	for i := range tools {
		members[tools[i].Namespace] = append(members[tools[i].Namespace], tools[i].Raw)
	}
	var entries [][]byte
	for i := range tools {
		if t := &tools[i]; t.Namespace == "" {
			entries = append(entries, t.Raw)
		} else if list := members[t.Namespace]; list != nil {
			entries = append(entries, jsonspan.Edit(t.Group, jsonspan.Set("tools", jsonspan.Array(list...))))
			delete(members, t.Namespace)
		}
	}
	return jsonspan.Array(entries...)
}

// Render implements wire.Dialect.
func (d Dialect) Render(req *wire.Request, view *wire.View, _ http.Header, b *jsonspan.Body) {
	if view.PortableLayout {
		view = new(*view)
		view.Messages = d.replaceUndeclared(req.Catalog, view)
	}
	if compacts(req) {
		view = forCompaction(req, *view)
	}
	changes := openai.Changes(req, view)
	if view.Index != nil && view.IndexInInstructions {
		changes = append(changes, jsonspan.Set("instructions", appendIndex(req.Fields.Get("instructions"), view.Index)))
	}
	input := req.Fields.Get("input")
	if input.IsArray() || view.Index != nil && !view.IndexInInstructions || len(view.Messages) > len(req.Messages) || slices.ContainsFunc(view.Messages, edited) {
		changes = append(changes, jsonspan.Write("input", func() { b.Array(func() { writeInput(req, view, b) }) }))
	}
	if view.Previous != "" && view.Previous != req.Previous {
		changes = append(changes, openai.SetText("previous_response_id", view.Previous))
	}
	if view.Warm {
		options := jsonspan.Edit(req.Fields.Get("prompt_cache_options").Raw, jsonspan.Set("prewarm", []byte("true")))
		changes = append(changes, jsonspan.Set("prompt_cache_options", options), jsonspan.Delete("stream"), jsonspan.Delete("stream_options"))
	}
	b.Object(req.Fields, changes...)
}

func appendIndex(instructions jsonspan.Span, index []byte) []byte {
	if !instructions.IsString() {
		return index
	}
	return wire.JoinParagraphs(instructions.Raw, index)
}

func edited(m wire.Message) bool { return m.Edited != nil }

func writeInput(req *wire.Request, view *wire.View, b *jsonspan.Body) {
	w := openai.Writer{Body: b, Spelling: spelling, Markers: req.Profile.Markers, JoinsNotes: view.AlternatesRoles()}
	system := view.System
	if len(system) > 0 && req.Fields.Get("instructions").IsString() {
		system = system[1:]
	}
	lead := openai.Leading(req, system)
	switch {
	case view.Index == nil || view.IndexInInstructions:
		w.System(lead)
	case view.AlternatesRoles() && len(lead) > 0:
		w.SystemWithIndex(lead, view)
	default:
		w.System(lead)
		index := jsonspan.Edit([]byte(`{"type":"input_text"}`), jsonspan.Set("text", view.Index))
		w.Say("developer", nil, []wire.Part{{Raw: index, Mark: view.IndexMark}})
	}
	history := view.Messages
	if view.AlternatesRoles() {
		history = wire.FillEmptyTurns(history, makeEmptyTurn)
	}
	w.History(history, func(turn []wire.Message) { writeTurn(b, turn, req.Stored) })
}

func makeEmptyTurn(wire.Message) []wire.Part {
	item := `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"` + wire.EmptyTurn + `"}]}`
	return []wire.Part{itemPart(jsonspan.SpanOf([]byte(item)))}
}

// writeTurn appends the model's items. The provider pairs them by id: a call or a message that has one
// needs the reasoning that came before it, and reasoning needs an item after it.
func writeTurn(b *jsonspan.Body, turn []wire.Message, stored bool) {
	if !slices.ContainsFunc(turn, edited) {
		for _, m := range turn {
			b.Item(m.Raw)
		}
		return
	}
	var items []wire.Part
	paired := false
	for _, m := range turn {
		for _, p := range m.Parts() {
			switch {
			case p.Kind == wire.Reasoning && m.Raw == nil && !stored && isStub(p):
				continue
			case p.Kind == wire.Reasoning:
				paired = p.ID != ""
			case !paired && (p.Kind == wire.TextPart || p.Kind == wire.CallPart && !p.Foreign):
				p.Raw = jsonspan.Edit(p.Raw, jsonspan.Delete("id"))
			}
			items = append(items, p)
		}
	}
	for len(items) > 0 && items[len(items)-1].Kind == wire.Reasoning {
		items = items[:len(items)-1]
	}
	for _, p := range items {
		b.Item(p.Raw)
	}
}

// isStub reports whether reasoning is only the id of something that the provider would have to have kept.
func isStub(p wire.Part) bool {
	return p.Sig == wire.Key{} && p.ID != "" && wire.Text(jsonspan.SpanOf(p.Raw).Get("content").Raw) == ""
}
