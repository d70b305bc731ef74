package chat

import (
	"net/http"
	"slices"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

var null = []byte("null")

// Declare implements wire.Dialect.
func (Dialect) Declare(name, description string, schema []byte) []byte {
	return jsonspan.Edit([]byte(`{"type":"function"}`), jsonspan.Set("function", openai.Function("", name, description, schema)))
}

// Result implements wire.Dialect. The API has no flag for a failure. A server that gives no ids goes by the name.
func (Dialect) Result(call wire.Call, text string, _ bool) wire.Part {
	answers := openai.SetText("tool_call_id", call.ID)
	if call.ID == "" {
		answers = openai.SetText("name", call.Name)
	}
	return readResult(jsonspan.SpanOf(jsonspan.Edit([]byte(`{"role":"tool"}`), answers, jsonspan.Set("content", jsonspan.Quote(text)))))
}

// Load implements wire.Dialect. The API has no way to add a tool.
func (Dialect) Load(*wire.Request, []wire.Tool, *wire.Call) []wire.Part { return nil }

// RewriteCall implements wire.Dialect.
func (Dialect) RewriteCall(p wire.Part, as wire.Call) wire.Part {
	if p.Kind == wire.Result {
		q := readResult(openai.AnswerAs(p, "tool_call_id", as))
		q.Inner, q.Markable, q.Mark = p.Inner, p.Markable, p.Mark
		return q
	}
	changes := []jsonspan.Field{openai.SetText("id", as.ID)}
	if !p.Foreign {
		function := jsonspan.Edit(jsonspan.SpanOf(p.Raw).Get("function").Raw, openai.CallAs(as)...)
		changes = append(changes, openai.SetText("type", "function"), jsonspan.Set("function", function))
	}
	return readCall(jsonspan.SpanOf(jsonspan.Edit(p.Raw, changes...)))
}

// RenderTools implements wire.Dialect.
func (Dialect) RenderTools(_ *wire.Catalog, tools []wire.Tool, _ *models.Profile) []byte {
	var entries [][]byte
	for i := range tools {
		if !tools[i].Withheld {
			entries = append(entries, tools[i].WithMarker())
		}
	}
	return jsonspan.Array(entries...)
}

// Render implements wire.Dialect.
func (Dialect) Render(req *wire.Request, view *wire.View, _ http.Header, b *jsonspan.Body) {
	w := openai.Writer{Body: b, Spelling: spelling, Markers: req.Profile.Markers, JoinsNotes: true}
	changes := append(openai.Changes(req, view), jsonspan.Write("messages", func() {
		b.Array(func() {
			if lead := openai.Leading(req, view.System); view.Index == nil {
				w.System(lead)
			} else {
				w.SystemWithIndex(lead, view)
			}
			w.History(arrangeHistory(req, view), func(turn []wire.Message) { writeTurn(w, turn) })
		})
	}))
	if view.Extras && req.Stream && !asksForUsage(req) {
		options := jsonspan.Edit(req.Fields.Get("stream_options").Raw, jsonspan.Set("include_usage", []byte("true")))
		changes = append(changes, jsonspan.Set("stream_options", options))
	}
	if view.Later && view.Messages[len(view.Messages)-1].Role != wire.Assistant {
		// These apply to the client's last message, which is no longer last.
		changes = append(changes, jsonspan.Delete(continueFinalMessage), jsonspan.Delete("add_generation_prompt"))
	}
	b.Object(req.Fields, changes...)
}

var blankLine = []byte(`"\n\n"`)

// concat joins JSON strings.
func concat(literals ...[]byte) []byte {
	var joined jsonspan.Joined
	for _, literal := range literals {
		joined.Add(jsonspan.Span{Raw: literal})
	}
	return joined.JSON()
}

func writeTurn(w openai.Writer, turn []wire.Message) {
	for _, m := range turn {
		if m.Edited == nil {
			w.Item(m.Raw)
		} else if len(m.Edited) > 0 {
			w.Item()
			writeAssistant(w, m.Raw, m.Edited)
		}
	}
}

// writeAssistant appends an assistant message that holds these parts, and the other members of raw.
func writeAssistant(w openai.Writer, raw []byte, parts []wire.Part) {
	if raw == nil {
		raw = []byte(`{"role":"assistant","content":null}`)
	}
	f := jsonspan.SpanOf(raw).Fields()
	keys := slices.Concat([]string{"content"}, reasoningTexts, reasoningLists, []string{"tool_calls"})
	held := map[string][]wire.Part{}
	for _, p := range parts {
		key := p.Namespace
		if p.Kind == wire.CallPart {
			key = "tool_calls"
		} else if key == "" {
			key = "content"
		}
		if held[key] = append(held[key], p); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	var changes []jsonspan.Field
	for _, key := range keys {
		switch old := f.Get(key); {
		case len(held[key]) > 0:
			changes = append(changes, member(w, key, held[key]))
		case key == "content" && len(held["tool_calls"]) > 0 && string(old.Raw) != `""` && old.Exists():
			changes = append(changes, jsonspan.Set(key, null))
		case !old.Exists() || len(old.Raw) <= 2: // it was empty before
		case key == "content", key == "reasoning_content": // DeepSeek wants the latter back, if only empty
			changes = append(changes, jsonspan.Set(key, []byte(`""`)))
		default:
			changes = append(changes, jsonspan.Delete(key))
		}
	}
	w.Object(f, changes...)
}

// member returns the member of an assistant message that holds these parts.
func member(w openai.Writer, key string, parts []wire.Part) jsonspan.Field {
	values, plain := make([][]byte, len(parts)), true
	for i, p := range parts {
		values[i], plain = p.Raw, plain && p.Raw[0] == '"' && p.Mark == wire.Unmarked
	}
	switch {
	case key == "tool_calls" || slices.Contains(reasoningLists, key):
		return jsonspan.Set(key, jsonspan.Array(values...))
	case key == "content" && !plain:
		return jsonspan.Write(key, func() { w.Content(parts) })
	case parts[0].Kind != wire.Other && len(parts) > 1:
		return jsonspan.Set(key, concat(values...))
	}
	return jsonspan.Set(key, values[len(values)-1])
}
