package sim

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/sjson"
)

// An Agent is a client of one API with one conversation. Only API and one of Client and URL need to
// be set. Its fields may be changed between steps; it is not safe for concurrent use.
type Agent struct {
	API API
	// URL is the server's root, without /v1. Client defaults to http.DefaultClient.
	URL    string
	Client *http.Client
	// Model defaults to API.Model(), and Key to a dummy.
	Model, Key string
	System     string
	// Tools is the catalog. Assign another slice to change it mid-run.
	Tools  []Tool
	Stream bool
	// Header is added to each request, and Betas are Anthropic's beta values.
	Header http.Header
	Betas  []string
	// Extra sets members of the body: JSON text by sjson path.
	Extra map[string]string

	Markers MarkerStyle
	// Long gives the markers the long lifetime.
	Long bool
	// Defers makes the agent withhold its mcp__ tools and answer its own searches, with the native
	// features of Messages and Responses. With ClaudeCodeMarkers it does so as Claude Code does.
	Defers bool
	// Chain sends previous_response_id and only the new items. Namespaces declares mcp__server__x as
	// x in the namespace mcp__server. Instructions sends System as instructions. All are for Responses.
	Chain, Namespaces, Instructions bool
	// Array streams without alt=sse, and Snake spells fields with underscores. Both are for Gemini.
	Array, Snake bool
	// NoUsage leaves include_usage out of a Chat stream.
	NoUsage bool
	Echo    Echo
	// JoinPrefill sends a prefill and its continuation as one text.
	JoinPrefill bool
	// StripIDs removes the punctuation from call ids. Unlike the changes in Echo, it breaks a Chain.
	StripIDs bool
	// ItemReferences stores responses, and sends each of their items as an item_reference. It is for Responses.
	ItemReferences bool
	// Serializer is how the body's JSON is written.
	Serializer Serializer

	// ResultTokens is the least and greatest size of a result, 20 to 60 if zero, and Seed picks the sizes.
	ResultTokens [2]int
	Seed         uint64
	// Execute, if set, gives each call's result instead.
	Execute func(Received) string
	// Pause passes between the steps of a turn.
	Pause time.Duration

	// Calls are the calls that the agent ran, its own searches aside, and Replies the responses that
	// it accepted. Each Reply keeps its request's body, so a long run may want to empty the list.
	Calls   []Received
	Replies []*Reply

	memory
	// before is the state in which the last request was sent.
	before struct {
		memory
		calls, replies int
	}
}

// memory is an Agent's conversation. Its slices are only appended to, so a copy is a snapshot.
type memory struct {
	transcript [][]block
	// identity sets this conversation apart from its siblings.
	identity string
	// previous is the last response's id, and known how many messages the server has stored with it.
	previous string
	known    int
	// index is the agent's own list of the tools that it withholds, named all that it has told of,
	// and found those that it has loaded.
	index        string
	named, found []string
}

func (m memory) snapshot() memory {
	m.transcript, m.named, m.found = slices.Clip(m.transcript), slices.Clip(m.named), slices.Clip(m.found)
	return m
}

// maxSteps stops a turn that would never end.
const maxSteps = 2000

// Run gives the model a script, and returns the text that ends the turn.
func (a *Agent) Run(ctx context.Context, s Script) (string, error) { return a.Say(ctx, s.Prompt()) }

// Say sends a user's message, and returns the text that ends the turn.
func (a *Agent) Say(ctx context.Context, text string) (string, error) {
	a.Tell(text)
	return a.Finish(ctx)
}

// Tell adds a user's message to the transcript, and sends nothing.
func (a *Agent) Tell(text string) { a.add(block{role: roleUser, kind: kindText, text: text}) }

// TellWithImage is Tell for a message in which image precedes text.
func (a *Agent) TellWithImage(image []byte, text string) {
	encoded := base64.StdEncoding.EncodeToString(image)
	a.add(block{role: roleUser, kind: kindImage, text: encoded}, block{role: roleUser, kind: kindText, text: text})
}

// AddExample adds a turn that no model produced, as an application's few-shot example: a user's message,
// a call to tool with callID, its result and an answer.
func (a *Agent) AddExample(tool Tool, callID string) {
	a.Tell("Show me an example.")
	a.add(block{role: roleAssistant, kind: kindCall, id: callID, name: tool.Name, args: tool.Args()})
	a.add(block{role: roleUser, kind: kindResult, id: callID, name: tool.Name, text: "An example result."})
	a.add(block{role: roleAssistant, kind: kindText, text: "That was the example."})
}

// Compact replaces all but the last keptCount messages with a user's summary.
func (a *Agent) Compact(summary string, keptCount int) {
	kept := a.transcript[len(a.transcript)-keptCount:]
	a.transcript = nil
	a.Tell(summary)
	a.transcript = append(a.transcript, kept...)
}

// Finish takes steps until a response has no calls, and returns its text.
func (a *Agent) Finish(ctx context.Context) (string, error) {
	for range maxSteps {
		r, err := a.Step(ctx)
		if err != nil {
			return "", err
		}
		if len(r.Calls) == 0 {
			return r.Text, nil
		}
		wait(ctx, a.Pause)
	}
	return "", errors.New("the turn does not end")
}

// Step sends the transcript, and adds the response and the results of its calls. After an error
// the transcript is as it was, and the Reply holds what arrived, if anything did.
func (a *Agent) Step(ctx context.Context) (*Reply, error) {
	r, err := a.send(ctx, -1)
	if err == nil {
		err = r.fault
	}
	if err != nil {
		return r, err
	}
	a.Replies = append(a.Replies, r)
	a.accept(r)
	return r, nil
}

// Retry forgets the last response and all that followed it, and sends the same request again.
func (a *Agent) Retry(ctx context.Context) (*Reply, error) {
	a.memory = a.before.snapshot()
	a.Calls = slices.Clip(a.Calls[:min(a.before.calls, len(a.Calls))])
	a.Replies = slices.Clip(a.Replies[:min(a.before.replies, len(a.Replies))])
	return a.Step(ctx)
}

// Interrupt is Step, but hangs up after so many events. With keep, the text so far and the blocks
// that had ended stay in the transcript, and the calls among them are run. The user speaks next.
func (a *Agent) Interrupt(ctx context.Context, events int, keep bool) (*Reply, error) {
	r, err := a.send(ctx, max(0, events))
	if err != nil || !keep || a.Chain {
		return r, err
	}
	r.blocks = slices.DeleteFunc(r.blocks, func(b block) bool { return b.open && b.kind != kindText })
	a.accept(r)
	return r, nil
}

// Fork returns an agent that goes on from the same transcript by itself.
func (a *Agent) Fork() *Agent {
	b := *a
	b.memory, b.Calls, b.Replies = a.snapshot(), slices.Clone(a.Calls), slices.Clone(a.Replies)
	return &b
}

// Request returns the request that Step would send.
func (a *Agent) Request(ctx context.Context) (*http.Request, error) {
	r, _, err := a.request(ctx, a.draft())
	return r, err
}

func (a *Agent) request(ctx context.Context, d *draft) (*http.Request, string, error) {
	h := http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + d.key}}
	path, rendered := a.API.format().ask(a, d, h)
	body := string(rendered)
	for _, member := range slices.Sorted(maps.Keys(a.Extra)) {
		var err error
		if body, err = sjson.SetRaw(body, member, a.Extra[member]); err != nil {
			return nil, "", err
		}
	}
	body, err := a.Serializer.format(body)
	if err != nil {
		return nil, "", err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, cmp.Or(a.URL, "http://localhost")+path, strings.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	maps.Copy(h, a.Header.Clone())
	r.Header = h
	return r, body, nil
}

func (a *Agent) send(ctx context.Context, limit int) (*Reply, error) {
	if a.Client == nil && a.URL == "" {
		return nil, errors.New("the agent needs a Client or a URL")
	}
	d := a.draft()
	a.before.memory, a.before.calls, a.before.replies = a.snapshot(), len(a.Calls), len(a.Replies)
	request, body, err := a.request(ctx, d)
	if err != nil {
		return nil, err
	}
	response, err := cmp.Or(a.Client, http.DefaultClient).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	r := &Reply{Request: body, Header: response.Header, usageUnasked: a.API == OpenRouter}
	if response.StatusCode != http.StatusOK {
		text, err := io.ReadAll(response.Body)
		r.Body = string(text)
		return r, errors.Join(&APIError{response.StatusCode, r.Header, r.Body}, err)
	}
	if err := r.read(a, response.Body, limit); err != nil {
		return r, err
	}
	r.check(a, d)
	return r, nil
}

func (a *Agent) framing() framing {
	switch {
	case !a.Stream:
		return oneFrame
	case a.API == Gemini:
		return pick(a.Array, arrayFrames, crlfFrames)
	case a.API == Bedrock, a.API == Converse:
		return binaryFrames
	default:
		return sseFrames
	}
}

// add appends a message. Claude wants the assistant to speak after a system message, so a turn that
// was interrupted there gets a stand-in.
func (a *Agent) add(message ...block) {
	if len(message) == 0 {
		return
	}
	if n := len(a.transcript); a.claude() && message[0].role == roleUser && n > 0 && a.transcript[n-1][0].role == roleSystem {
		a.add(block{role: roleAssistant, kind: kindText, text: "Interrupted."})
	}
	a.transcript = append(a.transcript, message)
}

// accept adds a response to the transcript, with the results of its calls.
func (a *Agent) accept(r *Reply) {
	echoed := a.echo(r.blocks)
	a.add(a.joinPrefill(echoed)...)
	// A stored response with a call cut short cannot be continued, so the chain goes on from before it.
	if !slices.ContainsFunc(r.blocks, func(b block) bool { return b.cut }) {
		a.previous, a.known = r.ID, len(a.transcript)
	}
	var results []block
	var loaded []*declaration
	for _, b := range echoed {
		if b.kind != kindCall {
			continue
		}
		result := block{role: roleUser, kind: kindResult, id: b.id, name: b.name}
		result.text, result.tools = a.execute(r.Calls[len(results)])
		results, loaded = append(results, result), append(loaded, result.tools...)
	}
	a.add(a.echoResults(results)...)
	if a.API == Responses && loaded != nil {
		a.add(block{role: roleSystem, kind: kindLoad, tools: loaded})
	}
}

func (a *Agent) execute(call Received) (string, []*declaration) {
	if a.defers() {
		if text, loaded := a.answer(call); text != "" {
			return text, loaded
		}
	}
	a.Calls = append(a.Calls, call)
	if a.Execute != nil {
		return a.Execute(call), nil
	}
	least, most := cmp.Or(a.ResultTokens[0], 20), cmp.Or(a.ResultTokens[1], 60)
	random := rand.New(rand.NewPCG(a.Seed, uint64(len(a.Calls))))
	return Prose(least+random.IntN(max(0, most-least)+1), random.Uint64()), nil
}
