//go:build linux

package agents

import (
	"fmt"
	"slices"
)

// A setup is one agent, configured in one way.
type setup struct {
	name, provider string
	// configure points the agent at a base URL and at the MCP server, as docs/agents.md does.
	configure func(u *user, baseURL string)
	// first and resume are command lines that a prompt ends.
	first, resume []string
	// defers says that the agent withholds tools itself, so that the proxy stands down.
	defers bool
	// scripted says that the model reaches MCP tools only from JavaScript, through a tool named exec.
	scripted bool
	// rewrites says that the agent edits its own history when it resumes.
	rewrites bool
	// wrapped says that the setup is also run under wrap.
	wrapped bool
}

var setups = []setup{
	claude("claude", false, "ENABLE_TOOL_SEARCH=false"),
	claude("claude with its own deferral", true),
	opencode("opencode on Messages", "anthropic", "anthropic/claude-opus-5-5", true),
	opencode("opencode on Responses", "openai", "openai/gpt-5.5", false),
	opencode("opencode on Chat", "generic", "local/own-model", false),
	codex("codex with an unknown model", false, `model = "own-model"`),
	codex("codex with its default model", true, ""),
	{
		name: "gemini", provider: "gemini", rewrites: true, wrapped: true,
		first:  []string{"gemini", "--yolo", "-m", "gemini-3-pro-preview", "-p"},
		resume: []string{"gemini", "--yolo", "-m", "gemini-3-pro-preview", "--resume", "latest", "-p"},
		configure: func(u *user, baseURL string) {
			u.setenv("GOOGLE_GEMINI_BASE_URL="+baseURL, "GEMINI_API_KEY=dummy", "GEMINI_CLI_TRUST_WORKSPACE=true")
			u.write(".gemini/settings.json", `{
				"security": {"auth": {"selectedType": "gemini-api-key"}},
				"privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false},
				"general": {"enableAutoUpdate": false},
				"mcpServers": {"acme": {"command": %q, "args": [%q, %q]}}
			}`, u.mcp...)
		},
	},
}

func claude(name string, defers bool, env ...string) setup {
	command := []string{"claude", "--mcp-config", "../mcp.json", "--allowedTools", "mcp__acme"}
	return setup{
		name: name, provider: "anthropic", defers: defers, wrapped: true,
		first: slices.Concat(command, []string{"-p"}), resume: slices.Concat(command, []string{"--continue", "-p"}),
		configure: func(u *user, baseURL string) {
			u.setenv(env...)
			u.setenv("ANTHROPIC_API_KEY=dummy", "DISABLE_TELEMETRY=1", "DISABLE_AUTOUPDATER=1",
				"DISABLE_ERROR_REPORTING=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
			if defers {
				u.setenv("ANTHROPIC_BASE_URL=" + baseURL)
			} else {
				u.write(".claude/settings.json", `{"env": {"ANTHROPIC_BASE_URL": %q}}`, baseURL)
			}
			u.write("mcp.json", `{"mcpServers": {"acme": {"command": %q, "args": [%q, %q]}}}`, u.mcp...)
		},
	}
}

func opencode(name, provider, model string, wrapped bool) setup {
	return setup{
		name: name, provider: provider, wrapped: wrapped,
		first: []string{"opencode", "run"}, resume: []string{"opencode", "run", "--continue"},
		configure: func(u *user, baseURL string) {
			u.setenv("OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1",
				"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1")
			id, more := provider, ""
			if provider == "generic" {
				id, more = "local", `"npm": "@ai-sdk/openai-compatible", "models": {"own-model": {}},`
			}
			u.write(".config/opencode/opencode.json", `{
				"$schema": "https://opencode.ai/config.json",
				"mcp": {"acme": {"type": "local", "command": [%q, %q, %q]}},
				"model": %q, "provider": {%q: {%s "options": {"baseURL": %q, "apiKey": "dummy"}}}
			}`, append(slices.Clone(u.mcp), model, id, more, baseURL+"/v1")...)
		},
	}
}

func codex(name string, defers bool, model string) setup {
	return setup{
		name: name, provider: "openai", defers: defers, scripted: defers, wrapped: true,
		first:  []string{"codex", "exec", "--skip-git-repo-check", "-c", "feedback.enabled=false"},
		resume: []string{"codex", "exec", "resume", "--last", "--skip-git-repo-check"},
		configure: func(u *user, baseURL string) {
			u.setenv("OPENAI_API_KEY=dummy", "CODEX_API_KEY=dummy")
			// The built-in provider tries a WebSocket first.
			provider := fmt.Sprintf("openai_base_url = %q", baseURL+"/v1")
			if !defers {
				provider = fmt.Sprintf(`model_provider = "ccproxy"
					model_providers.ccproxy = { name = "ccproxy", base_url = %q, env_key = "OPENAI_API_KEY", wire_api = "responses" }`, baseURL+"/v1")
			}
			u.write(".codex/config.toml", `%s
				%s
				check_for_update_on_startup = false
				analytics.enabled = false
				feedback.enabled = false
				[mcp_servers.acme]
				command = %q
				args = [%q, %q]
				required = true
				default_tools_approval_mode = "approve"`, append([]any{model, provider}, u.mcp...)...)
		},
	}
}
