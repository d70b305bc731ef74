package wrap

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// claude sets ANTHROPIC_BASE_URL. Claude Code's settings override the environment, so a base URL in the
// user's own is replaced through --settings.
func (l *Launch) claude() {
	name := anthropic.Variables[0]
	own := assigned(filepath.Join(inHome("CLAUDE_CONFIG_DIR", ".claude"), "settings.json"), name)
	home, _ := os.UserHomeDir()
	dir, _ := os.Getwd()
	for _, file := range []string{"settings.json", "settings.local.json"} {
		if path := filepath.Join(dir, ".claude", file); assigned(path, name) != "" && (dir != home || file != "settings.json") {
			l.leftAlone(path, name)
			return
		}
	}
	choosesSettings := slices.ContainsFunc(l.Args, func(arg string) bool {
		return strings.HasPrefix(arg, "--setting") || arg == "--restricted"
	})
	if own == "" || choosesSettings {
		l.setThrough(name, cmp.Or(os.Getenv(name), anthropic.baseURL()))
	} else if base := l.through(name, own); base != "" {
		settings, _ := json.Marshal(map[string]any{"env": map[string]string{name: base}})
		l.Args = slices.Insert(l.Args, 0, "--settings", string(settings))
	}
}

// gemini sets GOOGLE_GEMINI_BASE_URL, which overrides the .env files that Gemini CLI reads.
func (l *Launch) gemini() {
	name := gemini.Variables[0]
	home := filepath.Join(inHome("GEMINI_CLI_HOME", ""), ".gemini")
	own, settings := assigned(filepath.Join(home, ".env"), name), filepath.Join(home, "settings.json")
	switch {
	case os.Getenv(name) == "" && own != "":
		l.setThrough(name, own)
	case os.Getenv(name) == "" && assigned(settings, "selectedType") == "" && assigned(filepath.Join(".gemini", "settings.json"), "selectedType") == "":
		// With a base URL and no method selected, Gemini CLI picks one that it then refuses.
		l.Notes = append(l.Notes, fmt.Sprintf(`Gemini CLI takes a base URL only once a way to sign in is selected, so it ran directly. `+
			`Select one with /auth, or put {"security":{"auth":{"selectedType":"gemini-api-key"}}} in %q.`, settings))
	default:
		l.setVariables(gemini, ".env", filepath.Join(".gemini", ".env"))
	}
}

// opencodeDefaults holds the base URLs of opencode's built-in providers, and the variable that overrides each.
var opencodeDefaults = map[string]struct{ baseURL, variable string }{
	"anthropic":  {anthropic.baseURL() + "/v1", anthropic.Variables[0]},
	"openai":     {openAI.baseURL(), openAI.Variables[0]},
	"google":     {gemini.baseURL() + "/v1beta", ""},
	"openrouter": {openRouter.baseURL(), ""},
}

// opencode lays inline configuration over the user's. It asks opencode for the latter, which is merged
// from many places, and for the providers in use, since naming another would switch that one on.
func (l *Launch) opencode() error {
	config, err := l.ask("debug", "config")
	if err != nil {
		return err
	}
	models, err := l.ask("models")
	if err != nil {
		return err
	}
	bases := map[string]string{}
	for id, builtin := range opencodeDefaults {
		if strings.Contains("\n"+models, "\n"+id+"/") {
			bases[id] = cmp.Or(os.Getenv(builtin.variable), builtin.baseURL)
		}
	}
	for id, provider := range gjson.Get(config, "provider").Map() {
		if base := cmp.Or(provider.Get("options.baseURL").Str, provider.Get("api").Str); base != "" {
			bases[id] = base
		}
	}

	const variable = "OPENCODE_CONFIG_CONTENT"
	inline := map[string]any{}
	if text := os.Getenv(variable); text != "" {
		if err := json.Unmarshal([]byte(text), &inline); err != nil || inline == nil {
			return fmt.Errorf("%s must be a plain JSON object, so that wrap can add to it", variable)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(bases)) {
		if base := l.through(fmt.Sprintf("The base URL of %q", id), bases[id]); base != "" {
			member(member(member(inline, "provider"), id), "options")["baseURL"] = base
		}
	}
	text, err := json.Marshal(inline)
	l.set(variable, string(text))
	return err
}

// member returns the object under a key, which it adds if there is none.
func member(object map[string]any, key string) map[string]any {
	inner, ok := object[key].(map[string]any)
	if !ok {
		inner = map[string]any{}
		object[key] = inner
	}
	return inner
}

// ask runs the agent with other arguments, and returns what it prints. That goes through a file, because
// a JavaScript program that exits may cut off what it wrote to a pipe.
func (l *Launch) ask(args ...string) (string, error) {
	out, err := os.CreateTemp("", "ccproxy-wrap-")
	if err != nil {
		return "", err
	}
	defer os.Remove(out.Name())
	defer out.Close()
	cmd := exec.Command(l.Path, args...)
	cmd.Stdout = out
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("`%s %s` failed, so its base URLs are unknown: %w", filepath.Base(l.Path), strings.Join(args, " "), err)
	}
	text, err := os.ReadFile(out.Name())
	return string(text), err
}
