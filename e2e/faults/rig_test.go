package faults

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

var (
	long   = os.Getenv("CCPROXY_LONG") == "1"
	tools  = sim.Catalog(126, 1)
	system = sim.Prose(1500, 1)
	// apis has each dialect, each framing and each kind of call id.
	apis = []sim.API{sim.Messages, sim.Chat, sim.Responses, sim.Gemini, sim.Converse, sim.Bedrock, sim.Local}
)

// size picks a number for -short, for a plain run, or for CCPROXY_LONG=1.
func size(short, plain, full int) int {
	switch {
	case long:
		return full
	case testing.Short():
		return short
	}
	return plain
}

// A rig is a simulated provider, the nodes in front of it, and a client that takes them in turn.
type rig struct {
	t         *testing.T
	provider  *sim.Provider
	upstream  *httptest.Server
	transport *http.Transport
	nodes     []*harness.Proxy
	// retries says that agents send a request again after a broken connection or a 5xx, as SDKs do.
	// With redials they do so only if the connection closed before the proxy had taken the request.
	retries, redials bool
	// lossy says that the test destroys records, so that a conversation may be edited.
	lossy bool

	attempts sync.Map // by the value of attemptHeader
	serial   atomic.Int64
	sent     atomic.Int64
	// open counts the requests that upstream is answering, and the rest what clients have seen.
	open, steps, hidden, retried atomic.Int64
}

// newRig starts the provider. Each of prepare may change the rig before that.
func newRig(t *testing.T, prepare ...func(*rig)) *rig {
	if !long {
		testsize.SkipUnlessCI(t, "the fault suite puts processes under load")
	}
	r := &rig{t: t, transport: &http.Transport{MaxIdleConnsPerHost: 2000}}
	r.provider = &sim.Provider{LogLimit: -1, Gap: time.Millisecond, Fault: r.watch}
	r.upstream = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.open.Add(1)
		defer r.open.Add(-1)
		// The simulator would count a request that a kill cut short as one that it refused.
		body, err := io.ReadAll(req.Body)
		if err != nil {
			t.Logf("upstream got %d of a request's %d bytes: %v", len(body), req.ContentLength, err)
			panic(http.ErrAbortHandler)
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		r.provider.ServeHTTP(w, req)
	}))
	for _, f := range prepare {
		f(r)
	}
	if r.upstream.URL == "" {
		r.upstream.Start()
	}
	t.Cleanup(func() {
		r.transport.CloseIdleConnections()
		r.upstream.CloseClientConnections()
		r.upstream.Close()
		if bill := r.provider.Bill(); !r.lossy && bill.Refusals+bill.Dropped > 0 {
			t.Errorf("the provider refused %d requests and dropped %d pieces of reasoning", bill.Refusals, bill.Dropped)
		}
	})
	return r
}

// node adds a node that has not started.
func (r *rig) node() *harness.Proxy {
	node := harness.New(r.t)
	r.nodes = append(r.nodes, node)
	r.t.Cleanup(func() { r.searchNode(node) })
	return node
}

func (r *rig) flags(more ...string) []string {
	return append([]string{"--debug", "--upstream", r.upstream.URL}, more...)
}

// serve adds a node that runs `ccproxy serve`.
func (r *rig) serve(flags ...string) *harness.Proxy { return r.node().Serve(r.flags(flags...)...) }

// caddyfile returns a configuration with these global options, and these lines in the ccproxy directive.
func (r *rig) caddyfile(global, settings string) string {
	return fmt.Sprintf(`{
		%s
		ccproxy {
			state_dir {$STATE_DIR}
		}
	}
	http://:{$PORT} {
		bind 127.0.0.1
		log {
			output file access.log
		}
		ccproxy_dashboard
		ccproxy {
			%s
		}
		reverse_proxy %s
	}`, global, settings, r.upstream.URL)
}

// RoundTrip plants the key in a request, and sends it to the next node.
func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Host, req.Host = r.nodes[int(r.sent.Add(1))%len(r.nodes)].Addr, ""
	plant(req)
	return r.transport.RoundTrip(req)
}

// drained waits until upstream has no request left to answer.
func (r *rig) drained() {
	r.t.Helper()
	harness.Eventually(r.t, "upstream's requests have ended", func() bool { return r.open.Load() == 0 })
}

// get returns a page whose status is 200 or one of also. It asks again after a 503.
func get(t *testing.T, url string, also ...int) string {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var page []byte
	harness.Eventually(t, url+" is available", func() bool {
		response, err := client.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		page, err = io.ReadAll(response.Body)
		if err != nil || !slices.Contains(append(also, http.StatusOK, http.StatusServiceUnavailable), response.StatusCode) {
			t.Fatalf("%s: status %d, %v: %s", url, response.StatusCode, err, page)
		}
		return response.StatusCode != http.StatusServiceUnavailable
	})
	return string(page)
}

// limit sets a resource limit of a running node.
func limit(t *testing.T, node *harness.Proxy, setting string) {
	t.Helper()
	if _, err := exec.LookPath("prlimit"); err != nil {
		t.Skip("needs prlimit, from util-linux")
	}
	if out, err := exec.Command("prlimit", "--pid", strconv.Itoa(node.Pid()), setting).CombinedOutput(); err != nil {
		t.Fatalf("prlimit %s: %v: %s", setting, err, out)
	}
}
