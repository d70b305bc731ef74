package doctor

import (
	"fmt"
	"slices"
	"time"

	"example.com/ccproxy/internal/terminal"
)

// A comparison is the measurements of every variant on the same tasks.
type comparison struct {
	tasks        []task
	measurements []measurement
}

// hasError reports whether a request failed. A model's mistake is a result, not an error.
func (c *comparison) hasError() bool {
	return slices.ContainsFunc(c.measurements, func(m measurement) bool {
		return m.err != nil || slices.ContainsFunc(m.results, func(r taskResult) bool { return r.err != nil })
	})
}

func (c *comparison) describe(p *terminal.Page) {
	p.Row("", "Right tool", "Valid arguments", "Hidden rounds", "Prompt tokens", "First token, task 1", "First token", "Response")
	for _, m := range c.measurements {
		if len(m.results) > 0 {
			p.Row(m.formatRow()...)
		}
	}
	p.Row()
	p.Paragraph("", `Prompt tokens is the mean for a task, over all its rounds. Task 1 fills the cache, so the other times are medians of the later tasks.`)
	for _, m := range c.measurements {
		problems := c.listProblems(m)
		if len(problems) > 0 {
			p.Row()
			p.Row(m.variant.label + ":")
		}
		for _, problem := range problems {
			p.Row("  " + problem)
		}
	}
}

func (c *comparison) listProblems(m measurement) []string {
	if m.err != nil {
		return []string{fmt.Sprintf("%s: %v", Fail, m.err)}
	}
	if len(m.results) == 0 {
		return []string{"not measured, since no tool was deferred: " + m.standDown}
	}
	var problems []string
	for i, result := range m.results {
		problem := result.mistake
		if result.err != nil {
			problem = fmt.Sprintf("%s: %v", Fail, result.err)
		}
		if problem != "" {
			problems = append(problems, fmt.Sprintf("task %d, for %s: %s", i+1, c.tasks[i].tool, problem))
		}
	}
	return problems
}

// formatRow leaves out the tasks whose request failed.
func (m measurement) formatRow() []string {
	var answeredCount, rightCount, validCount, hiddenRounds int
	var promptTokens int64
	var firstTokens, durations []time.Duration
	for i, result := range m.results {
		if result.err != nil {
			continue
		}
		answeredCount++
		hiddenRounds += result.hiddenRounds
		promptTokens += result.promptTokens
		if result.isRightTool {
			rightCount++
		}
		if result.hasValidArguments {
			validCount++
		}
		if i > 0 {
			durations = append(durations, result.duration)
		}
		if i > 0 && result.firstToken > 0 {
			firstTokens = append(firstTokens, result.firstToken)
		}
	}
	meanTokens := terminal.Unknown
	if promptTokens > 0 {
		meanTokens = terminal.Count(promptTokens / int64(answeredCount))
	}
	return []string{
		m.variant.label,
		fmt.Sprintf("%d of %d", rightCount, answeredCount),
		fmt.Sprintf("%d of %d", validCount, answeredCount),
		terminal.Count(hiddenRounds),
		meanTokens,
		formatSeconds(m.results[0].firstToken),
		formatSeconds(getMedian(firstTokens)),
		formatSeconds(getMedian(durations)),
	}
}

// getMedian returns zero for no durations.
func getMedian(durations []time.Duration) time.Duration {
	if len(durations) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(durations))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func formatSeconds(duration time.Duration) string {
	if duration == 0 {
		return terminal.Unknown
	}
	return fmt.Sprintf("%.2f s", duration.Seconds())
}
