package openai

import (
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// The spellings of Responses, and of Chat.
var (
	inputKeys         = []string{"input_tokens", "prompt_tokens"}
	outputKeys        = []string{"output_tokens", "completion_tokens"}
	inputDetailsKeys  = []string{"input_tokens_details", "prompt_tokens_details"}
	outputDetailsKeys = []string{"output_tokens_details", "completion_tokens_details"}
)

// ReadUsage reads a usage object, whose input count includes what the cache read and wrote.
func ReadUsage(v jsonspan.Span) wire.Usage {
	f := v.Fields()
	prompt, details := f.Get(inputKeys...).Int(), f.Get(inputDetailsKeys...)
	read := findLargest(details.Get("cached_tokens"), f.Get("prompt_cache_hit_tokens"), f.Get("cached_tokens"),
		f.Get("num_cached_tokens"), f.Get("cache_read_input_tokens"), f.Get("prompt_token_details").Get("cached_tokens"))
	written := findLargest(details.Get("cache_write_tokens"), details.Get("cache_creation_tokens"),
		details.Get("cache_creation_input_tokens"), f.Get("cache_creation_input_tokens"))
	if cached := read.Int() + written.Int(); cached > prompt { // a gateway that counts as Anthropic does
		prompt += cached
	}
	u := wire.Usage{
		Read:      read.Int(),
		Write:     written.Int(),
		WriteLong: details.Get("cache_write_tokens_details").Get("ttl_12h_tokens").Int(),
		// Some servers count reasoning in the total alone.
		Output:        max(f.Get(outputKeys...).Int(), f.Get("total_tokens").Int()-prompt),
		Reported:      v.IsObject(),
		CacheReported: read.Exists(),
	}
	u.Input = max(prompt-u.Read-u.Write, 0)
	return u
}

// findLargest returns the largest of the spellings of one count. A gateway may give 0 in one of them.
func findLargest(counts ...jsonspan.Span) (largest jsonspan.Span) {
	for _, count := range counts {
		if count.Exists() && count.Int() >= largest.Int() {
			largest = count
		}
	}
	return largest
}

// ReasoningTokens returns the part of a usage object's output that was reasoning.
func ReasoningTokens(usage jsonspan.Span) int64 {
	return usage.Get(outputDetailsKeys...).Get("reasoning_tokens").Int()
}

// EarlierReasoning returns the reasoning tokens of the rounds before the last, in a turn that is not streamed.
func EarlierReasoning(end wire.Ending) (n int64) {
	for _, body := range end.Earlier {
		n += ReasoningTokens(body.Get("usage"))
	}
	return n
}

// TotalUsage returns the last round's usage with the output of all rounds.
func TotalUsage(last jsonspan.Span, earlierReasoning int64, end wire.Ending) []byte {
	last = end.WithPruned(last, inputKeys, []string{"total_tokens"})
	if details := last.Fields().Find("input_tokens_details", "prompt_tokens_details"); end.Pruned > 0 && details.Value.IsObject() {
		last = jsonspan.SpanOf(jsonspan.Edit(last.Raw, jsonspan.Set(details.Key, end.WithPruned(details.Value, []string{"cached_tokens"}).Raw)))
	}
	if !last.IsObject() || len(end.Rounds) < 2 {
		return last.Raw
	}
	f := last.Fields()
	changes := []jsonspan.Field{
		jsonspan.Set(f.Find(outputKeys...).Key, jsonspan.Number(end.Output())),
		jsonspan.Set("total_tokens", jsonspan.Number(f.Get(inputKeys...).Int()+end.Output())),
	}
	if details := f.Find(outputDetailsKeys...); details.Value.IsObject() && earlierReasoning > 0 {
		total := jsonspan.Set("reasoning_tokens", jsonspan.Number(earlierReasoning+ReasoningTokens(last)))
		changes = append(changes, jsonspan.Set(details.Key, jsonspan.Edit(details.Value.Raw, total)))
	}
	return jsonspan.Edit(last.Raw, changes...)
}
