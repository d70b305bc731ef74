package rewrite_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

const (
	// userHeader tells the simulated provider whose request it has. The proxy gives it no meaning.
	userHeader = "X-Test-User"
	// canaryPlaceholder is what the provider replaces with the user's canary in a search query. So all users
	// send one script, and their hidden rounds differ although their responses do not.
	canaryPlaceholder = "CANARY"
	exampleCallID     = "call_Xq7Lm2Vv9Rt4Bn6Kp1ZsAw3H"
)

// isolationTools is a catalog that is just large enough to be deferred.
var isolationTools = sim.Catalog(40, 3)

// userDifferences holds the ways in which a user's conversation may differ from the base user's. Each
// function applies one to a user who has not sent a request yet.
var userDifferences = []struct {
	name  string
	apply func(*isolationUser)
}{
	{"key", func(u *isolationUser) { u.agent.Key = "another-key" }},
	{"system", func(u *isolationUser) { u.agent.System += " The user is " + u.canary + "." }},
	{"image", func(u *isolationUser) { u.image = []byte(u.canary) }},
	{"text", func(u *isolationUser) { u.greeting = "I am " + u.canary + ". " }},
	{"deferredtool", func(u *isolationUser) {
		private := isolationTools[sim.Builtins]
		private.Name = "mcp__private__get_" + u.canary
		u.agent.Tools = append(slices.Clip(u.agent.Tools), private)
	}},
	{"residenttool", func(u *isolationUser) {
		u.agent.Tools = slices.Clone(u.agent.Tools)
		u.agent.Tools[1].Description += " It belongs to " + u.canary + "."
	}},
	{"smallcatalog", func(u *isolationUser) { u.agent.Tools = u.agent.Tools[:sim.Builtins] }},
}

type isolationUser struct {
	agent  *sim.Agent
	canary string
	// image and greeting are part of the first message.
	image    []byte
	greeting string
	// scripts holds the turns that have not begun, and inTurn says that the last response had calls.
	scripts []sim.Script
	inTurn  bool
}

func (u *isolationUser) isFinished() bool { return !u.inTurn && len(u.scripts) == 0 }

// sendRequest sends the user's next request to node.
func (u *isolationUser) sendRequest(ctx context.Context, node http.Handler) error {
	if !u.inTurn {
		prompt := u.scripts[0].Prompt()
		u.scripts = u.scripts[1:]
		if len(u.agent.Replies) == 0 {
			u.agent.TellWithImage(u.image, u.greeting+prompt)
		} else {
			u.agent.Tell(prompt)
		}
	}
	u.agent.Client = sim.Client(node)
	reply, err := u.agent.Step(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", u.canary, err)
	}
	u.inTurn = len(reply.Calls) > 0
	return nil
}

// An isolationScenario is several users with one script, on two nodes that share a store and a provider.
type isolationScenario struct {
	t        *testing.T
	random   *rand.Rand
	provider *sim.Provider
	nodes    [2]*rig
	users    []*isolationUser
	// base and scripts are what each user starts with.
	base    *sim.Agent
	scripts []sim.Script
	// seconds is the provider's clock. It is equal for concurrent requests, so clock-based ids collide.
	seconds atomic.Int64
}

// TestUsersGetOnlyTheirOwnHiddenRounds plays conversations that differ in one respect each, against an
// unknown provider whose ids and signatures collide. Each subtest's name is its seed.
// The two stores take alternate pairs of API and ID mode, and swap them with the parity of -seed.
func TestUsersGetOnlyTheirOwnHiddenRounds(t *testing.T) {
	runOnEachStore(t, func(t *testing.T, store journal.Store) {
		_, isRedis := store.(*journal.Redis)
		for i, api := range testsize.SampleUnlessFull(t, sim.APIs, 2) {
			for j, mode := range sim.IDModes {
				isRedisPair := (uint64(i+j)+*seedFlag)%2 == 0
				if isRedisPair != isRedis {
					continue
				}
				t.Run(fmt.Sprintf("%s/ids=%s", api, mode), func(t *testing.T) {
					scenario := newIsolationScenario(t, api, mode, store)
					scenario.addUsers()
					scenario.playConversations()
					for _, user := range scenario.users {
						scenario.checkNoForeignCanary(user)
						scenario.checkOwnRoundsRestored(user)
					}
				})
			}
		}
	})
}

// TestUsersWhoDifferOnlyInToolResultsAreIsolated leaves out the hashed ID modes. There the users also get
// equal call ids, and nothing that a client is certain to echo tells them apart.
func TestUsersWhoDifferOnlyInToolResultsAreIsolated(t *testing.T) {
	store := journal.NewMemory()
	for _, api := range testsize.SampleUnlessFull(t, []sim.API{sim.Messages, sim.Chat, sim.Responses, sim.Gemini}, 1) {
		for _, mode := range []sim.IDMode{sim.ConstantIDs, sim.CountedIDs, sim.ClockIDs} {
			t.Run(fmt.Sprintf("%s/ids=%s", api, mode), func(t *testing.T) {
				scenario := newIsolationScenario(t, api, mode, store)
				scenario.scripts = slices.Insert(scenario.scripts, 0, sim.Script{calls(isolationTools[0].Call(sim.Direct))})
				for _, name := range []string{"first", "second", "third"} {
					user := scenario.addUser(name)
					user.agent.Execute = func(sim.Received) string { return user.canary }
				}
				scenario.playConversations()
				for _, user := range scenario.users {
					scenario.checkNoForeignCanary(user)
					scenario.checkOwnRoundsRestored(user)
				}
			})
		}
	}
}

func newIsolationScenario(t *testing.T, api sim.API, mode sim.IDMode, store journal.Store) *isolationScenario {
	s := &isolationScenario{t: t, random: newNamedRandom(t.Name())}
	s.provider = &sim.Provider{
		IDs: mode,
		Now: func() time.Time { return time.Unix(1_800_000_000+s.seconds.Load(), 0) },
		EditArgs: func(r *sim.Request, args string) string {
			return strings.ReplaceAll(args, canaryPlaceholder, r.Header.Get(userHeader))
		},
	}
	for i := range s.nodes {
		s.nodes[i] = newRig(t, api, false, func(r *rig) {
			r.upstream = s.provider
			r.shared.Store = store
			r.config.Provider = "generic"
			r.config.Upstream = t.Name() // Records of other subtests do not apply.
		})
	}
	s.base = &sim.Agent{API: api, Tools: isolationTools, System: "Be brief.", Stream: s.drawBool()}
	s.base.Chain = api == sim.Responses && s.drawBool()
	hasExample := s.drawBool()
	if hasExample {
		s.base.AddExample(isolationTools[0], exampleCallID)
	}
	t.Logf("stream %t, chain %t, example call %t", s.base.Stream, s.base.Chain, hasExample)
	s.scripts = []sim.Script{s.drawScript(), s.drawScript(), {{Text: "Goodbye."}}}
	return s
}

func (s *isolationScenario) drawBool() bool { return s.random.IntN(2) == 0 }

func (s *isolationScenario) addUser(name string) *isolationUser {
	user := &isolationUser{agent: s.base.Fork(), canary: "canary" + name, image: []byte("a shared image"), scripts: s.scripts}
	user.agent.Header = http.Header{userHeader: {user.canary}}
	s.users = append(s.users, user)
	return user
}

// addUsers adds the base user, and three who each differ from it in one respect.
func (s *isolationScenario) addUsers() {
	s.addUser("base")
	for _, i := range s.random.Perm(len(userDifferences))[:3] {
		userDifferences[i].apply(s.addUser(userDifferences[i].name))
	}
}

// drawScript returns a turn that starts with a search for the user's canary, and has a call or only text.
func (s *isolationScenario) drawScript() sim.Script {
	noThink := s.drawBool()
	script := sim.Script{{Search: isolationTools[20+s.random.IntN(10)].Name + " " + canaryPlaceholder, NoThink: noThink}}
	if s.drawBool() {
		script[0].Text = "Looking."
	}
	if s.drawBool() {
		script = append(script, sim.Step{Calls: []sim.Call{isolationTools[0].Call(sim.Direct)}, NoThink: noThink})
	}
	s.t.Logf("turn: text %q, call %t, reasoning %t", script[0].Text, len(script) > 1, !noThink)
	return append(script, sim.Step{Text: "Finished.", NoThink: noThink})
}

// playConversations sends concurrent batches of requests, each to a random node, until every user is finished.
func (s *isolationScenario) playConversations() {
	for slices.ContainsFunc(s.users, func(u *isolationUser) bool { return !u.isFinished() }) {
		var batch sync.WaitGroup
		for _, user := range s.users {
			if user.isFinished() || s.random.IntN(4) == 0 {
				continue
			}
			node := s.nodes[s.random.IntN(len(s.nodes))]
			batch.Go(func() {
				if err := user.sendRequest(s.t.Context(), node); err != nil {
					s.t.Error(err)
				}
			})
		}
		batch.Wait()
		if s.t.Failed() {
			s.t.FailNow()
		}
		s.seconds.Add(1)
		if s.random.IntN(6) == 0 {
			s.nodes[0].restart()
		}
	}
}

func (s *isolationScenario) getUpstreamRequests(user *isolationUser) []*sim.Request {
	return slices.DeleteFunc(s.provider.Requests(), func(r *sim.Request) bool { return r.Header.Get(userHeader) != user.canary })
}

func (s *isolationScenario) checkNoForeignCanary(user *isolationUser) {
	var texts []string
	for _, request := range s.getUpstreamRequests(user) {
		texts = append(texts, request.Body)
		for _, segment := range request.Prompt { // It includes the history that the provider stores.
			texts = append(texts, segment.Text)
		}
	}
	for _, reply := range user.agent.Replies {
		texts = append(texts, reply.Body)
	}
	for _, other := range s.users {
		if other != user && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, other.canary) }) {
			s.t.Errorf("leak: the conversation of %s contains %s", user.canary, other.canary)
		}
	}
}

// checkOwnRoundsRestored checks that each of the user's prompts extends the one before, and that the last
// has both of the user's searches, or none if the catalog is too small to be deferred.
func (s *isolationScenario) checkOwnRoundsRestored(user *isolationUser) {
	requests := s.getUpstreamRequests(user)
	for i := 1; i < len(requests); i++ {
		if err := requests[i].Extends(requests[i-1]); err != nil {
			s.t.Errorf("not restored: %s: %v", user.canary, err)
			return
		}
	}
	expectedCount := 2
	if len(user.agent.Tools) == sim.Builtins {
		expectedCount = 0
	}
	searchCount := 0
	for _, segment := range requests[len(requests)-1].Prompt {
		if segment.Kind == "call" && strings.Contains(segment.Text, user.canary) {
			searchCount++
		}
	}
	if searchCount != expectedCount {
		s.t.Errorf("the last prompt of %s has %d searches, expected %d", user.canary, searchCount, expectedCount)
	}
}
