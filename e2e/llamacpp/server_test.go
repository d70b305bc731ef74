// Package llamacpp runs the real binary in front of llama.cpp's server, with real chat templates, grammars and
// output parsers. Only the model is scripted. install.sh installs the server and the templates.
package llamacpp

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/porttest"
)

// directoryVariable names the directory that install.sh has filled.
const directoryVariable = "CCPROXY_LLAMACPP"

// The server closes idle connections, which would race with a POST on a reused one.
var httpClient = &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// A server is one llama-server process with one chat template.
type server struct {
	url string
	// completions is what the model can generate. An index here is the ID of an adapter.
	completions []completion
}

func startServer(t *testing.T, template chatTemplate, completions []completion) *server {
	t.Helper()
	if testing.Short() {
		t.Skip("starts llama.cpp for each chat template")
	}
	directory := os.Getenv(directoryVariable)
	binary := filepath.Join(directory, "server", "bin", "llama-server")
	if _, err := os.Stat(binary); err != nil {
		t.Skipf("llama.cpp is not installed: run e2e/llamacpp/install.sh DIR, and set %s=DIR", directoryVariable)
	}
	modelPath, adapterPaths := writeModelFiles(t, template, completions)
	address := porttest.Reserve(t)
	host, port, _ := strings.Cut(address, ":")
	process := exec.CommandContext(t.Context(), binary, "--offline", "--no-webui", "--host", host, "--port", port,
		"--model", modelPath, "--lora", strings.Join(adapterPaths, ","),
		"--jinja", "--chat-template-file", filepath.Join(directory, "templates", template.fileName),
		"--ctx-size", strconv.Itoa(contextLength), "--parallel", "1", "--threads", "1", "--cache-ram", "0",
		"--device", "none", "--flash-attn", "off", "--fit", "off", "--no-warmup", "--temp", "0", "--predict", "200")
	// LLAMA_SERVER_SLOTS_DEBUG makes /slots show the rendered prompt.
	process.Env = []string{"LLAMA_SERVER_SLOTS_DEBUG=1", "OMP_NUM_THREADS=1", "HOME=" + t.TempDir()}
	var log strings.Builder
	process.Stdout = &log
	process.Stderr = &log
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = process.Wait() // the end of t.Context kills it
		if t.Failed() {
			t.Logf("llama-server printed:\n%s", log.String()[max(0, log.Len()-3000):])
		}
	})
	s := &server{url: "http://" + address, completions: completions}
	harness.Eventually(t, "llama-server is ready", func() bool {
		_, err := sendRequest(http.MethodGet, s.url+"/health", "")
		return err == nil
	})
	return s
}

func writeModelFiles(t *testing.T, template chatTemplate, completions []completion) (modelPath string, adapterPaths []string) {
	var texts []string
	for _, output := range completions {
		texts = append(texts, template.formatCompletion(output))
	}
	model := newScriptedModel(texts)
	directory := t.TempDir()
	modelPath = filepath.Join(directory, "model.gguf")
	model.writeModel(t, modelPath)
	for id, text := range texts {
		path := filepath.Join(directory, fmt.Sprintf("adapter-%d.gguf", id))
		model.writeAdapter(t, path, text)
		adapterPaths = append(adapterPaths, path)
	}
	return modelPath, adapterPaths
}

// selectCompletion enables the adapter of one completion, which disables the others.
func (s *server) selectCompletion(output completion) error {
	body := fmt.Sprintf(`[{"id":%d,"scale":1}]`, slices.Index(s.completions, output))
	_, err := sendRequest(http.MethodPost, s.url+"/lora-adapters", body)
	return err
}

// getLastPrompt returns the last request as the chat template rendered it.
func (s *server) getLastPrompt() (string, error) {
	slots, err := sendRequest(http.MethodGet, s.url+"/slots", "")
	return gjson.Get(slots, "0.prompt").Str, err
}

// sendRequest returns the response's body. A status other than 200 is an error.
func sendRequest(method, url, body string) (string, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := httpClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s %s: status %d: %s", method, url, response.StatusCode, text)
	}
	return string(text), err
}

// parseEvents returns the JSON events of a stream, or a body that is not a stream as one event.
func parseEvents(body string) []gjson.Result {
	if gjson.Valid(body) {
		return []gjson.Result{gjson.Parse(body)}
	}
	var events []gjson.Result
	for line := range strings.Lines(body) {
		if data, isData := strings.CutPrefix(line, "data:"); isData && gjson.Valid(data) {
			events = append(events, gjson.Parse(data))
		}
	}
	return events
}
