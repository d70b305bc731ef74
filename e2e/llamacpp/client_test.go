package llamacpp

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

type object = map[string]any

// An api is what a client knows of one API. The simulator's agent is not used, because it rejects the
// server's own Responses streams, which have no sequence_number or output_index.
type api struct {
	name, path   string
	buildRequest func(tools []sim.Tool, history []any) object
	buildResult  func(callID, text string) object
	parseReply   func(t *testing.T, events []gjson.Result) reply
	// usagePaths locates the counts in a response or an event. All of prompt add up to the prompt's size.
	usagePaths usagePaths
}

type usagePaths struct {
	prompt            []string
	cacheRead, output string
}

var apis = []api{chatAPI, messagesAPI, responsesAPI}

// A reply is a response as the client understood it.
type reply struct {
	text    string
	calls   []call
	callIDs []string
	// echo is what the client appends to its history.
	echo []any
}

func (r *reply) addCall(id, name, arguments string) {
	r.calls = append(r.calls, call{name, gjson.Get(arguments, "@ugly").Raw})
	r.callIDs = append(r.callIDs, id)
}

// A client holds one conversation.
type client struct {
	api     api
	url     string
	stream  bool
	tools   []sim.Tool
	history []any
}

func (c *client) addUserMessage(text string) {
	c.history = append(c.history, object{"role": "user", "content": text})
}

// sendHistory makes one request, and appends the reply and a result for each of its calls.
func (c *client) sendHistory(t *testing.T) reply {
	t.Helper()
	request := c.api.buildRequest(c.tools, c.history)
	request["model"] = "scripted"
	request["stream"] = c.stream
	body, err := json.Marshal(request)
	if err != nil {
		t.Fatal(err)
	}
	response, err := sendRequest(http.MethodPost, c.url+c.api.path, string(body))
	if err != nil {
		t.Fatal(err)
	}
	events := parseEvents(response)
	for _, event := range events {
		if event.Get("error").IsObject() || event.Get("type").Str == "error" || event.Get("type").Str == "response.failed" {
			t.Fatalf("the stream has an error event: %s", event.Raw)
		}
	}
	parsed := c.api.parseReply(t, events)
	c.history = append(c.history, parsed.echo...)
	for _, id := range parsed.callIDs {
		c.history = append(c.history, c.api.buildResult(id, "Status: done."))
	}
	return parsed
}

// getMember returns the first of these members that an event has.
func getMember(event gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if member := event.Get(path); member.Exists() {
			return member
		}
	}
	return gjson.Result{}
}
