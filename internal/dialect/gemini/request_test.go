package gemini

import (
	"strings"
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

var plain = dt.Endpoint{Dialect: Dialect{}, Path: "/v1beta/models/gemini-3.8-flash:generateContent"}

const conversation = `{"systemInstruction":{"role":"user","parts":[{"text":"Be brief."}]},"contents":[
	{"role":"user","parts":[{"text":"Hi"},{"inlineData":{"data":"AA=="}}]},
	{"role":"model","parts":[{"text":"Hm","thought":true},{"functionCall":{"name":"a","args":{"n":1.0}},"thoughtSignature":"c2ln"},{"functionCall":{"id":"c2","name":"b"}}]},
	{"role":"user","parts":[{"functionResponse":{"name":"a","response":{"output":"ok"}}},{"functionResponse":{"id":"c2","name":"b","response":{"n":2}}}]},
	{"role":"model","parts":[{"text":"Done"},{"text":"","thoughtSignature":"ZW5k"}]}],
	"tools":[{"functionDeclarations":[{"name":"a","description":"A.","parametersJsonSchema":{"type":"object"}},{"name":"b"}]},{"googleSearch":{}}],"future":1e3}`

var snake = strings.NewReplacer("systemInstruction", "system_instruction", "functionCall\"", "function_call\"", "functionResponse", "function_response",
	"thoughtSignature", "thought_signature", "functionDeclarations", "function_declarations", "parametersJsonSchema", "parameters_json_schema",
	"inlineData", "inline_data", "toolConfig", "tool_config", "functionCallingConfig", "function_calling_config", "allowedFunctionNames", "allowed_function_names",
	"cachedContent", "cached_content", "generationConfig", "generation_config", "candidateCount", "candidate_count", "computerUse", "computer_use")

func spellings(body string) []string { return []string{body, snake.Replace(body)} }

func TestPaths(t *testing.T) {
	dt.Paths(t, Dialect{}, conversation, map[string]string{
		"/v1/models/gemini-4-argon:generateContent":                                           "gemini-4-argon",
		"/v1beta/models/gemini-3.1-pro:streamGenerateContent":                                 "gemini-3.1-pro stream",
		"/v1beta1/projects/p/locations/l/publishers/google/models/gemini-3.1-pro:countTokens": "gemini-3.1-pro count",
		"/v1/projects/p/locations/l/endpoints/42:generateContent":                             "42",
		"/v1beta/models/gemini-3.1-pro:batchGenerateContent":                                  "",
		"/v1beta/models/embedder:embedContent":                                                "",
	})
}

func TestEitherSpellingIsRead(t *testing.T) {
	plain.RoundTrip(t, conversation)
	for _, body := range spellings(conversation) {
		req := plain.Request(t, body)
		dt.Lines(t, dt.Parts(req.System), `text "Be brief."`)
		dt.Lines(t, dt.Tools(req), `a A. {"type":"object"}`, "b", "googleSearch fixed")
		dt.Lines(t, dt.History(req), `user: text "Hi"`, "user: other inlineData",
			`assistant: reasoning "Hm"`, `assistant: call a {"n":1.0} signed`, "assistant: call b c2",
			`user: result a "ok"`, `user: result b c2 {"n":2}`, `assistant: text "Done"`, `assistant: reasoning "" signed`)
	}
}

func TestSettings(t *testing.T) {
	for members, want := range map[string]wire.Request{
		`"toolConfig":{"functionCallingConfig":{"mode":"VALIDATED"}}`:                        {},
		`"toolConfig":{"functionCallingConfig":{"mode":2}}`:                                  {Choice: wire.Choice{Required: true}},
		`"toolConfig":{"functionCallingConfig":{"mode":"any","allowedFunctionNames":["a"]}}`: {Choice: wire.Choice{Required: true, Only: []string{"a"}}},
		`"cachedContent":"cachedContents/1"`:                                                 {StandDown: wire.CachedContent},
		`"generationConfig":{"candidateCount":1}`:                                            {},
		`"generationConfig":{"candidateCount":2}`:                                            {StandDown: wire.ManyChoices},
		`"tools":[{"computerUse":{}}]`:                                                       {StandDown: wire.UndeclaredTools},
	} {
		for _, body := range spellings(`{"contents":[],` + members + `}`) {
			req := plain.Request(t, body)
			dt.Equal(t, []any{body, req.Choice, req.StandDown}, []any{body, want.Choice, want.StandDown})
		}
	}
	counting := dt.Endpoint{Dialect: Dialect{}, Path: "/v1/models/m:countTokens"}
	dt.Equal(t, counting.Request(t, `{"generateContentRequest":{"contents":[]}}`).StandDown, wire.Unreadable)
}

func TestOpenAPIParametersBecomeJSONSchema(t *testing.T) {
	req := plain.Request(t, `{"contents":[],"tools":{"function_declarations":{"name":"a","parameters":{"type":"OBJECT","propertyOrdering":["type"],"required":["max_n"],"properties":{
		"type":{"type":"STRING","enum":["1"],"nullable":true},"max_n":{"type":3,"enum":["1","2"]},
		"list":{"type":"ARRAY","min_items":"1","items":{"any_of":[{"type":"NUMBER"},{"ref":"#/defs/x"}],"nullable":true}}},"defs":{"x":{"type":"TYPE_UNSPECIFIED"}}}}}}`)
	dt.SameJSON(t, req.Catalog.Tools[0].Schema, `{"type":"object","required":["max_n"],"properties":{
		"type":{"type":["string","null"],"enum":["1",null]},"max_n":{"type":"integer","enum":[1,2]},
		"list":{"type":"array","minItems":1,"items":{"anyOf":[{"type":"number"},{"$ref":"#/defs/x"},{"type":"null"}]}}},"defs":{"x":{}}}`)
}

func TestFunctionsAreGatheredAmongOtherTools(t *testing.T) {
	req := plain.Request(t, `{"contents":[],"tools":[{"urlContext":{},"functionDeclarations":[{"name":"a"}]},{"function_declarations":[{"name":"b"}],"retrieval":null}]}`)
	own := wire.Tool{Raw: plain.Declare("s", "S.", []byte(`{"type":"object"}`))}
	dt.SameJSON(t, plain.RenderTools(req.Catalog, append(req.Catalog.Tools, own), nil),
		`[{"functionDeclarations":[{"name":"a"},{"name":"b"},{"name":"s","description":"S.","parametersJsonSchema":{"type":"object"}}]},{"urlContext":{}}]`)
	dt.Equal(t, plain.Request(t, `{"contents":[],"tools":[{"functionDeclarations":[{"name":"a"},{}]}]}`).Catalog, nil)
}

func TestIndexEndsTheSystemInstruction(t *testing.T) {
	for members, want := range map[string]string{
		``: `"systemInstruction":{"parts":[{"text":"index"}]}`,
		`,"system_instruction":{"role":"system","parts":{"text":"S"}}`: `"system_instruction":{"role":"system","parts":[{"text":"S"},{"text":"index"}]}`,
	} {
		got := plain.Rendered(plain.Request(t, `{"contents":[]`+members+`}`), func(v *wire.View) { v.Index = jsonspan.Quote("index") })
		dt.SameJSON(t, got.Raw, `{"contents":[],`+want+`}`)
	}
}

func TestResponsesToOneTurnShareAContent(t *testing.T) {
	req := plain.Request(t, `{"contents":[{"role":"user","parts":[{"functionResponse":{"name":"a"}}]}]}`)
	got := plain.Rendered(req, func(v *wire.View) {
		ours := wire.Compose(wire.User, []wire.Part{plain.Result(wire.Call{Name: "s"}, "found", false), plain.Result(wire.Call{ID: "1", Name: "b"}, "Not run", true)})
		v.Messages = []wire.Message{ours, wire.Compose(wire.Assistant, nil), v.Messages[0]}
	})
	dt.SameJSON(t, got.Raw, `{"contents":[{"role":"user","parts":[{"functionResponse":{"name":"s","response":{"output":"found"}}},
		{"functionResponse":{"id":"1","name":"b","response":{"error":"Not run"}}},{"functionResponse":{"name":"a"}}]}]}`)
}

func TestContinuationTokenStaysWithItsOwnBody(t *testing.T) {
	req := plain.Request(t, `{"contents":[{"parts":[{"text":"Hi"}]}],"continuationToken":"dG9r"}`)
	dt.Equal(t, plain.Rendered(req, func(*wire.View) {}).Get("continuationToken").String(), "dG9r")
	dt.Equal(t, plain.Rendered(req, func(v *wire.View) { v.Later = true }).Get("continuationToken").Exists(), false)
}

func TestSignatures(t *testing.T) {
	call := partOf([]byte(`{"function_call":{"id":"x","name":"a","args":{}},"thought_signature":"+/8="}`))
	dt.Equal(t, partOf([]byte(`{"text":"a","thoughtSignature":"-_8"}`)).Sig, call.Sig)
	dt.SameJSON(t, plain.RewriteCall(call, wire.Call{Name: "b", Args: []byte(`{"k":1}`)}).Raw, `{"function_call":{"name":"b","args":{"k":1}},"thought_signature":"+/8="}`)
	dt.SameJSON(t, plain.RewriteCall(plain.Result(wire.Call{Name: "a"}, "r", false), wire.Call{ID: "y", Name: "b"}).Raw, `{"functionResponse":{"id":"y","name":"b","response":{"output":"r"}}}`)

	unsigned := api.Unsign(call)
	dt.SameJSON(t, unsigned.Raw, `{"function_call":{"id":"x","name":"a","args":{}},"thought_signature":"skip_thought_signature_validator"}`)
	dt.Equal(t, unsigned.Sig, wire.Key{})
	dt.Equal(t, partOf([]byte(`{"functionCall":{"name":"a"},"thoughtSignature":"c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="}`)).Sig, wire.Key{})
	dt.SameJSON(t, api.Unsign(partOf([]byte(`{"text":"a","thoughtSignature":"c2ln"}`))).Raw, `{"text":"a"}`)
}
