package llamacpp

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"
)

// An exchange is one request that reached the server: its rendered prompt, and the response's body.
type exchange struct{ prompt, response string }

// A relay stands between the proxy and the server. It selects the model's completion for each request and
// records the exchange. It changes neither body.
type relay struct {
	url    string
	server *server

	mutex     sync.Mutex
	queue     []completion
	exchanges []exchange
}

func startRelay(t *testing.T, s *server) *relay {
	target, err := url.Parse(s.url)
	if err != nil {
		t.Fatal(err)
	}
	r := &relay{server: s}
	forwarder := httputil.NewSingleHostReverseProxy(target)
	forwarder.Transport = httpClient.Transport
	forwarder.ModifyResponse = r.recordExchange
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if err := r.selectNextCompletion(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		forwarder.ServeHTTP(w, request)
	}))
	t.Cleanup(listener.Close)
	r.url = listener.URL
	return r
}

// setCompletions sets what the model generates for the next requests, in order.
func (r *relay) setCompletions(completions ...completion) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.queue = completions
}

func (r *relay) selectNextCompletion() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.queue) == 0 {
		return errors.New("the proxy sent more requests than the test has completions for")
	}
	next := r.queue[0]
	r.queue = r.queue[1:]
	return r.server.selectCompletion(next)
}

func (r *relay) recordExchange(response *http.Response) error {
	body, err := io.ReadAll(response.Body)
	response.Body.Close()
	if err != nil {
		return err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	prompt, err := r.server.getLastPrompt()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.exchanges = append(r.exchanges, exchange{prompt, string(body)})
	return err
}

func (r *relay) getExchanges() []exchange {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.exchanges)
}
