package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/wire"
)

// buildToolsFile returns a catalog of 40 tools on the server "shop", followed by extra.
func buildToolsFile(description string, extra ...string) string {
	var entries []string
	for i := range 40 {
		entries = append(entries, fmt.Sprintf(`{"server":"shop","name":"tool_%02d","description":%q}`, i, strings.ReplaceAll(description, "#", fmt.Sprint(i))))
	}
	return "[" + strings.Join(append(entries, extra...), ",") + "]"
}

func TestBuiltInTasksUseDeferredTools(t *testing.T) {
	w := newBuiltInWorkload(100)
	deferred := deferral.Policy{}.Split(w.tools, comparisonSystem, nil).Withheld
	for _, task := range w.tasks {
		if !slices.ContainsFunc(deferred, func(tool wire.Tool) bool { return tool.Name == task.tool }) {
			t.Errorf("%s is not a deferred tool of the catalog", task.tool)
		}
	}
}

func TestTasksAreGeneratedFromDeferredTools(t *testing.T) {
	options := Options{ToolsFile: writeJSONFile(t, buildToolsFile("Does job #, 100% in Zürich.")), TaskCount: 3}
	w, err := loadWorkload(options, deferral.Policy{Resident: []string{"*tool_0?"}})
	if err != nil {
		t.Fatal(err)
	}
	var expected []task
	for _, n := range []int{10, 20, 30} {
		description := fmt.Sprintf("Does job %d, 100%% in Zürich.", n)
		expected = append(expected, task{fmt.Sprintf(generatedPromptFormat, description), fmt.Sprint("mcp__shop__tool_", n)})
	}
	if !slices.Equal(w.tasks, expected) {
		t.Errorf("the tasks are %q, expected %q", w.tasks, expected)
	}
}

func TestTasksFileNamesToolsAsToolsFileDoes(t *testing.T) {
	options := Options{
		ToolsFile: writeJSONFile(t, buildToolsFile("", `{"server":"depot","name":"tool_01"}`)),
		TasksFile: writeJSONFile(t, `[{"prompt":"a","tool":"tool_02"},{"prompt":"b","tool":"depot.tool_01"},{"prompt":"c","tool":"tool_03"}]`),
		TaskCount: 2,
	}
	w, err := loadWorkload(options, deferral.Policy{})
	if err != nil {
		t.Fatal(err)
	}
	if expected := []task{{"a", "mcp__shop__tool_02"}, {"b", "mcp__depot__tool_01"}}; !slices.Equal(w.tasks, expected) {
		t.Errorf("the tasks are %q, expected %q", w.tasks, expected)
	}
}

func TestBadWorkloadIsRejected(t *testing.T) {
	valid := buildToolsFile("Does job #.")
	for _, c := range []struct {
		tools, tasks string
		taskCount    int
		expected     string
	}{
		{"", "", -1, "--task-count is -1"},
		{valid, "", 0, "--task-count is 0"},
		{"", `[]`, 1, "--tasks needs --tools"},
		{`[{"name":`, "", 1, "line 1, column 9: not valid JSON"},
		{`{}`, "", 1, "has no tools"},
		{`[{"name":"a"}]`, "", 1, "the tool count is 1, but ccproxy defers only above 30"},
		{buildToolsFile("", `{"server":"shop","name":"tool_01"}`), "", 1, `two tools are named "mcp__shop__tool_01"`},
		{buildToolsFile("", `{"name":"odd","input_schema":[]}`), "", 1, `the schema of "odd" is not a JSON object`},
		{buildToolsFile(" "), "", 1, "give --tasks FILE"},
		{valid, ` `, 1, "is empty: expected a JSON array"},
		{valid, `[]`, 1, "has no list of tasks"},
		{valid, `{"prompt":"a"}`, 1, "has no list of tasks"},
		{valid, `[{"tool":"tool_01"}]`, 1, `task 1 has no "prompt"`},
		{valid, `[{"prompt":"a","tool":"tool_01"},{"prompt":"b","tool":"tool_99"}]`, 1, `task 2 has the "tool" "tool_99"`},
	} {
		options := Options{TaskCount: c.taskCount}
		if c.tools != "" {
			options.ToolsFile = writeJSONFile(t, c.tools)
		}
		if c.tasks != "" {
			options.TasksFile = writeJSONFile(t, c.tasks)
		}
		if _, err := loadWorkload(options, deferral.Policy{}); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("the error is %v, expected %q", err, c.expected)
		}
	}
}
