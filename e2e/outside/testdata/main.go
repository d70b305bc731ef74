// This program uses rewrite from another module, for a turn with a hidden round. ../run.sh runs it.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"example.com/ccproxy/rewrite"
)

// answerAsModel calls the search tool, and answers with text once it has the result.
func answerAsModel(w http.ResponseWriter, r *http.Request) {
	const reply = `{"type":"message","role":"assistant","content":[%s],"stop_reason":%q,"usage":{"input_tokens":9}}`
	body, _ := io.ReadAll(r.Body)
	if strings.Contains(string(body), "tool_result") {
		fmt.Fprintf(w, reply, `{"type":"text","text":"Found."}`, "end_turn")
		return
	}
	fmt.Fprintf(w, reply, `{"type":"tool_use","id":"toolu_01Hq7Zk3Vb9Xw2Lm5Ns8Rt4C","name":"search_tools","input":{"query":"get_record_7"}}`, "tool_use")
}

func main() {
	store, err := rewrite.OpenStore("journal")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	state := rewrite.NewState(rewrite.Shared{Store: store})
	defer state.Close()
	proxy, err := rewrite.New(rewrite.Defaults(), state)
	if err != nil {
		log.Fatal(err)
	}
	defer proxy.Close()

	var tools []string
	for i := range 100 {
		tools = append(tools, fmt.Sprintf(`{"name":"get_record_%d","description":%q,"input_schema":{"type":"object"}}`, i, strings.Repeat("Returns a record. ", 50)))
	}
	body := `{"model":"model","messages":[{"role":"user","content":"Find record 7."}],"tools":[` + strings.Join(tools, ",") + `]}`
	request := httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(body))
	response := httptest.NewRecorder()
	entry := proxy.Serve(response, request, func(w http.ResponseWriter, r *http.Request) error {
		answerAsModel(w, r)
		return nil
	})
	output := response.Body.String()
	if entry.HiddenRounds != 1 || !strings.Contains(output, "Found.") || strings.Contains(output, "search_tools") {
		log.Fatalf("%d hidden rounds, expected 1; the response is %s", entry.HiddenRounds, output)
	}
	fmt.Println("ok: one hidden round")
}
