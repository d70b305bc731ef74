package rewrite_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

// An itemRig sends literal JSON through a proxy to an upstream that answers with literal JSON.
type itemRig struct {
	*rig
	responses []string
	// requests is the upstream bodies since the last call of sendRequest.
	requests []gjson.Result
}

func newItemRig(t *testing.T) *itemRig {
	r := new(itemRig)
	r.rig = newRig(t, sim.Responses, false, func(base *rig) {
		base.config.Provider = "generic"
		base.upstream = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			r.requests = append(r.requests, gjson.ParseBytes(body))
			if len(r.requests) > len(r.responses) {
				http.Error(w, "no scripted response is left", http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, r.responses[len(r.requests)-1])
		})
	})
	return r
}

// sendRequest posts body, and fails unless upstream gets exactly one request for each of responses.
func (r *itemRig) sendRequest(t *testing.T, path, body string, responses ...string) gjson.Result {
	t.Helper()
	r.responses = responses
	r.requests = nil
	recorder := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer dummy")
	r.ServeHTTP(recorder, request)
	if recorder.Code != http.StatusOK || len(r.requests) != len(responses) {
		t.Fatalf("status %d after %d upstream requests, expected 200 after %d: %s", recorder.Code, len(r.requests), len(responses), recorder.Body)
	}
	return gjson.Parse(recorder.Body.String())
}

// formatFunctions returns 40 definitions, of which none is resident by default, each formatted by wrapper.
func formatFunctions(wrapper string) string {
	var definitions []string
	for index := range 40 {
		members := fmt.Sprintf(`"name":"crm_action%d","description":%q,"parameters":{"type":"object","properties":{"title":{"type":"string"}}}`, index, strings.Repeat("Updates a record. ", 30))
		definitions = append(definitions, fmt.Sprintf(wrapper, members))
	}
	return strings.Join(definitions, ",")
}

func formatItemRequest(items ...string) string {
	return `{"model":"m","store":false,"instructions":"Be brief.","tools":[` + formatFunctions(`{"type":"function",%s}`) +
		`,{"type":"function","name":"crm_export","async":true}],"input":[` + strings.Join(append([]string{`{"role":"user","content":"Hi"}`}, items...), ",") + `]}`
}

func formatItemResponse(items ...string) string {
	return `{"id":"resp_1","object":"response","status":"completed","usage":{"input_tokens":100,"output_tokens":20},"output":[` + strings.Join(items, ",") + `]}`
}

func assertJSONPath(t *testing.T, value gjson.Result, path, expected string) {
	t.Helper()
	if actual := value.Get(path).String(); actual != expected {
		t.Errorf("%s is %s, expected %s", path, actual, expected)
	}
}

const (
	searchItem       = `{"type":"function_call","call_id":"call_Xq7Lm2Vb9Rt4Kp8Wz3Nc","name":"search_tools","arguments":"{\"query\":\"crm_action3\"}"}`
	searchOutputItem = `{"type":"function_call_output","call_id":"call_Xq7Lm2Vb9Rt4Kp8Wz3Nc","output":"schemas"}`
	bridgeItem       = `{"type":"function_call","call_id":"call_Hd5Fy1Js6Ae0Ug2Bo7Ti","name":"call_tool","arguments":"{\"name\":\"crm_action3\",\"arguments\":{\"title\":\"a\"}}"}`
	bridgeOutputItem = `{"type":"function_call_output","call_id":"call_Hd5Fy1Js6Ae0Ug2Bo7Ti","output":"ok"}`
	doneItem         = `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}`
)

func TestAsyncToolIsResident(t *testing.T) {
	r := newItemRig(t)
	r.sendRequest(t, "/v1/responses", formatItemRequest(), formatItemResponse(doneItem))
	assertJSONPath(t, r.requests[0], `tools.#(name%"crm_*")#.name`, `["crm_export"]`)
}

func TestRefusalEndsTheTurn(t *testing.T) {
	r := newItemRig(t)
	refusal := `{"type":"message","role":"assistant","content":[{"type":"output_text","text":""},{"type":"refusal","refusal":"No."}]}`
	assertJSONPath(t, r.sendRequest(t, "/v1/responses", formatItemRequest(), formatItemResponse(refusal)), "output.0", refusal)
	chatRefusal := formatChatResponse(`"content":null,"refusal":"No."`)
	assertJSONPath(t, r.sendRequest(t, "/v1/chat/completions", formatChatRequest(), chatRefusal), "choices.0.message.refusal", "No.")
}

func TestClientExecutedItemGoesToTheClientFirst(t *testing.T) {
	r := newItemRig(t)
	call := `{"type":"video_read_call","id":"vr_1","call_id":"call_Pn4Gk8Cw1Zs5Yv9Dr2Mf","execution":"client","status":"completed"}`
	output := `{"type":"video_read_call_output","id":"vo_1","call_id":"call_Pn4Gk8Cw1Zs5Yv9Dr2Mf","execution":"client","status":"completed"}`
	response := r.sendRequest(t, "/v1/responses", formatItemRequest(), formatItemResponse(call, searchItem))
	assertJSONPath(t, response, "output.#.type", `["video_read_call"]`)
	r.sendRequest(t, "/v1/responses", formatItemRequest(call, output), formatItemResponse(doneItem))
	assertJSONPath(t, r.requests[0], "input.#.type", `["video_read_call","function_call","video_read_call_output","function_call_output"]`)
}

func TestProviderItemsAreReplayedOnce(t *testing.T) {
	for _, kind := range []string{"current_time_reminder", "clock_call_output", "unknown_notice"} {
		r := newItemRig(t)
		item := `{"type":"` + kind + `","id":"it_Lb3Qe7Xh1Vo5Sj9Ka2Wu"}`
		response := r.sendRequest(t, "/v1/responses", formatItemRequest(), formatItemResponse(item, searchItem), formatItemResponse(bridgeItem))
		r.sendRequest(t, "/v1/responses", formatItemRequest(item, response.Get("output.1").Raw, bridgeOutputItem), formatItemResponse(doneItem))
		assertJSONPath(t, r.requests[0], "input.#.type", `["`+kind+`","function_call","function_call_output","function_call","function_call_output"]`)
	}
}

func TestCompactionRetainsOnlyTheClientsCalls(t *testing.T) {
	r := newItemRig(t)
	call := r.sendRequest(t, "/v1/responses", formatItemRequest(), formatItemResponse(searchItem), formatItemResponse(bridgeItem)).Get("output.0").Raw
	summary := `{"type":"compaction","id":"cmp_1","encrypted_content":"x"}`
	retained := formatItemResponse(searchItem, searchOutputItem, bridgeItem, bridgeOutputItem, summary)
	response := r.sendRequest(t, "/v1/responses/compact", formatItemRequest(call, bridgeOutputItem), retained)
	assertJSONPath(t, response, "output", "["+call+","+bridgeOutputItem+","+summary+"]")
}

func TestResponseHasTheClientsInstructions(t *testing.T) {
	r := newItemRig(t)
	upstream := `{"instructions":"Be brief.\n\n# More tools",` + formatItemResponse(doneItem)[1:]
	assertJSONPath(t, r.sendRequest(t, "/v1/responses", formatItemRequest(), upstream), "instructions", "Be brief.")
}

func formatChatRequest(messages ...string) string {
	return `{"model":"m","tools":[` + formatFunctions(`{"type":"function","function":{%s}}`) +
		`],"messages":[` + strings.Join(append([]string{`{"role":"user","content":"Hi"}`}, messages...), ",") + `]}`
}

func formatChatResponse(members string) string {
	return `{"id":"c","usage":{"prompt_tokens":100,"completion_tokens":20},"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant",` + members + `}}]}`
}

func formatChatCall(id, name, arguments string) string {
	return formatChatResponse(fmt.Sprintf(`"content":null,"tool_calls":[{"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]`, id, name, arguments))
}

func TestResultNamesFollowTheClientWithoutEditingEarlierOnes(t *testing.T) {
	const path = "/v1/chat/completions"
	r := newItemRig(t)
	first := r.sendRequest(t, path, formatChatRequest(),
		formatChatCall("call_Xq7Lm2Vb9Rt4Kp8Wz3Nc", "search_tools", `{"query":"crm_action3"}`),
		formatChatCall("call_Hd5Fy1Js6Ae0Ug2Bo7Ti", "call_tool", `{"name":"crm_action3","arguments":{"title":"a"}}`))
	earlierResult := r.requests[1].Get(`messages.#(role=="tool")`).Raw
	result := `{"role":"tool","tool_call_id":"` + first.Get("choices.0.message.tool_calls.0.id").Str + `","name":"crm_action3","content":"ok"}`
	r.sendRequest(t, path, formatChatRequest(first.Get("choices.0.message").Raw, result),
		formatChatCall("call_Pn4Gk8Cw1Zs5Yv9Dr2Mf", "search_tools", `{"query":"crm_action4"}`), formatChatResponse(`"content":"Done."`))
	assertJSONPath(t, r.requests[1], `messages.#(role=="tool")`, earlierResult)
	assertJSONPath(t, r.requests[1], `messages.#(role=="tool")#.name`, `["call_tool","search_tools"]`)
}

func TestToolThatTheHistoryRemovesIsNotNamedUpstreamOrCalled(t *testing.T) {
	r := newItemRig(t)
	update := `{"type":"configuration_update","tools":{"remove":[{"type":"function","name":"crm_action3"}]}}`
	response := r.sendRequest(t, "/v1/responses", formatItemRequest(update), formatItemResponse(bridgeItem), formatItemResponse(doneItem))
	assertJSONPath(t, response, "output.#.type", `["message"]`)
	for _, request := range r.requests {
		assertJSONPath(t, request, "input.1.content", "The tool crm_action3 is no longer available.")
	}
}
