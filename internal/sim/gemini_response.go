package sim

import (
	"cmp"
	"slices"
)

// geminiPart renders a block, with its field names passed through spell.
func geminiPart(b *block, spell func(string) string) raw {
	switch b.kind {
	case kindCall:
		return obj(spell("functionCall"), obj("id", some(b.id), "name", b.name, "args", raw(b.args)), spell("thoughtSignature"), some(b.seal))
	case kindImage:
		return obj(spell("inlineData"), obj(spell("mimeType"), "image/png", "data", b.text))
	case kindResult:
		return obj(spell("functionResponse"), obj("id", some(b.id), "name", b.name, "response", obj("output", b.text)))
	default:
		return obj("text", b.text, "thought", when(b.kind == kindReasoning, true), spell("thoughtSignature"), some(b.seal))
	}
}

func camel(name string) string { return name }

// geminiParts renders the output. The signature goes on the first call, or else on the last text,
// which in a stream is an empty one.
func (x *exchange) geminiParts() (parts []raw) {
	thinking := either(either(x.body, "generationConfig").Map(), "thinkingConfig").Map()
	var blocks []block
	signature := ""
	for _, b := range x.output {
		if b.kind == kindReasoning {
			if signature, b.seal = b.seal, ""; !either(thinking, "includeThoughts").Bool() {
				continue
			}
		}
		if b.kind == kindCall || !x.Stream {
			blocks = append(blocks, b)
			continue
		}
		for _, piece := range pieces(b.text) {
			blocks = append(blocks, block{kind: b.kind, text: piece})
		}
	}
	if at := slices.IndexFunc(blocks, func(b block) bool { return b.kind == kindCall }); at >= 0 {
		blocks[at].seal = signature
	} else if x.Stream && signature != "" {
		blocks = append(blocks, block{kind: kindText, seal: signature})
	} else if len(blocks) > 0 {
		blocks[len(blocks)-1].seal = signature
	}
	for i := range blocks {
		parts = append(parts, geminiPart(&blocks[i], camel))
	}
	return parts
}

func (x *exchange) candidate(id string, parts []raw, last bool) raw {
	u, thoughts := x.Usage, x.reasoningTokens()
	reason := cmp.Or(map[stop]string{stopLimit: "MAX_TOKENS", stopUnexpected: "UNEXPECTED_TOOL_CALL"}[x.stop], "STOP")
	usage := obj("promptTokenCount", u.Prompt(), "cachedContentTokenCount", when(last && u.Read > 0, u.Read),
		"candidatesTokenCount", when(last, u.Output-thoughts), "thoughtsTokenCount", when(last, thoughts), "totalTokenCount", u.Prompt()+pick(last, u.Output, 0))
	candidate := obj("content", when(parts != nil, obj("role", "model", "parts", parts)), "finishReason", when(last, reason), "index", 0)
	return obj("candidates", list(candidate), "usageMetadata", usage, "modelVersion", x.Model, "responseId", id)
}

func (geminiFormat) whole(x *exchange) raw {
	if x.Counting {
		return obj("totalTokens", x.Usage.Input)
	}
	return x.candidate(x.generateID("", 0), x.geminiParts(), true)
}

func (geminiFormat) stream(x *exchange) (events []event) {
	id, parts := x.generateID("", 0), x.geminiParts()
	for len(parts) > 1 {
		events, parts = append(events, event{data: x.candidate(id, parts[:1], false)}), parts[1:]
	}
	return append(events, event{data: x.candidate(id, parts, true)})
}

func (geminiFormat) failure(r *refusal) raw {
	status := map[int]string{400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}
	return obj("error", obj("code", r.status, "message", r.message, "status", cmp.Or(status[r.status], "UNAVAILABLE")))
}

func (f geminiFormat) failureEvent(r *refusal) event { return event{data: f.failure(r), failure: true} }
