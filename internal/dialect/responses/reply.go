package responses

import (
	"crypto/rand"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// ReadReply implements wire.Dialect.
func (Dialect) ReadReply(req *wire.Request, body jsonspan.Span) (parts []wire.Part, _ wire.Outcome, _ bool) {
	output := body.Get("output")
	for item := range output.Elements() {
		// Beside its summary, a compaction hands back items of the client's.
		if p := outputPart(item); !compacts(req) || p.Name == "compaction" {
			parts = append(parts, p)
		}
	}
	outcome := readOutcome(body)
	outcome.Echoes = echoes(req, body) || req.Deferred && compacts(req)
	return parts, outcome, output.IsArray()
}

// echoes reports whether a response repeats tools or instructions that are not the client's.
func echoes(req *wire.Request, response jsonspan.Span) bool {
	return echoesTools(req, response) || echoesIndex(req, response)
}

func echoesTools(req *wire.Request, response jsonspan.Span) bool {
	return req.Deferred && len(response.Get("tools").Raw) > len("[]")
}

// echoesIndex reports whether a response repeats instructions that end in the index.
func echoesIndex(req *wire.Request, response jsonspan.Span) bool {
	mayHaveIndex := req.Deferred && (req.HasInstructions || req.Previous != "")
	return mayHaveIndex && len(response.Get("instructions").Bytes()) > len(req.Fields.Get("instructions").Bytes())
}

// outputPart reads an item of a response. What the provider answered by itself is no result of the client's.
func outputPart(item jsonspan.Span) wire.Part {
	p, from := readItem(item)
	if from != wire.Assistant {
		return otherItem(item, item.Get("type").String())
	}
	return p
}

func readOutcome(response jsonspan.Span) wire.Outcome {
	f := response.Fields()
	o := wire.Outcome{ID: f.Get("id").String(), Stop: wire.Interrupted, Usage: openai.ReadUsage(f.Get("usage"))}
	if status := f.Get("status").String(); status == "completed" || status == "" {
		o.Stop = wire.Normal
	}
	for change := range f.Get("input_transformations").Elements() {
		if change.Get("type").String() == "reasoning" && change.Get("action").String() == "removed" {
			o.Dropped++
		}
	}
	return o
}

// AssistantText implements wire.Dialect.
func (Dialect) AssistantText(text string) wire.Part {
	item := jsonspan.Edit([]byte(`{"type":"message","role":"assistant","status":"completed"}`),
		openai.SetText("id", "msg_"+rand.Text()), jsonspan.Set("content", jsonspan.Array(renderOutputText(text))))
	return outputPart(jsonspan.SpanOf(item))
}

func renderOutputText(text string) []byte {
	return jsonspan.Edit([]byte(`{"type":"output_text","annotations":[]}`), jsonspan.Set("text", jsonspan.Quote(text)))
}

// RenderReply implements wire.Dialect.
func (Dialect) RenderReply(req *wire.Request, last jsonspan.Span, rounds [][]wire.Part, end wire.Ending) []byte {
	if compacts(req) {
		return renderCompaction(req, last)
	}
	var output [][]byte
	ids := itemIDs{}
	for i, parts := range rounds {
		for _, p := range parts {
			item, _ := ids.makeDistinct(p, i+1)
			output = append(output, item)
		}
	}
	return rebuild(last, jsonspan.Array(output...), req, jsonspan.Set("usage", openai.TotalUsage(last.Get("usage"), openai.EarlierReasoning(end), end)))
}

// rebuild returns a response with this output, that has the client's tools and continues the response
// which the client named.
func rebuild(response jsonspan.Span, output []byte, req *wire.Request, changes ...jsonspan.Field) []byte {
	changes = append(changes, jsonspan.Set("output", output), jsonspan.Delete("output_text"))
	if echoesIndex(req, response) {
		instructions := []byte("null")
		if own := req.Fields.Get("instructions"); own.Exists() {
			instructions = own.Raw
		}
		changes = append(changes, jsonspan.Set("instructions", instructions))
	}
	if echoesTools(req, response) {
		changes = append(changes, jsonspan.Set("tools", req.Fields.Get("tools").Raw))
	}
	if response.Get("previous_response_id").Exists() {
		id := []byte("null")
		if req.Previous != "" {
			id = jsonspan.Quote(req.Previous)
		}
		changes = append(changes, jsonspan.Set("previous_response_id", id))
	}
	return jsonspan.Edit(response.Raw, changes...)
}
