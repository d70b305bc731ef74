package rewrite

import (
	"net/http"
	"strings"

	"example.com/ccproxy/internal/wire"
)

// The places in which a request says who is calling.
var (
	credentialHeaders = []string{
		"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "X-Amz-Security-Token",
		"Anthropic-Workspace-Id", "Anthropic-User-Profile-Id", "Openai-Organization", "Openai-Project",
	}
	credentialParameters = []string{"key", "api_key", "api-key", "access_token"}
)

const sigV4Prefix = "AWS4-"

func listCredentials(r *http.Request) (values []string) {
	for _, name := range credentialHeaders {
		values = append(values, r.Header[name]...)
	}
	if r.URL.RawQuery != "" {
		query := r.URL.Query()
		for _, name := range credentialParameters {
			values = append(values, query[name]...)
		}
	}
	return values
}

// digestCredential returns a digest that the requests of one caller share.
func digestCredential(r *http.Request) wire.Key {
	var b strings.Builder
	b.WriteString("ccproxy caller")
	for _, value := range listCredentials(r) {
		if strings.HasPrefix(value, sigV4Prefix) {
			value, _, _ = strings.Cut(value, "/") // the date and the signature follow the key's id
		}
		b.WriteString("\n" + value)
	}
	return wire.KeyOf(b.String())
}

// redactCredentials removes a request's credentials and query from text.
func redactCredentials(r *http.Request, text string) string {
	for _, value := range append([]string{r.URL.RawQuery}, listCredentials(r)...) {
		if value = strings.TrimPrefix(value, "Bearer "); len(value) >= 8 {
			text = strings.ReplaceAll(text, value, "REDACTED")
		}
	}
	return text
}
