package deferral_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/wire"
)

// named returns a tool for each word. "a/b" is the tool b in the namespace a.
func named(words string) (tools []wire.Tool) {
	for word := range strings.FieldsSeq(words) {
		t := wire.Tool{Name: word}
		if namespace, name, ok := strings.Cut(word, "/"); ok {
			t = wire.Tool{Namespace: namespace, Name: name}
		}
		tools = append(tools, t)
	}
	return tools
}

func numbered(format string, n int) (tools []wire.Tool) {
	for i := range n {
		tools = append(tools, wire.Tool{Name: fmt.Sprintf(format, i)})
	}
	return tools
}

func wantResident(t *testing.T, split deferral.Split, want string) {
	t.Helper()
	tools := named(want)
	slices.SortFunc(tools, deferral.Compare)
	if !slices.EqualFunc(split.Resident, tools, func(a, b wire.Tool) bool { return a.ID() == b.ID() }) || len(split.Why) != len(tools) {
		t.Errorf("resident: %v, want %s", split.Why, want)
	}
}

func TestEachClientKeepsItsCoreToolsInAnyCase(t *testing.T) {
	for _, c := range []struct{ client, resident, withheld string }{
		{
			"Claude Code", "Agent Bash Edit Read ReportFindings Skill Write",
			"ListAgents ScheduleWakeup Workflow CronCreate CronDelete CronList EnterWorktree ExitWorktree Monitor NotebookEdit " +
				"SendMessage TaskStop WebFetch WebSearch DesignSync mcp__acme__read",
		},
		{"earlier Claude Code", "Task Bash Glob Grep LS ExitPlanMode Read Edit MultiEdit Write TodoWrite BashOutput", "KillShell"},
		{
			"Codex", "exec_command write_stdin apply_patch view_image update_plan",
			"request_user_input list_mcp_resources list_mcp_resource_templates read_mcp_resource get_goal create_goal update_goal",
		},
		{
			"Codex in namespaces", "functions/exec functions/wait collaboration/spawn_agent collaboration/wait_agent",
			"functions/request_user_input functions/request_user_input_async clock/sleep collaboration/send_message " +
				"collaboration/followup_task collaboration/interrupt_agent collaboration/list_agents",
		},
		{"opencode", "bash edit glob grep read skill task todowrite write apply_patch", "webfetch acme_read"},
		{
			"Gemini CLI", "list_directory read_file grep_search glob replace write_file run_shell_command read_background_output " +
				"invoke_agent activate_skill complete_task",
			"update_topic web_fetch list_background_processes google_web_search enter_plan_mode mcp_acme_read_file",
		},
		{"pi", "read bash edit write", ""},
		{"Qwen Code", "read_file write_file edit run_shell_command todo_write exit_plan_mode", "tool_call"},
		{"OpenAI Agents SDK and LangGraph", "transfer_to_billing_agent transfer_back_to_supervisor extract-1 extract-12", "transfer_funds transfer_token extract_text extract"},
		{"Google ADK", "transfer_to_agent set_model_response exit_loop", "load_artifacts"},
		{"CrewAI and Agno", "delegate_work_to_coworker ask_question_to_coworker delegate_task_to_member", "delegated_stake"},
		{"Pydantic AI, LlamaIndex and Strands", "final_result final_result_invoice handoff handoff_to_user", "finalize_report"},
		{"a harness", "finish submit final_answer memory_search StructuredOutput", "submit_order"},
	} {
		t.Run(c.client, func(t *testing.T) {
			for _, spell := range []func(string) string{strings.Clone, strings.ToUpper, strings.ToLower} {
				tools := slices.Concat(named(spell(c.resident+" "+c.withheld)), named("mcp__acme/read"), numbered("acme_op%d", 100))
				wantResident(t, deferral.Policy{}.Split(tools, "", nil), spell(c.resident))
			}
		})
	}
}

func TestRenamedControlToolsAreKnownByDescription(t *testing.T) {
	tools := []wire.Tool{
		{Name: "escalate", Description: "Handoff to the Billing agent to handle the request."},
		{Name: "Invoice", Description: "The final response which ends this conversation"},
		{Name: "get_notes", Description: "Returns the notes of the last handoff to support."},
	}
	wantResident(t, deferral.Policy{}.Split(tools, "", nil), "escalate Invoice")
}

func TestServersFileWriterIsResidentOnlyIfTheAgentHasNone(t *testing.T) {
	const servers = "mcp__fs__write_file mcp__fs__read_file mcp__db__write "
	wantResident(t, deferral.Policy{}.Split(named(servers+"Read"), "", nil), "Read mcp__fs__write_file")
	wantResident(t, deferral.Policy{}.Split(named(servers+"Write"), "", nil), "Write")
	wantResident(t, deferral.Policy{}.Split(named(servers+"bash"), "", nil), "bash")
}

func TestFixedForcedAndConfiguredToolsAreAlwaysResident(t *testing.T) {
	tools := append(named("a b ns/b ns/c other/c mcp__GitHub__get_me"), wire.Tool{Name: "web_search", Fixed: true})
	policy := deferral.Policy{Resident: []string{"mcp__github__get_*", "ns.c"}}
	wantResident(t, policy.Split(tools, "", []string{"ns.b", "gone"}), "ns/b ns/c mcp__GitHub__get_me web_search")

	all := append(numbered("t%d", 100), wire.Tool{Name: "a/b.c"})
	if split := (deferral.Policy{Resident: []string{"*"}}).Split(all, "", nil); len(split.Withheld) != 0 {
		t.Errorf("resident * withholds %v", split.Withheld)
	}
}

func TestSystemTextNamesTools(t *testing.T) {
	tools := named("search Monitor fetch WebFetch create_issue get-tickets crm/find_lead a/close_deal b/close_deal file")
	for system, want := range map[string]string{
		"Monitor the build, search the web and fetch the file(s). Use search tools.": "",
		`Say "search" or **fetch** when asked.`:                                      "",
		"Never create_issues, re_create_issue or call x.create_issue":                "",
		"Use `search`, the Monitor tool and fetch(url).":                             "search Monitor fetch",
		`The "search" tool is slow.`:                                                 "search",
		"Prefer WebFetch. Then create_issue, or—get-tickets.":                        "WebFetch create_issue get-tickets",
		"用create_issue工具":                                                            "create_issue",
		"find_lead, then close_deal":                                                 "crm/find_lead",
		"Call b.close_deal":                                                          "b/close_deal",
	} {
		t.Run(system, func(t *testing.T) { wantResident(t, deferral.Policy{}.Split(tools, system, nil), want) })
	}
}

func TestResidentSetIsBounded(t *testing.T) {
	tools := append(numbered("op_%d", 100), named("finish bash")...)
	mention := func(tools []wire.Tool) (text string) {
		for _, t := range tools {
			text += t.Name + " "
		}
		return text
	}
	split := deferral.Policy{}.Split(tools, mention(tools[:40])+"op_39", nil)
	if len(split.Resident) != 24 || split.Why["finish"] == "" || split.Why["bash"] == "" || split.Why["op_39"] == "" {
		t.Errorf("want 24, with the vocabulary and the most named tool: %v", split.Why)
	}
	wantResident(t, deferral.Policy{}.Split(tools, mention(tools)+"Start with op_77.", nil), "finish bash op_77")
}

func TestClientDefers(t *testing.T) {
	for want, catalogs := range map[bool][][]wire.Tool{
		true: {named("Read ToolSearch"), named("tool_search tool_call"), named("toolsearch"), {{Name: "a", Defers: true}},
			{{Name: "ToolSearch", Description: "Fetches the schemas of deferred tools."}},
			{{Name: "tool_search", Description: "Finds a capability."}, {Name: "tool_call"}}},
		false: {nil, named("search_tools mcp__a__tool_search mcp__a/tool_search"),
			{{Name: "tool_search", Description: "Search a registry for security tools to download."}},
			{{Name: "ToolSearch", Description: "Search the workshop's inventory of power tools."}}},
	} {
		for _, tools := range catalogs {
			if deferral.ClientDefers(tools) != want {
				t.Errorf("ClientDefers(%v) is not %t", tools, want)
			}
		}
	}
}

func TestOwnNamesNeverShadowTheClients(t *testing.T) {
	for taken, want := range map[string]deferral.Names{
		"mcp__a__search_tools": {Search: "search_tools", Bridge: "call_tool"},
		"Search_Tools":         {Search: "ccproxy_search_tools", Bridge: "call_tool"},
		"ns/call_tool ccproxy_call_tool search_tools": {Search: "ccproxy_search_tools", Bridge: "ccproxy2_call_tool"},
	} {
		if got := deferral.OwnNames(named(taken)); got != want {
			t.Errorf("beside %s: %v, want %v", taken, got, want)
		}
	}
}

func TestValidateNamesTheSetting(t *testing.T) {
	group := func(heading string, globs ...string) deferral.Policy {
		return deferral.Policy{Groups: []deferral.Group{{Heading: heading, Globs: globs}}}
	}
	for want, policy := range map[string]deferral.Policy{
		`resident has "Read,Write"`:        {Resident: []string{"Read,Write"}},
		`resident has ""`:                  {Resident: []string{""}},
		`group "Tickets" has "[a-z]*"`:     group("Tickets", "[a-z]*"),
		`group "Tickets" needs at least`:   group("Tickets"),
		`group "a\nb" needs a heading`:     group("a\nb", "x"),
		`group "mcp__a__*" needs a headin`: group("mcp__a__*", "x"),
	} {
		if err := policy.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if err := group("Tickets and projects", "mcp__linear__*", "jira_?").Validate(); err != nil {
		t.Error(err)
	}
}
