package gemini

import (
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A response is a whole reply, or one chunk of a stream.
type response struct {
	whole, candidate, parts, reason, usage, id, failure jsonspan.Span
	blocked                                             bool // the prompt was refused, so there is no candidate
}

func readResponse(whole jsonspan.Span) response {
	r := response{whole: whole}
	for key, v := range whole.Members() {
		switch string(key) {
		case "candidates":
			for r.candidate = range v.Elements() {
				break
			}
		case "usageMetadata", "usage_metadata":
			r.usage = v
		case "responseId", "response_id":
			r.id = v
		case "promptFeedback", "prompt_feedback":
			r.blocked = v.Get("blockReason", "block_reason").Exists()
		case "error":
			r.failure = v
		}
	}
	for key, v := range r.candidate.Members() {
		switch string(key) {
		case "content":
			r.parts = v.Get("parts")
		case "finishReason", "finish_reason":
			r.reason = v
		}
	}
	return r
}

// stop knows only STOP by number, since the Gemini API and Vertex number the other reasons differently.
func (r *response) stop() wire.StopReason {
	switch string(r.reason.Raw) {
	case `"STOP"`, "1":
		return wire.Normal
	case `"UNEXPECTED_TOOL_CALL"`, `"MALFORMED_FUNCTION_CALL"`:
		return wire.BadCall
	case "", `""`, "null", "0", `"FINISH_REASON_UNSPECIFIED"`:
		if !r.blocked {
			return wire.Unfinished
		}
	}
	return wire.Interrupted
}

var tokenKeys = []string{"continuationToken", "continuation_token"}

// resumes returns the Key of the token with which a client asks for the rest of the response.
func (r *response) resumes() wire.Key { return signatureKey(r.candidate.Get(tokenKeys...)) }

// with returns the response holding other parts, and with changes made to its candidate.
func (r *response) with(parts []byte, changes ...jsonspan.Field) []byte {
	content := jsonspan.Edit(r.candidate.Get("content").Raw, jsonspan.Set("role", []byte(`"model"`)), jsonspan.Set("parts", parts))
	candidate := jsonspan.Edit(r.candidate.Raw, append(changes, jsonspan.Set("content", content))...)
	return jsonspan.Edit(r.whole.Raw, jsonspan.Set("candidates", jsonspan.Array(candidate)))
}

// noParts is for a response with nothing to say. The SDKs drop a turn from a chat if a chunk has no parts.
var noParts = []byte(`[{"text":""}]`)

// final returns the response as the end of a turn, in which all rounds together had so many thought tokens.
func (r *response) final(parts []byte, thoughts int64, end wire.Ending) []byte {
	var changes []jsonspan.Field
	if r.stop() == wire.BadCall {
		changes = append(changes, jsonspan.Set(r.candidate.Fields().Find("finishReason", "finish_reason").Key, []byte(`"STOP"`)),
			jsonspan.Delete("finishMessage"), jsonspan.Delete("finish_message"))
	}
	last := end.WithPruned(r.usage, []string{"promptTokenCount", "prompt_token_count"},
		[]string{"cachedContentTokenCount", "cached_content_token_count"}, []string{"totalTokenCount", "total_token_count"})
	out, usage := r.with(parts, changes...), last.Raw
	if u := readUsage(last); len(end.Rounds) > 1 && u.Reported {
		f := last.Fields()
		set := func(n int64, spellings ...string) jsonspan.Field {
			return jsonspan.Set(f.Find(spellings...).Key, jsonspan.Number(n))
		}
		counts := []jsonspan.Field{
			set(max(end.Output()-thoughts, 0), "candidatesTokenCount", "candidates_token_count"),
			set(u.Prompt()+end.Output(), "totalTokenCount", "total_token_count"),
			jsonspan.Delete("candidatesTokensDetails"), jsonspan.Delete("candidates_tokens_details"),
		}
		if thoughts > 0 {
			counts = append(counts, set(thoughts, "thoughtsTokenCount", "thoughts_token_count"))
		}
		usage = jsonspan.Edit(usage, counts...)
	}
	return jsonspan.Edit(out, jsonspan.Set(r.whole.Fields().Find("usageMetadata", "usage_metadata").Key, usage))
}

func thoughtsIn(usage jsonspan.Span) int64 {
	return usage.Get("thoughtsTokenCount", "thoughts_token_count").Int()
}

// readUsage takes a missing cache count as zero, since the API leaves out every count that is.
func readUsage(v jsonspan.Span) wire.Usage {
	f := v.Fields()
	prompt, read := f.Get("promptTokenCount", "prompt_token_count"), f.Get("cachedContentTokenCount", "cached_content_token_count").Int()
	return wire.Usage{
		Input:    max(prompt.Int()-read, 0) + f.Get("toolUsePromptTokenCount", "tool_use_prompt_token_count").Int(),
		Read:     read,
		Output:   f.Get("candidatesTokenCount", "candidates_token_count").Int() + thoughtsIn(v),
		Reported: prompt.Exists(), CacheReported: prompt.Exists(),
	}
}

// ReadReply implements wire.Dialect. Empty text is no part: Vertex refuses it in a request.
func (Dialect) ReadReply(_ *wire.Request, body jsonspan.Span) (parts []wire.Part, outcome wire.Outcome, ok bool) {
	r := readResponse(body)
	for v := range repeated(r.parts) {
		if p, plain := readPart(v); !plain || len(p.Body) > 2 {
			parts = append(parts, p)
		}
	}
	return parts, wire.Outcome{ID: r.id.String(), Stop: r.stop(), Resumes: r.resumes(), Usage: readUsage(r.usage)}, r.candidate.IsObject() || r.blocked
}

// AssistantText implements wire.Dialect.
func (d Dialect) AssistantText(text string) wire.Part { return d.Note(text) }

// RenderReply implements wire.Dialect.
func (Dialect) RenderReply(_ *wire.Request, last jsonspan.Span, rounds [][]wire.Part, end wire.Ending) []byte {
	var all []wire.Part
	for _, parts := range rounds {
		if at := slices.IndexFunc(parts, speaks); at >= 0 && slices.ContainsFunc(all, speaks) {
			parts = slices.Concat(parts[:at], afterBlankLine(parts[at]), parts[at+1:])
		}
		all = append(all, parts...)
	}
	r, parts := readResponse(last), noParts
	if len(all) > 0 {
		parts = wire.RawParts(all)
	}
	thoughts := thoughtsIn(r.usage)
	for _, body := range end.Earlier {
		thoughts += thoughtsIn(readResponse(body).usage)
	}
	return r.final(parts, thoughts, end)
}

func speaks(p wire.Part) bool { return p.Kind == wire.TextPart && len(p.Body) > 2 }

// afterBlankLine sets a round's first text apart, since clients join all text. Signed text is not changed.
func afterBlankLine(p wire.Part) []wire.Part {
	if p.Sig != (wire.Key{}) {
		return []wire.Part{Dialect{}.Note("\n\n"), p}
	}
	return []wire.Part{p.WithBody(append([]byte(`"\n\n`), p.Body[1:]...))}
}
