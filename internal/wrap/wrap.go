// Package wrap points a command at a proxy, through its environment and arguments alone, and runs it.
package wrap

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/ccproxy/internal/textfile"
)

// A Service is a provider with one public address.
type Service struct {
	Name, Title, Host string
	// Path ends the base URL that the provider's own SDKs expect.
	Path string
	// Variables may hold a base URL. The first is the one that the provider's own SDKs read.
	Variables []string
}

var (
	anthropic  = Service{"anthropic", "Anthropic", "api.anthropic.com", "", []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"}}
	openAI     = Service{"openai", "OpenAI", "api.openai.com", "/v1", []string{"OPENAI_BASE_URL", "OPENAI_API_BASE"}}
	gemini     = Service{"gemini", "Gemini", "generativelanguage.googleapis.com", "", []string{"GOOGLE_GEMINI_BASE_URL"}}
	openRouter = Service{"openrouter", "OpenRouter", "openrouter.ai", "/api/v1", nil}

	// Services lists the providers that need no --upstream.
	Services = []Service{anthropic, openAI, gemini, openRouter}
)

func (s Service) baseURL() string { return "https://" + s.Host + s.Path }

// A Router returns the base URL that leads through the proxy to the one given.
type Router func(baseURL *url.URL) string

// A Launch is a command that is ready to run through the proxy.
type Launch struct {
	Path      string
	Args, Env []string
	// Notes says what was left to bypass the proxy, and why.
	Notes []string

	router Router
}

// Prepare finds the command and the base URLs that it would use, and replaces each by the router's.
// A base URL that it cannot be sure of is left alone, so that no key goes where it otherwise would not.
func Prepare(command []string, router Router) (*Launch, error) {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return nil, err
	}
	l := &Launch{Path: path, Args: slices.Clone(command[1:]), Env: os.Environ(), router: router}
	name := strings.ToLower(filepath.Base(command[0]))
	switch strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd") {
	case "claude":
		l.claude()
	case "codex":
		err = l.codex()
	case "opencode":
		err = l.opencode()
	case "gemini":
		l.gemini()
	default:
		for _, s := range []Service{anthropic, openAI, gemini} {
			l.setVariables(s, ".env")
		}
	}
	l.bypassHTTPProxy()
	return l, err
}

func (l *Launch) set(name, value string) { l.Env = append(l.Env, name+"="+value) }

// through returns the proxy's stand-in for a base URL, or "" if it is not one.
func (l *Launch) through(setting, baseURL string) string {
	u, err := url.Parse(strings.TrimSpace(baseURL))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(baseURL, "{}") {
		l.Notes = append(l.Notes, setting+" is not a plain http or https URL, so it was left alone.")
		return ""
	}
	return l.router(u)
}

func (l *Launch) setThrough(name, baseURL string) {
	if base := l.through(name, baseURL); base != "" {
		l.set(name, base)
	}
}

// setVariables replaces those of a service's variables that are set. If none is, it sets the first,
// unless that would override what the command may read from one of the files.
func (l *Launch) setVariables(s Service, files ...string) {
	set := slices.DeleteFunc(slices.Clone(s.Variables), func(name string) bool { return os.Getenv(name) == "" })
	for _, name := range set {
		l.setThrough(name, os.Getenv(name))
	}
	if len(set) == 0 && !l.setInProject(s.Variables, files) {
		l.setThrough(s.Variables[0], s.baseURL())
	}
}

// setInProject reports whether a file here or in a directory above sets one of the variables. Such a
// file may be a stranger's, and only the command knows whether it is trusted, so it is never followed.
func (l *Launch) setInProject(variables, files []string) bool {
	dir, _ := os.Getwd()
	for previous := ""; dir != previous; previous, dir = dir, filepath.Dir(dir) {
		for _, file := range files {
			for _, name := range variables {
				if path := filepath.Join(dir, file); assigned(path, name) != "" {
					l.leftAlone(path, name)
					return true
				}
			}
		}
	}
	return false
}

func (l *Launch) leftAlone(path, name string) {
	l.Notes = append(l.Notes, fmt.Sprintf("%q sets %s, which was left alone. Set it in the environment instead to use the proxy.", path, name))
}

// assigned returns the value that a .env or JSON file gives a variable, or "".
func assigned(path, name string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := textfile.Read(path)
	line := regexp.MustCompile(`(?m)(?:^\s*(?:export\s+)?` + name + `[ \t]*=|"` + name + `"\s*:\s*)[ \t]*["']?([^\s"']*)`)
	if all := line.FindAllSubmatch(text, -1); all != nil {
		return strings.ReplaceAll(string(all[len(all)-1][1]), `\/`, "/")
	}
	return ""
}

// bypassHTTPProxy keeps the command from sending loopback requests to a forward proxy, which is now ours to use.
func (l *Launch) bypassHTTPProxy() {
	if !slices.ContainsFunc(l.Env, regexp.MustCompile(`(?i)^(https?|all)_proxy=.`).MatchString) {
		return
	}
	if except := cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY")); except != "*" {
		except = strings.TrimPrefix(except+",127.0.0.1", ",")
		l.set("no_proxy", except)
		l.set("NO_PROXY", except)
	}
}

// inHome returns the directory that a variable names, or else the one under the user's home.
func inHome(variable, dir string) string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv(variable), filepath.Join(home, dir))
}
