package deferral

import (
	"encoding/json"
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
)

// protoSpellings maps the other spelling that Gemini takes for a keyword to JSON Schema's.
var protoSpellings = map[string]string{
	"any_of": "anyOf", "min_items": "minItems", "max_items": "maxItems", "min_length": "minLength",
	"max_length": "maxLength", "min_properties": "minProperties", "max_properties": "maxProperties",
}

// convertOpenAPI turns the OpenAPI dialect of Gemini's "parameters" into JSON Schema, in place. It does not
// descend into subschemas.
func convertOpenAPI(schema map[string]any) {
	for proto, keyword := range protoSpellings {
		if value, ok := schema[proto]; ok {
			schema[keyword] = value
		}
		// Protocol buffers write a 64-bit integer as a string.
		if text, ok := schema[keyword].(string); ok {
			schema[keyword] = asNumber(text)
		}
	}
	retype(schema)
}

// retype rewrites upper-case types, nullable, and an enum that lists numbers as strings.
func retype(schema map[string]any) {
	written, ok := schema["type"].(string)
	if !ok {
		return
	}
	name := strings.ToLower(written)
	schema["type"] = name
	enum, _ := schema["enum"].([]any)
	if written == "INTEGER" || written == "NUMBER" {
		for i, value := range enum {
			if text, ok := value.(string); ok {
				enum[i] = asNumber(text)
			}
		}
	}
	switch {
	case name == "type_unspecified":
		delete(schema, "type")
	case schema["nullable"] == true && name != "null":
		schema["type"] = []any{name, "null"}
		if enum != nil && !slices.Contains(enum, nil) {
			schema["enum"] = append(enum, nil)
		}
	}
}

// asNumber returns the number that text spells, or else the text.
func asNumber(text string) any {
	if v, err := jsonspan.Parse([]byte(text)); err == nil && typeOf(v) == "number" {
		return json.Number(v.Raw)
	}
	return text
}
