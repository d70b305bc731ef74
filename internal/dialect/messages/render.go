package messages

import (
	"net/http"
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

const (
	betaToolChanges = "mid-conversation-tool-changes-2026-07-01"
	betaClearing    = "context-management-2025-06-27"
)

var (
	heads     = [...]string{wire.User: `{"role":"user","content":`, wire.Assistant: `{"role":"assistant","content":`, wire.System: `{"role":"system","content":`}
	textBlock = []byte(`{"type":"text","text":`)
	endBlock  = []byte(`}`)
)

// Declare implements wire.Dialect.
func (Dialect) Declare(name, description string, schema []byte) []byte {
	return jsonspan.Edit(nil, jsonspan.Set("name", jsonspan.Quote(name)), jsonspan.Set("description", jsonspan.Quote(description)), jsonspan.Set("input_schema", schema))
}

func block(kind string, members ...jsonspan.Field) wire.Part {
	return readBlock(jsonspan.SpanOf(jsonspan.Edit([]byte(`{"type":"`+kind+`"}`), members...)))
}

// Note implements wire.Dialect.
func (Dialect) Note(text string) wire.Part {
	note := block("text", jsonspan.Set("text", jsonspan.Quote(text)))
	note.Name = wire.Postscript
	return note
}

// appendNote returns a tool_result block with a note at the end of its content, unless that holds
// a tool_reference, which allows nothing else.
func appendNote(result, note wire.Part) []byte {
	content := jsonspan.SpanOf(result.Raw).Get("content")
	for inner := range content.Elements() {
		if inner.Get("type").Is("tool_reference") {
			return nil
		}
	}
	if content.IsString() {
		return jsonspan.Edit(result.Raw, jsonspan.Set("content", wire.JoinParagraphs(content.Raw, note.Body)))
	}
	return jsonspan.Edit(result.Raw, jsonspan.Set("content", wire.AppendParagraph(content, note.Body, note.Raw)))
}

func makeEmptyTurn(wire.Message) []wire.Part {
	return []wire.Part{block("text", jsonspan.Set("text", jsonspan.Quote(wire.EmptyTurn)))}
}

// Result implements wire.Dialect.
func (Dialect) Result(call wire.Call, text string, failed bool) wire.Part {
	members := []jsonspan.Field{jsonspan.Set("tool_use_id", jsonspan.Quote(call.ID)), jsonspan.Set("content", jsonspan.Quote(text))}
	if failed {
		members = append(members, jsonspan.Set("is_error", []byte("true")))
	}
	return block("tool_result", members...)
}

// Load implements wire.Dialect. A result that holds a reference may hold nothing else.
func (d Dialect) Load(req *wire.Request, tools []wire.Tool, search *wire.Call) (parts []wire.Part) {
	reference := func(key string, t wire.Tool) []byte {
		return block("tool_reference", jsonspan.Set(key, jsonspan.Quote(t.Name))).Raw
	}
	switch {
	case search != nil:
		var references [][]byte
		for _, t := range tools {
			references = append(references, reference("tool_name", t))
		}
		parts = append(parts, block("tool_result", jsonspan.Set("tool_use_id", jsonspan.Quote(search.ID)), jsonspan.Set("content", jsonspan.Array(references...))))
	case req.Profile.SystemMessages && d.addsTools(req):
		for _, t := range tools {
			parts = append(parts, block("tool_addition", jsonspan.Set("tool", reference("name", t))))
		}
	}
	return parts
}

func (d Dialect) addsTools(req *wire.Request) bool {
	return d.sendsBeta(req, "mid-conversation-tool-changes-") || d.sendsBeta(req, "inline-tools-")
}

// RewriteCall implements wire.Dialect.
func (Dialect) RewriteCall(p wire.Part, as wire.Call) wire.Part {
	changes := []jsonspan.Field{jsonspan.Set("tool_use_id", jsonspan.Quote(as.ID))}
	if p.Kind == wire.CallPart {
		changes = []jsonspan.Field{jsonspan.Set("id", jsonspan.Quote(as.ID)), jsonspan.Set("name", jsonspan.Quote(as.Name))}
		if as.Args != nil {
			changes = append(changes, jsonspan.Set("input", wire.Arguments(as.Args)))
		}
	}
	return readBlock(jsonspan.SpanOf(jsonspan.Edit(p.Raw, changes...)))
}

// RenderTools implements wire.Dialect.
func (Dialect) RenderTools(_ *wire.Catalog, tools []wire.Tool, _ *models.Profile) []byte {
	var b jsonspan.Body
	b.Array(func() {
		for i := range tools {
			if t := &tools[i]; t.Withheld {
				b.Item(jsonspan.Edit(t.Raw, jsonspan.Set("defer_loading", []byte("true"))))
			} else {
				b.Item(t.WithMarker())
			}
		}
	})
	return b.Bytes()
}

// Render implements wire.Dialect.
func (d Dialect) Render(req *wire.Request, view *wire.View, header http.Header, b *jsonspan.Body) {
	history := wire.WithoutBlanks(d.replaceUndeclared(view.Messages, view.Undeclared))
	if view.AlternatesRoles() {
		history = wire.JoinNotes(wire.FillEmptyTurns(history, makeEmptyTurn), appendNote)
	}
	changes := []jsonspan.Field{jsonspan.Write("messages", func() { b.Array(func() { writeHistory(b, history) }) })}
	if view.Later || view.Warm {
		changes = append(changes, wire.AnthropicFields(req.Fields).DeleteTokens()...)
	}
	if view.Tools != nil {
		changes = append(changes, jsonspan.Set("tools", view.Tools))
	}
	if view.Index != nil || wire.Remarked(view.System) {
		changes = append(changes, jsonspan.Write("system", func() {
			b.Array(func() {
				for _, p := range view.System {
					writePart(b, p)
				}
				if view.Index != nil {
					writePart(b, wire.Part{Raw: view.SeparateIndex(), Mark: view.IndexMark})
				}
			})
		}))
	}
	if view.Session != "" {
		id, container := jsonspan.Quote(view.Session), req.Fields.Get("container")
		if container.IsObject() {
			id = jsonspan.Edit(container.Raw, jsonspan.Set("id", id))
		}
		changes = append(changes, jsonspan.Set("container", id))
	}
	if view.Warm {
		changes = append(changes, jsonspan.Set("max_tokens", []byte("0")), jsonspan.Delete("stream"))
	}
	var betas []string
	if slices.ContainsFunc(view.Messages, holdsOurAddition) && !d.addsTools(req) {
		betas = append(betas, betaToolChanges) // the client sent it when the tool was added
	}
	if edits := clearing(req, view.Clear); edits != nil {
		changes = append(changes, jsonspan.Set("context_management", edits))
		if !d.sendsBeta(req, "context-management-") {
			betas = append(betas, betaClearing)
		}
	}
	switch {
	case len(betas) == 0:
	case d.Bedrock:
		list := req.Fields.Get("anthropic_beta").Raw
		changes = append(changes, jsonspan.Set("anthropic_beta", join(list, jsonspan.JSON(betas))))
	default:
		header.Set("Anthropic-Beta", strings.Join(slices.Concat(header.Values("Anthropic-Beta"), betas), ","))
	}
	b.Object(req.Fields, changes...)
}

func isAddition(p wire.Part) bool { return p.Kind == wire.Addition }

func holdsOurAddition(m wire.Message) bool {
	return m.Edited != nil && m.Role == wire.User && slices.ContainsFunc(m.Edited, isAddition)
}

// writeHistory moves additions out of user messages: they belong in a system message, which must be
// last or come directly before an assistant turn.
func writeHistory(b *jsonspan.Body, history []wire.Message) {
	part := func(p wire.Part) { writePart(b, p) }
	var additions []wire.Part
	flush := func() {
		if len(additions) > 0 {
			wire.WriteMessage(b, wire.Message{Edited: additions}, heads[wire.System], part)
			additions = nil
		}
	}
	for _, m := range history {
		if additions != nil && m.Role == wire.Assistant {
			flush()
		}
		if holdsOurAddition(m) {
			for _, p := range m.Edited {
				if isAddition(p) {
					additions = append(additions, p)
				}
			}
			m.Edited = slices.DeleteFunc(slices.Clone(m.Edited), isAddition)
		}
		if m.Edited == nil || len(m.Edited) > 0 {
			wire.WriteMessage(b, m, heads[m.Role], part)
		}
	}
	flush()
}

func writePart(b *jsonspan.Body, p wire.Part) {
	switch {
	case p.Raw[0] != '"':
		wire.WriteMarked(b, p.Raw, p.Had, p.Mark)
	case p.Mark == wire.Unmarked:
		b.Item(textBlock, p.Raw, endBlock)
	default:
		b.Item(textBlock, p.Raw, []byte(`,"cache_control":`), wire.CacheControl(nil, p.Mark), endBlock)
	}
}

// canClear reports whether the client leaves the clearing of old results to the proxy.
func canClear(fields jsonspan.Fields) bool {
	for edit := range fields.Get("context_management").Get("edits").Elements() {
		if strings.HasPrefix(edit.Get("type").String(), "clear_tool_uses") {
			return false
		}
	}
	return !fields.Get("compaction").Exists()
}

// clearing returns the request's context_management with our edit added, or nil if there is none to
// add or the client clears results by itself.
func clearing(req *wire.Request, c *wire.Clearing) []byte {
	if c == nil || !req.CanClear {
		return nil
	}
	own := req.Fields.Get("context_management")
	amount := func(unit string, n int) []byte { return block(unit, jsonspan.Set("value", jsonspan.Number(n))).Raw }
	edit := block("clear_tool_uses_20250919",
		jsonspan.Set("trigger", amount("input_tokens", c.Trigger)),
		jsonspan.Set("keep", amount("tool_uses", c.Keep)),
		jsonspan.Set("clear_at_least", amount("input_tokens", c.AtLeast)),
		jsonspan.Set("exclude_tools", jsonspan.JSON(append([]string{}, c.Spare...))))
	return jsonspan.Edit(own.Raw, jsonspan.Set("edits", join(own.Get("edits").Raw, jsonspan.Array(edit.Raw))))
}

// join returns two arrays or two objects as one, in which the second's members win. Otherwise it
// returns the second, if there is one.
func join(first, second []byte) []byte {
	a, b := jsonspan.SpanOf(first), jsonspan.SpanOf(second)
	switch {
	case !b.Exists():
		return first
	case a.IsObject() && b.IsObject():
		return jsonspan.Edit(first, slices.DeleteFunc(b.Fields(), func(f jsonspan.Field) bool {
			return !f.Value.Exists() && a.Get(f.Key).Exists()
		})...)
	case a.IsArray() && b.IsArray():
		var items [][]byte
		for _, item := range slices.AppendSeq(slices.Collect(a.Elements()), b.Elements()) {
			items = append(items, item.Raw)
		}
		return jsonspan.Array(items...)
	}
	return second
}
