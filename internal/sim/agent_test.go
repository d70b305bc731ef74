package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var catalog = Catalog(60, 1)

// everyMode runs test on each API, streaming and not.
func everyMode(t *testing.T, test func(t *testing.T, p *Provider, a *Agent)) {
	t.Helper()
	for _, api := range APIs {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(api, pick(stream, "/stream", "/whole")), func(t *testing.T) {
				p, a := setUp(api)
				a.Stream = stream
				test(t, p, a)
			})
		}
	}
}

func setUp(api API) (*Provider, *Agent) {
	p := &Provider{}
	return p, &Agent{API: api, Client: Client(p), Tools: catalog, System: Prose(1500, 1)}
}

func run(t *testing.T, a *Agent, s ...Step) string {
	t.Helper()
	text, err := a.Run(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func step(t *testing.T, a *Agent) *Reply {
	t.Helper()
	r, err := a.Step(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func use(reach Reach, indexes ...int) (s Step) {
	for _, i := range indexes {
		s.Calls = append(s.Calls, catalog[i].Call(reach))
	}
	return s
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantCalls(t *testing.T, a *Agent, indexes ...int) {
	t.Helper()
	var got, want []string
	for _, c := range a.Calls {
		got = append(got, c.Tool+c.Args)
	}
	for _, i := range indexes {
		want = append(want, catalog[i].Name+catalog[i].Args())
	}
	equal(t, "calls", got, want)
}

func wantAppendOnly(t *testing.T, p *Provider) {
	t.Helper()
	log := p.Requests()
	for i := 1; i < len(log); i++ {
		if err := log[i].Extends(log[i-1]); err != nil {
			t.Error(err)
		}
	}
	if bill := p.Bill(); bill.Refusals+bill.Dropped > 0 {
		t.Errorf("refusals or dropped reasoning: %+v", bill)
	}
}

func varied() Script {
	rich := use(BySearch, 20, 0, 21)
	rich.Text, rich.After, rich.Rethink = " Grüße, <世界> \"quoted\"\n", "And more.", true
	hidden, silent := use(Direct, 30), use(DirectWrong, 31, 32)
	hidden.Redacted, silent.NoThink = true, true
	return Script{use(Direct, 1), rich, hidden, silent, use(DirectRepairable, 40), {Search: "zzzz", Calls: use(Direct, 2).Calls}, {Text: "Finished."}}
}

var variedCalls = []int{1, 20, 0, 21, 30, 31, 32, 40, 2}

func TestConversation(t *testing.T) {
	everyMode(t, func(t *testing.T, p *Provider, a *Agent) {
		a.Markers = Marked
		equal(t, "text", run(t, a, varied()...), "Finished.")
		equal(t, "second turn", run(t, a, use(Direct, 3)), "Done.")
		wantCalls(t, a, append(variedCalls, 3)...)
		wantAppendOnly(t, p)
		var told Usage
		for i, r := range a.Replies {
			told.Add(r.Usage)
			if previous := p.Requests()[max(0, i-1)].Usage.Prompt(); i > 0 && a.API != Local && r.Usage.Read < previous-128 {
				t.Errorf("request %d read %d tokens of the %d before it", i, r.Usage.Read, previous)
			}
		}
		equal(t, "usage told", told, p.Bill().Usage)
	})
}

// Whatever an agent's options, the provider takes its requests and the prompt only grows.
func TestEveryOption(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	everyMode(t, func(t *testing.T, _ *Provider, mode *Agent) {
		for _, style := range MarkerStyles {
			p, a := setUp(mode.API)
			a.Stream, a.Markers = mode.Stream, style
			for _, flag := range []*bool{&a.Long, &a.Defers, &a.Chain, &a.Namespaces, &a.Instructions, &a.Array, &a.Snake, &a.NoUsage} {
				*flag = random.IntN(2) == 0
			}
			for _, flag := range reflect.ValueOf(&a.Echo).Elem().Fields() {
				flag.SetBool(random.IntN(3) == 0)
			}
			if a.API == Gemini && random.IntN(2) == 0 {
				a.Model = "gemini-2.5-pro"
			}
			a.Tell(varied().Prompt())
			step(t, a)
			if _, err := a.Interrupt(t.Context(), random.IntN(25), random.IntN(2) == 0); err != nil {
				t.Fatal(err)
			}
			text, err := a.Say(t.Context(), "Go on.")
			if err != nil || text != "Finished." || len(a.Calls) != len(variedCalls) {
				t.Fatalf("%q, %v after %d calls with style %d and %+v", text, err, len(a.Calls), style, a.Echo)
			}
			wantAppendOnly(t, p)
		}
	})
}

func TestAgentDefersByItself(t *testing.T) {
	for _, c := range []struct {
		api   API
		style MarkerStyle
	}{{Messages, Marked}, {Messages, ClaudeCodeMarkers}, {Bedrock, Marked}, {Responses, Marked}} {
		p, a := setUp(c.api)
		a.Defers, a.Markers, a.Tools = true, c.style, catalog[:50]
		run(t, a, varied()...)
		a.Tools = catalog
		run(t, a, use(BySearch, 55))
		wantCalls(t, a, append(variedCalls, 55)...)
		wantAppendOnly(t, p)
		full, b := setUp(c.api)
		run(t, b)
		if got, all := p.Requests()[0].Usage.Prompt(), full.Bill().Prompt(); got > all/2 {
			t.Errorf("%s: the first prompt has %d tokens, against %d with every tool", c.api, got, all)
		}
	}
}

func TestRetryAndFork(t *testing.T) {
	everyMode(t, func(t *testing.T, p *Provider, a *Agent) {
		a.Chain = a.Stream
		a.Tell(Script{use(Direct, 0), use(Direct, 1), use(Direct, 2)}.Prompt())
		step(t, a)
		first := step(t, a)
		again, err := a.Retry(t.Context())
		if err != nil || again.Request != first.Request {
			t.Fatalf("the retry differs: %v", err)
		}
		b := a.Fork()
		run(t, b, use(Direct, 4))
		step(t, a)
		run(t, b, use(Direct, 5))
		wantCalls(t, a, 0, 1, 2)
		wantCalls(t, b, 0, 1, 4, 5)
		equal(t, "dropped", p.Bill().Dropped, 0)
	})
}

func TestCutCall(t *testing.T) {
	everyMode(t, func(t *testing.T, p *Provider, a *Agent) {
		a.Chain = a.Stream
		cut := use(Direct, 1)
		cut.Cut = true
		run(t, a, cut, use(Direct, 2))
		equal(t, "truncated", a.Replies[0].Truncated, true)
		if _, err := a.Say(t.Context(), "Go on."); err != nil {
			t.Fatal(err)
		}
		wantCalls(t, a, 2)
		wantAppendOnly(t, p)
	})
}

func TestUndeclaredCallIsAnError(t *testing.T) {
	_, a := setUp(Messages)
	_, err := a.Run(t.Context(), Script{{Calls: []Call{{Tool: "no_such_tool", Reach: Invented}}}})
	if !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), "no_such_tool") {
		t.Errorf("got %v", err)
	}
}

// The agent is only worth testing with if it notices a stream that lost or repeated an event.
func TestAgentNoticesBrokenStreams(t *testing.T) {
	ends := func(data string) bool {
		return hasAny(data, `"type":"message_start"`, `"type":"message_stop"`, "content_block_start", "content_block_stop", `"type":"response.`, "[DONE]", `"finish_reason":"`, `"finishReason"`) ||
			strings.HasPrefix(data, `{"role"`) || strings.HasPrefix(data, `{"stopReason"`) || strings.HasPrefix(data, `{"usage"`)
	}
	for _, api := range []API{Messages, Chat, Responses, Gemini, Converse} {
		_, a := setUp(api)
		a.Stream, a.Tools = true, catalog[:2]
		a.Tell(Script{{Text: "Two calls follow.", Calls: use(Direct, 0, 1).Calls}}.Prompt())
		var events []event
		next := frameReader(a.framing(), strings.NewReader(step(t, a.Fork()).Body))
		for e, err := next(); err == nil; e, err = next() {
			events = append(events, e)
		}
		play := func(events []event) error {
			b := a.Fork()
			b.Client = Client(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				out := frameWriter{w: w, framing: a.framing()}
				for _, e := range events {
					out.write(e, false)
				}
			}))
			_, err := b.Step(context.Background())
			return err
		}
		if err := play(events); err != nil {
			t.Fatal(err)
		}
		for i, e := range events {
			if !ends(string(e.data)) {
				continue
			}
			if !errors.Is(play(slices.Delete(slices.Clone(events), i, i+1)), ErrMalformed) {
				t.Errorf("%s: the loss of %.80s went unnoticed", api, e.data)
			}
			if !errors.Is(play(slices.Insert(slices.Clone(events), i, e)), ErrMalformed) {
				t.Errorf("%s: the repeat of %.80s went unnoticed", api, e.data)
			}
		}
	}
}

func BenchmarkLongConversation(b *testing.B) {
	var s Script
	for i := range 150 {
		s = append(s, Step{Tokens: 150, Calls: use(Direct, i%3).Calls})
	}
	for _, api := range []API{Messages, Chat, Responses, Gemini, Converse} {
		b.Run(string(api), func(b *testing.B) {
			for b.Loop() {
				a := &Agent{API: api, Client: Client(&Provider{LogLimit: -1}), Tools: Catalog(126, 1), Stream: true, Markers: Marked, ResultTokens: [2]int{500, 3500}}
				if _, err := a.Run(b.Context(), s); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
