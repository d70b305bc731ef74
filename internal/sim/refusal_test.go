package sim

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// post sends body as the agent would send its own.
func post(t *testing.T, p *Provider, a *Agent, body string) *httptest.ResponseRecorder {
	t.Helper()
	own, err := a.Request(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, own.URL.String(), strings.NewReader(body)), httptest.NewRecorder()
	r.Header = own.Header
	p.ServeHTTP(w, r)
	return w
}

// edit applies pairs of a path and JSON text, or "" to delete. A value of @path copies from there.
func edit(t *testing.T, body string, edits ...string) string {
	t.Helper()
	for pair := range slices.Chunk(edits, 2) {
		path, value := pair[0], pair[1]
		if from, ok := strings.CutPrefix(value, "@"); ok {
			value = gjson.Get(body, from).Raw
		}
		var err error
		if value == "" {
			body, err = sjson.Delete(body, path)
		} else {
			body, err = sjson.SetRaw(body, path, value)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return body
}

// thirdRequest plays two steps, each of reasoning, text and two calls, and returns the next body.
func thirdRequest(t *testing.T, a *Agent) string {
	t.Helper()
	two := Step{Text: "Two calls.", Calls: use(Direct, 0, 1).Calls}
	a.Tools, a.Echo.Blocks = catalog[:3], true
	a.Tell(Script{two, two}.Prompt())
	step(t, a)
	step(t, a)
	return step(t, a.Fork()).Request
}

const (
	short     = `{"type":"ephemeral"}`
	long      = `{"type":"ephemeral","ttl":"1h"}`
	point5m   = `{"cachePoint":{"type":"default"}}`
	explicit  = `{"mode":"explicit"}`
	deferredX = `{"name":"x","input_schema":{"type":"object"},"defer_loading":true}`
	referX    = `{"type":"tool_reference","tool_name":"x"}`
	addX      = `{"role":"system","content":[{"type":"tool_addition","tool":{"type":"tool_reference","name":"x"}}]}`
	loadX     = `{"type":"additional_tools","role":"developer","tools":[{"type":"function","name":"x"}]}`
	callX     = `{"type":"function_call","call_id":"c","name":"x","arguments":"{}"}`
	answerX   = `{"type":"function_call_output","call_id":"c","output":"ok"}`
	bound     = "bound to a different conversation"
	changes   = "mid-conversation-tool-changes-2026-07-01"
)

type rule struct {
	api         API
	model, beta string
	// want is part of the refusal, or empty if the request is to be accepted.
	want  string
	edits []string
}

func on(api API, want string, edits ...string) rule { return rule{api: api, want: want, edits: edits} }
func (r rule) as(model string) rule                 { r.model = model; return r }
func (r rule) with(beta string) rule                { r.beta = beta; return r }

func manyTools(n int, tool func(name string) raw) string {
	var tools []raw
	for _, t := range Catalog(n, 1) {
		tools = append(tools, tool(t.Name))
	}
	return string(appendValue(nil, tools))
}

var messagesRules = []rule{
	on(Messages, "", "unknown", `{"a":1}`, "messages.-1", `{"role":"system","content":"A note."}`, "messages.-1", `{"role":"system","output_config":{}}`),
	on(Messages, "max_tokens: Field required", "max_tokens", ""),
	on(Messages, "Found 5", "tools.0.cache_control", short, "tools.1.cache_control", short, "system.0.cache_control", short, "messages.2.content.0.content.0.cache_control", short, "cache_control", short),
	on(Messages, "must not come after", "tools.0.cache_control", short, "system.0.cache_control", long),
	on(Messages, "different ttl", "messages.4.content.1.cache_control", long, "cache_control", short),
	on(Messages, "", "messages.4.content.1.cache_control", short, "cache_control", short),
	on(Messages, "'5m' or '1h'", "system.0.cache_control", `{"type":"ephemeral","ttl":"2h"}`),
	on(Messages, "thinking.cache_control", "messages.1.content.0.cache_control", short),
	on(Messages, "for empty text", "messages.4.content.-1", `{"type":"text","text":"","cache_control":`+short+`}`),
	on(Messages, "non-whitespace", "messages.4.content.-1", `{"type":"text","text":"\n"}`),
	on(Messages, "both defer_loading", "tools.-1", deferredX, "tools.3.cache_control", short),
	on(Messages, "cannot be deferred", "tools", "["+deferredX+"]"),
	on(Messages, "must be unique", "tools.-1", "@tools.0"),
	on(Messages, "should match pattern", "tools.0.name", `"a.b"`),
	on(Messages, "without `tool_result`", "messages.4.content.1", ""),
	on(Messages, "without `tool_result`", "messages.4.content.-1", "@messages.4.content.0", "messages.4.content.0", `{"type":"text","text":"First."}`),
	on(Messages, "unexpected `tool_use_id`", "messages.4.content.-1", "@messages.4.content.0"),
	on(Messages, "ids must be unique", "messages.3.content.3.id", "@messages.3.content.2.id"),
	on(Messages, "", "tools.-1", deferredX, "messages.4.content.0.content", "["+referX+"]"),
	on(Messages, "cannot be mixed", "tools.-1", deferredX, "messages.4.content.0.content.-1", referX),
	on(Messages, "not found in available tools", "messages.4.content.0.content", "["+referX+"]"),
	on(Messages, "", "tools.-1", deferredX, "messages.-1", addX).with(changes),
	on(Messages, "'tool_addition'", "tools.-1", deferredX, "messages.-1", addX),
	on(Messages, "tool_reference_unresolved", "messages.-1", addX).with(changes),
	on(Messages, "'tool_addition'", "messages.-1", addX, "messages.5.content.0.tool", `{"type":"tool_definition","definition":`+deferredX+`}`).with(changes),
	on(Messages, "", "messages.-1", addX, "messages.5.content.0.tool", `{"type":"tool_definition","definition":`+deferredX+`}`).with("inline-tools-2026-09-15"),
	on(Messages, "must follow", "messages.0.role", `"system"`),
	on(Messages, "must follow", "messages.-1", `{"role":"system","content":"a"}`, "messages.-1", `{"role":"user","content":"b"}`),
	on(Messages, "Unexpected role", "messages.-1", `{"role":"system","content":"a"}`).as("claude-sonnet-4-6"),
	on(Messages, "prefill", "messages.-1", `{"role":"assistant","content":"Well"}`),
	on(Messages, "tool_choice", "tool_choice", `{"type":"any"}`),
	on(Messages, "not found in provided", "tool_choice", `{"type":"tool","name":"x"}`).as("claude-opus-5"),
	on(Messages, "thinking.type.enabled", "thinking", `{"type":"enabled","budget_tokens":1024}`),
	on(Messages, "block_binding", "thinking", dropBlock),
	on(Messages, "max_tokens: 0", "max_tokens", "0", "stream", "true"),
	on(Messages, "context_management", "context_management", `{"edits":[{"type":"clear_tool_uses_20250919"}]}`),
	on(Messages, "continuing a thread", "thread", `{"type":"continue"}`),
	on(Bedrock, "cache_control: Extra", "cache_control", short),
	on(Bedrock, "stream: Extra", "stream", "true"),
	on(Vertex, "temperature: Extra", "anthropic_version", `"2026-10-21"`, "temperature", "1"),
}

const dropBlock = `{"type":"adaptive","block_binding":{"prefix_mismatch_behavior":"drop_block"}}`

var bindingRules = []rule{
	on(Messages, bound, "system.0.text", `"Another."`),
	on(Messages, "", "system.0.text", `"Another."`).as("claude-opus-5"),
	on(Messages, bound, "tools.2", ""),
	on(Messages, bound, "tools.2.defer_loading", "true"),
	on(Messages, bound, "messages.2.content.0.content", `"Shorter."`),
	on(Messages, bound, "messages.1.content.2.input.file_path", `"other"`),
	on(Messages, bound, "messages.1.content.1", ""),
	on(Messages, bound, "messages.1.content.0", "@messages.3.content.0"),
	on(Messages, "cannot be modified", "messages.1.content.0.thinking", `"Other."`),
	on(Messages, "Invalid `signature`", "messages.1.content.0.signature", `"AAAA"`),
	on(Messages, "", "tools.-1", "@tools.0", "tools.0", ""),
	on(Messages, "", "tools.-1", deferredX),
	on(Messages, "", "messages.1.content.3.input", `{ "content":"sample content", "file_path":"sample\u0020file_path" }`, "messages.1.content.1.text", `" Two calls.\n"`),
	on(Messages, "", "messages.0.content", "@messages.0.content.0.text", "system", "@system.0.text"),
	on(Messages, "", "messages.1.content.0", ""),
	on(Messages, "", "messages.3.content.0", ""),
	on(Converse, bound, "system.0.text", `"Another."`),
	on(OpenRouter, bound, "messages.0.content", `"Another."`),
	on(Gemini, "not valid", "systemInstruction.parts.0.text", `"Another."`),
	on(Gemini, "", "systemInstruction.parts.0.text", `"Another."`).as("gemini-3.5-flash"),
	on(Gemini, "missing a thought_signature", "contents.1.parts.1.thoughtSignature", ""),
	on(Gemini, "Corrupted", "contents.1.parts.1.thoughtSignature", `"AAAA"`),
	on(Gemini, "", "contents.1.parts.1.thoughtSignature", `"`+skipSignature+`"`),
	on(Gemini, "", "contents.1.parts.1.thoughtSignature", "", "contents.-1", `{"role":"user","parts":[{"text":"A new turn."}]}`),
	on(Responses, "could not be verified", "input.2.encrypted_content", `"AAAA"`),
}

var otherRules = []rule{
	on(Chat, "maximum length 128", "tools", manyTools(129, func(name string) raw { return obj("type", "function", "function", obj("name", name)) })),
	on(Local, "", "tools", manyTools(129, func(name string) raw { return obj("type", "function", "function", obj("name", name)) })),
	on(Chat, "pattern", "tools.0.function.name", `"a.b"`),
	on(Chat, "maximum length 40", "messages.2.tool_calls.0.id", `"`+strings.Repeat("a", 41)+`"`),
	on(Chat, "must be followed by tool messages", "messages.3", ""),
	on(Chat, "response to a preceding", "messages.-1", "@messages.3"),
	on(Chat, "empty array", "messages.2.tool_calls", "[]"),
	on(Chat, "stream_options", "stream_options", `{"include_usage":true}`),
	on(Chat, "Use /v1/responses", "reasoning_effort", `"high"`),
	on(Chat, "not found in 'tools'", "tool_choice", `{"type":"function","function":{"name":"x"}}`),
	on(Azure, "not supported on this model", "messages.0.content.0.prompt_cache_breakpoint", explicit),
	on(DeepSeek, "reasoning_content", "messages.2.reasoning_content", ""),
	on(DeepSeek, "", "messages.2.reasoning_content", `""`),
	on(OpenRouter, "must not come after", "tools.0.cache_control", short, "messages.0.content.0.cache_control", long),

	on(Responses, "Missing namespace", "input.-1", loadX, "input.-1", callX, "input.-1", answerX),
	on(Responses, "", "input.-1", loadX, "input.-1", callX, "input.-1", answerX, "input.15.namespace", `"x"`),
	on(Responses, "No tool output", "input.-1", callX),
	on(Responses, "No tool call", "input.-1", answerX),
	on(Responses, "required 'reasoning' item", "input.2", ""),
	on(Responses, "required following item", "input.3", ""),
	on(Responses, "Duplicate item", "input.-1", "@input.3"),
	on(Responses, "not persisted", "input.2.encrypted_content", ""),
	on(Responses, "previous_response_not_found", "previous_response_id", `"resp_1"`),
	on(Responses, "require tools.tool_search", "tools.0.defer_loading", "true"),
	on(Responses, "additionalProperties", "tools.0.strict", "true", "tools.0.parameters.additionalProperties", "true"),
	on(Responses, "Unknown parameter", "tools.0.prompt_cache_breakpoint", explicit),
	on(Responses, "Unknown parameter", "input.3.content.0.prompt_cache_breakpoint", explicit),
	on(Responses, "not supported on this model", "prompt_cache_options", `{"mode":"explicit"}`).as("gpt-5.5"),

	on(Gemini, "number of function response parts", "contents.4.parts.1", ""),
	on(Gemini, "number of function response parts", "contents.-1", "@contents.4", "contents.4.parts.1", "", "contents.5.parts.0", ""),
	on(Gemini, "names its function", "contents.4.parts.0.functionResponse.name", `"other"`),
	on(Gemini, "must be an object", "contents.4.parts.0.functionResponse.response", `"text"`),
	on(Gemini, "must not be empty", "contents.-1", `{"role":"user","parts":[]}`),
	on(Gemini, "Invalid function name", "tools.0.functionDeclarations.0.name", `"1a"`),
	on(Gemini, "Duplicate function", "tools.-1", "@tools.0"),
	on(Gemini, "At most 512", "tools.0.functionDeclarations", manyTools(513, func(name string) raw { return obj("name", name) })),
	on(Gemini, "mutually exclusive", "tools.0.functionDeclarations.0.parameters", `{}`),
	on(Gemini, "Unknown name", "tools.0.functionDeclarations.-1", `{"name":"x","parameters":{"additionalProperties":true}}`),
	on(Gemini, "non-empty for OBJECT", "tools.0.functionDeclarations.-1", `{"name":"x","parameters":{"type":"OBJECT","properties":{"a":{"type":"OBJECT"}}}}`),
	on(Gemini, "CachedContent", "cachedContent", `"cachedContents/1"`),

	on(Converse, "Found 5", "toolConfig.tools.-1", point5m, "system.-1", point5m, "messages.0.content.-1", point5m, "messages.2.content.-1", point5m, "messages.4.content.-1", point5m),
	on(Converse, "did not allow prompt caching", "system.-1", point5m).as("meta.llama4"),
	on(Converse, "extraneous key", "toolConfig.tools.-1", point5m).as("amazon.nova-pro"),
	on(Converse, "cannot hold a cachePoint", "messages.4.content.0.toolResult.content.-1", point5m),
	on(Converse, "nothing before it", "messages.3.content.1", point5m),
	on(Converse, "toolConfig field must be defined", "toolConfig", ""),
	on(Converse, "Expected toolResult", "messages.4.content.1", ""),
	on(Converse, "is blank", "messages.4.content.-1", `{"text":" "}`),
}

const (
	videoCall = `{"type":"video_read_call","call_id":"v","execution":"client"}`
	removeX   = `{"type":"configuration_update","tools":{"remove":[{"type":"function","name":"x"}]}}`
	userText  = `{"role":"user","content":"Hi"}`
)

var historyRules = []rule{
	on(Messages, "", "fallback_credit_token", `"`+FallbackCreditToken(5)+`"`),
	on(Messages, "differs from the refused request", "fallback_credit_token", `"`+FallbackCreditToken(3)+`"`),
	on(Messages, "tool_reference_unresolved", "messages.-1", addX, "messages.5.content.0.type", `"tool_removal"`).with(changes),
	on(Converse, "toolRemoval is not in toolConfig", "messages.-1", `{"role":"system","content":[{"toolRemoval":{"tool":{"name":"x"}}}]}`),
	on(Responses, "is not defined", "input.-1", removeX),
	on(Responses, "", "input.-1", loadX, "input.-1", removeX),
	on(Responses, "No tool output found for video_read_call", "input.-1", videoCall),
	on(Responses, "", "input.-1", videoCall, "input.-1", `{"type":"video_read_call_output","call_id":"v"}`),
	on(Converse, "in the same turn", "messages.4.content.-1", `{"text":"Hi"}`).as("meta.llama4"),
	on(Converse, "", "messages.4.content.-1", `{"text":"Hi"}`),
	on(Local, "after role 'tool'", "messages.-1", userText).as("ministral-3"),
	on(Messages, "after role 'tool'", "messages.-1", userText).as("ministral-3"),
	on(Responses, "after role 'tool'", "input.-1", userText).as("ministral-3"),
	on(Local, "continue_final_message", "continue_final_message", "true"),
	on(Local, "", "continue_final_message", "true", "messages.-1", `{"role":"assistant","content":"Well"}`),
}

func TestRules(t *testing.T) {
	for _, r := range slices.Concat(messagesRules, bindingRules, otherRules, historyRules) {
		p, a := setUp(r.api)
		a.Model, a.Betas = r.model, strings.Fields(r.beta)
		w := post(t, p, a, edit(t, thirdRequest(t, a), r.edits...))
		if refused := w.Code != http.StatusOK; refused != (r.want != "") || !strings.Contains(w.Body.String(), r.want) {
			t.Errorf("%s %.200q: want %q, got %d %.300s", r.api, r.edits, r.want, w.Code, w.Body)
		}
		equal(t, "refusals", p.Bill().Refusals, pick(r.want == "", 0, 1))
	}
}

func TestErrorShapes(t *testing.T) {
	paths := map[API]string{Messages: "error.type", Vertex: "error.type", Gemini: "error.status", Bedrock: "message", Converse: "message", Chat: "error.type", Responses: "error.type"}
	for api, path := range paths {
		p, a := setUp(api)
		if w := post(t, p, a, `{"cut`); w.Code != http.StatusBadRequest || gjson.Get(w.Body.String(), path).Str == "" {
			t.Errorf("%s: %d %s", api, w.Code, w.Body)
		}
		p.Key = "another"
		_, err := a.Say(t.Context(), "Hello.")
		if e, ok := errors.AsType[*APIError](err); !ok || e.Status != http.StatusUnauthorized {
			t.Errorf("%s with a wrong key: %v", api, err)
		}
	}
}

func TestReasoningMayNotLeaveTheMiddle(t *testing.T) {
	p, a := setUp(Messages)
	run(t, a, use(Direct, 0), use(Direct, 0), use(Direct, 0))
	w := post(t, p, a, edit(t, a.Replies[3].Request, "messages.3.content.0", ""))
	if !strings.Contains(w.Body.String(), "messages.5.content.0") || !strings.Contains(w.Body.String(), bound) {
		t.Errorf("got %s", w.Body)
	}
}

func TestDroppedReasoning(t *testing.T) {
	deleteStep := slices.Repeat([]string{"input.2", ""}, 6)
	for _, c := range []struct {
		rule
		dropped int
	}{
		{on(Messages, "prefix_binding_mismatch", "thinking", dropBlock, "messages.2.content.0.content", `"Stub."`), 1},
		{on(Messages, "model_binding_mismatch", "model", `"claude-sonnet-5-5"`), 2},
		{on(Responses, "prefix_mismatch", "input.6.output", `"Stub."`), 1},
		{on(Responses, "prefix_mismatch", "tools.2", ""), 2},
		{on(Responses, "prefix_mismatch", "reasoning", `{"effort":"high"}`), 2},
		{on(Responses, "", "instructions", `"These come late."`), 0},
		{on(Responses, "", deleteStep...), 0},
		{on(Responses, "", "tools.2", "").as("gpt-6.1-sol"), 0},
	} {
		p, a := setUp(c.api)
		a.Model, a.Betas = c.model, []string{"thinking-binding-controls-2026-08-01"}
		w := post(t, p, a, edit(t, thirdRequest(t, a), c.edits...))
		told := gjson.Get(w.Body.String(), "input_transformations")
		if w.Code != http.StatusOK || len(told.Array()) != c.dropped || told.Get("0.reason").Str != c.want || p.Bill().Dropped != c.dropped {
			t.Errorf("%s %q: want %d dropped, got %d %s", c.api, c.edits, c.dropped, w.Code, w.Body)
		}
	}
}
