package rewrite_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

// A denseBody is a request that repeats one small item. template has a %s for the items, and item may have a #
// for its index.
type denseBody struct{ path, template, item string }

const (
	messagesPath = "/v1/messages"
	chatPath     = "/v1/chat/completions"
	geminiPath   = "/v1beta/models/gemini-3-pro:generateContent"
	userMessage  = `"messages":[{"role":"user","content":"a"}]`
)

var denseBodies = map[string]denseBody{
	"empty messages":    {messagesPath, `"messages":[%s]`, `{}`},
	"turns":             {messagesPath, `$tools,"messages":[%s]`, `{"role":"user","content":"a"},{"role":"assistant","content":"#"}`},
	"parts":             {messagesPath, `$tools,"messages":[{"role":"user","content":[%s]}]`, `0`},
	"marked parts":      {messagesPath, `"messages":[{"role":"user","content":[%s]}]`, `{"type":"text","text":"a","cache_control":{"type":"ephemeral"}}`},
	"calls":             {messagesPath, `$tools,"messages":[{"role":"assistant","content":[%s]},{"role":"user","content":"a"}]`, `{"type":"tool_use","id":"toolu_01AbCdEfGhIjKlMn#","name":"a","input":{}}`},
	"results":           {messagesPath, `$tools,"messages":[{"role":"user","content":[%s]}]`, `{"type":"tool_result","tool_use_id":"#"}`},
	"result blocks":     {messagesPath, `$tools,"messages":[{"role":"user","content":[{"type":"tool_result","content":[%s]}]}]`, `{}`},
	"system blocks":     {messagesPath, `$tools,"system":[%s],` + userMessage, `{"type":"text","text":"a"}`},
	"top-level members": {messagesPath, `%s,` + userMessage, `"#":0`},
	"tools":             {messagesPath, `"tools":[%s],` + userMessage, `{"name":"t#"}`},
	"schema properties": {messagesPath, `"tools":[$entries,{"name":"a","input_schema":{"properties":{%s}}}],` + userMessage, `"p#":{}`},
	"chat results":      {chatPath, `"messages":[%s]`, `{"role":"tool","tool_call_id":"#","content":"a"}`},
	"chat system":       {chatPath, `"messages":[%s,{"role":"user","content":"a"}]`, `{"role":"system","content":"a"}`},
	"responses items":   {"/v1/responses", `"input":[%s]`, `{"type":"function_call","call_id":"call_AbCdEfGhIjKlMn#"}`},
	"namespaced tools":  {"/v1/responses", `"input":"a","tools":[{"type":"namespace","name":"n","tools":[%s]}]`, `{"type":"function","name":"t#"}`},
	"gemini parts":      {geminiPath, `"contents":[{"role":"model","parts":[%s]}]`, `{"text":"a"}`},
	"gemini tools":      {geminiPath, `"contents":[{"parts":[{"text":"a"}]}],"tools":[{"functionDeclarations":[%s]}]`, `{"name":"t#"}`},
}

func (d denseBody) render(itemCount int) []byte {
	repeat := func(item string, count int) string {
		items := make([]string, count)
		for i := range items {
			items[i] = item
			if before, after, found := strings.Cut(item, "#"); found {
				items[i] = fmt.Sprint(before, i, after)
			}
		}
		return strings.Join(items, ",")
	}
	entries := repeat(`{"name":"tool_#","description":"`+strings.Repeat("Text. ", 100)+`","input_schema":{"type":"object"}}`, 40)
	template := strings.NewReplacer("$tools", `"tools":[`+entries+`]`, "$entries", entries).Replace(d.template)
	return fmt.Appendf(nil, `{"model":"claude-opus-4-5",`+template+`}`, repeat(d.item, itemCount))
}

// newBudgetRig returns a rig whose upstream calls onRequest when it has read a request.
func newBudgetRig(t *testing.T, maxBuffered int64, onRequest func()) *rig {
	return newRig(t, sim.Messages, false, func(r *rig) {
		r.shared.MaxBuffered = maxBuffered
		r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			onRequest()
			io.WriteString(w, `{"type":"message","content":[],"stop_reason":"end_turn","usage":{"input_tokens":9}}`)
		})
	})
}

func newCompressedRequest(path string, body []byte) *http.Request {
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	writer.Write(body)
	writer.Close()
	request := httptest.NewRequest(http.MethodPost, path, &compressed)
	request.Header.Set("Content-Encoding", "gzip")
	return request
}

func postCompressed(r *rig, path string, body []byte) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	r.ServeHTTP(response, newCompressedRequest(path, body))
	return response
}

func getAllocatedBytes() int64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.TotalAlloc)
}

// The bound is on all allocations, garbage included, so it also catches work that is quadratic in the items.
func TestDenseBodiesAllocateInProportionToMaxBuffered(t *testing.T) {
	testsize.SkipUnlessFull(t, "it parses large bodies, and under the race detector sync.Pool discards buffers at random")
	const maxBuffered = 4 << 20
	for name, dense := range denseBodies {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t, maxBuffered, func() {})
			for itemCount := 500; ; itemCount *= 2 {
				request, response := newCompressedRequest(dense.path, dense.render(itemCount)), httptest.NewRecorder()
				before := getAllocatedBytes()
				r.ServeHTTP(response, request)
				if allocatedBytes := getAllocatedBytes() - before; allocatedBytes > 4*maxBuffered {
					t.Fatalf("%d items allocated %d MB", itemCount, allocatedBytes>>20)
				}
				if response.Code == http.StatusRequestEntityTooLarge && itemCount > 500 {
					return
				}
				if response.Code != http.StatusOK || itemCount > 200_000 {
					t.Fatalf("%d items got status %d: %s", itemCount, response.Code, response.Body)
				}
			}
		})
	}
}

func TestBodyWithTooManyItemsPassesUntouched(t *testing.T) {
	for name, itemCount := range map[string]int{"parts": 250_001, "tools": 20_001} {
		r := newRig(t, sim.Messages, false)
		body := denseBodies[name].render(itemCount)
		response, forwarded := post(t, r, messagesPath, http.Header{}, body)
		if response.Code != http.StatusNoContent || !bytes.Equal(forwarded, body) {
			t.Errorf("%s: status %d, and upstream got %d of %d bytes", name, response.Code, len(forwarded), len(body))
		}
	}
}

func TestParsedMessagesCountAgainstOtherRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		respond := make(chan struct{})
		r := newBudgetRig(t, 8<<20, func() { <-respond })
		body := denseBodies["empty messages"].render(10_000)
		go postCompressed(r, messagesPath, body)
		synctest.Wait()
		if response := postCompressed(r, messagesPath, body); response.Code != http.StatusServiceUnavailable {
			t.Errorf("beside the first request: status %d, expected 503", response.Code)
		}
		close(respond)
		if response := postCompressed(r, messagesPath, body); response.Code != http.StatusOK {
			t.Errorf("after the first request: status %d, expected 200", response.Code)
		}
	})
}

func TestStalledUploadsDoNotExhaustMaxBuffered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newBudgetRig(t, 4<<20, func() {})
		for range 100 {
			body, client := io.Pipe()
			defer client.Close()
			request := httptest.NewRequest(http.MethodPost, messagesPath, body)
			request.ContentLength = 400_000
			go r.ServeHTTP(httptest.NewRecorder(), request)
			io.WriteString(client, "{")
		}
		body := `{"model":"m","system":"` + strings.Repeat("word ", 100_000) + `",` + userMessage + `}`
		if response := postCompressed(r, messagesPath, []byte(body)); response.Code != http.StatusOK {
			t.Errorf("status %d, expected 200: %s", response.Code, response.Body)
		}
	})
}
