package sim

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// An API is a wire format as one kind of provider speaks it.
type API string

// The APIs. A Provider tells the Chat ones apart by path and model name.
const (
	Messages   API = "messages"
	Vertex     API = "vertex"     // Messages at :rawPredict and :streamRawPredict
	Bedrock    API = "bedrock"    // Messages at /model/{id}/invoke, with a binary stream
	Chat       API = "chat"       // OpenAI: a model named gpt-* or o3*, o4*
	Azure      API = "azure"      // Chat under /openai/
	OpenRouter API = "openrouter" // Chat under /api/v1/, or a model named vendor/name
	DeepSeek   API = "deepseek"   // Chat with a model named deepseek*
	Local      API = "local"      // Chat with any other model: call_0 ids and no cache counts
	Responses  API = "responses"
	Gemini     API = "gemini"
	Converse   API = "converse"
)

// APIs lists every API.
var APIs = []API{Messages, Vertex, Bedrock, Chat, Azure, OpenRouter, DeepSeek, Local, Responses, Gemini, Converse}

// Model returns the model that an Agent uses on this API unless told otherwise.
func (api API) Model() string {
	return map[API]string{
		Messages: "claude-opus-5-5", Vertex: "claude-opus-5-5", Bedrock: "us.anthropic.claude-opus-5-5",
		Chat: "gpt-5.6", Azure: "gpt-5.4", OpenRouter: "anthropic/claude-opus-5-5", DeepSeek: "deepseek-chat",
		Local: "qwen3-32b", Responses: "gpt-6.2", Gemini: "gemini-4-pro", Converse: "us.anthropic.claude-opus-5-5",
	}[api]
}

// A format translates between one wire format and the neutral picture, for both ends.
type format interface {
	// read fills the exchange from its body, and refuses what the API refuses.
	read(x *exchange)
	whole(x *exchange) raw
	stream(x *exchange) []event
	failure(r *refusal) raw
	failureEvent(r *refusal) event

	// ask renders an agent's request, and take and gather read the response to it.
	ask(a *Agent, d *draft, h http.Header) (path string, body raw)
	take(r *Reply, body gjson.Result)
	gather(r *Reply, events []event)
}

func (api API) format() format {
	switch api {
	case Chat, Azure, OpenRouter, DeepSeek, Local:
		return chatFormat{}
	case Responses:
		return responsesFormat{}
	case Gemini:
		return geminiFormat{}
	case Converse:
		return converseFormat{}
	default:
		return messagesFormat{}
	}
}

// route finds the API, and what the path says of the request. It returns false for an unknown path.
func (x *exchange) route(r *http.Request) bool {
	path := r.URL.Path
	head, verb, _ := strings.CutLast(path, ":")
	_, model, _ := strings.CutLast(head, "/models/")
	dir, last, _ := strings.CutLast(path, "/")
	_, id, onBedrock := strings.CutLast(dir, "/model/")
	switch {
	case strings.HasSuffix(path, "/messages"), strings.HasSuffix(path, "/messages/count_tokens"):
		x.API, x.Counting = Messages, last == "count_tokens"
	case verb == "rawPredict", verb == "streamRawPredict":
		x.API, x.Counting = Vertex, model == "count-tokens"
		x.Model = pick(x.Counting, "", model)
	case onBedrock && (last == "invoke" || last == "invoke-with-response-stream"):
		x.API, x.Model, x.Stream, x.framing = Bedrock, id, last != "invoke", chunkFrames
	case onBedrock && (last == "converse" || last == "converse-stream"):
		x.API, x.Model, x.Stream, x.framing = Converse, id, last != "converse", binaryFrames
	case verb == "generateContent", verb == "streamGenerateContent", verb == "countTokens":
		x.API, x.Model, x.Stream, x.Counting = Gemini, model, verb == "streamGenerateContent", verb == "countTokens"
		x.framing = pick(r.URL.Query().Get("alt") == "sse", crlfFrames, arrayFrames)
	case last == "responses", strings.HasSuffix(path, "/responses/input_tokens"):
		x.API, x.Counting = Responses, last != "responses"
	case strings.HasSuffix(path, "/chat/completions"):
		x.API = Chat
		if _, rest, ok := strings.Cut(path, "/openai/deployments/"); ok {
			x.Model, _, _ = strings.Cut(rest, "/")
		}
	default:
		return false
	}
	return r.Method == http.MethodPost
}

func chatFlavor(path, model string) API {
	switch {
	case strings.Contains(path, "/openai/"):
		return Azure
	case strings.Contains(path, "/api/v1/"), strings.Contains(model, "/"):
		return OpenRouter
	case strings.HasPrefix(model, "deepseek"):
		return DeepSeek
	case strings.HasPrefix(model, "gpt-"), strings.HasPrefix(model, "o3"), strings.HasPrefix(model, "o4"):
		return Chat
	default:
		return Local
	}
}

func hasAny(s string, words ...string) bool {
	for _, word := range words {
		if strings.Contains(s, word) {
			return true
		}
	}
	return false
}
