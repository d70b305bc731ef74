package llamacpp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

const systemPrompt = "You are a careful agent."

var (
	orderTool = sim.Tool{
		Name: "lookup_order", Description: "Returns the shipping state of an order.",
		Schema: json.RawMessage(`{"type":"object","properties":{"order_id":{"type":"integer"}},"required":["order_id"]}`),
	}
	forecastTool = sim.Tool{
		Name: "weather_forecast", Description: "Returns the weather for the next days.",
		Schema: json.RawMessage(`{"type":"object","properties":{"city":{"type":"string"},"days":{"type":"integer"}},"required":["city"]}`),
	}
	// addedTool joins the catalog during a turn, which makes the proxy send a notice after a tool result.
	addedTool = sim.Tool{Name: "track_parcel", Description: "Returns where a parcel is.", Schema: orderTool.Schema}
	catalog   = append(sim.Catalog(sim.Builtins+72, 1)[sim.Builtins:], orderTool, forecastTool)

	orderCall    = call{orderTool.Name, `{"order_id":4182}`}
	forecastCall = call{forecastTool.Name, `{"city":"Oslo","days":3}`}
	searchCall   = call{"search_tools", `{"query":"lookup_order"}`}

	searchOutput     = completion{reasoning: "I need the order tool's schema.", call: searchCall}
	bareSearchOutput = completion{call: searchCall}
	loadedCallOutput = completion{reasoning: "The schema is loaded now.", call: wrapInBridge(orderCall)}
	directCallOutput = completion{reasoning: "The index is enough for this one.", call: wrapInBridge(forecastCall)}
	undeclaredOutput = completion{reasoning: "I will skip the bridge.", call: forecastCall}
	answerOutput     = completion{reasoning: "Both results are in.", text: "It has shipped, and Oslo is dry."}
	completions      = []completion{searchOutput, bareSearchOutput, loadedCallOutput, directCallOutput, undeclaredOutput, answerOutput}
)

func wrapInBridge(c call) call {
	return call{"call_tool", fmt.Sprintf(`{"name":%q,"arguments":%s}`, c.name, c.arguments)}
}

// A fixture is a client whose requests pass through a new proxy and a relay to the server.
type fixture struct {
	client *client
	proxy  *harness.Proxy
	relay  *relay
}

// runOnEveryAPI runs a test on each API, streamed and not.
func runOnEveryAPI(t *testing.T, s *server, test func(*testing.T, fixture)) {
	for _, api := range apis {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/stream=%t", api.name, stream), func(t *testing.T) {
				relay := startRelay(t, s)
				proxy := harness.Serve(t, "--upstream", relay.url)
				test(t, fixture{&client{api: api, url: proxy.URL, stream: stream, tools: catalog}, proxy, relay})
			})
		}
	}
}

func (f fixture) expectCall(t *testing.T, expected call, outputs ...completion) {
	t.Helper()
	f.relay.setCompletions(outputs...)
	if actual := f.client.sendHistory(t).calls; !slices.Equal(actual, []call{expected}) {
		t.Fatalf("the client got the calls %v, expected %v", actual, expected)
	}
}

func (f fixture) expectAnswer(t *testing.T) {
	t.Helper()
	f.relay.setCompletions(answerOutput)
	if actual := f.client.sendHistory(t); actual.text != answerOutput.text || len(actual.calls) > 0 {
		t.Fatalf("the client got the text %q and the calls %v, expected only %q", actual.text, actual.calls, answerOutput.text)
	}
}

func TestSearchAndDirectCall(t *testing.T) {
	for _, template := range chatTemplates {
		t.Run(template.name, func(t *testing.T) {
			runOnEveryAPI(t, startServer(t, template, completions), func(t *testing.T, f fixture) {
				f.client.addUserMessage("Where is order 4182, and how is the weather in Oslo?")
				f.expectCall(t, orderCall, searchOutput, loadedCallOutput)
				f.expectCall(t, forecastCall, directCallOutput)
				f.client.tools = append(slices.Clone(catalog), addedTool)
				f.expectAnswer(t)

				exchanges := f.relay.getExchanges()
				checkFirstPrompt(t, exchanges[0].prompt)
				checkLastPrompt(t, exchanges[len(exchanges)-1].prompt)
				checkStats(t, f, 3)
			})
		})
	}
}

func checkFirstPrompt(t *testing.T, prompt string) {
	t.Helper()
	if !strings.Contains(prompt, forecastTool.Name) {
		t.Errorf("the first prompt has no index:\n%s", prompt)
	}
	if strings.Contains(prompt, forecastTool.Description) {
		t.Errorf("the first prompt has the definition of %s, which should be deferred", forecastTool.Name)
	}
	if _, rest, _ := strings.Cut(prompt, systemPrompt); !strings.HasPrefix(rest, "\n") {
		t.Errorf("the system prompt is followed by %.30q, expected a line break", rest)
	}
	// Gemma's template lists the keywords of an object schema without properties as its properties.
	if strings.Contains(prompt, "properties:{additionalProperties") {
		t.Errorf("call_tool's arguments have a property named additionalProperties:\n%s", prompt)
	}
}

// checkLastPrompt checks that the hidden round and the notice were rendered. Templates drop the reasoning that
// precedes the last user message, so a notice in a user message would remove it and invalidate the cache.
func checkLastPrompt(t *testing.T, prompt string) {
	t.Helper()
	for _, expected := range []string{
		orderTool.Description, addedTool.Name, searchOutput.reasoning, loadedCallOutput.reasoning, directCallOutput.reasoning,
	} {
		if count := strings.Count(prompt, expected); count != 1 {
			t.Errorf("the last prompt has %q %d times, expected once", expected, count)
		}
	}
}

// checkStats compares `ccproxy stats` with the usage that the server reported.
func checkStats(t *testing.T, f fixture, requestCount int) {
	t.Helper()
	exchanges := f.relay.getExchanges()
	expected := map[string]int64{"requests": int64(requestCount), "failed": 0, "hidden_rounds": int64(len(exchanges) - requestCount)}
	paths := f.client.api.usagePaths
	for _, e := range exchanges {
		for _, path := range paths.prompt {
			expected["tokens.input"] += getUsageCount(e.response, path)
		}
		expected["tokens.input"] -= getUsageCount(e.response, paths.cacheRead)
		expected["tokens.cache_read"] += getUsageCount(e.response, paths.cacheRead)
		expected["tokens.output"] += getUsageCount(e.response, paths.output)
	}
	if expected["tokens.input"] == 0 || expected["tokens.cache_read"] == 0 || expected["tokens.output"] == 0 {
		t.Errorf("the server's usage has a count of zero: %v", expected)
	}
	f.proxy.Stop()
	stats := gjson.Parse(f.proxy.Stats())
	for path, count := range expected {
		if actual := stats.Get(path); !actual.Exists() || actual.Int() != count {
			t.Errorf("stats has %s = %s, expected %d", path, actual.Raw, count)
		}
	}
}

// getUsageCount returns the last value that a response reports for a member of its usage.
func getUsageCount(response, path string) (count int64) {
	for _, event := range parseEvents(response) {
		if value := getMember(event, "usage."+path, "message.usage."+path, "response.usage."+path); value.Exists() {
			count = value.Int()
		}
	}
	return count
}

// Ministral's template rejects a history in which a user message follows a tool result.
func TestUserTurnAfterRoundLimit(t *testing.T) {
	const roundLimit = 5
	runOnEveryAPI(t, startServer(t, getTemplate("Ministral"), completions), func(t *testing.T, f fixture) {
		f.client.addUserMessage("Where is order 4182?")
		f.relay.setCompletions(slices.Repeat([]completion{bareSearchOutput}, roundLimit)...)
		if calls := f.client.sendHistory(t).calls; len(calls) > 0 {
			t.Fatalf("the client got the calls %v, expected none", calls)
		}
		f.client.addUserMessage("Please try again.")
		f.expectAnswer(t)
		checkStats(t, f, 2)
	})
}

// The same completion gives the call only if the tool is declared. This shows that the grammars are active in
// these tests, and is why the index tells the model to use call_tool.
func TestGrammarForbidsUndeclaredTool(t *testing.T) {
	for _, template := range chatTemplates {
		t.Run(template.name, func(t *testing.T) {
			relay := startRelay(t, startServer(t, template, completions))
			for _, tool := range []sim.Tool{forecastTool, orderTool} {
				relay.setCompletions(undeclaredOutput)
				body, err := json.Marshal(buildChatRequest([]sim.Tool{tool}, []any{object{"role": "user", "content": "How is the weather?"}}))
				if err != nil {
					t.Fatal(err)
				}
				response, err := sendRequest(http.MethodPost, relay.url+chatAPI.path, string(body))
				if err != nil {
					t.Fatal(err)
				}
				isCalled := slices.Contains(parseChatReply(t, parseEvents(response)).calls, forecastCall)
				if isCalled != (tool.Name == forecastTool.Name) {
					t.Errorf("with only %s declared, the server answered %s", tool.Name, response)
				}
			}
		})
	}
}
