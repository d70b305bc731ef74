package cost_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

var full = flag.Bool("full", false, "print every table, and run the whole sweep")

func mean(t *testing.T, s, baseline setup) float64 {
	product := 1.0
	for _, w := range agentWorkloads {
		product *= cost(t, w, s) / cost(t, w, baseline)
	}
	return math.Pow(product, 1/float64(len(agentWorkloads)))
}

func atMost(t *testing.T, limit, got float64, what string) {
	t.Helper()
	if got > limit {
		t.Errorf("%s is %.3f, above %.2f", what, got, limit)
	}
}

// skipUnlessThorough skips t unless -full is passed or the slow suites run whole.
func skipUnlessThorough(t *testing.T) {
	t.Helper()
	if !*full {
		testsize.SkipUnlessFull(t, "the cost benchmark takes minutes")
	}
}

func TestDefaults(t *testing.T) {
	skipUnlessThorough(t)
	for name, client := range map[string]setup{"unmarked": unmarked, "marked": marked} {
		proxy := client.with()
		atMost(t, 0.38, mean(t, proxy, marked), name+": the mean")
		atMost(t, 0.76, mean(t, proxy, native), name+": the mean against native")
		for _, w := range agentWorkloads {
			atMost(t, 0.70, cost(t, w, proxy)/cost(t, w, marked), name+": "+w.name)
			atMost(t, 1.10, cost(t, w, proxy)/cost(t, w, native), name+": "+w.name+" against native")
		}
		atMost(t, 0.50, cost(t, paused, proxy)/cost(t, paused, marked), name+": paused")
		atMost(t, 1, cost(t, oneshot, proxy)/cost(t, oneshot, client), name+": oneshot")
	}
}

var (
	keptWarm = marked.with(func(s *setup) { s.keepWarm, s.tail = true, "5m" })
	// bound has a model that signs its reasoning over the prefix, so the provider must prune for it.
	bound = setup{api: sim.Messages, model: "claude-opus-5-5", markers: sim.Marked}
)

func pruned(s *setup) { s.prune = true }

func TestKeepWarm(t *testing.T) {
	atMost(t, 0.50, cost(t, paused, keptWarm)/cost(t, paused, marked), "paused")
	atMost(t, 1.02, cost(t, short, keptWarm)/cost(t, short, marked.with()), "short, where nobody comes back,")
}

func TestPrune(t *testing.T) {
	skipUnlessThorough(t)
	for _, client := range []setup{marked, bound} {
		atMost(t, 0.65, cost(t, long, client.with(pruned))/cost(t, long, client.with()), "long")
	}
}

func TestClientLikeClaudeCode(t *testing.T) {
	skipUnlessThorough(t)
	for w, limit := range map[workload]float64{short: 0.99, paused: 0.99, fanout: 0.99, steady: 1.06} {
		atMost(t, limit, cost(t, w, claudeCode.with())/cost(t, w, claudeCode), w.name)
	}
}

// The ledger's estimate must be near the true saving, and an observer's must not promise more than that.
func TestEstimates(t *testing.T) {
	skipUnlessThorough(t)
	for _, w := range agentWorkloads {
		direct, through := cost(t, w, marked), run(t, w, marked.with())
		saved, observed := direct-through.cost, run(t, w, marked.with(func(s *setup) { s.observe = true }))
		t.Logf("%s: saved %.0f, estimated %.0f, and %.0f by observing", w.name, saved, through.estimated, observed.estimated)
		atMost(t, 0.1, math.Abs(through.estimated-saved)/direct, w.name+": the estimate's error")
		atMost(t, 0.05, (observed.estimated-saved)/direct, w.name+": the observer's excess")
		atMost(t, 0.35, (saved-observed.estimated)/direct, w.name+": the observer's shortfall")
		atMost(t, 0.001, math.Abs(observed.cost/direct-1), w.name+": the cost of observing")
	}
}

// randomWork draws a workload and a client that none of the named workloads is like.
func randomWork(r *rand.Rand) (workload, setup) {
	pick := func(from ...int) int { return from[r.IntN(len(from))] }
	w := workload{
		conversations: pick(1, 1, 2, 6), turns: pick(1, 1, 2, 5), steps: pick(2, 3, 6, 12), parallel: pick(1, 1, 1, 4), withheld: pick(0, 1, 4, 12),
		pause: time.Duration(pick(1, 4, 8, 30, 90)) * time.Minute, apart: time.Duration(pick(0, 1, 20, 120)) * time.Minute,
		results: [2]int{50, pick(200, 1000, 4000)}, tools: pick(12, 35, 60, 126, 400), system: pick(300, 3000, 12000), clock: r.IntN(8) == 0,
	}
	s := []setup{unmarked, marked, marked, claudeCode}[r.IntN(4)]
	s.read = []float64{0.025, 0.05, 0.1}[r.IntN(3)]
	w.name = fmt.Sprintf("%d x %d turns x %d steps, pauses of %s, %s apart, %d tools (%d used), system %d, clock %v, read %g",
		w.conversations, w.turns, w.steps, w.pause, w.apart, w.tools, min(w.withheld, w.turns*(w.steps-1)), w.system, w.clock, s.read)
	return w, s
}

// TestSweep looks for work that costs more through the proxy, with the one-hour lifetime and without.
func TestSweep(t *testing.T) {
	skipUnlessThorough(t)
	cases := 12
	if *full {
		cases = 200
	}
	for noLong, limit := range map[bool]float64{false: 1.6, true: 1.4} {
		random, names := rand.New(rand.NewPCG(1, 1)), map[float64]string{}
		var ratios []float64
		var direct, through, lost float64
		for range cases {
			w, s := randomWork(random)
			before, after := cost(t, w, s), cost(t, w, s.with(func(s *setup) { s.noLong = noLong }))
			ratios, direct, through, lost = append(ratios, after/before), direct+before, through+after, lost+max(after-before, 0)
			names[after/before] = fmt.Sprintf("+%.0f: %s; markers %d, defers %v", after-before, w.name, s.markers, s.defers)
		}
		slices.Sort(ratios)
		atMost(t, limit, ratios[cases-1], "the worst case")
		atMost(t, 0.8, ratios[cases/2], "the median")
		if even, _ := slices.BinarySearch(ratios, 1.005); *full {
			fmt.Printf("\nSweep, no long lifetime %v: %d cases, median %.2f, together %.2f; %d cost more, by %.1f%% of the direct total. The worst:\n",
				noLong, cases, ratios[cases/2], through/direct, cases-even, 100*lost/direct)
			for _, ratio := range ratios[cases-6:] {
				fmt.Printf("  %.2f  %s\n", ratio, names[ratio])
			}
		}
	}
}

// A column is a setup, shown with its ratio to a baseline if it has one.
type column struct {
	title           string
	setup, baseline setup
}

func printTable(t *testing.T, workloads []workload, columns ...column) {
	fmt.Print("\n| Workload |")
	for _, c := range columns {
		fmt.Printf(" %s |", c.title)
	}
	fmt.Print("\n|---|", strings.Repeat("--:|", len(columns)))
	for i, w := range workloads {
		fmt.Printf("\n| `%s` |", w.name)
		for _, c := range columns {
			if fmt.Printf(" %.0f", cost(t, w, c.setup)/1000); c.baseline != (setup{}) {
				fmt.Printf(" (%.2f)", cost(t, w, c.setup)/cost(t, w, c.baseline))
			}
			fmt.Print(" |")
		}
		if i == len(agentWorkloads)-1 {
			fmt.Print("\n| **Mean** |")
			for _, c := range columns {
				if c.baseline != (setup{}) {
					fmt.Printf(" **%.2f**", mean(t, c.setup, c.baseline))
				}
				fmt.Print(" |")
			}
		}
	}
	fmt.Println()
}

func TestTables(t *testing.T) {
	if !*full {
		t.Skip("pass -full to print the tables")
	}
	all := append(slices.Clone(agentWorkloads), oneshot)
	printTable(t, all,
		column{"`unmarked`", unmarked, marked}, column{title: "`marked`", setup: marked}, column{"`native`", native, marked},
		column{"ccproxy, `unmarked` client", unmarked.with(), marked}, column{"ccproxy, `marked` client", marked.with(), marked},
		column{"The same, against `native`", marked.with(), native},
		column{"`append`", marked.with(func(s *setup) { s.loading = "append" }), marked})
	printTable(t, agentWorkloads,
		column{title: "Like Claude Code", setup: claudeCode}, column{"with ccproxy", claudeCode.with(), claudeCode},
		column{title: "Chat", setup: chat}, column{"with ccproxy", chat.with(), chat},
		column{title: "Responses", setup: responses}, column{"with ccproxy", responses.with(), responses})
	printTable(t, []workload{paused, short},
		column{"5-minute tails", marked.with(func(s *setup) { s.tail = "5m" }), marked}, column{"and `--keep-warm`", keptWarm, marked})
	printTable(t, []workload{long},
		column{title: "ccproxy", setup: marked.with()}, column{"with `--prune`", marked.with(pruned), marked.with()},
		column{title: "Under bound reasoning", setup: bound.with()}, column{"with `--prune`", bound.with(pruned), bound.with()})
}
