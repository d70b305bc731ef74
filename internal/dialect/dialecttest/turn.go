package dialecttest

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// Bridged is the call that the client sees for a call to call_tool. A call to search_tools is hidden.
var Bridged = wire.Call{ID: "fresh_id", Name: "get_issue", Args: []byte(`{"number":7}`)}

// A Turn is what came of playing a turn's rounds.
type Turn struct {
	// Client is the one response that the client gets.
	Client []byte
	// Parts and Outcomes are what was read, by round.
	Parts    [][]wire.Part
	Outcomes []wire.Outcome
	// Failed says that the provider reported an error.
	Failed bool

	end wire.Ending
}

func hidden(p wire.Part) bool  { return p.Kind == wire.CallPart && p.Name == "search_tools" }
func bridged(p wire.Part) bool { return p.Kind == wire.CallPart && p.Name == "call_tool" }

func (turn *Turn) add(parts []wire.Part, outcome wire.Outcome) {
	turn.Parts, turn.Outcomes = append(turn.Parts, parts), append(turn.Outcomes, outcome)
	turn.end.Rounds = append(turn.end.Rounds, outcome.Usage)
	turn.end.Calls = slices.ContainsFunc(parts, func(p wire.Part) bool { return p.Kind == wire.CallPart && !hidden(p) })
}

// Reply plays rounds that are not streamed.
func (e Endpoint) Reply(t testing.TB, req *wire.Request, rounds ...string) (turn Turn) {
	t.Helper()
	var seen [][]wire.Part
	var bodies []jsonspan.Span
	for _, round := range rounds {
		body, err := jsonspan.Parse([]byte(round))
		Must(t, err)
		parts, outcome, ok := e.ReadReply(req, body)
		if !ok {
			t.Fatalf("not read as a reply: %s", round)
		}
		turn.add(parts, outcome)
		parts = slices.DeleteFunc(slices.Clone(parts), hidden)
		for i, p := range parts {
			if bridged(p) {
				parts[i] = e.RewriteCall(p, Bridged)
			}
		}
		seen, bodies = append(seen, parts), append(bodies, body)
	}
	last := len(bodies) - 1
	turn.end.Earlier = bodies[:last]
	turn.Client = e.RenderReply(req, bodies[last], seen, turn.end)
	return turn
}

// Splice plays streamed rounds, with a keep-alive between them, and checks the order of their events. A
// round with no end gets the dialect's error. The result must not depend on how the bytes arrive.
func (e Endpoint) Splice(t testing.TB, req *wire.Request, rounds ...[]byte) Turn {
	t.Helper()
	turn := e.splice(t, req, 1, rounds)
	Equal(t, string(e.splice(t, req, 1<<20, rounds).Client), string(turn.Client))
	return turn
}

func (e Endpoint) splice(t testing.TB, req *wire.Request, step int, rounds [][]byte) (turn Turn) {
	s := e.Stream(req)
	for i, round := range rounds {
		if i > 0 {
			turn.Client = s.KeepAlive(turn.Client)
		}
		s.Begin()
		p := player{t: t, stream: s, turn: &turn, open: map[int]wire.Part{}}
		var data []byte
		for piece := range slices.Chunk(round, step) {
			data = append(data, piece...)
			for n := s.FrameLength(data); n > 0 && !turn.Failed; n = s.FrameLength(data) {
				frame := bytes.Clone(data[:n])
				for _, event := range s.Read(nil, frame) {
					p.play(event)
				}
				clear(frame) // whatever kept the frame's bytes now shows it
				data = data[n:]
			}
			if turn.Failed {
				return turn
			}
		}
		for _, event := range s.End(nil) {
			p.play(event)
		}
		turn.add(p.parts, s.Outcome())
		if s.Outcome().Stop == wire.Unfinished {
			turn.Client, turn.Failed = s.Fail(turn.Client, 502, e.Error(map[string][]string{}, 502, "cut off")), true
			return turn
		}
	}
	turn.Client = s.Finish(turn.Client, turn.end)
	return turn
}

// A player takes the events of one round.
type player struct {
	t      testing.TB
	stream wire.Stream
	turn   *Turn
	open   map[int]wire.Part
	parts  []wire.Part
}

func (p *player) play(e wire.Event) {
	opened, isOpen := p.open[e.Index]
	switch e.Kind {
	case wire.Failure:
		p.turn.Client, p.turn.Failed = append(p.turn.Client, e.Frame...), true
		return
	case wire.Stop, wire.Drop, wire.Pending:
		if e.Kind == wire.Stop && p.stream.Outcome().Stop == wire.Normal && len(p.open) > 0 {
			p.t.Errorf("%d parts are open at a normal stop", len(p.open))
		}
		return
	case wire.Pass:
		opened = wire.Part{}
	case wire.Open:
		opened, p.open[e.Index] = e.Part, e.Part
	case wire.Delta, wire.Close:
		if !isOpen {
			p.t.Fatalf("part %d goes on, but is not open", e.Index)
		}
	}
	if e.Kind == wire.Close {
		delete(p.open, e.Index)
		if p.parts = append(p.parts, e.Part); !json.Valid(e.Part.Raw) || !bytes.Equal(e.Part.Clone().Body, e.Part.Body) {
			p.t.Fatalf("a part is not whole: %q with body %q", e.Part.Raw, e.Part.Body)
		}
	}
	write := func(e wire.Event, as *wire.Call) { p.turn.Client = p.stream.Write(p.turn.Client, &e, as) }
	switch {
	case hidden(opened):
	case !bridged(opened):
		write(e, nil)
	case e.Kind == wire.Open:
		write(e, &wire.Call{ID: Bridged.ID, Name: Bridged.Name})
	case e.Kind == wire.Close:
		for piece := range slices.Chunk(Bridged.Args, 5) {
			write(wire.Event{Kind: wire.Delta, Index: e.Index, Args: piece}, &Bridged)
		}
		write(e, &Bridged)
	}
}

// Fuzz plays any bytes as both rounds of a turn, after frame has put them in the stream's framing.
func (e Endpoint) Fuzz(f *testing.F, body string, frame func(string) []byte, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, true)
		f.Add(string(frame(seed)), false)
	}
	req := e.Request(f, body)
	f.Fuzz(func(t *testing.T, text string, framed bool) {
		round := []byte(text)
		if framed {
			round = frame(text)
		}
		whole, bytewise := e.splice(t, req, 1<<20, [][]byte{round, round}), e.splice(t, req, 1, [][]byte{round, round})
		Equal(t, bytewise.Outcomes, whole.Outcomes)
		Equal(t, Parts(slices.Concat(bytewise.Parts...)), Parts(slices.Concat(whole.Parts...)))
	})
}

// Benchmark measures the reading and writing of one frame of text, which follows the opening frames.
func (e Endpoint) Benchmark(b *testing.B, body string, opening, text []byte) {
	s := e.Stream(e.Request(b, body))
	var events []wire.Event
	var out []byte
	play := func(data []byte) {
		for n := s.FrameLength(data); n > 0; n = s.FrameLength(data) {
			events, out, data = s.Read(events[:0], data[:n]), out[:0], data[n:]
			for i := range events {
				out = s.Write(out, &events[i], nil)
			}
		}
	}
	s.Begin()
	play(opening)
	b.ReportAllocs()
	for b.Loop() {
		play(text)
	}
}
