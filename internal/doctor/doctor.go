// Package doctor checks on a live model what the proxy assumes of it, and compares how the model does on the
// same tasks with every tool in view and with each form of the index. It never runs a tool.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/rewrite"
)

const (
	// maxRequests is the most that one trial sends upstream, and maxSteps the most responses to one task.
	maxRequests = 16
	maxSteps    = 4
)

// A task is a user's request, in other words than those of the tool that it needs.
type task struct{ prompt, tool string }

var tasks = []task{
	{"Show me the details of bill INV-2041 in account 7 of our payment system.", "mcp__billing__get_invoice"},
	{"Mute our monitoring for a while: add a silence named night-deploy in organization 3.", "mcp__metrics__create_silence"},
	{"Take a backup of the warehouse's database 12 as it is now, and call it before-upgrade.", "mcp__warehouse__create_snapshot"},
}

// The notes lift the prompt above every provider's minimum for caching.
var system = "You carry out requests with tools. Each request needs one tool: call it without asking, then confirm in one sentence.\n" +
	"The notes below only make this prompt long enough to be cached.\n\n" + sim.Prose(3500, 1)

// Options are the doctor's own flags. Start from DefaultOptions.
type Options struct {
	// ToolsFile is the user's catalog. If it is set, only the comparison runs.
	ToolsFile string
	// TasksFile holds tasks for ToolsFile. If it is empty, they are generated from the tools' descriptions.
	TasksFile string
	// TaskCount is the most tasks in the comparison. Zero leaves the comparison out.
	TaskCount int
	// Timeout limits each response, with its hidden rounds.
	Timeout time.Duration
}

// DefaultOptions runs the checks, and the comparison on every built-in task.
func DefaultOptions() Options {
	return Options{TaskCount: len(builtInTasks), Timeout: 3 * time.Minute}
}

// A Doctor checks one model.
type Doctor struct {
	Target Target
	// Config is how the proxy would be run.
	Config rewrite.Config

	options  Options
	workload *workload
	spent    ledger.Summary
}

// New takes a Target that is complete. It reads the files that options names.
func New(target Target, config rewrite.Config, options Options) (*Doctor, error) {
	if options.Timeout <= 0 {
		return nil, fmt.Errorf("--timeout is %s, but must be positive, such as 10m", options.Timeout)
	}
	workload, err := loadWorkload(options, config.Policy)
	if err != nil {
		return nil, err
	}
	if config.Models == nil {
		if config.Models, err = models.New(nil); err != nil {
			return nil, err
		}
	}
	config.Provider, config.Upstream = target.Provider, target.Upstream.Host
	// These would leave nothing to check, or spend more than was agreed.
	config.Observe, config.KeepWarm, config.Prune = false, false, false
	return &Doctor{Target: target, Config: config, options: options, workload: workload}, config.Validate()
}

func (d *Doctor) hasChecks() bool { return d.options.ToolsFile == "" }

// A trial is one conversation that holds every task.
type trial struct {
	// right counts the tasks for which the model called the right tool with valid arguments, and wrong describes the others.
	right int
	wrong []string
	// replies has each response, and entries the proxy's account of it.
	replies []*sim.Reply
	entries []*ledger.Entry
	err     error
}

// Run makes the checks and then the comparison. If the first check fails, it spends no more.
func (d *Doctor) Run(ctx context.Context) *Report {
	report := &Report{Spent: &d.spent}
	if d.hasChecks() {
		if err := d.runChecks(ctx, report); err != nil {
			report.add("Provider answers", Fail, "%v", err)
			return report
		}
	}
	if len(d.workload.tasks) > 0 {
		report.comparison = &comparison{tasks: d.workload.tasks}
		for _, v := range variants {
			report.comparison.measurements = append(report.comparison.measurements, d.measureVariant(ctx, v))
		}
	}
	return report
}

// runChecks returns an error, and adds no check, if the model does not answer with every tool in view.
func (d *Doctor) runChecks(ctx context.Context, report *Report) error {
	whole := d.try(ctx, false, d.Config.Loading)
	if whole.err != nil {
		return whole.err
	}
	deferred := d.try(ctx, true, d.Config.Loading)
	bridged := deferred
	if deferred.loading() != rewrite.LoadBridge || len(deferred.totals().Recoveries) > 0 {
		bridged = d.try(ctx, true, rewrite.LoadBridge)
	}
	report.judge(whole, deferred, bridged)
	return nil
}

func (d *Doctor) try(ctx context.Context, deferral bool, loading string) *trial {
	t := new(trial)
	config := d.Config
	config.ToolDeferral, config.Loading = deferral, loading
	s, err := d.openSession(config, maxRequests)
	if err != nil {
		return &trial{err: err}
	}
	defer s.close()
	agent := d.newAgent(s.handler)
	agent.System = system
	agent.Tools = d.workload.getAgentTools()
	for _, task := range tasks {
		if err := d.askTask(ctx, t, agent, task); err != nil {
			t.err = d.explain(err)
			break
		}
	}
	t.replies = agent.Replies
	t.entries = s.entries
	return t
}

func (d *Doctor) askTask(ctx context.Context, t *trial, agent *sim.Agent, task task) error {
	before := len(agent.Calls)
	agent.Tell(task.prompt)
	for range maxSteps {
		reply, err := d.sendStep(ctx, agent)
		if err != nil {
			return err
		} else if len(reply.Calls) == 0 {
			break
		}
	}
	made := "no call"
	for _, call := range agent.Calls[before:] {
		if made = call.Name; call.Tool != task.tool {
			continue
		}
		if slices.ContainsFunc(agent.Tools, func(tool sim.Tool) bool { return tool.Name == task.tool && tool.Accepts(call.Args) }) {
			t.right++
			return nil
		}
		made = "invalid arguments"
	}
	t.wrong = append(t.wrong, made+" for "+task.tool)
	return nil
}
