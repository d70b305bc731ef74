// Package toolfile reads tool definitions from a file, in any API's shape, and searches them for
// the command line.
package toolfile

import (
	"fmt"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/textfile"
	"example.com/ccproxy/internal/wire"
)

// Read returns the tools in a file that holds a JSON array of them, a request body, or the result
// of an MCP tools/list. The path "-" is standard input.
//
// A "server" member of a tool becomes its Namespace and its Group. Name tells it from a true namespace.
func Read(path string) ([]wire.Tool, error) {
	file, err := textfile.ReadJSON(path, shapes)
	if err != nil {
		return nil, err
	}
	r := reader{JSON: file}
	if err := r.file(); err != nil {
		return nil, err
	}
	return r.tools, nil
}

// Name returns what the file calls a tool.
func Name(t *wire.Tool) string {
	if t.Group != nil {
		return t.Name
	}
	return t.ID()
}

const (
	shapes   = "a JSON array of tools, a request body with tools, or an MCP tools/list result"
	expected = "expected " + shapes
)

type reader struct {
	textfile.JSON
	tools []wire.Tool
}

func (r *reader) file() error {
	root, err := jsonspan.Parse(r.Text)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Name, err)
	}
	for _, list := range lists(root) {
		if err := r.list(list, ""); err != nil {
			return err
		}
	}
	if len(r.tools) == 0 {
		return fmt.Errorf("%s has no tools: %s", r.Name, expected)
	}
	return nil
}

// lists returns the places where a document may declare tools.
func lists(root jsonspan.Span) []jsonspan.Span {
	if root.IsArray() {
		return []jsonspan.Span{root}
	}
	found := []jsonspan.Span{
		root.Get("tools"),
		root.Get("functions", "functionDeclarations", "function_declarations"),
		root.Get("result").Get("tools"),
		root.Get("toolConfig").Get("tools"),
	}
	for item := range root.Get("input").Elements() {
		found = append(found, item.Get("tools"))
	}
	return found
}

func (r *reader) list(list jsonspan.Span, namespace string) error {
	if list.IsObject() { // Gemini takes one item in place of a list
		return r.entry(list, namespace)
	}
	if list.Exists() && !list.IsArray() {
		return r.errorIn(list, "tools must be in an array")
	}
	for entry := range list.Elements() {
		if err := r.entry(entry, namespace); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) entry(entry jsonspan.Span, namespace string) error {
	if !entry.IsObject() {
		return r.errorIn(entry, "a tool must be an object with a name")
	}
	fields := entry.Fields()
	if members := fields.Get("tools", "functionDeclarations", "function_declarations"); members.Exists() {
		return r.list(members, fields.Get("name").String())
	}
	if inner := fields.Get("function", "custom", "toolSpec"); inner.IsObject() {
		fields = inner.Fields()
	} else if !fields.Get("name").Exists() && isBuiltIn(fields) {
		return nil
	}
	t := wire.Tool{Name: fields.Get("name").String(), Namespace: namespace, Description: fields.Get("description").String(), Raw: entry.Raw}
	if t.Name == "" {
		return r.errorIn(entry, `this tool needs a "name" that is a string`)
	}
	schema := fields.Get("input_schema", "inputSchema", "parameters", "parametersJsonSchema", "parameters_json_schema")
	if converse := schema.Get("json"); converse.IsObject() {
		schema = converse
	}
	t.Schema = schema.Raw
	if server := fields.Get("server"); server.IsString() && namespace == "" {
		t.Namespace, t.Group = server.String(), server.Raw
	}
	r.tools = append(r.tools, t)
	return nil
}

// isBuiltIn reports whether an entry without a name is one of the provider's own, such as
// {"type":"web_search"}, {"googleSearch":{}} or a cache point.
func isBuiltIn(entry jsonspan.Fields) bool {
	if kind := entry.Get("type").String(); kind != "" {
		return kind != "function" && kind != "custom"
	}
	for _, f := range entry {
		if !f.Value.IsObject() {
			return false
		}
	}
	return len(entry) > 0
}

func (r *reader) errorIn(v jsonspan.Span, problem string) error {
	return r.ErrorAt(cap(r.Text)-cap(v.Raw), problem)
}
