package chat

import (
	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A client is what the client has been sent.
type client struct {
	calls      wire.Numbering
	role       bool // SDKs want the role, and some join it if it comes twice
	spoke, gap bool // it has had text; the next text is a later round's first
	argued     map[int]bool
}

func (c *client) begin() {
	c.calls.Begin()
	c.gap, c.argued = c.spoke, map[int]bool{}
}

func (s *stream) Write(dst []byte, e *wire.Event, as *wire.Call) []byte {
	if as != nil {
		return s.writeAs(dst, e, as)
	}
	if e.Kind == wire.Close {
		return dst
	}
	var key string
	index, same := 0, s.rounds <= 1 && s.client.role
	if e.Kind != wire.Pass {
		b := s.parts[e.Index]
		if key = b.key; key == "tool_calls" {
			index = s.client.calls.Of(e.Index, false)
			if e.Kind == wire.Open && b.late {
				return s.send(dst, s.head, openChoice, jsonspan.Edit(nil, callMember(index, e.Part.Raw)))
			}
			same = same && index == b.slot
		}
		s.client.spoke = s.client.spoke || key == "content"
	}
	if same {
		return append(dst, e.Frame...)
	}
	_, data := s.DecodeFrame(e.Frame)
	chunk := jsonspan.SpanOf(data)
	choice := firstChoice(chunk)
	switch {
	case choice.IsObject():
	case chunk.IsObject() && s.rounds > 1:
		return s.sendChunk(dst, chunk.Raw)
	default:
		return append(dst, e.Frame...)
	}
	delta := choice.Get("delta")
	var changes []jsonspan.Field
	switch content := delta.Get("content"); {
	case key == "tool_calls" && e.Kind == wire.Open:
		changes = append(changes, callMember(index, e.Part.Raw))
	case key == "tool_calls":
		for call := range delta.Get(key).Elements() {
			changes = []jsonspan.Field{callMember(index, call.Raw)}
		}
	case key == "content" && s.client.gap && content.IsString():
		s.client.gap, changes = false, append(changes, jsonspan.Set(key, concat(blankLine, content.Raw)))
	}
	return s.send(dst, chunk.Raw, choice.Raw, jsonspan.Edit(delta.Raw, changes...))
}

func callMember(index int, call []byte) jsonspan.Field {
	return jsonspan.Set("tool_calls", jsonspan.Array(jsonspan.Edit(call, jsonspan.Set("index", jsonspan.Number(index)))))
}

func (s *stream) writeAs(dst []byte, e *wire.Event, as *wire.Call) []byte {
	var call []byte
	args := e.Args
	switch {
	case e.Kind == wire.Open:
		call = Dialect{}.RewriteCall(e.Part, wire.Call{ID: as.ID, Name: as.Name, Args: []byte{}}).Raw
	case e.Kind == wire.Close && s.client.argued[e.Index]:
		return dst
	case e.Kind == wire.Close:
		args = as.Args
		fallthrough
	default:
		s.client.argued[e.Index] = s.client.argued[e.Index] || len(args) > 0
		call = jsonspan.Edit(nil, jsonspan.Set("function", jsonspan.Edit(nil, jsonspan.Set("arguments", jsonspan.Quote(string(args))))))
	}
	return s.send(dst, s.head, openChoice, jsonspan.Edit(nil, callMember(s.client.calls.Of(e.Index, true), call)))
}

var openChoice = []byte(`{"index":0,"delta":{},"finish_reason":null}`)

// send appends a chunk with this choice and delta.
func (s *stream) send(dst, chunk, choice, delta []byte) []byte {
	role := jsonspan.Delete("role")
	if !s.client.role {
		role, s.client.role = openai.SetText("role", "assistant"), true
	}
	choices := jsonspan.Array(jsonspan.Edit(choice, jsonspan.Set("delta", jsonspan.Edit(delta, role))))
	return s.sendChunk(dst, chunk, jsonspan.Set("choices", choices))
}

// sendChunk appends a chunk under the first round's id, since SDKs drop a chunk that has another.
func (s *stream) sendChunk(dst, chunk []byte, changes ...jsonspan.Field) []byte {
	if id := jsonspan.SpanOf(s.head).Get("id"); id.Exists() && s.rounds > 1 {
		changes = append(changes, jsonspan.Set("id", id.Raw))
	}
	return s.AppendFrame(dst, "", jsonspan.Edit(chunk, changes...))
}

func (s *stream) WriteText(dst []byte, text string) ([]byte, wire.Part) {
	part := Dialect{}.AssistantText(text)
	content := part.Raw
	if s.client.spoke {
		content = concat(blankLine, content)
	}
	return s.send(dst, s.head, openChoice, jsonspan.Wrap("content", content)), part
}

func (s *stream) KeepAlive(dst []byte) []byte { return append(dst, ": keep-alive\n\n"...) }

func (s *stream) Finish(dst []byte, end wire.Ending) []byte {
	total := func(chunk []byte) []byte { return totalUsage(chunk, s.reasoning, end) }
	chunk, choice := s.head, jsonspan.SpanOf(openChoice)
	if s.finish != nil {
		chunk = total(s.finish)
		choice = firstChoice(jsonspan.SpanOf(chunk))
	}
	// The pieces of parts went out as events of their own.
	dst = s.send(dst, chunk, jsonspan.Edit(choice.Raw, finishReason(choice, end), jsonspan.Delete("logprobs")), nil)
	for _, chunk := range s.after {
		chunk = total(chunk)
		if choice := firstChoice(jsonspan.SpanOf(chunk)); choice.Get("delta").IsObject() {
			dst = s.send(dst, chunk, choice.Raw, choice.Get("delta").Raw)
		} else {
			dst = s.sendChunk(dst, chunk)
		}
	}
	return s.AppendFrame(dst, "", []byte(done))
}

func (s *stream) Fail(dst []byte, _ int, body []byte) []byte {
	return s.AppendFrame(dst, "", jsonspan.Edit(nil, jsonspan.Set("error", openai.ErrorDetail(body))))
}
