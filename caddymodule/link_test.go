package caddymodule

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// provision sets a Caddyfile up as far as the engines, and listens nowhere.
func provision(t *testing.T, text string) (*App, []*Handler, error) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	var config caddy.Config
	must(0, json.Unmarshal(must(adapt(text)), &config))
	config.Logging = &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": {BaseLog: caddy.BaseLog{Level: "ERROR"}}}}
	ctx, err := caddy.ProvisionContext(&config)
	if err != nil {
		return nil, nil, err
	}
	app := must(ctx.App("ccproxy")).(*App)
	err = app.Start()
	handlers := walk(must(ctx.App("http")).(*caddyhttp.App))
	t.Cleanup(func() {
		for _, h := range handlers {
			must(0, h.Cleanup())
		}
		must(0, app.Cleanup())
	})
	return app, handlers, err
}

func TestProviderComesFromTheReverseProxyThatFollows(t *testing.T) {
	const anthropic, openAI = "reverse_proxy https://api.anthropic.com\n", "reverse_proxy https://api.openai.com\n"
	for name, c := range map[string]struct{ before, site, want string }{
		"same block":   {site: "ccproxy\n" + anthropic, want: "anthropic api.anthropic.com"},
		"unknown host": {site: "ccproxy\nreverse_proxy localhost:11434", want: "generic localhost:11434"},
		"stated":       {site: "ccproxy azure {\nupstream main\n}\n" + anthropic, want: "azure main"},
		"handle block": {site: "ccproxy\nhandle /v1/* {\n" + openAI + "}", want: "openai api.openai.com"},
		"named route":  {before: "&(up) {\n" + openAI + "}\n", site: "ccproxy\ninvoke up", want: "openai api.openai.com"},
		"forward_auth": {site: "route {\nccproxy\nforward_auth localhost:9091 {\nuri /check\n}\n" + openAI + "}", want: "openai api.openai.com"},
		"ambiguous":    {site: "ccproxy\nhandle /a/* {\n" + anthropic + "}\nhandle {\n" + openAI + "}", want: "generic api.anthropic.com"},
		"one a block": {
			site: "handle /a/* {\nccproxy\n" + anthropic + "}\nhandle {\nccproxy\n" + openAI + "}",
			want: "anthropic api.anthropic.com, openai api.openai.com",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, handlers, err := provision(t, c.before+"http://:8787 {\n"+c.site+"\n}")
			var got []string
			for _, h := range handlers {
				got = append(got, h.config.Provider+" "+h.config.Upstream)
			}
			if slices.Sort(got); err != nil || strings.Join(got, ", ") != c.want {
				t.Errorf("got %q, %v; want %s", got, err, c.want)
			}
		})
	}
}

func TestResignNeedsLoopbackOrAuthenticatedCallers(t *testing.T) {
	const upstream = "reverse_proxy localhost:9000"
	for _, c := range []struct{ site, setting, want string }{
		{site: upstream, want: "anyone who can reach :8787"},
		{site: upstream + "\nbind 127.0.0.1 192.0.2.1", want: "anyone who can reach 192.0.2.1:8787"},
		{site: upstream + "\nbind 127.0.0.1 [::1]"},
		{site: upstream, setting: "callers_authenticated"},
		{site: "bind 127.0.0.1", want: "needs a reverse_proxy"},
	} {
		_, _, err := provision(t, "http://:8787 {\nccproxy {\nresign\n"+c.setting+"\n}\n"+c.site+"\n}")
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestModelDataOverride(t *testing.T) {
	path := filepath.Join(t.TempDir(), "models.json")
	caddyfile := "{\nccproxy {\nmodels " + path + "\n}\n}\nhttp://:8787 {\nccproxy\n}"
	refused := func(want string) {
		t.Helper()
		if _, _, err := provision(t, caddyfile); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want the file and %q", err, want)
		}
	}
	refused("models: open")
	must(0, os.WriteFile(path, []byte(`[{"set": {"inptu": 3}}]`), 0o600))
	refused(`unknown field "inptu"`)
	must(0, os.WriteFile(path, []byte("[\n{\"set\": {}},\n]"), 0o600))
	refused("line 3, column 1: not valid JSON")
	must(0, os.WriteFile(path, nil, 0o600))
	refused("is empty")

	must(0, os.WriteFile(path, []byte("\ufeff[\r\n"+`{"models": ["own"], "set": {"input": 3}}`+"\r\n]\r\n"), 0o600))
	_, handlers, err := provision(t, caddyfile)
	if err != nil || handlers[0].config.Models.Profile("generic", "chat", "own").Input != 3 {
		t.Errorf("the price was not read: %v", err)
	}
}
