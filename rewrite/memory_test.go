package rewrite_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/sjson"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

func liveHeap() int {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc) //nolint:gosec // far below the limit
}

func TestLongValuesDoNotStayInMemory(t *testing.T) {
	const requests, size = 24, 1 << 20
	for _, path := range testsize.SampleUnlessCI(t, []string{"model", "tool_choice.name", "system", "messages.0.content", "messages.1.content.0.id", "messages.1.content.0.name"}, 1) {
		r := newRig(t, sim.Messages, false, func(r *rig) {
			r.upstream = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				io.WriteString(w, `{"type":"message","content":[],"stop_reason":"end_turn","usage":{"input_tokens":9}}`)
			})
		})
		body, _ := sjson.SetRaw(string(firstBody(t, r)), "tool_choice", `{"type":"tool","name":"Read"}`)
		body, _ = sjson.SetRaw(body, "messages", `[{"role":"user","content":"Go."},{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"Read","input":{}}]}]`)
		before := liveHeap()
		for n := range requests {
			long, _ := sjson.Set(body, "messages.0.content", fmt.Sprint("Task ", n))
			long, _ = sjson.Set(long, path, fmt.Sprint(n, strings.Repeat("a", size)))
			resp := httptest.NewRecorder()
			if r.ServeHTTP(resp, httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(long))); resp.Code != http.StatusOK {
				t.Fatalf("%s: %d %s", path, resp.Code, resp.Body)
			}
		}
		if kept := liveHeap() - before; kept > requests*size/2 {
			t.Errorf("%s: %d MB of %d are kept", path, kept>>20, requests)
		}
	}
}
