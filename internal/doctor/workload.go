package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/textfile"
	"example.com/ccproxy/internal/toolfile"
	"example.com/ccproxy/internal/wire"
)

// builtInTasks starts with the tasks of the checks. Its tools are in sim.Catalog(126, 1).
var builtInTasks = slices.Concat(tasks, []task{
	{"Start a branch named fix-login in repository 15.", "mcp__forge__create_branch"},
	{"Is there a ticket about 'slow checkout' in project 4?", "mcp__tickets__find_issue"},
	{"The conversation thread launch-day in workspace 2 is over. Hide it, but keep it recoverable.", "mcp__chat__archive_thread"},
	{"I need the wiki page onboarding from space 9 as a file to download.", "mcp__wiki__export_page"},
	{"Get rid of the deployment old-api in tenant 6 permanently.", "mcp__cluster__delete_deployment"},
	{"What is on the agenda weekly-sync of team 11?", "mcp__calendar__get_agenda"},
	{"We met a new prospect. Record the lead acme-robotics in region 5.", "mcp__crm__create_lead"},
	{"Look up the subscription SUB-88 of account 21.", "mcp__billing__get_subscription"},
	{"Mark the moment on our graphs with an annotation v2-rollout, in organization 3.", "mcp__metrics__create_annotation"},
})

const (
	tasksFileShape = `a JSON array of {"prompt": "...", "tool": "..."}`
	// A generated prompt quotes at most 300 characters of a description.
	generatedPromptFormat = "Do the following with a tool, and make up any values that it needs: %.300s"
)

// A workload is the catalog and the tasks of a comparison.
type workload struct {
	// tools have the names under which they are declared, and no namespace.
	tools []wire.Tool
	tasks []task
}

func loadWorkload(options Options, policy deferral.Policy) (*workload, error) {
	switch {
	case options.TaskCount < 0:
		return nil, fmt.Errorf("--task-count is %d, but must be 0 or more", options.TaskCount)
	case options.ToolsFile == "" && options.TasksFile != "":
		return nil, errors.New("--tasks needs --tools, the catalog that its tasks use")
	case options.ToolsFile == "":
		return newBuiltInWorkload(options.TaskCount), nil
	case options.TaskCount == 0:
		return nil, errors.New("--task-count is 0, which leaves nothing to measure on --tools")
	}
	fileTools, err := toolfile.Read(options.ToolsFile)
	if err != nil {
		return nil, err
	}
	w := new(workload)
	if w.tools, err = declareTools(fileTools); err != nil {
		return nil, fmt.Errorf("--tools %s: %w", options.ToolsFile, err)
	}
	if options.TasksFile == "" {
		w.tasks, err = generateTasks(policy.Split(w.tools, comparisonSystem, nil).Withheld, options.TaskCount)
	} else {
		w.tasks, err = readTasks(options.TasksFile, fileTools)
	}
	w.tasks = w.tasks[:min(options.TaskCount, len(w.tasks))]
	return w, err
}

func newBuiltInWorkload(taskCount int) *workload {
	w := &workload{tasks: builtInTasks[:min(taskCount, len(builtInTasks))]}
	for _, tool := range sim.Catalog(126, 1) {
		w.tools = append(w.tools, wire.Tool{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
	}
	return w
}

// getDeclaredName returns a tool's name with its server or namespace as a prefix, as agents write it.
func getDeclaredName(tool *wire.Tool) string {
	switch {
	case tool.Namespace == "":
		return tool.Name
	case tool.Group != nil:
		return "mcp__" + tool.Namespace + "__" + tool.Name
	}
	return tool.Namespace + "__" + tool.Name
}

func declareTools(fileTools []wire.Tool) ([]wire.Tool, error) {
	var tools []wire.Tool
	isDeclared := map[string]bool{}
	for _, fileTool := range fileTools {
		tool := wire.Tool{Name: getDeclaredName(&fileTool), Description: fileTool.Description, Schema: fileTool.Schema}
		if isDeclared[tool.Name] {
			return nil, fmt.Errorf("two tools are named %q", tool.Name)
		}
		isDeclared[tool.Name] = true
		if schema := gjson.ParseBytes(tool.Schema); schema.Type == gjson.Null {
			tool.Schema = []byte(`{"type":"object","properties":{}}`)
		} else if !schema.IsObject() {
			return nil, fmt.Errorf("the schema of %q is not a JSON object", tool.Name)
		}
		tools = append(tools, tool)
	}
	if len(tools) <= deferral.Threshold {
		return nil, fmt.Errorf("the tool count is %d, but ccproxy defers only above %d, so there is nothing to compare", len(tools), deferral.Threshold)
	}
	return tools, nil
}

// generateTasks makes a task from the description of each of taskCount tools, evenly spaced among the deferred.
func generateTasks(deferred []wire.Tool, taskCount int) ([]task, error) {
	described := slices.DeleteFunc(deferred, func(tool wire.Tool) bool { return strings.TrimSpace(tool.Description) == "" })
	if len(described) == 0 {
		return nil, errors.New("no deferred tool in --tools has a description to make a task from; give --tasks FILE")
	}
	generated := make([]task, min(taskCount, len(described)))
	for i := range generated {
		tool := described[i*len(described)/len(generated)]
		generated[i] = task{fmt.Sprintf(generatedPromptFormat, strings.TrimSpace(tool.Description)), tool.Name}
	}
	return generated, nil
}

func readTasks(path string, fileTools []wire.Tool) ([]task, error) {
	file, err := textfile.ReadJSON(path, tasksFileShape)
	if err != nil {
		return nil, err
	}
	var entries []struct{ Prompt, Tool string }
	if json.Unmarshal(file.Text, &entries) != nil || len(entries) == 0 {
		return nil, fmt.Errorf("%s has no list of tasks: expected %s", file.Name, tasksFileShape)
	}
	catalog := deferral.NewCatalog(fileTools)
	var result []task
	for i, entry := range entries {
		if strings.TrimSpace(entry.Prompt) == "" {
			return nil, fmt.Errorf(`%s: task %d has no "prompt"`, file.Name, i+1)
		}
		tool := catalog.Resolve("", entry.Tool)
		if tool == nil {
			return nil, fmt.Errorf(`%s: task %d has the "tool" %q, which is not the name, or SERVER.NAME, of exactly one tool in --tools`, file.Name, i+1, entry.Tool)
		}
		result = append(result, task{entry.Prompt, getDeclaredName(tool)})
	}
	return result, nil
}

func (w *workload) getAgentTools() []sim.Tool {
	var tools []sim.Tool
	for _, tool := range w.tools {
		tools = append(tools, sim.Tool{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
	}
	return tools
}
