package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"

	"example.com/ccproxy/internal/terminal"
	"example.com/ccproxy/internal/wire"
)

const (
	// surfaceDivisor says that what the model sees of a deferred catalog is about a fifth of it.
	surfaceDivisor = 5
	// outputTokens is the assumed size of a response.
	outputTokens = 300
)

// An estimate is what a run will send.
type estimate struct{ requestCount, maxRequestCount, promptTokens int }

func (e *estimate) addRequests(count, promptBytes int) {
	e.requestCount += count
	e.promptTokens += count * wire.Tokens(promptBytes)
}

func (d *Doctor) estimateRun() estimate {
	catalog, _ := json.Marshal(d.workload.getAgentTools()) // plain data
	surfaceBytes := len(catalog) / surfaceDivisor
	var e estimate
	if d.hasChecks() {
		// A task takes two requests, and a search a third. Two of the three trials defer.
		e.addRequests(2*len(tasks), len(catalog)+len(system))
		e.addRequests(2*3*len(tasks), surfaceBytes+len(system))
		e.maxRequestCount += 3 * maxRequests
	}
	// A task takes one request in each variant, and a search with names.
	taskCount := len(d.workload.tasks)
	e.addRequests(taskCount, len(catalog))
	e.addRequests(3*taskCount, surfaceBytes)
	e.maxRequestCount += len(variants) * maxTaskRequests * taskCount
	return e
}

// Plan says what Run will send where, and what that may cost.
func (d *Doctor) Plan(p *terminal.Page) {
	t := &d.Target
	p.Row("Model", fmt.Sprintf("%s, on the %s API of provider %s", t.Model, t.API, t.Provider))
	p.Row("Sent to", t.Upstream.String())
	p.Row("Key", cmp.Or(t.KeyVariable, "none (--key-env names one)"))
	if d.hasChecks() {
		p.Row("Tools", fmt.Sprintf("%d made-up tools", len(d.workload.tools)))
		p.Row("Checks", fmt.Sprintf("%d tasks, in up to three ways", len(tasks)))
	} else {
		p.Row("Tools", fmt.Sprintf("%d from %s; their definitions are sent, and none is run", len(d.workload.tools), d.options.ToolsFile))
	}
	if len(d.workload.tasks) > 0 {
		p.Row("Comparison", terminal.Plural(len(d.workload.tasks), "task")+", with all tools, with names and with signatures")
	}
	p.Row()

	e := d.estimateRun()
	output := outputTokens * e.requestCount
	cost := "The price of this model is not known."
	if price := d.Config.Models.Profile(t.Provider, t.API, t.Model); price.Input > 0 {
		dollars := (float64(e.promptTokens)*price.Input*max(price.WriteShort, 1) + float64(output)*price.Output) / 1e6
		cost = fmt.Sprintf("That is about %s if nothing is read from the cache, and less if it is.", terminal.Dollars(&dollars))
	}
	p.Paragraph("", fmt.Sprintf("This takes about %d requests and never more than %d, with about %s prompt tokens and %s of output. %s",
		e.requestCount, e.maxRequestCount, terminal.Count((e.promptTokens+500)/1000*1000), terminal.Count(output), cost))
}
