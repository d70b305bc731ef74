package cost_test

import (
	"fmt"
	"slices"
	"testing"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/sim"
)

const (
	// maxHiddenRounds is the most hidden rounds for each client request, on any recorded set.
	maxHiddenRounds = 0.08
	// maxRatio is the most that any recorded set may cost through the proxy, relative to going direct.
	maxRatio = 1.02
)

// maxMarkedRatios is the most that a set may cost on Messages, relative to the marked client.
var maxMarkedRatios = map[string]float64{"bfcl": 0.64, "livemcp": 0.35}

// apiClients has a client for each API besides Messages. Each sets markers where its model needs them.
var apiClients = []setup{
	chat,
	responses,
	{api: sim.Gemini, model: "gemini-4-pro"},
	{api: sim.Converse, model: "us.anthropic.claude-opus-5", markers: sim.Marked},
}

// maxChatTools is the most tools that OpenAI's Chat Completions accepts.
const maxChatTools = 128

// A comparison is a recorded set played through the proxy and directly.
type comparison struct {
	// hiddenRounds is for each client request. ratio is 0 if the provider refuses the direct run.
	hiddenRounds, ratio float64
}

func compare(t *testing.T, set *taskSet, proxied, direct setup) comparison {
	t.Helper()
	through := run(t, set, proxied)
	c := comparison{hiddenRounds: float64(through.requests)/float64(set.countRequests()) - 1}
	if direct.api != sim.Chat || len(set.tools) <= maxChatTools {
		c.ratio = through.cost / cost(t, set, direct)
	}
	t.Logf("%s on %s: %.3f hidden rounds a request, %.3f of the direct cost", set.name, proxied.api, c.hiddenRounds, c.ratio)
	return c
}

func TestRecordedTasks(t *testing.T) {
	skipUnlessThorough(t)
	for _, set := range loadTaskSets(t) {
		for _, client := range slices.Concat([]setup{marked}, apiClients) {
			t.Run(fmt.Sprint(set.name, "/", client.api), func(t *testing.T) {
				c := compare(t, set, client.with(), client)
				atMost(t, maxHiddenRounds, c.hiddenRounds, "the number of hidden rounds a request")
				atMost(t, maxRatio, c.ratio, "the cost")
				if limit, ok := maxMarkedRatios[set.name]; ok && client == marked {
					atMost(t, limit, c.ratio, "the cost")
				}
			})
		}
	}
}

// A sample is too small for the limits of a whole set, but shows what signatures save over names.
func TestSampleOfRecordedTasks(t *testing.T) {
	skipUnlessThorough(t)
	for _, set := range loadTaskSets(t) {
		sample := set.sample(16)
		signatures := compare(t, sample, marked.with(), marked)
		names := compare(t, sample, marked.with(useNamesIndex), marked)
		atMost(t, 0.4, signatures.hiddenRounds/names.hiddenRounds, sample.name+": hidden rounds, relative to an index of names,")
		atMost(t, 0.75, signatures.ratio, sample.name+": the cost")
	}
}

func useNamesIndex(s *setup) { s.indexForm = deferral.IndexNames }

func TestSmallCatalogsCostNoMoreThanDirect(t *testing.T) {
	skipUnlessThorough(t)
	const seedCount = 3
	for _, set := range loadTaskSets(t) {
		for _, toolCount := range []int{31, 35, 40, 45, 50, 60, 80} {
			for seed := range uint64(seedCount) {
				cut := set.cut(toolCount, 20, seed)
				atMost(t, maxRatio, compare(t, cut, marked.with(), marked).ratio, cut.name+": the cost")
			}
		}
	}
}

func TestRecordedTables(t *testing.T) {
	if !*full {
		t.Skip("pass -full to print the tables")
	}
	fmt.Print("\n| Set | Setup | Hidden rounds a request | Cost |\n|---|---|--:|--:|\n")
	for _, set := range loadTaskSets(t) {
		for _, c := range []column{
			{"ccproxy, `marked` client", marked.with(), marked},
			{"ccproxy, `unmarked` client", unmarked.with(), marked},
			{"ccproxy with `--index names`", marked.with(useNamesIndex), marked},
			{"`native`", native, marked},
		} {
			result := compare(t, set, c.setup, c.baseline)
			fmt.Printf("| `%s` | %s | %.3f | %.2f |\n", set.name, c.title, result.hiddenRounds, result.ratio)
		}
	}
}
