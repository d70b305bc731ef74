package deferral

import (
	"bytes"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"example.com/ccproxy/internal/jsonspan"
)

// A schemaCompiler builds the validator's schemas one keyword at a time. The library's own compiler rejects a whole
// schema for one keyword, such as a pattern with a lookahead, and its time is quadratic in the subschemas.
type schemaCompiler struct {
	document any
	// assertsFormats is true for the drafts in which "format" is more than an annotation.
	assertsFormats bool
	// compiled is keyed by the address of a subschema's map, which ends the recursion of a cyclic $ref.
	compiled map[uintptr]*jsonschema.Schema
	parents  map[*jsonschema.Schema][]*jsonschema.Schema
	// incomplete has the schemas that lack a keyword, themselves or in a subschema.
	incomplete map[*jsonschema.Schema]bool
	// unchecked replaces a subschema that is malformed or beyond maxSubschemas. It accepts every value.
	unchecked *jsonschema.Schema
	patterns  patternCompiler
}

// compileSchema returns nil if raw is not valid JSON. The result accepts at least what raw does.
func compileSchema(raw []byte) *jsonschema.Schema {
	span, err := jsonspan.Parse(raw) // bounds the depth
	if err != nil {
		return nil
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		return nil
	}
	c := schemaCompiler{
		document:       document,
		assertsFormats: strings.Contains(span.Get("$schema").String(), "/draft-0"),
		compiled:       map[uintptr]*jsonschema.Schema{},
		parents:        map[*jsonschema.Schema][]*jsonschema.Schema{},
		incomplete:     map[*jsonschema.Schema]bool{},
		unchecked:      &jsonschema.Schema{DraftVersion: 2020, AdditionalProperties: true},
	}
	c.incomplete[c.unchecked] = true
	root := c.compileNode(document)
	c.relaxIncompleteSchemas()
	return root
}

func (c *schemaCompiler) compileNode(node any) *jsonschema.Schema {
	if accepts, ok := node.(bool); ok {
		return booleanSchemas[accepts]
	}
	keywords, ok := node.(map[string]any)
	if !ok {
		return c.unchecked
	}
	address := reflect.ValueOf(keywords).Pointer()
	if s := c.compiled[address]; s != nil {
		return s
	}
	if len(c.compiled) == maxSubschemas {
		return c.unchecked
	}
	s := &jsonschema.Schema{DraftVersion: 2020}
	c.compiled[address] = s
	convertOpenAPI(keywords)
	convertOlderDrafts(keywords)
	hasUnknownKeys := false
	for _, keyword := range slices.Sorted(maps.Keys(keywords)) {
		if !c.compileKeyword(s, keyword, keywords[keyword]) {
			c.incomplete[s] = true
			hasUnknownKeys = hasUnknownKeys || slices.Contains(keyNamingKeywords, keyword)
		}
	}
	if hasUnknownKeys {
		s.AdditionalProperties = true
	}
	return s
}

var booleanSchemas = map[bool]*jsonschema.Schema{true: {Bool: new(true)}, false: {Bool: new(false)}}

// keyNamingKeywords can name an object's keys. If one is skipped, no key is known to be wrong.
var keyNamingKeywords = []string{"$ref", "$dynamicRef", "$recursiveRef", "properties", "patternProperties", "allOf", "anyOf", "oneOf"}

func (c *schemaCompiler) compileChild(parent *jsonschema.Schema, node any) *jsonschema.Schema {
	child := c.compileNode(node)
	c.parents[child] = append(c.parents[child], parent)
	return child
}

// resolveReference returns the node at a JSON pointer such as "#/$defs/user". It resolves no other reference, so it
// never reads a file or a URL.
func (c *schemaCompiler) resolveReference(reference string) (node any, found bool) {
	pointer, err := url.PathUnescape(reference)
	tokens := strings.Split(pointer, "/")
	if err != nil || tokens[0] != "#" {
		return nil, false
	}
	node = c.document
	for _, token := range tokens[1:] {
		switch container := node.(type) {
		case map[string]any:
			node = container[pointerUnescaper.Replace(token)]
		case []any:
			index, err := strconv.Atoi(token)
			if err != nil || index < 0 || index >= len(container) {
				return nil, false
			}
			node = container[index]
		default:
			return nil, false
		}
	}
	return node, node != nil
}

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

// relaxIncompleteSchemas removes the keywords that would reject a valid value because one of their subschemas,
// with a keyword skipped, accepts too much.
func (c *schemaCompiler) relaxIncompleteSchemas() {
	queue := slices.Collect(maps.Keys(c.incomplete))
	for i := 0; i < len(queue); i++ {
		for _, parent := range c.parents[queue[i]] {
			if !c.incomplete[parent] {
				c.incomplete[parent] = true
				queue = append(queue, parent)
			}
		}
	}
	isIncomplete := func(s *jsonschema.Schema) bool { return c.incomplete[s] }
	for _, s := range queue {
		if isIncomplete(s.Not) {
			s.Not = nil
		}
		if isIncomplete(s.If) {
			s.If = nil
		}
		if isIncomplete(s.Contains) {
			s.MaxContains = nil
		}
		if slices.ContainsFunc(s.OneOf, isIncomplete) {
			s.AllOf = append(s.AllOf, &jsonschema.Schema{DraftVersion: 2020, AnyOf: s.OneOf})
			s.OneOf = nil
		}
		if s.UnevaluatedProperties != nil && s.UnevaluatedProperties != booleanSchemas[false] {
			s.UnevaluatedProperties = booleanSchemas[true]
		} else {
			s.UnevaluatedProperties = nil
		}
	}
}

// convertOlderDrafts rewrites the keywords of drafts 4 to 2019-09 as those of 2020-12, in place.
func convertOlderDrafts(keywords map[string]any) {
	if tuple, ok := keywords["items"].([]any); ok {
		keywords["prefixItems"] = tuple
		delete(keywords, "items")
		if rest, ok := keywords["additionalItems"]; ok {
			keywords["items"] = rest
		}
	}
	for inclusive, exclusive := range map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"} {
		switch keywords[exclusive] {
		case true:
			keywords[exclusive] = keywords[inclusive]
			delete(keywords, inclusive)
		case false:
			delete(keywords, exclusive)
		}
	}
}
