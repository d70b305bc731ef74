package gemini

import (
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// ReadTools implements wire.Dialect. Each declaration is a tool, and so is each other member of an entry.
func (Dialect) ReadTools(member jsonspan.Span) (catalog wire.Catalog) {
	for entry := range repeated(member) {
		if !entry.IsObject() {
			return wire.Catalog{}
		}
		for key, v := range entry.Members() {
			switch name := string(key); {
			case name == "functionDeclarations" || name == "function_declarations":
				for declaration := range repeated(v) {
					catalog.Tools = append(catalog.Tools, readDeclaration(declaration))
				}
			case v.Exists():
				catalog.Tools = append(catalog.Tools, wire.Tool{Name: name, Raw: jsonspan.Wrap(name, v.Raw), Fixed: true})
			}
		}
	}
	if slices.ContainsFunc(catalog.Tools, func(t wire.Tool) bool { return t.Name == "" }) {
		return wire.Catalog{}
	}
	return catalog
}

func readDeclaration(v jsonspan.Span) wire.Tool {
	f := v.Fields()
	t := wire.Tool{Name: f.Get("name").String(), Description: f.Get("description").String(), Raw: v.Raw}
	t.Fixed = strings.EqualFold(f.Get("behavior").String(), "NON_BLOCKING") // the bridge would block
	if schema := f.Get("parametersJsonSchema", "parameters_json_schema"); schema.Exists() {
		t.Schema = schema.Raw
	} else if schema = f.Get("parameters"); schema.IsObject() {
		var b jsonspan.Body
		writeSchema(&b, schema)
		t.Schema = b.Bytes()
	}
	return t
}

// Declare implements wire.Dialect. Unlike parameters, parametersJsonSchema takes an open object.
func (Dialect) Declare(name, description string, schema []byte) []byte {
	return jsonspan.Edit(jsonspan.Wrap("name", jsonspan.Quote(name)), jsonspan.Set("description", jsonspan.Quote(description)), jsonspan.Set("parametersJsonSchema", schema))
}

// RenderTools implements wire.Dialect. All functions go in one list, ahead of the other entries.
func (Dialect) RenderTools(_ *wire.Catalog, tools []wire.Tool, _ *models.Profile) []byte {
	var functions, entries [][]byte
	for i := range tools {
		if raw := tools[i].Raw; jsonspan.SpanOf(raw).Get("name").IsString() {
			functions = append(functions, raw)
		} else {
			entries = append(entries, raw)
		}
	}
	if len(functions) > 0 {
		entries = slices.Insert(entries, 0, jsonspan.Wrap("functionDeclarations", jsonspan.Array(functions...)))
	}
	return jsonspan.Array(entries...)
}

// typeNames is in the order of the Type enum, which some clients send by number.
var typeNames = []string{"", "string", "number", "integer", "boolean", "array", "object", "null"}

func typeOf(v jsonspan.Span) string {
	at := int64(slices.Index(typeNames, strings.ToLower(v.String())))
	if !v.IsString() {
		at = v.Int()
	}
	if at < 0 || at >= int64(len(typeNames)) {
		return ""
	}
	return typeNames[at]
}

// writeSchema writes Google's subset of OpenAPI as JSON Schema.
func writeSchema(b *jsonspan.Body, schema jsonspan.Span) {
	f := schema.Fields()
	kind, nullable := typeOf(f.Get("type")), f.Get("nullable").Bool()
	var out jsonspan.Fields
	for _, m := range f {
		v := m.Value
		switch m.Key = camel(m.Key); {
		case !v.Exists() || m.Key == "nullable" || m.Key == "propertyOrdering" || m.Key == "type" && kind == "":
			continue
		case m.Key == "type" && nullable && kind != "null":
			m = jsonspan.Set(m.Key, jsonspan.JSON([]string{kind, "null"}))
		case m.Key == "type":
			m = jsonspan.Set(m.Key, jsonspan.Quote(kind))
		case m.Key == "ref":
			m.Key = "$ref"
		case m.Key == "enum":
			m = jsonspan.Set(m.Key, enum(v, kind, nullable))
		case strings.HasPrefix(m.Key, "min") || strings.HasPrefix(m.Key, "max"):
			m = jsonspan.Set(m.Key, literal(v)) // a 64-bit integer is sent as a string
		case (m.Key == "items" || m.Key == "additionalProperties") && v.IsObject():
			m = jsonspan.Write(m.Key, func() { writeSchema(b, v) })
		case m.Key == "properties" || m.Key == "defs":
			m = jsonspan.Write(m.Key, func() { writeSchemas(b, v) })
		case m.Key == "anyOf":
			m = jsonspan.Write(m.Key, func() { writeChoices(b, v, nullable) })
		}
		out = append(out, m)
	}
	b.Object(out)
}

func writeSchemas(b *jsonspan.Body, byName jsonspan.Span) {
	f := byName.Fields()
	for i, m := range f {
		f[i] = jsonspan.Write(m.Key, func() { writeSchema(b, m.Value) })
	}
	b.Object(f)
}

func writeChoices(b *jsonspan.Body, choices jsonspan.Span, nullable bool) {
	b.Array(func() {
		for choice := range repeated(choices) {
			b.Item()
			writeSchema(b, choice)
		}
		if nullable {
			b.Item([]byte(`{"type":"null"}`))
		}
	})
}

// enum undoes the rule that the values are strings whatever the type.
func enum(values jsonspan.Span, kind string, nullable bool) []byte {
	var items [][]byte
	for v := range values.Elements() {
		if kind == "integer" || kind == "number" || kind == "boolean" {
			items = append(items, literal(v))
		} else {
			items = append(items, v.Raw)
		}
	}
	if nullable {
		items = append(items, []byte("null"))
	}
	return jsonspan.Array(items...)
}

// literal returns the JSON that a string holds, or else the value itself.
func literal(v jsonspan.Span) []byte {
	if inner, err := jsonspan.Parse([]byte(v.String())); err == nil {
		return inner.Raw
	}
	return v.Raw
}

func camel(key string) string {
	words := strings.Split(key, "_")
	for i, word := range words[1:] {
		if word != "" {
			words[i+1] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
