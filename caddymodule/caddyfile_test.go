package caddymodule

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	_ "github.com/caddyserver/caddy/v2/modules/standard"
	"github.com/prometheus/client_golang/prometheus"

	"example.com/ccproxy/rewrite"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func adapt(text string) ([]byte, error) {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(text), nil)
	return config, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAdapt(t *testing.T) {
	for _, path := range must(filepath.Glob("testdata/*.caddyfile")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var got bytes.Buffer
			must(0, json.Indent(&got, append(must(adapt(string(must(os.ReadFile(path))))), '\n'), "", "\t"))
			golden := strings.TrimSuffix(path, "caddyfile") + "json"
			if *update {
				must(0, os.WriteFile(golden, got.Bytes(), 0o644))
			}
			if want := must(os.ReadFile(golden)); !bytes.Equal(got.Bytes(), want) {
				t.Errorf("got\n%s\nwant\n%s", &got, want)
			}
		})
	}
}

func TestWrongLineIsNamedWithItsValues(t *testing.T) {
	site := func(line string) string { return "http://:8787 {\n" + line + "\n}" }
	block := func(line string) string { return site("ccproxy {\n" + line + "\n}") }
	global := func(line string) string { return "{\nccproxy {\n" + line + "\n}\n}" }
	for text, want := range map[string]string{
		site("ccproxy antropic"):       `provider is "antropic", but must be one of: anthropic, openai,`,
		site("ccproxy openai gemini"):  `provider is "openai gemini", but must be one of`,
		site("ccproxy_dashboard open"): `ccproxy_dashboard takes no settings, but has "open"`,
		site("ccproxy_mcp 5"):          `"5" belongs on a line of its own`,
		block("loading lazy"):          `loading is "lazy", but must be one of: auto, native, bridge, append, at Caddyfile:3`,
		block("tail-ttl 1h"):           `"tail-ttl" is not a setting here; these are: provider, tool_deferral,`,
		block("index full"):            "must be one of: signatures, names",
		block("allow_host a.test/v1"):  "must be one or more host names",
		block("tail_ttl 2h"):           "must be one of: auto, 5m, 1h",
		block("tool_deferral"):         "must be on or off",
		block("prune maybe"):           "must be on or off",
		block("search_limit 0"):        "must be a whole number, 1 or more",
		block("sibling_wait 10"):       "must be a duration such as 10s",
		block("keep_warm_budget NaN"):  "must be a number of dollars",
		block("resident"):              "must be one or more tool names or globs",
		block("group Tickets"):         "must be a heading",
		block("state_dir ./state"):     `"state_dir" is not a setting here`,
		global("retention 0"):          "must be a duration above 0",
		global("max_buffered lots"):    "must be a size such as 512MiB",
		global("max_buffered 512"):     "with its unit",
		global("loading auto"):         "these are: state_dir, store, retention, max_buffered, models",
		"{\nccproxy\nccproxy\n}":       "given twice",
	} {
		if _, err := adapt(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestEveryEngineSettingHasASubdirective(t *testing.T) {
	_, directive, _ := strings.Cut(string(must(os.ReadFile("testdata/every_setting.caddyfile"))), "http://:8787 {")
	var h Handler
	must(0, h.UnmarshalCaddyfile(caddyfile.NewTestDispenser(strings.TrimSuffix(directive, "}\n"))))
	got, defaults := reflect.ValueOf(must(h.Config())), reflect.ValueOf(rewrite.Defaults())
	for field, value := range got.Fields() {
		if field.Name != "Models" && reflect.DeepEqual(value.Interface(), defaults.FieldByIndex(field.Index).Interface()) {
			t.Errorf("no subdirective changes %s", field.Name)
		}
	}
}

func TestDeferralVariableGivesTheDefault(t *testing.T) {
	for _, c := range []struct {
		variable string
		setting  *bool
		want     bool
	}{{"", nil, true}, {"off", nil, false}, {"0", nil, false}, {"FALSE", nil, false}, {"on", nil, true}, {"off", new(true), true}} {
		t.Setenv(deferralVariable, c.variable)
		if got := must((&Handler{ToolDeferral: c.setting}).Config()).ToolDeferral; got != c.want {
			t.Errorf("%+v: deferral is %v", c, got)
		}
	}
	t.Setenv(deferralVariable, "never")
	if _, err := new(Handler).Config(); err == nil || !strings.Contains(err.Error(), deferralVariable+` is "never", but must be on or off`) {
		t.Errorf("got %v", err)
	}
}

func TestReferenceNamesEverySettingAndMetric(t *testing.T) {
	page := string(must(os.ReadFile("../docs/configuration.md")))
	for _, s := range append(new(Handler).Settings(), new(App).Settings()...) {
		if flag := "--" + strings.ReplaceAll(s.Name, "_", "-"); !strings.Contains(page, "`"+flag) {
			t.Errorf("%s is not in the reference", flag)
		}
	}
	descriptions := make(chan *prometheus.Desc, 100)
	newMetrics(nil).Describe(descriptions)
	close(descriptions)
	for d := range descriptions {
		if name := strings.Split(d.String(), `"`)[1]; !strings.Contains(page, "`"+name+"`") {
			t.Errorf("%s is not in the reference", name)
		}
	}
}
