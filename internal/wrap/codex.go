package wrap

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"example.com/ccproxy/internal/textfile"
)

const codexBuiltin = "openai_base_url"

// codex overrides, with -c, the base URL of the built-in provider and of each that the user has defined.
func (l *Launch) codex() error {
	overrides, end := option(l.Args, "-c", "--config")
	profiles, _ := option(l.Args, "-p", "--profile")
	home := inHome("CODEX_HOME", ".codex")
	files := []string{"/etc/codex/config.toml"}
	if !slices.Contains(l.Args, "--ignore-user-config") {
		files = append(files, filepath.Join(home, "config.toml"))
	}
	for _, profile := range profiles {
		files = append(files, filepath.Join(home, profile+".config.toml"))
	}

	bases := codexBases{}
	for _, file := range files {
		text, err := textfile.Read(file)
		if err == nil {
			err = bases.add(string(text))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("reading %s: %w", file, err)
		}
	}
	for _, override := range overrides {
		// Codex takes a value that is not TOML for a string.
		if key, value, _ := strings.Cut(override, "="); bases.add(override) != nil {
			_ = bases.add(fmt.Sprintf("%s=%q", key, strings.TrimSpace(value)))
		}
	}
	switch name := openAI.Variables[0]; {
	case bases[codexBuiltin] != "":
	case os.Getenv(name) != "":
		l.Notes = append(l.Notes, name+" is set, and not every Codex heeds it, so the built-in provider was left alone. Unset it, or set "+codexBuiltin+" in config.toml.")
	default:
		bases[codexBuiltin] = l.codexDefault()
	}

	var ours []string
	for _, key := range slices.Sorted(maps.Keys(bases)) {
		if base := l.through(fmt.Sprintf("%q", key), bases[key]); base != "" {
			ours = append(ours, "-c", fmt.Sprintf("%s=%q", key, base))
		}
	}
	// A subcommand's -c may discard those before it, so ours go right after the user's last.
	l.Args = slices.Insert(l.Args, end, ours...)
	return nil
}

// codexDefault returns where the built-in provider goes, which depends on how the user logged in.
func (l *Launch) codexDefault() string {
	status, _ := exec.Command(l.Path, "login", "status").CombinedOutput()
	if strings.Contains(string(status), "Logged in using ChatGPT") && os.Getenv("CODEX_API_KEY") == "" {
		return "https://chatgpt.com/backend-api/codex"
	}
	return openAI.baseURL()
}

// codexBases holds base URLs by the key that sets them.
type codexBases map[string]string

func (b codexBases) add(text string) error {
	var config struct {
		Builtin   string `toml:"openai_base_url"`
		Providers map[string]struct {
			BaseURL string `toml:"base_url"`
		} `toml:"model_providers"`
	}
	if _, err := toml.Decode(text, &config); err != nil {
		return err
	}
	if config.Builtin != "" {
		b[codexBuiltin] = config.Builtin
	}
	for id, provider := range config.Providers {
		// -c cannot spell a name that holds a dot.
		if provider.BaseURL != "" && !strings.Contains(id, ".") {
			b["model_providers."+id+".base_url"] = provider.BaseURL
		}
	}
	return nil
}

// option returns the values that the arguments give an option, and the position after the last.
func option(args []string, short, long string) (values []string, end int) {
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		switch arg := args[i]; {
		case (arg == short || arg == long) && i+1 < len(args):
			i++
			values, end = append(values, args[i]), i+1
		case strings.HasPrefix(arg, long+"="):
			values, end = append(values, arg[len(long)+1:]), i+1
		case strings.HasPrefix(arg, short) && arg != short:
			values, end = append(values, strings.TrimPrefix(arg[len(short):], "=")), i+1
		}
	}
	return values, end
}
