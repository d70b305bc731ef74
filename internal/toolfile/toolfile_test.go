package toolfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tools.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadTakesEveryShape(t *testing.T) {
	fill := strings.NewReplacer("HEAD", `"name":"a","description":"d"`, "SCHEMA", `{"type":"object"}`)
	for text, name := range map[string]string{
		`[{HEAD,"input_schema":SCHEMA}]`:                                                                  "a",
		`[{"server":"s",HEAD,"input_schema":SCHEMA}]`:                                                     "a",
		`{"model":"m","tools":[{"type":"function","function":{HEAD,"parameters":SCHEMA}}]}`:               "a",
		`{"functions":[{HEAD,"parameters":SCHEMA}]}`:                                                      "a",
		`[{"type":"web_search"},{"type":"function",HEAD,"parameters":SCHEMA}]`:                            "a",
		`[{"type":"namespace","name":"n","tools":[{HEAD,"parameters":SCHEMA}]}]`:                          "n.a",
		`{"input":[{"role":"user"},{"type":"additional_tools","tools":[{HEAD,"parameters":SCHEMA}]}]}`:    "a",
		`{"tools":[{"googleSearch":{}},{"functionDeclarations":[{HEAD,"parametersJsonSchema":SCHEMA}]}]}`: "a",
		`{"tools":{"function_declarations":[{HEAD,"parameters":SCHEMA}]}}`:                                "a",
		`{"toolConfig":{"tools":[{"toolSpec":{HEAD,"inputSchema":{"json":SCHEMA}}},{"cachePoint":{}}]}}`:  "a",
		`{"tools":[{HEAD,"inputSchema":SCHEMA}],"nextCursor":"x"}`:                                        "a",
		"\ufeff" + `{"jsonrpc":"2.0","id":1,"result":{"tools":[{HEAD,"inputSchema":SCHEMA}]}}` + "\r\n":   "a",
	} {
		tools, err := Read(save(t, fill.Replace(text)))
		if err != nil || len(tools) != 1 || Name(&tools[0]) != name || tools[0].Description != "d" || string(tools[0].Schema) != `{"type":"object"}` {
			t.Errorf("%s reads as %+v, %v", text, tools, err)
		}
	}
}

func TestReadSaysWhereAFileIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                               " is empty",
		`{"messages":[]}`:                   " has no tools",
		"[\r\n {\"name\":\"é\",}]":          ", line 2, column 14: not valid JSON: invalid character '}'",
		`[{"name":"a"}`:                     ", line 1, column 13: not valid JSON: unexpected end",
		"[{\"name\":\"caf\xe9\"}]":          ", line 1, column 14: not UTF-8",
		"[\x00]\x00":                        ", line 1, column 2: not UTF-8",
		"[{\"name\":\"a\"},\n  \"b\"]":      ", line 2, column 3: a tool must be an object",
		"\n[{\"description\":\"d\"}]":       `, line 2, column 2: this tool needs a "name"`,
		`[{"type":"function","name":null}]`: `, line 1, column 2: this tool needs a "name"`,
		`{"tools":"all"}`:                   ", line 1, column 10: tools must be in an array",
		strings.Repeat("[", 300) + strings.Repeat("]", 300): ": nested deeper than 256",
	} {
		path := save(t, text)
		if _, err := Read(path); err == nil || !strings.HasPrefix(err.Error(), path+want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestSearchPrintsMatchesAsText(t *testing.T) {
	path := save(t, `[{"name":"get_weather","description":"Get the\n forecast"},{"server":"post","name":"send_mail","description":"Send"},
		{"name":"wipe\u001b[2J","description":"Erase \u009b\u202e"}]`)
	for _, c := range []struct {
		search          Search
		query, in, want string
	}{
		{Search{path, 5, false}, "the forecast", "", "get_weather  Get the forecast\n"},
		{Search{path, 5, false}, "mail", "", "send_mail  post  Send\n"},
		{Search{path, 5, false}, "wipe", "", `wipe\u001b[2J  Erase \u009b\u202e` + "\n"},
		{Search{path, 5, false}, "sourdough", "", "No tool matches. Try other words, or a tool's name.\n"},
		{Search{path, 1, true}, "send_mail get_weather", "", `["send_mail"]` + "\n"},
		{Search{path, 5, true}, "", "\ufeffmail\r\n\r\nwipe", `["send_mail"]` + "\n[]\n" + `["wipe\u001b[2J"]` + "\n"},
		{Search{"", 5, false}, "a", "", "--tools is required: a JSON file of tools, or - for standard input"},
		{Search{path, 0, false}, "a", "", "--limit is 0, but must be 1 or more"},
		{Search{"-", 5, true}, "", "", "give a query as an argument, since standard input holds the tools"},
		{Search{path, 5, false}, "", "", "give a query, or --json to read one query a line from standard input"},
	} {
		var out strings.Builder
		if err := c.search.Run(strings.Fields(c.query), strings.NewReader(c.in), &out); err != nil {
			out.WriteString(err.Error())
		}
		if out.String() != c.want {
			t.Errorf("%+v prints %q", c, out.String())
		}
	}
}
