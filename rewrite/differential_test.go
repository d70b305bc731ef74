package rewrite_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/rewrite"
)

var (
	transcriptDirectory = flag.String("transcripts", "", "the directory that TestWriteTranscripts writes to")
	conversationCount   = flag.Int("conversations", 10, "how many transcripts to write for each API, streamed and not")
)

// TestWriteTranscripts is one half of a differential test. compare-revision.sh runs it for two revisions.
func TestWriteTranscripts(t *testing.T) {
	if *transcriptDirectory == "" {
		t.Skip("-transcripts is not set")
	}
	for _, api := range sim.APIs {
		for _, stream := range []bool{true, false} {
			for index := range *conversationCount {
				name := fmt.Sprintf("%s-stream=%t-%03d.txt", api, stream, index)
				text := recordTranscript(t, api, stream, name)
				if err := os.WriteFile(filepath.Join(*transcriptDirectory, name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}

func TestEqualConversationsGiveEqualTranscripts(t *testing.T) {
	for i, api := range testsize.SampleUnlessFull(t, sim.APIs, 2) {
		stream := i%2 == 0
		first := recordTranscript(t, api, stream, string(api))
		second := recordTranscript(t, api, stream, string(api))
		if first != second {
			t.Errorf("%s: the second transcript %s", api, describeDifference(first, second))
		}
	}
}

// recordTranscript plays the random conversation that name and -seed select, on a virtual clock.
func recordTranscript(t *testing.T, api sim.API, stream bool, name string) (text string) {
	random := newNamedRandom(name)
	var entropy []byte
	for range 1 << 14 {
		entropy = binary.LittleEndian.AppendUint64(entropy, random.Uint64())
	}
	synctest.Test(t, func(t *testing.T) {
		rapid.MakeFuzz(func(draws *rapid.T) {
			p := newRecordingPlayer(t, draws, random, api, stream)
			p.playMoves()
			text = p.transcript.String()
		})(t, entropy)
	})
	if text == "" {
		t.Fatalf("the conversation %s did not finish", name)
	}
	return text
}

// A recordingPlayer plays a player's conversations, and adds the moves after which the prompt is not
// append-only: pruning, faults and recoveries. It checks nothing, and records everything.
type recordingPlayer struct {
	*player
	test *testing.T
	// random makes the uniform choices. rapid's own favour the first option.
	random     *rand.Rand
	transcript *transcript
	// requestCount and entryCount are how many upstream requests and ledger entries the transcript has.
	requestCount, entryCount int
}

func chooseOne[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func newRecordingPlayer(t *testing.T, draws *rapid.T, random *rand.Rand, api sim.API, stream bool) *recordingPlayer {
	p := &recordingPlayer{player: newPlayer(draws, api), test: t, random: random, transcript: newTranscript()}
	p.agent.Stream = stream
	p.agent.Client = &http.Client{Transport: settlingTransport{sim.Transport{Handler: p.rig}}}
	p.agent.Tools = pool[:chooseOne(random, 50, 50, 50, 50, 12)]
	p.provider.Gap = time.Millisecond // The proxy is then idle whenever the agent disconnects.
	p.upstream = http.HandlerFunc(p.serveUpstream)
	p.config.Loading = chooseOne(random, rewrite.LoadAuto, rewrite.LoadAuto, rewrite.LoadBridge, rewrite.LoadAppend)
	p.config.KeepWarm = random.IntN(4) == 0
	if random.IntN(4) == 0 {
		p.config.Provider = "generic"
		p.provider.IDs = chooseOne(random, sim.IDModes...)
	}
	if random.IntN(3) == 0 {
		p.config.Prune = true
		p.agent.ResultTokens = [2]int{3000, 9000}
	}
	cryptotest.SetGlobalRandom(t, 0)
	p.restart()
	return p
}

// serveUpstream reseeds crypto/rand, so that the provider's ids do not depend on how much the proxy has drawn.
func (p *recordingPlayer) serveUpstream(w http.ResponseWriter, r *http.Request) {
	cryptotest.SetGlobalRandom(p.test, uint64(p.provider.Bill().Requests)+1)
	p.provider.ServeHTTP(w, r)
}

// A settlingTransport closes a response's body only when every other goroutine is blocked.
type settlingTransport struct{ http.RoundTripper }

type settlingBody struct{ io.ReadCloser }

func (t settlingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Body = settlingBody{response.Body}
	}
	return response, err
}

func (b settlingBody) Close() error {
	synctest.Wait()
	return b.ReadCloser.Close()
}

func (p *recordingPlayer) playMoves() {
	type move struct {
		name string
		play func()
	}
	frequent := []move{
		{"retry", p.sendRetry}, {"interrupt", p.sendInterrupted}, {"fork", p.fork}, {"change catalog", p.changeCatalog},
		{"restart", p.restart}, {"change serializer", p.changeSerializer}, {"pause", p.pause}, {"fail a request", p.failRequest},
	}
	rare := []move{
		{"switch model", p.switchModel}, {"edit system", p.editSystem}, {"lose journal", p.loseJournal},
		{"refuse a feature", p.refuseFeature}, {"toggle observe", p.toggleObserve}, {"search forever", p.searchForever},
		{"cut a call", p.cutCall},
	}
	moves := slices.Concat(slices.Repeat([]move{{"step", p.sendStep}}, 26), frequent, frequent, rare)
	for range 30 {
		next := chooseOne(p.random, moves...)
		p.transcript.writeLine("== %s", next.name)
		next.play()
		p.recordProxyOutput()
	}
}

// recordProxyOutput adds the upstream requests and ledger entries that the transcript does not have yet.
func (p *recordingPlayer) recordProxyOutput() {
	synctest.Wait()
	for _, request := range p.provider.Requests()[p.requestCount:] {
		p.transcript.writeUpstreamRequest(request)
		p.requestCount++
	}
	for _, entry := range p.entries[p.entryCount:] {
		p.transcript.writeEntry(entry)
		p.entryCount++
	}
}

func (p *recordingPlayer) recordReply(reply *sim.Reply, err error) {
	p.recordProxyOutput()
	p.transcript.writeReply(reply, err, false)
	if err == nil {
		p.b.busy = len(reply.Calls) > 0
		p.b.sent = p.lastRequest()
	}
}

func (p *recordingPlayer) sendStep() {
	if !p.b.busy {
		p.prompt()
	}
	p.recordReply(p.b.Step(p.t.Context()))
}

func (p *recordingPlayer) sendRetry() {
	if p.b.sent != nil {
		p.recordReply(p.b.Retry(p.t.Context()))
	}
}

func (p *recordingPlayer) sendInterrupted() {
	if !p.b.Stream {
		return
	}
	if !p.b.busy {
		p.prompt()
	}
	reply, err := p.b.Interrupt(p.t.Context(), 1+p.random.IntN(40), p.random.IntN(2) == 0)
	p.recordProxyOutput()
	p.transcript.writeReply(reply, err, true)
	p.b.busy = false
}

func (p *recordingPlayer) sendScript(script ...sim.Step) {
	p.b.Tell(sim.Script(script).Prompt())
	p.recordReply(p.b.Step(p.t.Context()))
}

func (p *recordingPlayer) searchForever() {
	p.sendScript(sim.Step{Text: "Looking.", Search: "zzzz", Forever: true, Stubborn: p.random.IntN(2) == 0})
}

func (p *recordingPlayer) cutCall() {
	p.sendScript(sim.Step{Calls: []sim.Call{chooseOne(p.random, p.b.Tools...).Call(sim.Direct)}, Cut: true})
}

func (p *recordingPlayer) pause() {
	time.Sleep(chooseOne(p.random, time.Minute, 7*time.Minute, 2*time.Hour))
}

func (p *recordingPlayer) editSystem() { p.b.System += " Edited." }

func (p *recordingPlayer) loseJournal() {
	p.shared.Store = journal.NewMemory()
	p.restart()
}

func (p *recordingPlayer) toggleObserve() {
	p.config.Observe = !p.config.Observe
	p.restart()
}

// failRequest makes one of the next three upstream requests fail.
func (p *recordingPlayer) failRequest() {
	number := p.provider.Bill().Requests + p.random.IntN(3)
	fault := chooseOne(p.random, sim.Fault{Status: 529}, sim.Fault{Status: http.StatusTooManyRequests},
		sim.Fault{Status: http.StatusBadRequest}, sim.Fault{Error: true, After: 4}, sim.Fault{Cut: true, After: 4})
	p.provider.Fault = func(r *sim.Request) *sim.Fault {
		if r.N != number {
			return nil
		}
		return &fault
	}
}

// refuseFeature makes the provider refuse, once, a request with something that the proxy may have added.
func (p *recordingPlayer) refuseFeature() {
	features := []string{"cache_control", "cachePoint", "prompt_cache_breakpoint", "defer_loading", "additional_tools", "stream_options", "call_tool"}
	p.random.Shuffle(len(features), func(i, j int) { features[i], features[j] = features[j], features[i] })
	hasRefused := false
	p.provider.Fault = func(r *sim.Request) *sim.Fault {
		index := slices.IndexFunc(features, func(name string) bool { return strings.Contains(r.Body, `"`+name+`"`) })
		if index < 0 || hasRefused {
			return nil
		}
		hasRefused = true
		return &sim.Fault{Status: http.StatusBadRequest, Message: features[index] + " is not supported"}
	}
}
