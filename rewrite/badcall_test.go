package rewrite_test

import (
	"net/http"
	"strings"
	"testing"

	"example.com/ccproxy/internal/sim"
)

// groqAPIs are the APIs on which Groq rejects the model's call with tool_use_failed.
var groqAPIs = []sim.API{sim.Local, sim.Responses}

const (
	undeclaredCallMessage = "tool call validation failed: attempted to call tool 'create_ticket' which was not in request.tools"
	malformedSearchBody   = `{"error":{"message":"Failed to call a function.","type":"invalid_request_error","code":"tool_use_failed",` +
		`"failed_generation":"<function=search_tools{\"query\": \"ticket\"}</function>"}}`
)

func TestRejectedCallGetsAHiddenCorrection(t *testing.T) {
	status := sim.Fault{Status: http.StatusBadRequest, Body: malformedSearchBody}
	event := sim.Fault{Error: true, After: 1, Message: undeclaredCallMessage}
	for name, test := range map[string]struct {
		requestIndex int
		fault        sim.Fault
	}{
		"status":                {0, status},
		"status after a search": {1, status},
		"event":                 {0, event},
		"event after a search":  {1, event},
		"event after text":      {0, sim.Fault{Error: true, After: 1000, Message: undeclaredCallMessage}},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, groqAPIs, func(t *testing.T, r *rig) {
				r.provider.Fault = func(request *sim.Request) *sim.Fault {
					if request.N != test.requestIndex {
						return nil
					}
					return &test.fault
				}
				nextConversation := r.agent.Fork()
				r.must(r.agent.Run(t.Context(), searchThenDirect[:1]))
				r.wantCalls(tools[20])
				assertEqual(t, "the count of corrections", strings.Count(r.lastRequest().Body, "your last call was malformed"), 1)
				r.wantAppendOnly()

				r.agent = nextConversation
				r.must(r.agent.Say(t.Context(), "Hello."))
				r.wantDeferral("bridge")
			}, useBridge)
		})
	}
}

func TestSecondRejectedCallReachesTheClient(t *testing.T) {
	runInEachMode(t, groqAPIs, func(t *testing.T, r *rig) {
		r.provider.Fault = func(*sim.Request) *sim.Fault {
			return &sim.Fault{Status: http.StatusBadRequest, Body: malformedSearchBody}
		}
		_, err := r.agent.Run(t.Context(), searchThenDirect)
		assertEqual(t, "the status", statusOf(err), http.StatusBadRequest)
		r.wantRequests(2)
	})
}
