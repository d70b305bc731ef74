package gemini

import (
	"net/http"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

var heads = [wire.System + 1]string{wire.User: `{"role":"user","parts":`, wire.Assistant: `{"role":"model","parts":`, wire.System: `{"role":"user","parts":`}

func partOf(raw []byte) wire.Part {
	p, _ := readPart(jsonspan.SpanOf(raw))
	return p
}

// quoted is the value for a member that is left out when it is empty.
func quoted(text string) []byte {
	if text == "" {
		return nil
	}
	return jsonspan.Quote(text)
}

// Note implements wire.Dialect.
func (Dialect) Note(text string) wire.Part {
	return partOf(jsonspan.Wrap("text", jsonspan.Quote(text)))
}

// Result implements wire.Dialect.
func (Dialect) Result(call wire.Call, text string, failed bool) wire.Part {
	key := "output"
	if failed {
		key = "error"
	}
	return partOf(jsonspan.Wrap("functionResponse", jsonspan.Edit(jsonspan.Wrap("id", quoted(call.ID)),
		jsonspan.Set("name", jsonspan.Quote(call.Name)), jsonspan.Set("response", jsonspan.Wrap(key, jsonspan.Quote(text))))))
}

// Load implements wire.Dialect. Only the Interactions API can do it.
func (Dialect) Load(*wire.Request, []wire.Tool, *wire.Call) []wire.Part { return nil }

// RewriteCall implements wire.Dialect. The signature stays.
func (Dialect) RewriteCall(p wire.Part, as wire.Call) wire.Part {
	changes := []jsonspan.Field{jsonspan.Set("id", quoted(as.ID))}
	if as.Name != "" {
		changes = append(changes, jsonspan.Set("name", jsonspan.Quote(as.Name)))
	}
	spellings := []string{"functionResponse", "function_response"}
	if p.Kind == wire.CallPart {
		if spellings = []string{"functionCall", "function_call"}; as.Args != nil {
			changes = append(changes, jsonspan.Set("args", wire.Arguments(as.Args)))
		}
	}
	function := jsonspan.SpanOf(p.Raw).Fields().Find(spellings...)
	return partOf(jsonspan.Edit(p.Raw, jsonspan.Set(function.Key, jsonspan.Edit(function.Value.Raw, changes...))))
}

// unsign leaves a call with the value that passes the check, since an unsigned one is refused.
func unsign(p wire.Part) wire.Part {
	signature := jsonspan.SpanOf(p.Raw).Fields().Find("thoughtSignature", "thought_signature")
	switch {
	case !signature.Value.Exists():
		return p
	case p.Kind == wire.CallPart:
		return waiveSignature(p)
	}
	return partOf(jsonspan.Edit(p.Raw, jsonspan.Delete(signature.Key)))
}

func waiveSignature(call wire.Part) wire.Part {
	key := jsonspan.SpanOf(call.Raw).Fields().Find("thoughtSignature", "thought_signature").Key
	return partOf(jsonspan.Edit(call.Raw, jsonspan.Set(key, jsonspan.Quote(skipSignature))))
}

// Render implements wire.Dialect.
func (Dialect) Render(req *wire.Request, view *wire.View, _ http.Header, b *jsonspan.Body) {
	part := func(p wire.Part) { b.Item(p.Raw) }
	changes := []jsonspan.Field{jsonspan.Write("contents", func() { wire.WriteHistory(b, view.Messages, &heads, answerOneTurn, part) })}
	if view.Index != nil {
		system := req.Fields.Find("systemInstruction", "system_instruction")
		parts := jsonspan.Write("parts", func() {
			wire.WriteParts(b, append(slices.Clip(view.System), wire.Part{Raw: jsonspan.Wrap("text", view.SeparateIndex())}), part)
		})
		changes = append(changes, jsonspan.Write(system.Key, func() { b.Object(system.Value.Fields(), parts) }))
	}
	if view.Later {
		// A hidden round is a new request, and the token is good only with the body that it was issued for.
		changes = append(changes, jsonspan.Delete("continuationToken"), jsonspan.Delete("continuation_token"))
	}
	if view.Tools != nil {
		changes = append(changes, jsonspan.Set("tools", view.Tools))
	}
	b.Object(req.Fields, changes...)
}

// answerOneTurn says when to join two contents: all responses to a turn's calls must be in one.
func answerOneTurn(first, next wire.Message) bool {
	isResult := func(p wire.Part) bool { return p.Kind == wire.Result }
	return (first.Edited != nil || next.Edited != nil) && slices.ContainsFunc(first.Peek(), isResult) && slices.ContainsFunc(next.Peek(), isResult)
}
