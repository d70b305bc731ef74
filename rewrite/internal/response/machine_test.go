package response

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/plantest"
)

// The tests speak the Messages API.

const callID = "toolu_01Hq7Zk3Vb9Xw2Lm5Ns8Rt4C"

func formatFrame(kind, members string) string {
	return fmt.Sprintf("event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, members)
}

func openCall(id, name string) string {
	return formatFrame("content_block_start", fmt.Sprintf(`,"index":0,"content_block":{"type":"tool_use","id":%q,"name":%q,"input":{}}`, id, name))
}

func formatArguments(text string) string {
	quoted, _ := json.Marshal(text)
	return formatFrame("content_block_delta", `,"index":0,"delta":{"type":"input_json_delta","partial_json":`+string(quoted)+`}`)
}

func endMessage(stopReason string) string {
	return formatFrame("message_delta", `,"delta":{"stop_reason":"`+stopReason+`"},"usage":{"output_tokens":5}`) + formatFrame("message_stop", "")
}

func formatReply(block, stopReason string) string {
	return `{"type":"message","role":"assistant","content":[` + block + `],"stop_reason":"` + stopReason + `","usage":{"input_tokens":9,"output_tokens":5}}`
}

func receive(data string) Event { return Event{Kind: DataReceived, Data: []byte(data)} }

var (
	startMessage = formatFrame("message_start", `,"message":{"id":"msg_1","type":"message","role":"assistant","content":[],"usage":{"input_tokens":9}}`)
	closeBlock   = formatFrame("content_block_stop", `,"index":0`)
	textBlock    = formatFrame("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`) +
		formatFrame("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"Found."}`) + closeBlock
	textStream   = startMessage + textBlock + endMessage("end_turn")
	searchQuery  = `{"query":"` + plantest.DeferredTool + `"}`
	searchStream = startMessage + openCall("toolu_01Ya6Pd1Gc4Jf0Ue8Wn3Bs5K", "search_tools") + formatArguments(searchQuery) + closeBlock + endMessage("tool_use")
	searchReply  = formatReply(`{"type":"tool_use","id":"toolu_01Ya6Pd1Gc4Jf0Ue8Wn3Bs5K","name":"search_tools","input":`+searchQuery+`}`, "tool_use")
	textReply    = formatReply(`{"type":"text","text":"Found."}`, "end_turn")

	streamed     = plantest.Request{Members: []string{`"stream":true`}}
	streamHeader = Event{Kind: HeaderReceived, Status: http.StatusOK, ContentType: "text/event-stream"}
	jsonHeader   = Event{Kind: HeaderReceived, Status: http.StatusOK, ContentType: "application/json"}
	roundEnded   = Event{Kind: RoundEnded}
	noMemory     = Event{Kind: BufferExhausted, Err: &Error{Status: http.StatusServiceUnavailable, Message: "no memory"}}
)

// A driver runs a Machine's actions, as the round loop does.
type driver struct {
	machine *Machine
	input   plan.Input
	// output is the body that the client has received.
	output string
	// committedKeys lists the keys of the last durable Commit.
	committedKeys []wire.Key
}

func newDriver(t testing.TB, request plantest.Request) *driver {
	mintID := func() string { return "call_ABCDEFGHIJKLMNOPQRSTUVWXYZ" }
	return &driver{machine: NewMachine(t.Context(), mintID), input: request.NewInput(t)}
}

// send returns the kinds of the actions for event. It supplies the plan of a RoundStarted.
func (d *driver) send(event Event) (kinds []ActionKind) {
	if event.Kind == RoundStarted {
		event.Plan = plan.Build(d.input)
		d.input.PinnedSelection = event.Plan.Selection
	}
	for _, action := range d.machine.Step(event) {
		kinds = append(kinds, action.Kind)
		switch {
		case action.Kind == Emit, action.Kind == Respond:
			d.output += string(action.Data)
		case action.Kind == RespondError:
			d.output += action.Err.Message
		case action.Kind == NextRound:
			d.input.Rounds = append(d.input.Rounds, *action.Round)
		case action.Kind == Commit && action.Commit.IsDurable:
			d.committedKeys = action.Commit.Keys
		}
	}
	return kinds
}

// playRound sends a whole round, and returns the kinds of its last actions.
func (d *driver) playRound(header Event, body string) []ActionKind {
	d.send(Event{Kind: RoundStarted})
	d.send(header)
	d.send(receive(body))
	return d.send(roundEnded)
}

// A step is an event, with the state and the actions that it must lead to.
type step struct {
	event   Event
	state   State
	actions []ActionKind
}

func expect(event Event, state State, actions ...ActionKind) step { return step{event, state, actions} }

func TestEventSequences(t *testing.T) {
	start := expect(Event{Kind: RoundStarted}, AwaitingHeader)
	startStream := expect(streamHeader, Streaming, StartStream)
	overloaded := []step{
		start,
		expect(Event{Kind: HeaderReceived, Status: 529}, Buffering),
		expect(receive(`{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`), Buffering),
		expect(roundEnded, Failed, RoundFailed),
	}
	hiddenRound := []step{
		start, startStream,
		expect(receive(searchStream), Streaming, ReleaseSiblings, StartKeepAlive, ExpectEnd, Emit),
		expect(roundEnded, Idle, NextRound),
	}
	lastRound := []step{
		start, expect(streamHeader, Streaming),
		expect(receive(textStream), Streaming, ReleaseSiblings, ExpectEnd, Emit),
		expect(roundEnded, Finished, Commit, Emit, Finish),
	}
	for name, test := range map[string]struct {
		request plantest.Request
		steps   []step
		// The client's output equals exact if that is set, and otherwise has included and lacks excluded.
		exact, included, excluded string
	}{
		"an unchanged stream is relayed": {request: streamed, exact: textStream, steps: []step{
			start, startStream,
			expect(receive(startMessage[:10]), Streaming),
			expect(receive(startMessage[10:]+textBlock), Streaming, ReleaseSiblings, Emit),
			expect(receive(endMessage("end_turn")), Streaming, ExpectEnd, Commit, Emit),
			expect(roundEnded, Finished, Finish),
		}},
		"a resident call streams, and is committed before its end": {request: streamed, included: callID, steps: []step{
			start, startStream,
			expect(receive(startMessage+openCall(callID, plantest.ResidentTool)+formatArguments(`{"id":"7"}`)), Streaming, ReleaseSiblings, Emit),
			expect(receive(closeBlock), Streaming, Commit, Emit),
		}},
		"a call to a deferred tool is held until it is valid": {request: streamed, included: plantest.DeferredTool, steps: []step{
			start, startStream,
			expect(receive(startMessage), Streaming, Emit),
			expect(receive(openCall(callID, plantest.DeferredTool)), Streaming, ReleaseSiblings, StartKeepAlive),
			expect(receive(formatArguments(`{"id":"7"}`)), Streaming),
			expect(receive(closeBlock), Streaming, Commit, Emit),
		}},
		"an invalid held call starts a hidden round": {request: streamed, excluded: plantest.DeferredTool, steps: []step{
			start, startStream,
			expect(receive(startMessage+openCall(callID, plantest.DeferredTool)), Streaming, ReleaseSiblings, StartKeepAlive, Emit),
			expect(receive(formatArguments(`{"key":"7"}`)+closeBlock+endMessage("tool_use")), Streaming, ExpectEnd),
			expect(roundEnded, Idle, NextRound),
		}},
		"a hidden round is spliced out":   {request: streamed, included: "Found.", excluded: "search_tools", steps: slices.Concat(hiddenRound, lastRound)},
		"a failed later round is retried": {request: streamed, included: "Found.", excluded: "Overloaded", steps: slices.Concat(hiddenRound, overloaded, lastRound)},
		"exhausted retries end the stream with the error": {request: streamed, included: "Overloaded", steps: slices.Concat(hiddenRound, overloaded, []step{
			expect(Event{Kind: LoadingRefused}, Failed, ReplaceRound),
			expect(Event{Kind: RetriesExhausted}, Finished, Emit, Finish),
		})},
		"an error in the first round is the response": {request: streamed, included: "Overloaded", steps: slices.Concat(overloaded, []step{
			expect(Event{Kind: RetriesExhausted}, Finished, Respond, Finish),
		})},
		"a relayed stream that is cut is aborted": {request: streamed, exact: startMessage + textBlock, steps: []step{
			start, startStream,
			expect(receive(startMessage+textBlock), Streaming, ReleaseSiblings, Emit),
			expect(Event{Kind: RoundEnded, Err: NewUpstreamError("reset")}, Failed, RoundFailed),
			expect(Event{Kind: RetriesExhausted}, Finished, Abort, Finish),
		}},
		"a whole reply hides its search": {included: "Found.", excluded: "search_tools", steps: []step{
			start, expect(jsonHeader, Buffering), expect(receive(searchReply), Buffering), expect(roundEnded, Idle, ReleaseSiblings, NextRound),
			start, expect(jsonHeader, Buffering), expect(receive(textReply), Buffering), expect(roundEnded, Finished, ReleaseSiblings, Commit, Respond, Finish),
		}},
		"a server answers a stream request with a whole reply": {request: streamed, exact: textReply, steps: []step{
			start, expect(jsonHeader, Sniffing), expect(receive(textReply), Buffering), expect(roundEnded, Finished, ReleaseSiblings, Commit, Respond, Finish),
		}},
		"an encoded body is relayed": {exact: "gzip", steps: []step{
			start,
			expect(Event{Kind: HeaderReceived, Status: http.StatusOK, IsEncoded: true}, Relaying, StartRelay),
			expect(receive("gzip"), Relaying, Emit),
		}},
		"buffer exhaustion cancels a round that may have something to hide": {exact: "no memory", steps: []step{
			start, expect(jsonHeader, Buffering), expect(receive(searchReply[:20]), Buffering),
			expect(noMemory, Cancelled, CancelRound),
			expect(receive(searchReply[20:]), Cancelled),
			expect(roundEnded, Failed, RoundFailed),
			expect(Event{Kind: RetriesExhausted}, Finished, RespondError, Finish),
		}},
		"buffer exhaustion relays any other round": {request: plantest.Request{ToolCount: 2}, exact: textReply, steps: []step{
			start, expect(jsonHeader, Buffering), expect(receive(textReply[:20]), Buffering),
			expect(noMemory, Relaying, StartRelay, Emit),
			expect(receive(textReply[20:]), Relaying, Emit),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDriver(t, test.request)
			for i, expected := range test.steps {
				actions := d.send(expected.event)
				if state := d.machine.GetState(); state != expected.state || !slices.Equal(actions, expected.actions) {
					t.Fatalf("step %d: state %d and actions %d, expected %d and %d", i, state, actions, expected.state, expected.actions)
				}
			}
			isExact := test.exact == "" || d.output == test.exact
			hasExcluded := test.excluded != "" && strings.Contains(d.output, test.excluded)
			if !isExact || hasExcluded || !strings.Contains(d.output, test.included) {
				t.Errorf("the client received:\n%s", d.output)
			}
			if test.included == plantest.DeferredTool && !slices.Contains(d.committedKeys, wire.KeyOf(callID)) {
				t.Error("no durable commit has the key of the call")
			}
		})
	}
}

func TestRoundLimit(t *testing.T) {
	for _, test := range []struct {
		toolChoice, output string
		actions            []ActionKind
	}{
		{"auto", roundLimitMessage, []ActionKind{ReleaseSiblings, DiscloseRoundLimit, Commit, Respond, Finish}},
		{"any", errNoCall.Message, []ActionKind{ReleaseSiblings, RespondError, Finish}},
	} {
		d := newDriver(t, plantest.Request{Members: []string{`"tool_choice":{"type":"` + test.toolChoice + `"}`}})
		for range MaxRounds - 1 {
			d.playRound(jsonHeader, searchReply)
		}
		if actions := d.playRound(jsonHeader, searchReply); !slices.Equal(actions, test.actions) || !strings.Contains(d.output, test.output) {
			t.Errorf("tool_choice %s: actions %d, expected %d; the client received %s", test.toolChoice, actions, test.actions, d.output)
		}
	}
}

func TestDisallowedEventPanics(t *testing.T) {
	start := Event{Kind: RoundStarted}
	for name, events := range map[string][]Event{
		"header before a round":      {jsonHeader},
		"data before the header":     {start, receive("{")},
		"second header":              {start, jsonHeader, jsonHeader},
		"round within a round":       {start, start},
		"retries without a failure":  {start, {Kind: RetriesExhausted}},
		"round after the turn's end": {start, jsonHeader, receive(textReply), roundEnded, start},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDriver(t, plantest.Request{})
			for _, event := range events[:len(events)-1] {
				d.send(event)
			}
			defer func() {
				if message := fmt.Sprint(recover()); !strings.Contains(message, "is not allowed in state") {
					t.Errorf("Step panicked with %s", message)
				}
			}()
			d.send(events[len(events)-1])
		})
	}
}

// A bridged call that is valid as a whole reaches the client with the same arguments, however it is split.
func FuzzBridgedArguments(f *testing.F) {
	for _, rest := range []string{
		`{"id":"7"}}`,
		` { "id" : "}\"{\\" , "filter" : {"a":{"b":[{}]}} } } `,
		`{"id":"同じ"},"note":"a sibling"}`,
		`{"id":"7"},"id":"7"}`,
		`"{\"id\":\"7\"}"}`,
		`{"name":"` + plantest.DeferredTool + `","id":"7"}}`,
	} {
		for _, pieceLength := range []uint8{0, 6, 70} {
			f.Add(rest, pieceLength)
		}
	}
	f.Fuzz(func(t *testing.T, rest string, pieceLength uint8) {
		envelope := `{"name":"` + plantest.DeferredTool + `","arguments":` + rest
		if !utf8.ValidString(envelope) || !json.Valid([]byte(envelope)) {
			t.Skip("a whole reply cannot hold this envelope")
		}
		whole := newDriver(t, plantest.Request{})
		whole.playRound(jsonHeader, searchReply)
		whole.playRound(jsonHeader, formatReply(`{"type":"tool_use","id":"`+callID+`","name":"call_tool","input":`+envelope+`}`, "tool_use"))
		expected := gjson.Get(whole.output, "content.0.input")
		if !expected.Exists() {
			t.Skip("the proxy refuses this envelope")
		}

		stream := startMessage + openCall(callID, "call_tool")
		for piece := range slices.Chunk([]rune(envelope), 1+int(pieceLength)) {
			stream += formatArguments(string(piece))
		}
		split := newDriver(t, streamed)
		split.playRound(streamHeader, searchStream)
		split.playRound(streamHeader, stream+closeBlock+endMessage("tool_use"))
		var actual string
		for line := range strings.Lines(split.output) {
			actual += gjson.Get(strings.TrimPrefix(line, "data: "), "delta.partial_json").Str
		}
		if !json.Valid([]byte(actual)) || !reflect.DeepEqual(gjson.Parse(actual).Value(), expected.Value()) {
			t.Errorf("the streamed arguments are %s, and the whole ones %s", actual, expected.Raw)
		}
	})
}
