package rewrite_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

// Mistral gives call ids of nine letters and digits, and takes no other.
func TestOurCallIDsSuitAnyServerWithoutTheirRecord(t *testing.T) {
	c := newCanned(t, sim.Local, 40, false, chatReply(chatCall("Xk3P9qL2m", "bash", `{"n":1}`)), chatReply(`"content":"Done."`))
	id := gjson.Get(c.post(chatHi), "choices.0.message.tool_calls.0.id").Str
	echo := strings.ReplaceAll(chatEcho("bash", `"ok"`), idA, id)
	for name, head := range map[string]string{
		"same model":    c.head,
		"another model": strings.Replace(c.head, `"m"`, `"n"`, 1),
		"no tools":      `"model":"m"`,
	} {
		c.head = head
		c.post(echo)
		messages := c.got[len(c.got)-1].Get("messages")
		call, result := messages.Get(`#(role=="assistant").tool_calls.0.id`).Str, messages.Get(`#(role=="tool").tool_call_id`).Str
		if call != result || !regexp.MustCompile(`^[a-zA-Z0-9]{9}$`).MatchString(call) {
			t.Errorf("%s: upstream got %s", name, messages.Raw)
		}
	}
}

func TestPausedTurnKeepsItsPlaceBeforeHiddenRound(t *testing.T) {
	const (
		paused = `{"type":"server_tool_use","id":"srvtoolu_01Aq7Lm2Xv9Rt4Bn6Kp1Zs","name":"web_search","input":{}}`
		found  = `{"type":"web_search_tool_result","tool_use_id":"srvtoolu_01Aq7Lm2Xv9Rt4Bn6Kp1Zs","content":[]}`
		search = `{"type":"tool_use","id":"` + idB + `","name":"search_tools","input":` + findOp + `}`
		run    = `{"type":"tool_use","id":"` + idA + `","name":"bash","input":{}}`
		result = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"` + idA + `","content":"ok"}]}`
	)
	said := func(blocks string) string { return `{"role":"assistant","content":[` + blocks + `]}` }
	for name, echo := range map[string]string{
		"apart":  said(paused) + "," + said(found+","+run),
		"merged": said(paused + "," + found + "," + run),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCanned(t, sim.Messages, 40, false, `{"content":[`+paused+`],"stop_reason":"pause_turn"}`,
				`{"content":[`+found+`,`+search+`],"stop_reason":"tool_use"}`, `{"content":[`+run+`],"stop_reason":"tool_use"}`)
			c.post(chatHi)
			wantText(t, c.post(`"messages":[`+sayHi+`,`+said(paused)+`]`), "search_tools", 0)
			c.post(`"messages":[` + sayHi + `,` + echo + `,` + result + `]`)
			c.wantLast(`messages.#(role=="assistant")#.content.#.type`, `[["server_tool_use"],["web_search_tool_result","tool_use"],["tool_use"]]`)
		})
	}
}

func TestItemReferencesStandForHiddenItems(t *testing.T) {
	const first, second = "rs_0a1b2c3d4e5f6a7b8c9d0e1f", "rs_9f8e7d6c5b4a3f2e1d0c9b8a"
	reply := func(reasoning, call string) string {
		return `{"id":"resp_1","status":"completed","output":[{"type":"reasoning","id":"` + reasoning + `","summary":[]},` + call + `]}`
	}
	refer := func(id string) string { return `{"type":"item_reference","id":"` + id + `"},` }
	c := newCanned(t, sim.Responses, 40, false,
		reply(first, `{"type":"function_call","id":"fc_0","call_id":"`+idB+`","name":"search_tools","arguments":"{\"query\":\"acme_op_7\"}"}`), reply(second, callItem))
	c.post(`"input":[` + sayHi + `]`)
	c.post(`"input":[` + sayHi + `,` + refer(first) + refer(second) + refer("fc_1") + `{"type":"function_call_output","call_id":"` + idA + `","output":"ok"}]`)
	c.wantLast("input.#.id", `["`+first+`","fc_0","`+second+`","fc_1"]`)
	c.wantLast("input.#.call_id", `["`+idB+`","`+idB+`","`+idA+`"]`)
}
