package wire

import "example.com/ccproxy/internal/jsonspan"

// AnthropicFields is members of Anthropic's Messages API: the top level of a request to it, or the
// additionalModelRequestFields of a Converse request.
type AnthropicFields jsonspan.Fields

// Read sets HasOutputFormat, HasPrefill and Unsupported in req.
func (a AnthropicFields) Read(req *Request) {
	fields := jsonspan.Fields(a)
	resumption := fields.Get("resumption")
	req.HasOutputFormat = fields.Get("output_config").Get("format").Exists() || fields.Get("output_format").Exists()
	// A token authorizes a final assistant message once, so a later round cannot end in that message.
	hasToken := resumption.Get("token").Exists() || fields.Get("fallback_credit_token").Exists()
	req.HasPrefill = !hasToken && EndsInAssistantText(req.Messages)
	fallbacks := fields.Get("fallbacks")
	switch {
	case resumption.Get("type").Is("enabled"):
		req.Unsupported = Resumption
	case fallbacks.IsString() || fallbacks.IsArray() && hasElements(fallbacks):
		req.Unsupported = ServerFallback
	}
}

func hasElements(array jsonspan.Span) bool {
	for range array.Elements() {
		return true
	}
	return false
}

// DeleteTokens returns the changes that remove the single-use tokens, or nil if there are none.
func (a AnthropicFields) DeleteTokens() (changes []jsonspan.Field) {
	if jsonspan.Fields(a).Get("fallback_credit_token").Exists() {
		changes = append(changes, jsonspan.Delete("fallback_credit_token"))
	}
	if resumption := jsonspan.Fields(a).Get("resumption"); resumption.Get("token").Exists() {
		changes = append(changes, jsonspan.Set("resumption", jsonspan.Edit(resumption.Raw, jsonspan.Delete("token"))))
	}
	return changes
}
