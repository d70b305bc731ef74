package rewrite_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"

	"example.com/ccproxy/rewrite"
)

// The Proxy is middleware in front of httputil.ReverseProxy, with its journal in an embedded store.
func Example() {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"type":"message","content":[{"type":"text","text":"Hello."}],"stop_reason":"end_turn","usage":{"input_tokens":9}}`)
	}))
	defer provider.Close()
	target, err := url.Parse(provider.URL)
	if err != nil {
		log.Fatal(err)
	}
	directory, err := os.MkdirTemp("", "journal")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(directory)

	store, err := rewrite.OpenStore(directory)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	entries := make(chan *rewrite.Entry, 1)
	state := rewrite.NewState(rewrite.Shared{Store: store, Report: func(entry *rewrite.Entry) { entries <- entry }})
	defer state.Close()

	config := rewrite.Defaults()
	config.Provider = "anthropic"
	config.Upstream = target.Host
	proxy, err := rewrite.New(config, state)
	if err != nil {
		log.Fatal(err)
	}
	defer proxy.Close()
	handler := proxy.Wrap(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }})

	body := `{"model":"claude-opus-4-5","max_tokens":64,"messages":[{"role":"user","content":"Hi."}]}`
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(body)))
	fmt.Println(response.Body)
	entry := <-entries
	fmt.Println(entry.Status, entry.Model, entry.Usage.Input, entry.StandDown)
	// Output:
	// {"type":"message","content":[{"type":"text","text":"Hello."}],"stop_reason":"end_turn","usage":{"input_tokens":9}}
	// 200 claude-opus-4-5 9 no_tools
}
