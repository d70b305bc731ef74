package sim

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"
)

func (geminiFormat) ask(a *Agent, d *draft, h http.Header) (string, raw) {
	h.Del("Authorization")
	h.Set("X-Goog-Api-Key", d.key)
	spell := pick(a.Snake, snake, camel)
	parts := func(blocks []block) (out []raw) {
		for i := range blocks {
			if blocks[i].kind != kindReasoning {
				out = append(out, geminiPart(&blocks[i], spell))
			}
		}
		return out
	}
	var functions, contents []raw
	for _, t := range d.tools {
		functions = append(functions, obj("name", t.Name, "description", t.Description, spell("parametersJsonSchema"), raw(t.Schema)))
	}
	for _, message := range d.messages {
		contents = append(contents, obj("role", pick(message[0].role == roleAssistant, "model", roleUser), "parts", parts(message)))
	}
	verb := pick(a.Stream, ":streamGenerateContent"+pick(a.Array, "", "?alt=sse"), ":generateContent")
	return "/v1beta/models/" + d.model + verb, obj("contents", contents,
		spell("systemInstruction"), when(d.system != nil, obj("parts", parts(d.system))),
		"tools", when(functions != nil, list(obj(spell("functionDeclarations"), functions))))
}

// take reads a whole response or one chunk of a stream, whose adjacent texts it joins.
func (geminiFormat) take(r *Reply, body gjson.Result) {
	candidate := body.Get("candidates.0")
	r.expect(r.Stop == "" || !candidate.Exists(), "a candidate follows the finish reason")
	for _, part := range candidate.Get("content.parts").Array() {
		b, last := geminiBlock(part.Map()), len(r.blocks)-1
		if r.Events > 0 && b.kind != kindCall && last >= 0 && r.blocks[last].kind == b.kind && r.blocks[last].seal == "" {
			r.blocks[last].text, r.blocks[last].seal = r.blocks[last].text+b.text, b.seal
		} else {
			r.blocks = append(r.blocks, b)
		}
	}
	r.ID = cmp.Or(body.Get("responseId").Str, r.ID)
	r.finish(cmp.Or(candidate.Get("finishReason").Str, r.Stop), "", "MAX_TOKENS")
	if usage := body.Get("usageMetadata"); usage.Exists() {
		read := count(usage, "cachedContentTokenCount")
		r.Usage = Usage{Input: count(usage, "promptTokenCount") - read, Read: read, Output: count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")}
	}
}

func (f geminiFormat) gather(r *Reply, events []event) {
	for _, e := range events {
		f.take(r, gjson.Parse(string(e.data)))
	}
}
