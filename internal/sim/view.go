package sim

import (
	"strings"

	"github.com/tidwall/gjson"
)

// A view is what the model can learn about tools from its prompt.
type view struct {
	blocks []block
	late   string
	// callable tools are declared and not deferred, or loaded natively.
	callable       map[string]*declaration
	search, bridge *declaration
	// written tools have their schema in text.
	written map[string]*declaration
}

func newView(x *exchange) *view {
	v := &view{blocks: trimPrefill(x.blocks), late: x.Late, callable: map[string]*declaration{}}
	for i := range x.blocks {
		b := &x.blocks[i]
		for _, d := range b.tools {
			switch {
			case b.kind == kindRemoval:
				delete(v.callable, d.id())
				continue
			case d.server:
				continue
			// A proxy whose name for a tool is taken picks a longer one.
			case b.kind == kindTool && (strings.Contains(d.name, "search_tools") || d.name == "ToolSearch"):
				v.search = pick(v.search == nil || len(d.name) > len(v.search.name), d, v.search)
			case b.kind == kindTool && strings.Contains(d.name, "call_tool"):
				v.bridge = pick(v.bridge == nil || len(d.name) > len(v.bridge.name), d, v.bridge)
			}
			v.callable[d.id()] = d
		}
	}
	return v
}

// A sighting is what the prompt shows of one tool.
type sighting struct {
	// id is its full name, or empty if nothing names it.
	id string
	// schema is its definition, if that is in view, and callable says that it can be called by name.
	schema   *declaration
	callable bool
	// signature is what the index shows of its parameters, or nil.
	signature signature
}

// find looks for the tool that a script calls name.
func (v *view) find(name string) sighting {
	if d := v.callable[name]; d != nil {
		return sighting{id: name, schema: d, callable: true}
	}
	var best sighting
	bestFit := 0
	consider := func(s sighting) {
		if f := fit(name, s.id); f > bestFit || f > 0 && f == bestFit && s.id < best.id {
			best, bestFit = s, f
		}
	}
	for id, d := range v.callable {
		consider(sighting{id: id, schema: d, callable: true})
	}
	for id, d := range v.schemasInText() {
		consider(sighting{id: id, schema: d})
	}
	if bestFit < fitExact {
		v.names(name, consider)
	}
	return best
}

func (v *view) schemasInText() map[string]*declaration {
	if v.written != nil {
		return v.written
	}
	v.written = map[string]*declaration{}
	for i := range v.blocks {
		b := &v.blocks[i]
		if b.role == roleAssistant || b.tools != nil || !strings.Contains(b.text, `"input_schema"`) {
			continue
		}
		for line := range strings.Lines(b.text) {
			if at := strings.Index(line, `{"name":`); at >= 0 {
				tool := gjson.Parse(line[at:])
				if id, schema := tool.Get("name").Str, tool.Get("input_schema"); schema.Exists() {
					v.written[id] = &declaration{name: id, schema: schema.Raw}
				}
			}
		}
	}
	return v.written
}

// names yields the names in the index, and the words of later messages, that could be the tool called name.
func (v *view) names(name string, yield func(sighting)) {
	// The index may write everything before this as a shared prefix.
	tail := name[strings.LastIndexAny(name, "_.-")+1:]
	readIndex(v.late, tail, yield)
	for i := range v.blocks {
		b := &v.blocks[i]
		if b.kind != kindText || b.role == roleAssistant || !strings.Contains(b.text, tail) {
			continue
		}
		readIndex(b.text, tail, yield)
		if b.msg == head {
			continue
		}
		for word := range strings.FieldsFuncSeq(b.text, func(r rune) bool { return !nameRune(r) && r != '.' }) {
			// A bare end of a name may be an entry of the index, which has a prefix.
			if word = strings.Trim(word, "."); b.role == roleUser || word != name || strings.Contains(name, "__") {
				yield(sighting{id: word})
			}
		}
	}
}

const fitExact = 3

// fit says how well id answers to a script's name for a tool, and is 0 if it does not.
func fit(name, id string) int {
	if name == id {
		return fitExact
	}
	if !strings.HasSuffix(id, lastWord(name)) {
		return 0
	}
	switch name, id = plainName(name), plainName(id); {
	case name == id:
		return 2
	case strings.HasSuffix(id, name):
		return 1
	default:
		return 0
	}
}

func separator(r rune) bool { return r == '_' || r == '.' }

func lastWord(name string) string { return name[strings.LastIndexFunc(name, separator)+1:] }

func plainName(name string) string {
	words := strings.FieldsFunc(name, separator)
	if len(words) > 1 && words[0] == "mcp" {
		words = words[1:]
	}
	return "_" + strings.Join(words, "_")
}

// target returns the name of the tool that a call in the history was meant for.
func (v *view) target(call *block) string {
	// A stored response keeps its calls to a bridge that is no longer declared.
	if v.bridge != nil && call.name == v.bridge.name || v.bridge == nil && call.name == "call_tool" {
		return gjson.Get(call.args, "name").Str
	}
	return toolID(pick(call.namespace == call.name, "", call.namespace), call.name)
}

// prunedQuery returns the query that brings back the oldest pruned result.
func (v *view) prunedQuery() string {
	for i := range v.blocks {
		if b := &v.blocks[i]; b.kind == kindResult && strings.HasPrefix(b.text, "[Pruned") {
			if parts := strings.SplitN(b.text, "`", 3); len(parts) == 3 {
				return parts[1]
			}
		}
	}
	return ""
}
