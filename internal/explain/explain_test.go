package explain

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/terminal"
	"example.com/ccproxy/rewrite"
)

func explainText(t *testing.T, body, api, model string) (*Report, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "request.json")
	if err := os.WriteFile(path, []byte(body), 0o600); err != nil {
		t.Fatal(err)
	}
	request, err := Read(path, api, model)
	if err != nil {
		return nil, err
	}
	config := rewrite.Defaults()
	request.AssumeUpstream(&config, "")
	return request.Explain(config, journal.NewMemory())
}

func bodyOf(t *testing.T, api sim.API, tools []sim.Tool) string {
	t.Helper()
	agent := &sim.Agent{API: api, Tools: tools, System: sim.Prose(2000, 1)}
	agent.Tell("Hello.")
	r, err := agent.Request(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(r.Body)
	return string(body)
}

func says(t *testing.T, describe func(*terminal.Page), wanted ...string) {
	t.Helper()
	var page terminal.Page
	var out strings.Builder
	describe(&page)
	_ = page.Print(&out)
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range wanted {
		if !strings.Contains(text, want) || terminal.Text(text) != text {
			t.Errorf("want %q and no controls in:\n%s", want, &out)
		}
	}
}

func TestEveryAPIIsToldByItsShape(t *testing.T) {
	for api, want := range map[sim.API]string{
		sim.Messages: "messages", sim.Bedrock: "messages", sim.Chat: "chat", sim.OpenRouter: "chat", sim.Responses: "responses", sim.Gemini: "gemini", sim.Converse: "converse",
	} {
		for _, tools := range []int{0, 126} {
			report, err := explainText(t, bodyOf(t, api, sim.Catalog(tools, 1)), "", "")
			if err != nil || report.API != want || (report.Surface != nil) != (tools > 0) {
				t.Fatalf("%s with %d tools: %v, %+v", api, tools, err, report)
			}
			if tools > 0 && (len(report.Surface.Withheld) != 126-sim.Builtins || report.ProviderTokens > report.ClientTokens/3) {
				t.Errorf("%s: %d withheld, %d tokens of %d", api, len(report.Surface.Withheld), report.ProviderTokens, report.ClientTokens)
			}
		}
	}
	for body, want := range map[string]string{
		`{"model":"claude-opus-5","messages":[{"role":"user","content":"x"}]}`:           "messages",
		`{"model":"claude-opus-5","messages":[{"role":"system","content":"x"}]}`:         "chat",
		`{"model":"anthropic/claude-opus-5","messages":[{"role":"user","content":"x"}]}`: "chat",
		`{"model":"gpt-5","messages":[{"role":"user","content":"x"}]}`:                   "chat",
		`{"messages":[{"role":"user","content":[{"text":"x"}]}]}`:                        "converse",
	} {
		if got := guess([]byte(body)); got != want {
			t.Errorf("%s is taken for %q", body, got)
		}
	}
}

func TestTheReportSaysWhy(t *testing.T) {
	tools := sim.Catalog(126, 1)
	tools[20].Name = "evil\x1b[2J\u009b"
	body := bodyOf(t, sim.Messages, tools)
	windows, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("\r\n" + body + "\r\n")
	plain, _ := explainText(t, body, "", "")
	for _, text := range []string{"\ufeff" + body, windows, gjson.Get(body, "@pretty").Raw} {
		report, err := explainText(t, text, "", "")
		if err != nil || report.Why["Read"] == "" || report.ClientTokens != plain.ClientTokens {
			t.Fatal(report, err)
		}
		says(t, report.Describe, "provider anthropic, model claude-opus-5-5", "resident 8", "Loading native", report.Why["Read"], "search_tools", "1h ccproxy", "1 more tools are not listed")
	}
	report, err := explainText(t, body, "messages", "some-other-model")
	if err != nil {
		t.Fatal(err)
	}
	says(t, report.Describe, "model some-other-model", "Loading bridge")
}

func TestBadFilesAreNamedWithTheirFault(t *testing.T) {
	for _, c := range []struct{ body, api, want string }{
		{" \n", "", "empty"},
		{"{\n\"messages\": [],\n}", "", "line 3"},
		{"{\"messages\":\"caf\xe9\"}", "", "UTF-8"},
		{`[{"name":"Read"}]`, "", "must be a JSON object"},
		{`{"a":1}`, "", "not a request body"},
		{`{"model":"m"}`, "", `no "messages"`},
		{`{"messages":[]}`, "gemini", `no "contents"`},
		{`{"messages":[]}`, "claude", "must be one of: chat, converse"},
		{`{"messages":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `}`, "", "256"},
	} {
		if _, err := explainText(t, c.body, c.api, ""); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: %v, want %q", c.body, err, c.want)
		}
	}
}

func TestAConversationNamesItsEvents(t *testing.T) {
	entry := ledger.Entry{
		Time: time.Now(), Status: 200, StandDown: "client_defers", HiddenRounds: 2, Miss: &ledger.Miss{Cause: "tool_changed", Where: "Read\a"},
		Activations: []ledger.Activation{{Tool: "a\x1b]0;b", Trigger: "search"}}, EmptySearches: []string{"c\nd"},
	}
	c := &ledger.Conversation{ID: "c1", Turns: []ledger.Turn{{Entry: entry}}, Totals: new(ledger.Summary)}
	c.Totals.Add(&entry)
	says(t, func(p *terminal.Page) { DescribeConversation(p, c) }, "client_defers", "unknown unknown unknown unknown unknown",
		`miss: tool changed Read\a; 2 hidden rounds; loaded a\x1b]0;b (search); found nothing for "c\nd"`, "Keep its definition fixed")
}
