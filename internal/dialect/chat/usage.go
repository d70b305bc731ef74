package chat

import (
	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const groqKey = "x_groq"

// findUsage returns the usage of a response or chunk. Moonshot puts it in the choice, and Groq in x_groq.
func findUsage(body jsonspan.Span) jsonspan.Span {
	for _, holder := range []jsonspan.Span{body, firstChoice(body), body.Get(groqKey)} {
		if usage := holder.Get("usage"); usage.IsObject() {
			return usage
		}
	}
	return jsonspan.Span{}
}

// totalUsage returns a response or chunk with the output of all rounds in each usage object that it has.
func totalUsage(body []byte, earlierReasoning int64, end wire.Ending) []byte {
	total := func(holder jsonspan.Span) []byte {
		return jsonspan.Edit(holder.Raw, jsonspan.Set("usage", openai.TotalUsage(holder.Get("usage"), earlierReasoning, end)))
	}
	v := jsonspan.SpanOf(body)
	var changes []jsonspan.Field
	if choice := firstChoice(v); choice.Get("usage").IsObject() {
		changes = append(changes, jsonspan.Set("choices", jsonspan.Array(total(choice))))
	}
	if groq := v.Get(groqKey); groq.Get("usage").IsObject() {
		changes = append(changes, jsonspan.Set(groqKey, total(groq)))
	}
	return jsonspan.Edit(total(v), changes...)
}
