package rewrite_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

// sendStoredRequest reads or deletes the stored response id with the agent's credential.
func sendStoredRequest(t *testing.T, r *rig, method, id string) (status int, body gjson.Result) {
	request := httptest.NewRequestWithContext(t.Context(), method, "/v1/responses/"+id, nil)
	request.Header.Set("Authorization", r.lastRequest().Header.Get("Authorization"))
	recorder := httptest.NewRecorder()
	r.ServeHTTP(recorder, request)
	return recorder.Code, gjson.Parse(recorder.Body.String())
}

// getFinalResponse returns the response object of reply, which in a stream is that of the last event.
func getFinalResponse(reply *sim.Reply) gjson.Result {
	if reply.Events == 0 {
		return gjson.Parse(reply.Body)
	}
	_, lastEvent, _ := strings.CutLast(reply.Body, "\ndata: ")
	return gjson.Get(lastEvent, "response")
}

func TestStoredResponseEqualsTheOneThatTheClientReceived(t *testing.T) {
	mixed := calls(tools[0].Call(sim.Direct))
	mixed.Search = tools[20].Name
	for name, test := range map[string]struct {
		script sim.Script
		change func(*rig)
	}{
		"native call":    {searchThenDirect, func(*rig) {}},
		"bridged call":   {searchThenDirect, useBridge},
		"direct call":    {searchThenDirect[1:], useBridge},
		"mixed response": {sim.Script{mixed}, useBridge},
		"round limit":    {sim.Script{{Forever: true, Stubborn: true}}, useBridge},
		"instructions":   {searchThenAnswer("Done."), func(r *rig) { r.agent.Instructions = true }},
		"output format":  {searchThenAnswer("{}"), func(r *rig) { r.agent.Extra = map[string]string{"text.format.type": `"json_object"`} }},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, responsesOnly, func(t *testing.T, r *rig) {
				r.must(r.agent.Say(t.Context(), "Hello."))
				r.agent.Tell(test.script.Prompt())
				r.must(r.agent.Step(t.Context()))
				r.restart()
				status, stored := sendStoredRequest(t, r, http.MethodGet, r.lastReply().ID)
				assertEqual(t, "the status", status, http.StatusOK)
				received := getFinalResponse(r.lastReply())
				for _, path := range []string{"id", "status", "previous_response_id", "instructions", "output.#.{id,type,call_id,name,namespace,arguments,content}"} {
					assertJSONPath(t, stored, path, received.Get(path).String())
				}
				assertJSONPath(t, stored, `tools.#(name%"*_tool*")#.name`, "[]")
			}, useChain, test.change)
		})
	}
}

func TestDeleteRemovesEveryRoundOfOneTurn(t *testing.T) {
	runInEachMode(t, responsesOnly, func(t *testing.T, r *rig) {
		r.must(r.agent.Say(t.Context(), "Hello."))
		r.must(r.agent.Run(t.Context(), sim.Script{{Search: tools[20].Name}, {Search: tools[40].Name}}))
		assertEqual(t, "the count of stored responses", r.provider.CountStoredResponses(), 4)
		r.restart()
		id := r.lastReply().ID
		_, body := sendStoredRequest(t, r, http.MethodDelete, id)
		assertJSONPath(t, body, "[id,deleted]", `["`+id+`",true]`)
		assertEqual(t, "the count of stored responses after DELETE", r.provider.CountStoredResponses(), 1)
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			status, _ := sendStoredRequest(t, r, method, id)
			assertEqual(t, "the status of a later "+method, status, http.StatusNotFound)
		}
	}, useChain)
}

func TestBackgroundRequestContinuesATurnWithAHiddenRound(t *testing.T) {
	runInEachMode(t, responsesOnly, func(t *testing.T, r *rig) {
		r.agent.Tell(searchThenDirect[:1].Prompt())
		r.must(r.agent.Step(t.Context()))
		r.agent.Extra = map[string]string{"background": "true"}
		r.must(r.agent.Finish(t.Context()))
		r.must(r.agent.Run(t.Context(), searchThenDirect[1:]))
		r.wantCalls(tools[20], tools[40], tools[0])
		assertEqual(t, "the count of searches in the chain", countSearches(r.lastRequest()), 1)
		assertEqual(t, "the count of refusals", r.provider.Bill().Refusals, 0)
	}, useChain, useBridge)
}
