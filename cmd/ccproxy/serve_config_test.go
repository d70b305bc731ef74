package main

import (
	"io"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"example.com/ccproxy/deferral"
)

func parseOptions(args ...string) (*options, error) {
	o, flags := new(options), pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.register(flags)
	return o, flags.Parse(args)
}

func TestDefaultRoutesLeadToTheirOwnServiceOverTLS(t *testing.T) {
	o := new(options)
	routes, err := o.serveRoutes()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, r := range gjson.GetBytes(o.caddyConfig(routes, nil, "WARN"), "apps.http.servers.ccproxy.routes").Array() {
		if proxy := r.Get(`handle.#(handler=="subroute").routes.@reverse.0.handle.0`); proxy.Get("transport.tls").Exists() {
			got[r.Get("match.0.path_regexp.pattern").Str] = proxy.Get("upstreams.0.dial").Str + " " + proxy.Get("headers.request.set.Host.0").Str
		}
	}
	want := map[string]string{
		"^/anthropic(/|$)":  "api.anthropic.com:443 api.anthropic.com",
		"^/openai(/|$)":     "api.openai.com:443 api.openai.com",
		"^/gemini(/|$)":     "generativelanguage.googleapis.com:443 generativelanguage.googleapis.com",
		"^/openrouter(/|$)": "openrouter.ai:443 openrouter.ai",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestFlagsFillTheConfig(t *testing.T) {
	o, err := parseOptions("--upstream", "https://API.anthropic.com/", "--tool-deferral", "off", "--prune", "--keep-warm=false",
		"--resident", "a, b*", "--resident=c", "--group", "Tickets, projects=x*,y", "--sibling-wait", "0", "--index", "names")
	if err != nil {
		t.Fatal(err)
	}
	c, err := o.config()
	policy := deferral.Policy{IndexForm: "names", Resident: []string{"a", "b*", "c"}, Groups: []deferral.Group{{Heading: "Tickets, projects", Globs: []string{"x*", "y"}}}}
	if err != nil || c.Provider != "anthropic" || c.Upstream != "api.anthropic.com" || c.ToolDeferral || !c.CacheMarkers ||
		!c.Prune || c.KeepWarm || c.SiblingWait != 0 || !reflect.DeepEqual(c.Policy, policy) {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestWrongFlagIsNamedWithItsValues(t *testing.T) {
	for flag, want := range map[string]string{
		"--loading=lazy":               "auto, native, bridge, append",
		"--provider=claude":            "anthropic, openai",
		"--cache-markers=maybe":        "on or off",
		"--group=Tickets":              "a heading",
		"--resident=a,,b":              "tool names or globs",
		"--state-dir=":                 "one directory",
		"--upstream=api.anthropic.com": "http or https URL",
		"--upstream=https://h/?a=b":    "no user name or query",
	} {
		name, _, _ := strings.Cut(flag, "=")
		if _, err := parseOptions(flag); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestValueAfterASwitchIsExplained(t *testing.T) {
	for _, line := range []string{"serve --prune off", "wrap --prune off -- agent"} {
		root := rootCommand()
		root.SilenceErrors = true
		root.SetArgs(strings.Fields(line))
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), "--prune=off") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestWrapKeepsThePathInTheBaseURL(t *testing.T) {
	for _, c := range []struct{ flag, base, wantBase, wantRoute string }{
		{"--provider=azure", "https://gw.test/a%2Fb/v1?v=1", "http://p/1/a%2Fb/v1?v=1", "https://gw.test azure"},
		{"--provider=azure", "https://api.openai.com/v1", "http://p/1/v1", "https://api.openai.com "},
		{"--upstream=http://gw.test:81", "https://u:p@old.test/v1?key=k", "http://p/1/v1", "http://gw.test:81 "},
		{"--upstream=http://gw.test/llm/v2", "https://api.openai.com/v1", "http://p/1/llm/v2", "http://gw.test "},
	} {
		o, _ := parseOptions(c.flag)
		router := wrapRouter{options: o, base: "http://p"}
		base, _ := url.Parse(c.base)
		got := router.route(base)
		if r := router.routes[0]; got != c.wantBase || r.upstream.String()+" "+r.provider != c.wantRoute {
			t.Errorf("%+v: got %s and %+v", c, got, r)
		}
	}
}

func TestKnownHostsGetAVersionPrefix(t *testing.T) {
	routes, _ := new(options).serveRoutes()
	for _, flag := range []string{"--observe", "--upstream=http://gw.test", "--upstream=http://gw.test/llm"} {
		o, _ := parseOptions(flag)
		router := wrapRouter{options: o, base: "http://p"}
		router.route(&url.URL{Scheme: "https", Host: "api.anthropic.com"})
		routes = append(routes, router.routes...)
	}
	var actual []string
	for _, r := range routes {
		actual = append(actual, r.listVersionRewrites()[0]["replace"].(string))
	}
	expected := []string{"/v1$1", "/v1$1", "/v1beta$1", "/api/v1$1", "/v1$1", "/v1$1", "/llm/v1$1"}
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("the replacements are %q, expected %q", actual, expected)
	}
}
