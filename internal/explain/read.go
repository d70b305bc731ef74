// Package explain says, for the command line, what the proxy makes of a request or made of a conversation.
package explain

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/ccproxy/internal/textfile"
)

// apis gives each API's path, the member that it cannot do without, and its usual provider.
var apis = map[string]struct{ path, history, provider, host string }{
	"messages":  {"/v1/messages", "messages", "anthropic", "api.anthropic.com"},
	"chat":      {"/v1/chat/completions", "messages", "openai", "api.openai.com"},
	"responses": {"/v1/responses", "input", "openai", "api.openai.com"},
	"gemini":    {"/v1beta/models/{model}:generateContent", "contents", "gemini", "generativelanguage.googleapis.com"},
	"converse":  {"/model/{model}/converse", "messages", "bedrock", ""},
}

// APIs lists the names that Read takes.
func APIs() []string { return slices.Sorted(maps.Keys(apis)) }

// signs are members by which an API's body is told from the others'. The first that is present decides.
var signs = []struct{ api, paths string }{
	{"gemini", "contents"},
	{"responses", "input previous_response_id"},
	{"converse", "toolConfig.tools inferenceConfig modelId"},
	{"messages", "anthropic_version tools.#(input_schema) messages.#(content.#(tool_use_id))"},
	{"chat", `tools.#(function) functions max_completion_tokens stream_options messages.#(tool_calls) messages.#(role=="developer")`},
	{"messages", `system.0.type`},
	{"converse", "system.0.text"},
	{"messages", "system"},
	{"chat", `messages.[0].#(role=="system") [model].#(%"*/*")`},
	{"messages", `[model].#(%"*claude*")`},
	{"chat", "model"},
	{"converse", "messages.0.content.0.text"},
	{"chat", "messages"},
}

// A Request is a body, and where it would be sent.
type Request struct {
	name, api, model, path string
	body                   []byte
}

// Read returns the request whose body is in a file. An empty api or model is taken from the body.
func Read(path, api, model string) (*Request, error) {
	if _, ok := apis[api]; !ok && api != "" {
		return nil, fmt.Errorf("--api is %q, but must be one of: %s", api, strings.Join(APIs(), ", "))
	}
	file, err := textfile.ReadJSON(path, "a request body")
	if err != nil {
		return nil, err
	}
	r, body := &Request{name: file.Name, api: api}, file.Text
	if !gjson.ParseBytes(body).IsObject() {
		return nil, fmt.Errorf("%s: a request body must be a JSON object", r.name)
	}
	// A file's indentation is no part of the prompt, and must not count as tokens.
	r.body = []byte(gjson.GetBytes(body, "@ugly").Raw)
	if r.api == "" {
		r.api = guess(body)
	}
	if r.api == "" {
		return nil, fmt.Errorf(`%s is not a request body: it has no "messages", "input" or "contents"`, r.name)
	}
	if history := gjson.GetBytes(body, apis[r.api].history); !history.Exists() && r.api != "responses" {
		return nil, fmt.Errorf("%s is not a request body of the %s API: it has no %q", r.name, r.api, apis[r.api].history)
	}
	named := gjson.GetBytes(body, "model").Str
	r.model = cmp.Or(model, strings.TrimPrefix(named, "models/"), gjson.GetBytes(body, "modelId").Str, "unknown")
	r.path = strings.Replace(apis[r.api].path, "{model}", url.PathEscape(r.model), 1)
	if model != "" && r.path == apis[r.api].path {
		r.body, err = sjson.SetBytes(r.body, "model", model)
	}
	return r, err
}

func guess(body []byte) string {
	for _, sign := range signs {
		for path := range strings.FieldsSeq(sign.paths) {
			if gjson.GetBytes(body, path).Type != gjson.Null {
				return sign.api
			}
		}
	}
	return ""
}
