package deferral

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"example.com/ccproxy/internal/jsonspan"
)

// typeOf returns the JSON type of a valid value.
func typeOf(v jsonspan.Span) string {
	switch v.Raw[0] {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}

// branches appends the schemas that s applies to the same value.
func branches(to []*jsonschema.Schema, s *jsonschema.Schema) []*jsonschema.Schema {
	to = present(to, s.Ref, s.Not, s.If, s.Then, s.Else)
	for _, dependent := range s.DependentSchemas {
		to = append(to, dependent)
	}
	return append(append(append(to, s.AllOf...), s.AnyOf...), s.OneOf...)
}

// memberSchemas returns the schemas for one member of an object, and whether any names its key.
func memberSchemas(object []*jsonschema.Schema, key string) (member []*jsonschema.Schema, named bool) {
	for _, s := range object {
		before := len(member)
		member = present(member, s.Properties[key])
		for pattern, schema := range s.PatternProperties {
			if pattern.MatchString(key) {
				member = append(member, schema)
			}
		}
		if len(member) > before || slices.Contains(s.Required, key) {
			named = true
		}
		if len(member) == before {
			member = present(member, s.AdditionalProperties, s.UnevaluatedProperties)
		}
	}
	return member, named
}

// elementSchemas returns the schemas for one element of an array.
func elementSchemas(array []*jsonschema.Schema, i int) (element []*jsonschema.Schema) {
	for _, s := range array {
		if i < len(s.PrefixItems) {
			element = append(element, s.PrefixItems[i])
		} else {
			element = present(element, s.Items2020)
		}
		element = present(element, s.Contains)
	}
	return element
}

// present appends those of a schema's fields that hold a schema.
func present(to []*jsonschema.Schema, fields ...any) []*jsonschema.Schema {
	for _, field := range fields {
		if s, _ := field.(*jsonschema.Schema); s != nil {
			to = append(to, s)
		}
	}
	return to
}
