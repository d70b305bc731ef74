package rewrite_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

// ticketTool has one required argument, so a call that has lost the other is still valid.
var ticketTool = sim.Tool{
	Name:        "mcp__desk__create_ticket",
	Description: "Creates a ticket.",
	Schema:      json.RawMessage(`{"type":"object","properties":{"title":{"type":"string"},"priority":{"type":"integer"}},"required":["title"]}`),
}

const (
	ticketName  = `"name":"mcp__desk__create_ticket"`
	ticketTitle = `"title":"a \"}\" \\"`
	ticketArgs  = `{` + ticketTitle + `,"priority":2}`
	// ticketEnvelope is the well-formed arguments of the bridge.
	ticketEnvelope = `{` + ticketName + `,"arguments":` + ticketArgs + `}`
)

// runTicketTurn makes the model call ticketTool through the bridge, with envelope in its first attempt.
// With sim.BySearch the schema is loaded by then, so the call streams.
func runTicketTurn(t *testing.T, r *rig, reach sim.Reach, envelope string) error {
	r.agent.Tools = append(slices.Clip(shortCatalog), ticketTool)
	isEdited := false
	r.provider.EditArgs = func(_ *sim.Request, args string) string {
		if isEdited || args != ticketEnvelope {
			return args
		}
		isEdited = true
		return envelope
	}
	r.agent.Tell(sim.Script{calls(sim.Call{Tool: ticketTool.Name, Args: ticketArgs, Reach: reach})}.Prompt())
	_, err := r.agent.Step(t.Context())
	if !isEdited {
		t.Fatalf("the model did not call the bridge; the error is %v", err)
	}
	return err
}

func assertTicketCall(t *testing.T, r *rig) {
	t.Helper()
	r.wantCalls(ticketTool)
	assertEqual(t, "the call's arguments", gjson.Get(r.agent.Calls[0].Args, `@pretty:{"sortKeys":true}|@ugly`).Raw, `{"priority":2,`+ticketTitle+`}`)
}

func TestUnambiguousEnvelopeNeedsNoCorrection(t *testing.T) {
	for name, envelope := range map[string]string{
		"sibling before":   `{` + ticketName + `,"priority":2,"arguments":{` + ticketTitle + `}}`,
		"sibling after":    `{` + ticketName + `,"arguments":{` + ticketTitle + `} , "priority": 2}`,
		"equal sibling":    `{` + ticketName + `,"arguments":` + ticketArgs + `,"priority":2}`,
		"only siblings":    `{` + ticketName + `,` + ticketTitle + `,"priority":2}`,
		"name last":        `{"arguments":` + ticketArgs + `,` + ticketName + `}`,
		"string arguments": `{` + ticketName + `,"arguments":` + strconv.Quote(ticketArgs) + `}`,
		"nested bridge":    `{"name":"call_tool","arguments":` + ticketEnvelope + `}`,
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
				r.must(nil, runTicketTurn(t, r, sim.BySearch, envelope))
				assertTicketCall(t, r)
				r.wantRequests(2)
			}, useBridge)
		})
	}
}

func TestDirectCallWithSiblingIsMergedAndReplayed(t *testing.T) {
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		r.must(nil, runTicketTurn(t, r, sim.Direct, `{`+ticketName+`,"arguments":{"priority":2},`+ticketTitle+`}`))
		assertTicketCall(t, r)
		r.restart()
		r.must(r.agent.Finish(t.Context()))
		r.wantRequests(2)
		r.wantAppendOnly()
	}, useBridge)
}

// A call that is already streaming cannot be corrected, so its response must end in an error.
func TestAmbiguousEnvelopeIsCorrectedOrAborted(t *testing.T) {
	for name, test := range map[string]struct {
		envelope string
		mayAbort bool
	}{
		"conflict before":   {`{` + ticketName + `,"priority":1,"arguments":` + ticketArgs + `}`, false},
		"conflict after":    {`{` + ticketName + `,"arguments":` + ticketArgs + `,"priority":1}`, true},
		"second arguments":  {`{` + ticketName + `,"arguments":{` + ticketTitle + `},"arguments":{"priority":2}}`, true},
		"wrapper after":     {`{` + ticketName + `,"arguments":{` + ticketTitle + `},"parameters":{"priority":2}}`, true},
		"wrapper instead":   {`{` + ticketName + `,"parameters":` + ticketArgs + `}`, false},
		"wrapper inside":    {`{` + ticketName + `,"arguments":{"input":` + ticketArgs + `}}`, false},
		"repeated envelope": {`{` + ticketName + `,"arguments":` + ticketEnvelope + `}`, false},
		"array arguments":   {`{` + ticketName + `,"arguments":[` + ticketArgs + `]}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
				err := runTicketTurn(t, r, sim.BySearch, test.envelope)
				if test.mayAbort && r.agent.Stream && statusOf(err) != 0 {
					r.must(r.agent.Step(t.Context()))
				} else {
					r.must(nil, err)
					r.wantRequests(3)
				}
				assertTicketCall(t, r)
				r.wantUnharmed()
			}, useBridge)
		})
	}
}

func TestArgumentThatResemblesAnEnvelopeIsKept(t *testing.T) {
	const input = `{"properties":{"input":{"type":"object"}}}`
	for name, test := range map[string]struct{ schema, args string }{
		"name and arguments": {`{"properties":{"name":{"type":"string"},"arguments":{"type":"object"}}}`, `{"name":"job","arguments":{"a":1}}`},
		"input":              {input, `{"input":{"a":1}}`},
		"input in allOf":     {`{"allOf":[` + input + `]}`, `{"input":{"a":1}}`},
		"input behind $ref":  {`{"$ref":"#/$defs/Job","$defs":{"Job":` + input + `}}`, `{"input":{"a":1}}`},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, []sim.API{sim.Local}, func(t *testing.T, r *rig) {
				tool := sim.Tool{Name: "mcp__jobs__run_job", Description: "Runs a job.", Schema: []byte(test.schema)}
				r.agent.Tools = append(slices.Clip(shortCatalog), tool)
				r.must(r.agent.Run(t.Context(), sim.Script{calls(sim.Call{Tool: tool.Name, Args: test.args})}))
				r.wantRequests(3)
				assertEqual(t, "the call's arguments", r.agent.Calls[0].Args, test.args)
			}, useBridge)
		})
	}
}

func TestStreamingBridgedCallThatIsCutOffStaysIncomplete(t *testing.T) {
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		step := calls(sim.Call{Tool: ticketTool.Name, Args: `{"title":"` + strings.Repeat("long ", 40) + `"}`})
		step.Cut = true
		r.agent.Tools = append(slices.Clip(shortCatalog), ticketTool)
		r.must(r.agent.Run(t.Context(), sim.Script{step}))
		r.wantRequests(2)
		assertEqual(t, "Truncated", r.lastReply().Truncated, true)
		wantText(t, r.lastReply().Body, "call_tool", 0)
		r.must(r.agent.Run(t.Context(), searchThenDirect[2:]))
		r.wantCalls(tools[0])
		r.wantUnharmed()
	}, useBridge)
}

func TestFreeFormToolTakesAnArgumentNamedLikeAWrapper(t *testing.T) {
	const args = `{"params":{"depth":2}}`
	tool := sim.Tool{Name: "mcp__rpc__send", Description: "Sends a request.", Schema: json.RawMessage(`{"type":"object","additionalProperties":true}`)}
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		r.agent.Tools = append(slices.Clip(shortCatalog), tool)
		r.agent.Tell(sim.Script{calls(sim.Call{Tool: tool.Name, Args: args, Reach: sim.BySearch})}.Prompt())
		r.must(r.agent.Step(t.Context()))
		r.wantRequests(2)
		assertEqual(t, "the call's arguments", r.agent.Calls[0].Args, args)
	}, useBridge)
}
