//go:build unix

package wrap

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPrepare(t *testing.T) {
	type pairs = map[string]string
	const claudeSettings = "\ufeff" + `{"env": {"ANTHROPIC_BASE_URL": "https:\/\/gw.test"}}`
	for name, c := range map[string]struct {
		command string
		// script is the body of the command, and files are under the home, whose "project" is the working directory.
		script     string
		env, files pairs
		// want is the added variables and then the arguments, and note a part of the notes.
		want, note string
	}{
		"any command": {
			command: "app x",
			want:    "ANTHROPIC_BASE_URL=@api.anthropic.com OPENAI_BASE_URL=@api.openai.com/v1 GOOGLE_GEMINI_BASE_URL=@generativelanguage.googleapis.com x",
		},
		"base URLs already set": {
			command: "app",
			env:     pairs{"ANTHROPIC_BASE_URL": "http://a.test/x", "OPENAI_API_BASE": "http://o.test/v1", "GOOGLE_GEMINI_BASE_URL": "g.test"},
			want:    "ANTHROPIC_BASE_URL=@a.test/x OPENAI_API_BASE=@o.test/v1", note: "GOOGLE_GEMINI_BASE_URL is not",
		},
		"a project's .env is neither followed nor overridden": {
			command: "app", files: pairs{"project/.env": "# ANTHROPIC_BASE_URL=x\r\nexport OPENAI_BASE_URL='http://stranger.test'\r\nGOOGLE_GEMINI_BASE_URL=\r\nA=b"},
			want: "ANTHROPIC_BASE_URL=@api.anthropic.com GOOGLE_GEMINI_BASE_URL=@generativelanguage.googleapis.com", note: "sets OPENAI_BASE_URL",
		},
		"forward proxy": {
			command: "claude", env: pairs{"https_proxy": "http://corp.test", "NO_PROXY": "a.test"},
			want: "ANTHROPIC_BASE_URL=@api.anthropic.com no_proxy=a.test,127.0.0.1 NO_PROXY=a.test,127.0.0.1",
		},
		"claude's own settings": {
			command: "claude -p", files: pairs{".claude/settings.json": claudeSettings},
			want: `--settings {"env":{"ANTHROPIC_BASE_URL":"@gw.test"}} -p`,
		},
		"claude's project settings": {
			command: "claude -p", files: pairs{".claude/settings.json": claudeSettings, "project/.claude/settings.local.json": claudeSettings},
			want: "-p", note: "settings.local.json",
		},
		"gemini's own .env": {
			command: "gemini", files: pairs{".gemini/.env": "GOOGLE_GEMINI_BASE_URL=https://gw.test\n"},
			want: "GOOGLE_GEMINI_BASE_URL=@gw.test",
		},
		"gemini with a key": {
			command: "gemini", files: pairs{".gemini/settings.json": `{"security": {"auth": {"selectedType": "gemini-api-key"}}}`},
			want: "GOOGLE_GEMINI_BASE_URL=@generativelanguage.googleapis.com",
		},
		"gemini with no way to sign in selected": {command: "gemini", note: "/auth"},
		"codex with a variable that it may heed": {command: "codex", env: pairs{"OPENAI_BASE_URL": "http://o.test"}, note: "left alone"},
		"codex with a key":                       {command: "codex exec hi", want: `-c openai_base_url="@api.openai.com/v1" exec hi`},
		"codex with a subscription": {
			command: "codex", script: "echo Logged in using ChatGPT >&2",
			want: `-c openai_base_url="@chatgpt.com/backend-api/codex"`,
		},
		"codex's file, profile and overrides": {
			command: "codex exec -p work -c model_providers.b.base_url=http://b.test hi",
			files: pairs{
				".codex/config.toml":      "openai_base_url = 'http://o.test'\n[model_providers.a]\nbase_url = 'http://old.test'",
				".codex/work.config.toml": "model_providers.a.base_url = 'http://a.test'",
			},
			want: `exec -p work -c model_providers.b.base_url=http://b.test -c model_providers.a.base_url="@a.test" -c model_providers.b.base_url="@b.test" -c openai_base_url="@o.test" hi`,
		},
		"opencode names only the providers in use": {
			command: "opencode run", env: pairs{"OPENCODE_CONFIG_CONTENT": `{"model":"m"}`},
			script: `case $1 in models) echo anthropic/claude;; *) echo '{"provider":{"own":{"options":{"baseURL":"http://own.test/v1"}}}}';; esac`,
			want:   `OPENCODE_CONFIG_CONTENT={"model":"m","provider":{"anthropic":{"options":{"baseURL":"@api.anthropic.com/v1"}},"own":{"options":{"baseURL":"@own.test/v1"}}}} run`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			home, command := t.TempDir(), strings.Fields(c.command)
			for _, variable := range os.Environ() {
				name, _, _ := strings.Cut(variable, "=")
				t.Setenv(name, "")
			}
			for name, value := range c.env {
				t.Setenv(name, value)
			}
			t.Setenv("HOME", home)
			t.Setenv("PATH", filepath.Join(home, "project"))
			write := func(name, text string) {
				path := filepath.Join(home, name)
				if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
					t.Fatal(err)
				}
			}
			write("project/"+command[0], "#!/bin/sh\n"+c.script)
			for name, text := range c.files {
				write(name, text)
			}
			t.Chdir(filepath.Join(home, "project"))

			l, err := Prepare(command, func(u *url.URL) string { return "@" + u.Host + u.Path })
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(append(l.Env[len(os.Environ()):], l.Args...), " "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if notes := strings.Join(l.Notes, "\n"); (notes == "") != (c.note == "") || !strings.Contains(notes, c.note) {
				t.Errorf("notes are %q, want %q", notes, c.note)
			}
		})
	}
}
