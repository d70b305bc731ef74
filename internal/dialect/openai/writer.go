package openai

import (
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

var closeObject = []byte("}")

// A Writer appends the elements of a history to the open list of a Body.
type Writer struct {
	*jsonspan.Body
	*Spelling
	// Markers is the form of the markers to add, as in models.Profile.
	Markers string
	// JoinsNotes appends the proxy's notes to the result before them, instead of writing a user message.
	JoinsNotes bool
}

// Leading returns the messages that TakeSystem took, with the marks that system has now.
func Leading(req *wire.Request, system []wire.Part) (lead []wire.Message) {
	for _, m := range req.Leading {
		n := m.Len()
		lead, system = append(lead, wire.Message{Raw: m.Raw, Edited: system[:n:n]}), system[n:]
	}
	return lead
}

// System appends messages that Leading returned.
func (w Writer) System(lead []wire.Message) {
	for _, m := range lead {
		if wire.Remarked(m.Edited) {
			w.Say("", m.Raw, m.Edited)
		} else {
			w.Item(m.Raw)
		}
	}
}

// SystemWithIndex is System with the view's index at the end of the last message, or in a message of its own
// if lead is empty. Many chat templates take only one system message, and some servers only a string in it.
func (w Writer) SystemWithIndex(lead []wire.Message, view *wire.View) {
	var last wire.Message
	if n := len(lead); n > 0 {
		lead, last = lead[:n-1], lead[n-1]
	}
	w.System(lead)
	index := wire.Part{Mark: view.IndexMark}
	if len(last.Edited) == 1 && last.Edited[0].Raw[0] == '"' {
		text := last.Edited[0]
		last.Edited = nil
		index.Raw = wire.JoinParagraphs(text.Raw, view.Index)
		index.Mark = max(index.Mark, text.Mark)
		if text.Inner != (wire.Part{}).Inner {
			index.Mark = wire.Unmarked // the message's own marker covers it
		}
	} else {
		index.Raw = view.SeparateIndex()
	}
	w.Say("system", last.Raw, append(last.Edited, index))
}

// Say appends a message with this content. It has the other members of raw, or else this role.
func (w Writer) Say(role string, raw []byte, content []wire.Part) {
	if raw == nil {
		w.Item([]byte(`{` + w.Head + `"role":"` + role + `","content":`))
		w.Content(content)
		w.Add(closeObject)
		return
	}
	w.Item()
	w.Object(jsonspan.SpanOf(raw).Fields(), jsonspan.Write("content", func() { w.Content(content) }))
}

// Content appends a value for a content member. A lone string stays one unless it takes a marker.
func (w Writer) Content(parts []wire.Part) {
	if len(parts) == 1 && parts[0].Raw[0] == '"' && parts[0].Mark == wire.Unmarked {
		w.Add(parts[0].Raw)
		return
	}
	w.Array(func() {
		for _, p := range parts {
			switch {
			case string(p.Raw) == `""`: // providers refuse an empty text part
			case p.Raw[0] == '"':
				w.Item()
				w.Object(nil, jsonspan.Set("type", []byte(`"`+w.Text+`"`)), jsonspan.Set("text", p.Raw), w.marker(nil, p.Mark))
			case p.Had == p.Mark:
				w.Item(p.Raw)
			default:
				f := jsonspan.SpanOf(p.Raw).Fields()
				w.Item()
				w.Object(f, w.marker(f, p.Mark))
			}
		}
	})
}

// marker returns the change that leaves mark on a content part. A client's marker keeps its form.
func (w Writer) marker(part jsonspan.Fields, mark wire.Lifetime) jsonspan.Field {
	if had := part.Get(cacheControl); had.Exists() || w.Markers == cacheControl && !part.Get(breakpoint).Exists() {
		return jsonspan.Set(cacheControl, wire.CacheControl(had.Raw, mark))
	}
	return jsonspan.Set(breakpoint, breakpoints[mark])
}

func (w Writer) result(p wire.Part) {
	if p.Had == p.Mark {
		w.Item(p.Raw)
		return
	}
	f := jsonspan.SpanOf(p.Raw).Fields()
	content := w.ReadContent(nil, f.Get(w.Output))
	if len(content) > 0 {
		content[len(content)-1].Mark = p.Mark
	}
	w.Item()
	w.Object(f, jsonspan.Write(w.Output, func() { w.Content(content) }))
}

// History appends messages. It leaves each run of assistant messages to turn. Nothing may come between
// the results of one turn, so the proxy's notes and additions wait for the last of them.
func (w Writer) History(messages []wire.Message, turn func([]wire.Message)) {
	var waiting []wire.Message
	flush := func() {
		for _, m := range waiting {
			w.rest(nil, m.Edited)
		}
		waiting = waiting[:0]
	}
	for i := 0; i < len(messages); i++ {
		m := messages[i]
		switch {
		case m.Role == wire.Assistant:
			flush()
			from := i
			for i+1 < len(messages) && messages[i+1].Role == wire.Assistant {
				i++
			}
			turn(messages[from : i+1])
		case m.Edited == nil:
			if m.First != wire.Result {
				flush()
			}
			w.Item(m.Raw)
		case w.JoinsNotes && w.withNotes(m):
		case w.JoinsNotes && m.Raw == nil && len(m.Edited) > 0 && m.Edited[0].Name == wire.Postscript && m.Edited[0].Kind == wire.TextPart && i > 0 && messages[i-1].Role != wire.Assistant:
			flush()
			w.Item(emptyRound)
			w.rest(nil, m.Edited)
		default:
			for _, p := range m.Edited {
				if p.Kind == wire.Result {
					w.result(p)
				}
			}
			if m.Raw == nil || slices.ContainsFunc(m.Outline(), standsAlone) {
				waiting = append(waiting, m)
			} else {
				flush()
				w.rest(m.Raw, m.Edited)
			}
		}
	}
	flush()
}

var (
	blankLine = []byte(`\n\n`)
	// emptyRound stands for a round with no output, since many chat templates demand that the roles alternate.
	emptyRound = []byte(`{"role":"assistant","content":"` + wire.EmptyTurn + `"}`)
)

// withNotes appends the results in a message, with the proxy's notes at the end of the last one's text.
// It reports false, and appends nothing, if the message is anything but such results and notes.
func (w Writer) withNotes(m wire.Message) bool {
	n := slices.IndexFunc(m.Edited, func(p wire.Part) bool { return p.Kind != wire.Result })
	if n < 1 || slices.ContainsFunc(m.Edited[n:], func(p wire.Part) bool { return p.Kind != wire.TextPart || p.Name != wire.Postscript }) {
		return false
	}
	last := m.Edited[n-1]
	text := last.Body
	if len(text) > 0 && text[0] == '[' {
		for block := range jsonspan.SpanOf(last.Body).Elements() {
			text = block.Get("text").Raw
		}
	}
	if len(text) == 0 || text[0] != '"' {
		return false
	}
	for _, p := range m.Edited[:n-1] {
		w.result(p)
	}
	end := cap(last.Raw) - cap(text) + len(text) - len(`"`)
	pieces := append(make([][]byte, 0, 8), last.Raw[:end])
	for _, note := range m.Edited[n:] {
		pieces, last.Mark = append(pieces, blankLine, note.Raw[1:len(note.Raw)-1]), max(last.Mark, note.Mark)
	}
	if pieces = append(pieces, last.Raw[end:]); last.Mark == last.Had {
		w.Item(pieces...)
	} else {
		last.Raw = slices.Concat(pieces...)
		w.result(last)
	}
	return true
}

// rest appends the parts that are not results: additions, content as one message, then other elements.
func (w Writer) rest(raw []byte, parts []wire.Part) {
	var content []wire.Part
	for _, p := range parts {
		if p.Kind == wire.Addition {
			w.Item(p.Raw)
		} else if !standsAlone(p) {
			content = append(content, p)
		}
	}
	if len(content) > 0 {
		w.Say("user", raw, content)
	}
	for _, p := range parts {
		if p.Kind == wire.Other && standsAlone(p) {
			w.Item(p.Raw)
		}
	}
}
