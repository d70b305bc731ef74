package deferral

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
)

// A typeSet is a set of JSON types other than null. The empty set allows any value.
type typeSet uint8

const (
	stringType typeSet = 1 << iota
	integerType
	numberType
	booleanType
	arrayType
	objectType
)

var typesByName = map[string]typeSet{
	"string": stringType, "integer": integerType, "number": numberType,
	"boolean": booleanType, "array": arrayType, "object": objectType,
}

// A shape is what a schema means, as far as a signature needs it. References and combinations are resolved.
type shape struct {
	types    typeSet
	nullable bool
	// values is the allowed values, sorted, or nil if any value of the types is allowed.
	values []value
	// unknown says that the schema cannot be summarized: a reference leads nowhere or is recursive,
	// or which members are required depends on others.
	unknown bool

	description, format, pattern string
	deprecated                   bool

	items      *shape
	properties map[string]*shape
	required   []string
	// isMap says that additionalProperties or patternProperties admits members without naming them.
	isMap bool
}

// A value is a scalar that a schema allows. The text of a number is in its shortest spelling.
type value struct {
	kind typeSet
	text string
}

func compareValues(a, b value) int {
	if a.kind == numberType && b.kind == numberType {
		x, _ := strconv.ParseFloat(a.text, 64)
		y, _ := strconv.ParseFloat(b.text, 64)
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(a.text, b.text))
	}
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.text, b.text))
}

// Bounds on reading one schema.
const (
	// maxNesting is how many levels of members and elements are read.
	maxNesting = 3
	// maxIndirections is the longest chain of references and combinations for one value.
	maxIndirections = 8
	// maxSteps is the most subschemas, definitions and enum values that are visited.
	maxSteps = 20_000
	// maxSchemaBytes is the size of the largest schema that is read.
	maxSchemaBytes = 256 << 10
)

// A shapeReader reads one schema, in JSON Schema or in Gemini's OpenAPI dialect.
type shapeReader struct {
	root jsonspan.Span
	// targets caches the subschema of each reference.
	targets map[string]jsonspan.Span
	steps   int
}

// readShape returns the shape of a tool's schema. A missing schema has no parameters.
func readShape(schema []byte) *shape {
	if len(schema) == 0 {
		return &shape{}
	}
	if len(schema) > maxSchemaBytes {
		return &shape{unknown: true}
	}
	root, err := jsonspan.Parse(schema)
	if err != nil {
		return &shape{unknown: true}
	}
	r := shapeReader{root: root, targets: map[string]jsonspan.Span{}}
	s := r.read(root, 0, 0)
	if r.steps > maxSteps { // what was read by then depends on the order of members
		return &shape{unknown: true}
	}
	return s
}

func (r *shapeReader) read(node jsonspan.Span, nesting, indirections int) *shape {
	r.steps++
	if r.steps > maxSteps || nesting > maxNesting || indirections > maxIndirections {
		return &shape{unknown: true}
	}
	if !node.IsObject() {
		return &shape{unknown: node.Exists() && !node.Bool()}
	}
	fields := node.Fields()
	r.steps += len(fields) / 8
	s := r.readOwnKeywords(fields, nesting)
	if reference := fields.Get("$ref", "ref"); reference.IsString() {
		target := r.resolve(reference.String())
		s.unknown = s.unknown || !target.Exists()
		s.intersect(r.read(target, nesting, indirections+1))
	}
	for member := range fields.Get("allOf").Elements() {
		s.intersect(r.read(member, nesting, indirections+1))
	}
	for _, keyword := range []string{"anyOf", "any_of", "oneOf"} {
		var alternatives []*shape
		for member := range fields.Get(keyword).Elements() {
			alternatives = append(alternatives, r.read(member, nesting, indirections+1))
		}
		if alternatives != nil {
			s.intersect(unite(alternatives))
		}
	}
	return s
}

// readOwnKeywords reads the keywords that do not apply another schema to the same value.
func (r *shapeReader) readOwnKeywords(fields jsonspan.Fields, nesting int) *shape {
	additional := fields.Get("additionalProperties", "additional_properties")
	s := &shape{
		description: fields.Get("description").String(),
		format:      fields.Get("format").String(),
		pattern:     fields.Get("pattern").String(),
		nullable:    fields.Get("nullable").Bool(),
		deprecated:  fields.Get("deprecated").Bool(),
		unknown:     fields.Get("if", "dependentRequired", "dependentSchemas", "dependencies", "prefixItems", "$dynamicRef").Exists(),
		isMap:       additional.IsObject() || additional.Bool() || fields.Get("patternProperties").Exists(),
	}
	declared := fields.Get("type")
	for _, name := range append(slices.Collect(declared.Elements()), declared) {
		lower := strings.ToLower(name.String())
		s.types |= typesByName[lower]
		s.nullable = s.nullable || lower == "null" && name.IsString()
	}
	r.readValues(s, fields)
	if items := fields.Get("items"); items.Exists() {
		s.items = r.read(items, nesting+1, 0)
		s.types = cmp.Or(s.types, arrayType)
	}
	for name, member := range fields.Get("properties").Members() {
		if s.properties == nil {
			s.properties = map[string]*shape{}
		}
		s.properties[string(name)] = r.read(member, nesting+1, 0)
		s.types = cmp.Or(s.types, objectType)
		if r.steps > maxSteps {
			break
		}
	}
	for name := range fields.Get("required").Elements() {
		r.steps++
		s.required = append(s.required, name.String())
	}
	return s
}

func (r *shapeReader) readValues(s *shape, fields jsonspan.Fields) {
	allowed := slices.Collect(fields.Get("enum").Elements())
	if constant := fields.Get("const"); constant.Exists() {
		allowed = []jsonspan.Span{constant}
	}
	r.steps += len(allowed)
	// Gemini lists the values of a numeric enum as strings.
	numeric := s.types != 0 && s.types&^(integerType|numberType) == 0
	for _, v := range allowed {
		kind := typesByName[typeOf(v)]
		text := string(v.Raw)
		if kind == stringType {
			text = v.String()
		}
		number, err := strconv.ParseFloat(text, 64)
		switch {
		case kind == 0:
			s.nullable = true
		case kind == arrayType || kind == objectType:
			s.unknown = true
		case err == nil && (kind == numberType || numeric):
			s.values = append(s.values, value{numberType, formatNumber(text, number)})
		default:
			s.values = append(s.values, value{kind, text})
		}
	}
	s.values = sortValues(s.values)
}

// formatNumber returns the shortest spelling of number, or its text if that is an integer, which may not fit a float64.
func formatNumber(text string, number float64) string {
	if !strings.ContainsAny(text, ".eE") {
		return text
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

func sortValues(values []value) []value {
	slices.SortFunc(values, compareValues)
	return slices.Compact(values)
}

// resolve returns the subschema that a reference within the schema points to, if there is one.
func (r *shapeReader) resolve(reference string) jsonspan.Span {
	target, cached := r.targets[reference]
	if cached {
		return target
	}
	pointer, err := url.PathUnescape(reference)
	if err == nil && (pointer == "#" || strings.HasPrefix(pointer, "#/")) {
		target = r.root
		for _, step := range strings.Split(pointer, "/")[1:] {
			target = r.findChild(target, strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
		}
	}
	r.targets[reference] = target
	return target
}

// findChild returns the member or element of parent that a step of a JSON pointer names.
func (r *shapeReader) findChild(parent jsonspan.Span, step string) (child jsonspan.Span) {
	count := 0
	for name, member := range parent.Members() {
		if string(name) == step {
			child = member
		}
		count++
	}
	for element := range parent.Elements() {
		if strconv.Itoa(count) == step {
			child = element
		}
		count++
	}
	r.steps += count / 64
	return child
}

// intersect narrows s to the values that other allows too.
func (s *shape) intersect(other *shape) {
	s.types = cmp.Or(s.types&other.types, s.types, other.types)
	s.nullable = s.nullable || other.nullable
	s.unknown = s.unknown || other.unknown
	s.deprecated = s.deprecated || other.deprecated
	s.isMap = s.isMap || other.isMap
	s.description = cmp.Or(s.description, other.description)
	s.format = cmp.Or(s.format, other.format)
	s.pattern = cmp.Or(s.pattern, other.pattern)
	s.required = append(s.required, other.required...)
	if s.values == nil {
		s.values = other.values
	} else if other.values != nil {
		s.values = slices.DeleteFunc(s.values, func(v value) bool {
			_, found := slices.BinarySearchFunc(other.values, v, compareValues)
			return !found
		})
	}
	if s.items == nil {
		s.items = other.items
	} else if other.items != nil {
		s.items.intersect(other.items)
	}
	if s.properties == nil {
		s.properties = other.properties
		return
	}
	for name, member := range other.properties {
		if own := s.properties[name]; own != nil {
			own.intersect(member)
		} else {
			s.properties[name] = member
		}
	}
}

// isNull reports whether null is the only value that s allows.
func (s *shape) isNull() bool { return s.nullable && s.types == 0 && s.values == nil && !s.unknown }

// unite returns the shape of the values that any of the alternatives allows.
func unite(alternatives []*shape) *shape {
	nullable := slices.ContainsFunc(alternatives, func(s *shape) bool { return s.nullable })
	alternatives = slices.DeleteFunc(alternatives, (*shape).isNull)
	if len(alternatives) == 1 {
		alternatives[0].nullable = nullable
		return alternatives[0]
	}
	union := &shape{nullable: nullable}
	var items []*shape
	allEnumerated := true
	for _, s := range alternatives {
		union.types |= s.types
		union.values = append(union.values, s.values...)
		union.unknown = union.unknown || s.unknown || s.required != nil || s.properties != nil
		allEnumerated = allEnumerated && s.values != nil
		if s.items != nil {
			items = append(items, s.items)
		}
	}
	if items != nil {
		union.items = unite(items)
	}
	union.values = sortValues(union.values)
	if !allEnumerated {
		union.values = nil
	}
	return union
}

// estimateSize returns about the bytes that the schema takes as compact JSON, whatever its spelling.
func (s *shape) estimateSize() int {
	const keywordBytes = 36
	total := keywordBytes + len(s.description)
	for _, v := range s.values {
		total += len(v.text) + len(`"",`)
	}
	if s.items != nil {
		total += s.items.estimateSize()
	}
	for name, member := range s.properties {
		total += len(name) + member.estimateSize()
	}
	return total
}

// listParameters returns the sorted names of the members that s declares or requires.
func (s *shape) listParameters() []string {
	names := slices.AppendSeq(slices.Clone(s.required), maps.Keys(s.properties))
	slices.Sort(names)
	return slices.Compact(names)
}
