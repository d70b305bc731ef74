package cost_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/ccproxy/internal/sim"
)

// The conditions under which recorded tasks are played.
const (
	taskSystemTokens    = 3000
	taskOutputTokens    = 150
	defaultResultTokens = 100
	stepInterval        = 10 * time.Second
	conversationGap     = time.Minute
)

// A taskSet is a catalog, and recorded conversations that use it.
type taskSet struct {
	name          string
	tools         []sim.Tool
	conversations []recordedConversation
}

type recordedConversation struct {
	ID    string `json:"id"`
	Turns []struct {
		User  string         `json:"user"`
		Steps []recordedStep `json:"steps"`
	} `json:"turns"`
}

type recordedStep struct {
	Calls []recordedCall `json:"calls"`
}

type recordedCall struct {
	Name         string          `json:"name"`
	Arguments    json.RawMessage `json:"arguments"`
	ResultTokens *int            `json:"result_tokens"`
}

func (s *taskSet) String() string { return s.name }

// loadTaskSets reads every set in the data directory's tasks/, and skips the test if there is no such directory.
func loadTaskSets(t *testing.T) (sets []*taskSet) {
	t.Helper()
	directory := filepath.Join("..", "..", "..", "shared", "data", "tasks")
	if data := os.Getenv("CCPROXY_DATA"); data != "" {
		directory = filepath.Join(data, "tasks")
	}
	entries, err := os.ReadDir(directory)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s does not exist; see docs/cost.md for CCPROXY_DATA", directory)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		set, err := readTaskSet(filepath.Join(directory, entry.Name()))
		if err != nil {
			t.Fatalf("task set %s: %v", entry.Name(), err)
		}
		sets = append(sets, set)
	}
	return sets
}

func readTaskSet(directory string) (*taskSet, error) {
	set := &taskSet{name: filepath.Base(directory)}
	tools, err := os.ReadFile(filepath.Join(directory, "tools.json"))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(tools, &set.tools); err != nil {
		return nil, err
	}
	lines, err := os.ReadFile(filepath.Join(directory, "conversations.jsonl"))
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(lines) {
		var c recordedConversation
		if err := json.Unmarshal(line, &c); err != nil {
			return nil, err
		}
		// A step without calls is the turn's answer, which play adds to every turn.
		for i := range c.Turns {
			c.Turns[i].Steps = slices.DeleteFunc(c.Turns[i].Steps, func(step recordedStep) bool { return len(step.Calls) == 0 })
		}
		set.conversations = append(set.conversations, c)
	}
	return set, nil
}

func (c recordedConversation) listCalls() (calls []recordedCall) {
	for _, turn := range c.Turns {
		for _, step := range turn.Steps {
			calls = append(calls, step.Calls...)
		}
	}
	return calls
}

// countRequests returns how many requests a client that does not search makes: one for each step and each answer.
func (s *taskSet) countRequests() (count int) {
	for _, c := range s.conversations {
		for _, turn := range c.Turns {
			count += len(turn.Steps) + 1
		}
	}
	return count
}

// sample returns the set with every nth conversation.
func (s *taskSet) sample(n int) *taskSet {
	sampled := &taskSet{name: fmt.Sprintf("%s, 1 in %d", s.name, n), tools: s.tools}
	for i := 0; i < len(s.conversations); i += n {
		sampled.conversations = append(sampled.conversations, s.conversations[i])
	}
	return sampled
}

// cut returns a set of toolCount tools: those of consecutive conversations from a seeded start while they
// fit, and then random others. It has up to maxConversations of the conversations that use no other tool.
func (s *taskSet) cut(toolCount, maxConversations int, seed uint64) *taskSet {
	random := rand.New(rand.NewPCG(seed, uint64(toolCount)))
	result := &taskSet{name: fmt.Sprintf("%s, %d tools, seed %d", s.name, toolCount, seed)}
	start := random.IntN(len(s.conversations))
	kept := map[string]bool{}
	for _, c := range slices.Concat(s.conversations[start:], s.conversations[:start]) {
		needed := maps.Clone(kept)
		for _, call := range c.listCalls() {
			needed[call.Name] = true
		}
		if len(needed) <= toolCount && len(result.conversations) < maxConversations {
			kept = needed
			result.conversations = append(result.conversations, c)
		}
	}
	for _, i := range random.Perm(len(s.tools)) {
		if len(kept) < toolCount {
			kept[s.tools[i].Name] = true
		}
	}
	result.tools = slices.DeleteFunc(slices.Clone(s.tools), func(tool sim.Tool) bool { return !kept[tool.Name] })
	return result
}

// play runs the conversations one after another, each with a copy of an agent.
func (s *taskSet) play(ctx context.Context, template sim.Agent) error {
	template.System = sim.Prose(taskSystemTokens, 1)
	template.Tools = slices.Clone(s.tools)
	// An agent that defers by itself withholds only the tools of MCP servers.
	prefix := ""
	if template.Defers {
		prefix = "mcp__t__"
	}
	for i := range template.Tools {
		template.Tools[i].Name = prefix + template.Tools[i].Name
	}
	for _, c := range s.conversations {
		if err := c.play(ctx, template, prefix); err != nil {
			return fmt.Errorf("conversation %s: %w", c.ID, err)
		}
		time.Sleep(conversationGap)
	}
	return nil
}

func (c recordedConversation) play(ctx context.Context, agent sim.Agent, prefix string) error {
	remaining := c.listCalls()
	agent.Pause = stepInterval
	agent.Execute = func(received sim.Received) string {
		i := slices.IndexFunc(remaining, func(call recordedCall) bool { return prefix+call.Name == received.Tool })
		if i < 0 {
			return "This call was not recorded."
		}
		tokens := defaultResultTokens
		if remaining[i].ResultTokens != nil {
			tokens = max(*remaining[i].ResultTokens, 1)
		}
		remaining = slices.Delete(remaining, i, i+1)
		return sim.Prose(tokens, uint64(len(remaining)))
	}
	for _, turn := range c.Turns {
		var script sim.Script
		for _, recorded := range turn.Steps {
			step := sim.Step{Tokens: taskOutputTokens, PadSearch: true}
			for _, call := range recorded.Calls {
				step.Calls = append(step.Calls, sim.Call{Tool: prefix + call.Name, Args: string(call.Arguments), Reach: sim.ByIndex})
			}
			script = append(script, step)
		}
		script = append(script, sim.Step{Text: "Done.", Tokens: taskOutputTokens})
		if _, err := agent.Say(ctx, turn.User+"\n"+script.Prompt()); err != nil {
			return err
		}
		agent.Replies = nil
		time.Sleep(stepInterval)
	}
	if len(remaining) > 0 {
		return fmt.Errorf("the client never got the call to %s", remaining[0].Name)
	}
	return nil
}
