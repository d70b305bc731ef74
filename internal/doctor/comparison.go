package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/sim"
)

const (
	comparisonSystem = "You carry out requests with tools. Each request needs one tool: call it without asking."
	// maxTaskRequests is the proxy's limit on the upstream requests of one turn.
	maxTaskRequests = 5
)

// A variant is one way of showing the catalog to the model.
type variant struct {
	label string
	// indexForm is empty if no tool is deferred.
	indexForm string
}

var variants = []variant{{"All tools", ""}, {"Names", deferral.IndexNames}, {"Signatures", deferral.IndexSignatures}}

// A taskResult is the outcome of one client request.
type taskResult struct {
	isRightTool, hasValidArguments bool
	// mistake describes what the model did instead, if either of those is false.
	mistake string
	// err is a failure of the request, and not of the model.
	err error

	hiddenRounds int
	// promptTokens is the sum over all rounds.
	promptTokens int64
	// firstToken is zero if the response had no output.
	firstToken, duration time.Duration
}

// A measurement is the results of one variant, in the order of the tasks.
type measurement struct {
	variant variant
	results []taskResult
	// There are no results if the first request failed with err, or was not deferred for the reason standDown.
	err       error
	standDown string
}

// measureVariant gives the model each task in a new conversation, and judges the first response. No call gets a
// result. If the first request fails, as when the catalog exceeds the context, it sends no more.
func (d *Doctor) measureVariant(ctx context.Context, v variant) measurement {
	config := d.Config
	config.ToolDeferral = v.indexForm != ""
	config.Policy.IndexForm = v.indexForm
	config.Policy.AlwaysDefer = true
	s, err := d.openSession(config, maxTaskRequests*len(d.workload.tasks))
	if err != nil {
		return measurement{variant: v, err: err}
	}
	defer s.close()

	m := measurement{variant: v}
	for i, task := range d.workload.tasks {
		result := d.measureTask(ctx, s, task)
		if result.err != nil && (i == 0 || ctx.Err() != nil) {
			return measurement{variant: v, err: result.err}
		}
		if entry := s.entries[0]; config.ToolDeferral && entry.Surface == nil {
			return measurement{variant: v, standDown: string(entry.StandDown)}
		}
		m.results = append(m.results, result)
	}
	return m
}

func (d *Doctor) measureTask(ctx context.Context, s *session, task task) taskResult {
	writer := new(firstTokenWriter)
	agent := d.newAgent(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		writer.ResponseWriter = w
		s.handler.ServeHTTP(writer, r)
	}))
	agent.System = comparisonSystem
	agent.Tools = d.workload.getAgentTools()
	agent.Tell(task.prompt)

	earlierEntryCount := len(s.entries)
	start := time.Now()
	reply, err := d.sendStep(ctx, agent)
	duration := time.Since(start)

	var result taskResult
	switch {
	case errors.Is(err, sim.ErrMalformed):
		result.mistake = d.explain(err).Error()
	case err != nil:
		return taskResult{err: d.explain(err)}
	default:
		result = d.workload.judgeCalls(ctx, task, reply.Calls)
	}
	result.duration = duration
	if !writer.firstTokenTime.IsZero() {
		result.firstToken = writer.firstTokenTime.Sub(start)
	}
	totals := sumEntries(s.entries[earlierEntryCount:])
	result.hiddenRounds = int(totals.HiddenRounds)
	result.promptTokens = totals.Tokens.Prompt()
	return result
}

func sumEntries(entries []*ledger.Entry) *ledger.Summary {
	summary := new(ledger.Summary)
	for _, entry := range entries {
		summary.Add(entry)
	}
	return summary
}

// judgeCalls judges the first call to the task's tool. Its arguments are valid if they fit the schema as they are.
func (w *workload) judgeCalls(ctx context.Context, task task, calls []sim.Received) taskResult {
	if len(calls) == 0 {
		return taskResult{mistake: "no call"}
	}
	index := slices.IndexFunc(calls, func(call sim.Received) bool { return call.Tool == task.tool })
	if index < 0 {
		return taskResult{mistake: "called " + calls[0].Name}
	}
	catalog := deferral.NewCatalog(w.tools)
	repaired, fault := catalog.Check(ctx, catalog.Resolve("", task.tool), []byte(calls[index].Args))
	if repaired != nil || fault != "" && fault != deferral.NoArguments {
		return taskResult{isRightTool: true, mistake: fmt.Sprintf("invalid arguments %.200s", calls[index].Args)}
	}
	return taskResult{isRightTool: true, hasValidArguments: true}
}
