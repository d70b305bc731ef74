package converse

import (
	"net/http"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

var (
	heads = [...]string{
		wire.User:      `{"role":"user","content":`,
		wire.Assistant: `{"role":"assistant","content":`,
		wire.System:    `{"role":"system","content":`,
	}
	points = [...][]byte{
		wire.Short: []byte(`{"cachePoint":{"type":"default"}}`),
		wire.Long:  []byte(`{"cachePoint":{"type":"default","ttl":"1h"}}`),
	}
)

func block(role wire.Role, kind string, value []byte) wire.Part {
	return readBlock(jsonspan.SpanOf(jsonspan.Wrap(kind, value)), role)
}

// Declare implements wire.Dialect.
func (Dialect) Declare(name, description string, schema []byte) []byte {
	return jsonspan.Wrap("toolSpec", jsonspan.Edit(jsonspan.Wrap("name", jsonspan.Quote(name)),
		jsonspan.Set("description", jsonspan.Quote(description)), jsonspan.Set("inputSchema", jsonspan.Wrap("json", schema))))
}

// Note implements wire.Dialect.
func (Dialect) Note(text string) wire.Part {
	note := block(wire.User, "text", jsonspan.Quote(text))
	note.Name = wire.Postscript
	return note
}

// appendNote returns a toolResult block with a note at the end of its content.
func appendNote(result, note wire.Part) []byte {
	kind, value := member(jsonspan.SpanOf(result.Raw))
	content := wire.AppendParagraph(value.Get("content"), note.Body, note.Raw)
	return jsonspan.Wrap(string(kind), jsonspan.Edit(value.Raw, jsonspan.Set("content", content)))
}

func makeEmptyTurn(wire.Message) []wire.Part {
	return []wire.Part{block(wire.Assistant, "text", jsonspan.Quote(wire.EmptyTurn))}
}

// Result implements wire.Dialect. Only some models take a status, so a failure shows in the text alone.
func (d Dialect) Result(call wire.Call, text string, _ bool) wire.Part {
	return block(wire.User, "toolResult", jsonspan.Edit(jsonspan.Wrap("toolUseId", jsonspan.Quote(call.ID)), jsonspan.Set("content", jsonspan.Array(d.Note(text).Raw))))
}

// Load implements wire.Dialect. A toolAddition can only name a tool that is declared in full.
func (Dialect) Load(*wire.Request, []wire.Tool, *wire.Call) []wire.Part { return nil }

// RewriteCall implements wire.Dialect.
func (Dialect) RewriteCall(p wire.Part, as wire.Call) wire.Part {
	kind, v := member(jsonspan.SpanOf(p.Raw))
	changes := []jsonspan.Field{jsonspan.Set("toolUseId", jsonspan.Quote(as.ID))}
	if p.Kind == wire.CallPart {
		if changes = append(changes, jsonspan.Set("name", jsonspan.Quote(as.Name))); as.Args != nil {
			changes = append(changes, jsonspan.Set("input", wire.Arguments(as.Args)))
		}
	}
	recast := block(wire.User, string(kind), jsonspan.Edit(v.Raw, changes...))
	recast.Had, recast.Mark = p.Had, p.Mark
	return recast
}

// RenderTools implements wire.Dialect.
func (Dialect) RenderTools(catalog *wire.Catalog, tools []wire.Tool, _ *models.Profile) []byte {
	var entries [][]byte
	for i := range tools {
		t := &tools[i]
		switch entries = append(entries, t.Raw); {
		case t.Mark == wire.Unmarked:
		case t.Mark == t.Had && t.Marker != nil:
			entries = append(entries, t.Marker)
		default:
			entries = append(entries, points[t.Mark])
		}
	}
	config := jsonspan.Wrap("tools", jsonspan.Array(entries...))
	if catalog == nil {
		return config
	}
	return jsonspan.Edit(config, catalog.Rest...)
}

// Render implements wire.Dialect.
func (d Dialect) Render(req *wire.Request, view *wire.View, _ http.Header, b *jsonspan.Body) {
	part := func(p wire.Part) {
		if b.Item(p.Raw); p.Mark != wire.Unmarked {
			b.Item(points[p.Mark])
		}
	}
	// Roles must alternate, so a message of the proxy's joins a neighbour with the same role.
	ours := func(first, next wire.Message) bool { return first.Raw == nil || next.Raw == nil }
	history := wire.WithoutBlanks(d.replaceUndeclared(view.Messages, view.Undeclared))
	if view.AlternatesRoles() {
		history = wire.JoinNotes(wire.FillEmptyTurns(history, makeEmptyTurn), appendNote)
	}
	changes := []jsonspan.Field{jsonspan.Write("messages", func() { wire.WriteHistory(b, history, &heads, ours, part) })}
	if view.Later {
		native := req.Fields.Get(modelFields)
		if deletions := wire.AnthropicFields(native.Fields()).DeleteTokens(); deletions != nil {
			changes = append(changes, jsonspan.Set(modelFields, jsonspan.Edit(native.Raw, deletions...)))
		}
	}
	system := view.System
	if view.Index != nil {
		index := wire.Part{Raw: jsonspan.Wrap("text", view.SeparateIndex()), Mark: view.IndexMark}
		system = append(slices.Clip(system), index)
	}
	if view.Index != nil || wire.Remarked(system) {
		changes = append(changes, jsonspan.Write("system", func() { wire.WriteParts(b, system, part) }))
	}
	if view.Tools != nil {
		changes = append(changes, jsonspan.Set("toolConfig", view.Tools))
	}
	b.Object(req.Fields, changes...)
}
