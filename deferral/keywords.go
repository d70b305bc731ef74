package deferral

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// compileKeyword adds one keyword to s, and reports false if it had to be skipped. It ignores annotations and
// unknown keywords.
func (c *schemaCompiler) compileKeyword(s *jsonschema.Schema, keyword string, value any) bool {
	if field := getCountField(s, keyword); field != nil {
		*field = parseCount(value)
		return *field != nil
	}
	if field := getNumberField(s, keyword); field != nil {
		number := parseNumber(value)
		if number == nil || keyword == "multipleOf" && number.Sign() <= 0 {
			return false
		}
		*field = number
		return true
	}
	if field := getSubschemaField(s, keyword); field != nil {
		*field = c.compileChild(s, value)
		return true
	}
	if field := getSubschemaListField(s, keyword); field != nil {
		nodes, _ := value.([]any)
		for _, node := range nodes {
			*field = append(*field, c.compileChild(s, node))
		}
		return len(nodes) > 0
	}

	text, isString := value.(string)
	switch keyword {
	case "type":
		s.Types = parseTypes(value)
		return s.Types != nil
	case "enum":
		values, ok := value.([]any)
		if ok {
			s.Extensions = append(s.Extensions, newEnumConstraint(values))
		}
		return ok
	case "const":
		s.Extensions = append(s.Extensions, newEnumConstraint([]any{value}))
	case "uniqueItems":
		if value == true {
			s.Extensions = append(s.Extensions, uniqueItemsConstraint{})
		}
	case "required":
		s.Required = getStrings(value)
	case "format":
		if c.assertsFormats {
			s.Format = getFormats()[text]
		}
		// Formats often tell the branches of a oneOf apart.
		return s.Format != nil
	case "pattern":
		if isString {
			s.Pattern = c.patterns.compile(text)
		}
		return s.Pattern != nil
	case "$ref":
		target, found := c.resolveReference(text)
		if found {
			s.Ref = c.compileChild(s, target)
		}
		return found
	case "additionalProperties":
		if allowed, ok := value.(bool); ok {
			s.AdditionalProperties = allowed
		} else {
			s.AdditionalProperties = c.compileChild(s, value)
		}
	case "properties", "patternProperties", "dependencies", "dependentRequired", "dependentSchemas":
		members, isComplete := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if !c.compileKeywordMember(s, keyword, key, members[key]) {
				isComplete = false
			}
		}
		return isComplete
	case "$dynamicRef", "$recursiveRef", "unevaluatedItems":
		return false
	}
	return true
}

// compileKeywordMember is compileKeyword for one member of a keyword whose value is an object.
func (c *schemaCompiler) compileKeywordMember(s *jsonschema.Schema, keyword, key string, value any) bool {
	_, isList := value.([]any)
	switch {
	case keyword == "properties":
		setEntry(&s.Properties, key, c.compileChild(s, value))
	case keyword == "patternProperties":
		pattern := c.patterns.compile(key)
		if pattern == nil {
			return false
		}
		setEntry(&s.PatternProperties, pattern, c.compileChild(s, value))
	case isList:
		setEntry(&s.DependentRequired, key, getStrings(value))
	default:
		setEntry(&s.DependentSchemas, key, c.compileChild(s, value))
	}
	return true
}

func setEntry[K comparable, V any](entries *map[K]V, key K, value V) {
	if *entries == nil {
		*entries = map[K]V{}
	}
	(*entries)[key] = value
}

func getCountField(s *jsonschema.Schema, keyword string) **int {
	return map[string]**int{
		"minLength": &s.MinLength, "maxLength": &s.MaxLength, "minItems": &s.MinItems, "maxItems": &s.MaxItems,
		"minProperties": &s.MinProperties, "maxProperties": &s.MaxProperties, "minContains": &s.MinContains, "maxContains": &s.MaxContains,
	}[keyword]
}

func getNumberField(s *jsonschema.Schema, keyword string) **big.Rat {
	return map[string]**big.Rat{
		"minimum": &s.Minimum, "maximum": &s.Maximum, "multipleOf": &s.MultipleOf,
		"exclusiveMinimum": &s.ExclusiveMinimum, "exclusiveMaximum": &s.ExclusiveMaximum,
	}[keyword]
}

func getSubschemaField(s *jsonschema.Schema, keyword string) **jsonschema.Schema {
	return map[string]**jsonschema.Schema{
		"not": &s.Not, "if": &s.If, "then": &s.Then, "else": &s.Else, "items": &s.Items2020, "contains": &s.Contains,
		"propertyNames": &s.PropertyNames, "unevaluatedProperties": &s.UnevaluatedProperties,
	}[keyword]
}

func getSubschemaListField(s *jsonschema.Schema, keyword string) *[]*jsonschema.Schema {
	return map[string]*[]*jsonschema.Schema{"allOf": &s.AllOf, "anyOf": &s.AnyOf, "oneOf": &s.OneOf, "prefixItems": &s.PrefixItems}[keyword]
}

// parseCount returns nil unless value is an integer of 0 or more.
func parseCount(value any) *int {
	number, _ := value.(json.Number)
	count, err := strconv.Atoi(string(number))
	if err != nil || count < 0 {
		return nil
	}
	return &count
}

// parseNumber returns nil unless value is a number that is not vast.
func parseNumber(value any) *big.Rat {
	number, ok := value.(json.Number)
	if !ok || hasVastNumber(number) {
		return nil
	}
	parsed, _ := new(big.Rat).SetString(string(number))
	return parsed
}

// parseTypes returns nil unless value is the name of a JSON type, or a list of them.
func parseTypes(value any) *jsonschema.Types {
	names := getStrings(value)
	if name, ok := value.(string); ok {
		names = []string{name}
	}
	var types *jsonschema.Types
	for _, name := range names {
		if !slices.Contains([]string{"null", "boolean", "integer", "number", "string", "array", "object"}, name) {
			return nil
		}
		if types == nil {
			types = new(jsonschema.Types)
		}
		types.Add(name)
	}
	return types
}

// getStrings returns the strings among the elements of value.
func getStrings(value any) []string {
	var texts []string
	elements, _ := value.([]any)
	for _, element := range elements {
		if text, ok := element.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// getFormats returns the library's format validators by name. It exposes them only in a compiled schema.
var getFormats = sync.OnceValue(func() map[string]*jsonschema.Format {
	formats := map[string]*jsonschema.Format{}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	for _, name := range []string{"date", "date-time", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uri-reference", "uuid"} {
		location := "format:///" + name
		if err := compiler.AddResource(location, map[string]any{"format": name}); err != nil {
			panic(err)
		}
		formats[name] = compiler.MustCompile(location).Format
	}
	return formats
})
