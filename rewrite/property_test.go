package rewrite_test

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/rewrite"
)

// pool is the tools that a random conversation's catalog is drawn from.
var pool = sim.Catalog(80, 2)

// A branch is one line of a random conversation.
type branch struct {
	*sim.Agent
	// sent is the upstream request that the next one must extend, and asked the first of the last step.
	sent, asked *sim.Request
	// needs is the tools that the current script calls, and busy says that its turn has not ended.
	needs []string
	busy  bool
	// said is the texts of the turns since the last call.
	said []string
	// otherModel is the model that switchModel changes to, and otherSent the value of sent for that model.
	otherModel string
	otherSent  *sim.Request
}

// alternateModels holds a second model for each API.
var alternateModels = map[sim.API]string{
	sim.Messages: "claude-sonnet-5-5", sim.Vertex: "claude-sonnet-5-5", sim.Bedrock: "us.anthropic.claude-sonnet-5-5",
	sim.Chat: "gpt-5.4", sim.Azure: "gpt-5.6", sim.OpenRouter: "anthropic/claude-sonnet-5-5", sim.DeepSeek: "deepseek-reasoner",
	sim.Local: "llama-4", sim.Responses: "gpt-6.2-mini", sim.Gemini: "gemini-4-flash", sim.Converse: "us.anthropic.claude-sonnet-5-5",
}

type player struct {
	*rig
	t *rapid.T
	b *branch
	// others is the branches that were left at a fork.
	others []*branch
	// times counts how often each text has ended a turn, on any branch.
	times map[string]int
}

// TestRandomConversations plays conversations with everything that clients and models do, and holds the
// proxy to its promises. For other conversations, pass -rapid.seed and -rapid.checks.
func TestRandomConversations(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_, _ = seed.Value.Set("1"), flag.Set("rapid.nofailfile", "true")
		_ = flag.Set("rapid.checks", "25")
	}
	for _, api := range testsize.SampleUnlessCI(t, sim.APIs, 1) {
		t.Run(string(api), func(t *testing.T) {
			rapid.Check(t, func(t *rapid.T) {
				p := newPlayer(t, api)
				for range rapid.IntRange(8, 24).Draw(t, "moves") {
					rapid.SampledFrom([]func(){p.step, p.step, p.step, p.step, p.retry, p.interrupt, p.fork, p.changeCatalog, p.restart, p.changeSerializer, p.switchModel}).Draw(t, "move")()
				}
				for p.b.busy {
					p.step()
				}
			})
		})
	}
}

func newPlayer(t *rapid.T, api sim.API) *player {
	r := newRig(t, api, rapid.Bool().Draw(t, "stream"), func(r *rig) {
		a := r.agent
		r.config.Loading = rapid.SampledFrom([]string{rewrite.LoadAuto, rewrite.LoadBridge}).Draw(t, "loading")
		a.Tools, a.Echo = pool[:50], rapid.Make[sim.Echo]().Draw(t, "echo")
		a.Markers, a.Long = rapid.SampledFrom(sim.MarkerStyles).Draw(t, "markers"), rapid.Bool().Draw(t, "long")
		switch api {
		case sim.Messages:
			a.Betas = rapid.SampledFrom([][]string{nil, {"mid-conversation-tool-changes-2026-07-01"}}).Draw(t, "betas")
		case sim.Responses:
			a.Chain, a.Namespaces, a.Instructions = rapid.Bool().Draw(t, "chain"), rapid.Bool().Draw(t, "namespaces"), rapid.Bool().Draw(t, "instructions")
		case sim.Gemini:
			a.Array, a.Snake = rapid.Bool().Draw(t, "array"), rapid.Bool().Draw(t, "snake")
			a.Model = rapid.SampledFrom([]string{"", "gemini-2.5-pro"}).Draw(t, "model")
		default:
			a.NoUsage = rapid.Bool().Draw(t, "no usage")
		}
	})
	return &player{rig: r, t: t, b: &branch{Agent: r.agent, otherModel: alternateModels[api]}, times: map[string]int{}}
}

// prompt gives the model a new script.
func (p *player) prompt() {
	t, b := p.t, p.b
	var script sim.Script
	b.needs, b.busy = nil, true
	for range rapid.IntRange(0, 3).Draw(t, "steps") {
		texts := rapid.SampledFrom([]string{"", "", "Let me see.", "  Über \"this\"\n", "Let me see. Again."})
		step := sim.Step{Text: texts.Draw(t, "text"), After: texts.Draw(t, "after"), NoThink: rapid.Bool().Draw(t, "no think"), Redacted: rapid.Bool().Draw(t, "redacted"), Rethink: rapid.Bool().Draw(t, "rethink")}
		step.Search = rapid.SampledFrom([]string{"", "", "", "zzzz", "read a file", pool[30].Name}).Draw(t, "search")
		for range rapid.IntRange(1, 3).Draw(t, "calls") {
			tool := rapid.SampledFrom(b.Tools).Draw(t, "tool")
			call := tool.Call(rapid.SampledFrom([]sim.Reach{sim.BySearch, sim.Direct, sim.DirectWrong, sim.DirectRepairable}).Draw(t, "reach"))
			step.Calls, b.needs = append(step.Calls, call), append(b.needs, tool.Name)
		}
		script = append(script, step)
	}
	if rapid.Bool().Draw(t, "search before the answer") {
		script = append(script, sim.Step{Text: "One more look.", Search: pool[25].Name, NoThink: rapid.Bool().Draw(t, "no think")})
	}
	b.Tell(append(script, sim.Step{Text: fmt.Sprintf("That is all after %d.", len(p.provider.Requests())), NoThink: rapid.Bool().Draw(t, "no think")}).Prompt())
}

// send makes one request of the client's, and returns those that it led to upstream.
func (p *player) send(request func() (*sim.Reply, error)) (*sim.Reply, []*sim.Request) {
	before := len(p.provider.Requests())
	// Two attempts that say the same and have no id cannot be told apart, so neither is restored.
	if slices.ContainsFunc(p.b.said, func(text string) bool { return p.times[text] > 1 }) {
		p.b.sent = nil
	}
	reply, err := request()
	p.must(reply, err)
	rounds := p.provider.Requests()[before:]
	p.checkAccepted(rounds)
	for i, round := range rounds {
		if earlier := append([]*sim.Request{p.b.sent}, rounds...)[i]; earlier != nil && round.Status == http.StatusOK {
			p.must(nil, round.Extends(earlier))
		}
	}
	if strings.Contains(reply.Body, "search_tools") || strings.Contains(reply.Body, "call_tool") {
		p.t.Fatalf("the client saw a tool of the proxy's:\n%s", reply.Body)
	}
	for _, call := range reply.Calls {
		if !slices.ContainsFunc(p.b.Tools, func(t sim.Tool) bool { return t.Name == call.Tool && t.Accepts(call.Args) }) {
			p.t.Fatalf("the client got a call that it cannot run: %+v", call)
		}
	}
	return reply, rounds
}

// checkAccepted fails if the provider refused one of rounds, or dropped reasoning other than another model's.
func (p *player) checkAccepted(rounds []*sim.Request) {
	for _, round := range rounds {
		dropped := slices.DeleteFunc(slices.Clone(round.Dropped), func(d sim.Drop) bool { return strings.HasPrefix(d.Reason, "model_") })
		if round.Refusal != "" || len(dropped) > 0 {
			p.t.Fatalf("request %d: refusal %q, dropped %v\n%s", round.N, round.Refusal, dropped, round.Body[max(0, len(round.Body)-3000):])
		}
	}
}

func (p *player) finished(reply *sim.Reply, rounds []*sim.Request) {
	if strings.Contains(reply.Text, sim.GaveUp) {
		p.t.Fatalf("a declared tool was out of reach: %s", reply.Text)
	}
	b := p.b
	b.asked, b.sent, b.busy = rounds[0], rounds[len(rounds)-1], len(reply.Calls) > 0
	if b.said = append(slices.Clip(b.said), reply.Text); b.busy {
		b.said = nil
	}
	p.times[reply.Text]++
	if b.Echo.DropReasoning { // that of the hidden rounds then goes too
		b.sent = b.asked
	}
}

func (p *player) step() {
	if !p.b.busy {
		p.prompt()
	}
	p.finished(p.send(func() (*sim.Reply, error) { return p.b.Step(p.t.Context()) }))
}

func (p *player) retry() {
	b := p.b
	if b.asked == nil {
		return
	}
	b.sent = b.asked
	reply, rounds := p.send(func() (*sim.Reply, error) { return b.Retry(p.t.Context()) })
	if b.sent != nil {
		p.must(nil, b.asked.Extends(rounds[0]))
	}
	p.finished(reply, rounds)
}

func (p *player) interrupt() {
	b := p.b
	if !b.Stream || b.Chain {
		return
	}
	if !b.busy {
		p.prompt()
	}
	events, keep := rapid.IntRange(1, 40).Draw(p.t, "events"), rapid.Bool().Draw(p.t, "keep")
	p.send(func() (*sim.Reply, error) { return b.Interrupt(p.t.Context(), events, keep) })
	b.asked, b.busy = nil, false
}

func (p *player) fork() {
	if len(p.others) > 0 && rapid.Bool().Draw(p.t, "go back") {
		p.b, p.others[0] = p.others[0], p.b
		return
	}
	left := *p.b
	left.Agent = left.Fork()
	p.others = append(p.others, &left)
}

// changeSerializer changes the whitespace and the escapes of the following requests.
func (p *player) changeSerializer() {
	p.b.Serializer = rapid.SampledFrom(sim.Serializers).Draw(p.t, "serializer")
}

// switchModel changes to the other model between two turns. After a switch back, the next request must
// extend the last one that the same model got.
func (p *player) switchModel() {
	b := p.b
	if b.busy {
		return
	}
	b.Model, b.otherModel = b.otherModel, b.Model
	b.sent, b.otherSent = b.otherSent, b.sent
	b.asked = nil
}

// changeCatalog adds, removes, reorders and rewords withheld tools.
func (p *player) changeCatalog() {
	b := p.b
	if b.sent == nil {
		return
	}
	from := rapid.IntRange(sim.Builtins, len(pool)).Draw(p.t, "from")
	to := rapid.IntRange(from, len(pool)).Draw(p.t, "to")
	b.Tools, b.asked = slices.Clone(pool[:sim.Builtins]), nil
	for i, tool := range pool[sim.Builtins:] {
		if i += sim.Builtins; i >= from && i < to || slices.Contains(b.needs, tool.Name) {
			if i%7 == from%7 {
				tool.Description += " Reworded."
			}
			b.Tools = append(b.Tools, tool)
		}
	}
	if rapid.Bool().Draw(p.t, "reverse") {
		slices.Reverse(b.Tools)
	}
}
