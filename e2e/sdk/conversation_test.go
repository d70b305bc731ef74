// Package sdk has the providers' official Go SDKs hold conversations through the real binary.
package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

const dummyKey = "dummy-key"

var (
	catalog = sim.Catalog(126, 1)
	system  = sim.Prose(1500, 1)

	// turns are the user's turns. The proxy is killed between them.
	turns = []sim.Script{{
		{Text: "Searching.", Calls: []sim.Call{catalog[40].Call(sim.BySearch)}},
		{Calls: []sim.Call{catalog[55].Call(sim.Direct)}},
		{Text: "Guessing.", Calls: []sim.Call{catalog[70].Call(sim.DirectWrong)}},
		{Calls: []sim.Call{catalog[85].Call(sim.DirectRepairable)}},
		{Text: "Mixing.", Search: catalog[100].Name, Calls: []sim.Call{catalog[0].Call(sim.Direct), catalog[1].Call(sim.Direct)}},
		{Text: "First turn over."},
	}, {
		{Calls: []sim.Call{catalog[100].Call(sim.BySearch), catalog[40].Call(sim.BySearch)}},
		{Calls: []sim.Call{catalog[115].Call(sim.BySearch)}},
		{Text: "Second turn over."},
	}}
)

// TestMain hides the user's keys, endpoints and profiles from the SDKs.
func TestMain(m *testing.M) {
	for _, name := range regexp.MustCompile(`(?m)^\w*(AWS|ANTHROPIC|OPENAI|GOOGLE|GEMINI)_\w*`).FindAllString(strings.Join(os.Environ(), "\n"), -1) {
		_ = os.Unsetenv(name)
	}
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	os.Exit(m.Run())
}

type call struct{ id, name, args string }

func (c call) result() string { return "Ran " + c.name + "." }

// A reply is what an SDK made of one response.
type reply struct {
	text  string
	calls []call
}

// stoppedFor checks the stop reason, by which a client decides whether to run tools.
func (r reply) stoppedFor(calls bool) error {
	if calls != (len(r.calls) > 0) {
		return fmt.Errorf("the stop reason does not fit the calls %v", r.calls)
	}
	return nil
}

// A sender adds the user's text, or else the results of the calls, to its transcript, and then the response.
type sender func(ctx context.Context, text string, ran []call) (reply, error)

// A target is where an SDK sends, and how.
type target struct {
	url, model string
	stream     bool
}

// A pair is an SDK's client, and the provider behind the proxy.
type pair struct {
	name, provider string
	api            sim.API
	open           func(*testing.T, target) sender
	// reasons says that the API hands reasoning to the client.
	reasons bool
}

var pairs = []pair{
	{"anthropic", "anthropic", sim.Messages, openMessages(firstParty), true},
	{"anthropic on bedrock", "bedrock", sim.Bedrock, openMessages(onBedrock), true},
	{"anthropic on vertex", "vertex", sim.Vertex, openMessages(onVertex), true},
	{"openai chat", "openai", sim.Chat, openChat, false},
	{"openai chat on azure", "azure", sim.Azure, onAzure(openChat), false},
	{"openai chat on a local server", "generic", sim.Local, openChat, false},
	{"openai responses on azure", "azure", sim.Responses, onAzure(openResponses(false)), true},
	{"openai responses replayed", "openai", sim.Responses, openResponses(false), true},
	{"openai responses chained", "openai", sim.Responses, openResponses(true), true},
	{"genai", "gemini", sim.Gemini, openGenai(geminiAPI), true},
	{"genai on vertex", "vertex", sim.Gemini, openGenai(vertexAI), true},
}

func TestConversation(t *testing.T) {
	for _, p := range testsize.SampleUnlessCI(t, pairs, 4) {
		streamingAndNot(t, p.name, func(t *testing.T, stream bool) {
			provider := &sim.Provider{Key: dummyKey}
			proxy := serve(t, harness.New(t), provider, "--provider", p.provider)
			requests := converse(t, proxy, provider, p.open(t, target{proxy.URL, p.api.Model(), stream}))
			wantDeferred(t, proxy, provider, requests)
			log := provider.Requests()
			last := log[len(log)-1]
			if last.API != p.api || last.Stream != stream {
				t.Errorf("the provider was asked on %s, with stream %t", last.API, last.Stream)
			}
			if p.reasons && holds(last, "reasoning") == 0 {
				t.Error("no reasoning came back, so none was checked")
			}
		})
	}
}

// Each SDK must pass over the keep-alives that fill a slow hidden round.
func TestSlowHiddenRound(t *testing.T) {
	testsize.SkipUnlessCI(t, "waits over 5 seconds for a keep-alive")
	var all sync.WaitGroup // they only wait, so more run at once than t.Parallel allows
	for _, p := range pairs {
		all.Go(func() {
			t.Run(p.name, func(t *testing.T) {
				provider := &sim.Provider{Fault: func(r *sim.Request) *sim.Fault {
					if r.N == 1 {
						return &sim.Fault{Stall: 5500 * time.Millisecond}
					}
					return nil
				}}
				proxy := serve(t, harness.New(t), provider, "--provider", p.provider)
				wantDeferred(t, proxy, provider, converse(t, proxy, provider, p.open(t, target{proxy.URL, p.api.Model(), true})))
			})
		})
	}
	all.Wait()
}

func streamingAndNot(t *testing.T, name string, test func(t *testing.T, stream bool)) {
	for _, stream := range []bool{false, true} {
		t.Run(fmt.Sprintf("%s/stream=%t", name, stream), func(t *testing.T) {
			t.Parallel()
			test(t, stream)
		})
	}
}

func serve(t *testing.T, proxy *harness.Proxy, provider http.Handler, flags ...string) *harness.Proxy {
	return proxy.Serve(append(flags, "--upstream", listen(t, provider))...)
}

func listen(t *testing.T, provider http.Handler) (url string) {
	upstream := httptest.NewServer(provider)
	t.Cleanup(upstream.Close)
	return upstream.URL
}

// converse takes all the turns, checks what both ends saw, and returns how many requests the SDK sent.
func converse(t *testing.T, proxy *harness.Proxy, provider *sim.Provider, send sender) (requests int) {
	t.Helper()
	for i, script := range turns {
		if i > 0 {
			proxy.Restart()
		}
		var got []call
		var said string
		for text, ran := script.Prompt(), []call(nil); text != "" || len(ran) > 0; text = "" {
			r, err := send(t.Context(), text, ran)
			if requests++; err != nil || requests > 30 {
				t.Fatalf("request %d, after the calls %v: %v", requests, got, err)
			}
			ran, got, said = r.calls, append(got, r.calls...), said+r.text
		}
		wantFollowed(t, script, got, said)
	}
	wantAppendOnly(t, provider)
	return requests
}

// wantFollowed checks that the client got the script's text, and just its calls with the right arguments.
func wantFollowed(t *testing.T, script sim.Script, got []call, said string) {
	t.Helper()
	var want []sim.Call
	for _, step := range script {
		want = append(want, step.Calls...)
		if !strings.Contains(said, step.Text) {
			t.Errorf("%q is missing from the text %q", step.Text, said)
		}
	}
	if !slices.EqualFunc(got, want, func(g call, w sim.Call) bool {
		return g.name == w.Tool && reflect.DeepEqual(object(t, g.args), object(t, w.Args))
	}) {
		t.Errorf("the client got the calls\n%v, want\n%v", got, want)
	}
}

func wantAppendOnly(t *testing.T, provider *sim.Provider) {
	t.Helper()
	if bill := provider.Bill(); bill.Refusals+bill.Dropped > 0 {
		t.Errorf("something was refused or dropped: %+v", bill)
	}
	log := provider.Requests()
	for i, r := range log[1:] {
		if err := r.Extends(log[i]); err != nil {
			t.Errorf("request %d: %v %s", r.N, err, r.Refusal)
		}
		// A prompt would also grow if a whole response went missing.
		for _, kind := range []string{"call", "reasoning"} {
			if got, want := holds(r, kind), holds(log[i], kind)+echoed(log[i], kind); got != want {
				t.Errorf("request %d holds %d of the model's %d %s blocks", r.N, got, want, kind)
			}
		}
	}
}

// wantDeferred checks that the conversation did not succeed merely because the proxy stood down.
func wantDeferred(t *testing.T, proxy *harness.Proxy, provider *sim.Provider, requests int) {
	t.Helper()
	// Two searches and the wrong call each take a hidden round. No other step may.
	if hidden := provider.Bill().Requests - requests; hidden != 3 {
		t.Errorf("%d hidden rounds, want 3", hidden)
	}
	proxy.Stop()
	if s := stats(t, proxy); s.Deferred == 0 || len(s.StandDowns)+len(s.Recoveries) > 0 {
		t.Errorf("the proxy stood down or had to recover: %+v", s)
	}
}

// holds counts a request's blocks of one kind. Gemini's reasoning comes back as signatures, which are not in the prompt.
func holds(r *sim.Request, kind string) int {
	if r.API == sim.Gemini && kind == "reasoning" {
		return strings.Count(r.Body, `"thoughtSignature"`)
	}
	return count(r.Prompt, kind)
}

// echoed counts the blocks of a response that must come back. A Gemini stream with no call has its
// signature on an empty text, which genai's Chat discards with or without a proxy.
func echoed(r *sim.Request, kind string) int {
	if r.API == sim.Gemini && r.Stream && count(r.Output, "call") == 0 {
		return 0
	}
	return count(r.Output, kind)
}

func count(segments []sim.Segment, kind string) (n int) {
	for _, s := range segments {
		if s.Kind == kind {
			n++
		}
	}
	return n
}

func object[T ~string | ~[]byte](t *testing.T, text T) map[string]any {
	t.Helper()
	return decode[map[string]any](t, []byte(text))
}

func decode[T any](t *testing.T, text []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(text, &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

// events is the stream of the Anthropic and OpenAI SDKs.
type events[T any] interface {
	Next() bool
	Current() T
	Err() error
	Close() error
}

func accumulate[T any](stream events[T], add func(T) error) error {
	defer stream.Close()
	for stream.Next() {
		if err := add(stream.Current()); err != nil {
			return err
		}
	}
	return stream.Err()
}
