package deferral

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.com/ccproxy/internal/wire"
)

const (
	// maxRequired is the most required parameters in a signature.
	maxRequired = 16
	// The most bytes of allowed values for one parameter. Beyond that, a required parameter cannot be
	// conveyed, and an optional one shows its first values.
	maxRequiredValuesBytes = 160
	maxOptionalValuesBytes = 48
	// ellipsis stands for parameters or values that are not shown.
	ellipsis = "…"
)

// A definition is a tool with its schema's shape, which is read at its first use.
type definition struct {
	*wire.Tool
	getShape func() *shape
}

func newDefinitions(tools []*wire.Tool) []definition {
	definitions := make([]definition, len(tools))
	for i, t := range tools {
		definitions[i] = definition{t, sync.OnceValue(func() *shape { return readShape(t.Schema) })}
	}
	return definitions
}

func (d definition) estimateSize() int {
	const envelopeBytes = len(`{"name":"","description":"","input_schema":}`)
	return envelopeBytes + len(d.Name) + len(d.Description) + d.getShape().estimateSize()
}

// A parameter is one entry of a signature.
type parameter struct {
	// name is the member's name, and text is the entry, such as limit?:int.
	name, text string
	// opaque says that the parameter takes an object, whose members the entry does not show.
	opaque bool
}

// A signature is a tool's parameters in short form.
type signature struct {
	// required is sorted by name. optional has the parameters that are likeliest to be used first.
	required, optional []parameter
	// partial says that the tool has optional parameters besides these.
	partial bool
}

// buildSignatures returns the signatures by tool ID, for the tools that may have one.
func buildSignatures(definitions []definition) map[string]signature {
	counts := make(map[string]int, len(definitions))
	for _, d := range definitions {
		counts[d.ID()]++
	}
	signatures := make(map[string]signature, len(definitions))
	for _, d := range definitions {
		if counts[d.ID()] > 1 || needsCaution(d) {
			continue
		}
		if s, ok := buildSignature(d); ok {
			signatures[d.ID()] = s
		}
	}
	return signatures
}

// buildSignature returns a tool's signature. ok is false if it could not convey the required arguments.
func buildSignature(d definition) (s signature, ok bool) {
	root := d.getShape()
	if root.unknown || root.types&^objectType != 0 || root.isMap && root.properties == nil {
		return signature{}, false
	}
	isRequired := make(map[string]bool, len(root.required))
	for _, name := range root.required {
		isRequired[name] = true
	}
	for _, name := range root.listParameters() {
		p, conveyed := formatParameter(name, root.properties[name], isRequired[name])
		switch {
		case isRequired[name] && (!conveyed || p.opaque || len(s.required) == maxRequired):
			return signature{}, false
		case isRequired[name]:
			s.required = append(s.required, p)
		case conveyed:
			s.optional = append(s.optional, p)
		default:
			s.partial = true
		}
	}
	sortByLikelihood(s.optional, d.Description)
	return s, true
}

// sortByLikelihood orders optional parameters without using their order in the schema: those that the
// tool's description names come first, objects last, and short names, which tend to be the basic ones,
// before long ones.
func sortByLikelihood(optional []parameter, description string) {
	const maxDescriptionBytes = 2000
	description = description[:min(len(description), maxDescriptionBytes)]
	priorities := make(map[string]int, len(optional))
	for _, p := range optional {
		if p.opaque {
			priorities[p.name] = 2
		} else if !strings.Contains(description, p.name) {
			priorities[p.name] = 1
		}
	}
	slices.SortStableFunc(optional, func(a, b parameter) int {
		return cmp.Or(priorities[a.name]-priorities[b.name], len(a.name)-len(b.name))
	})
}

// formatParameter returns a member's entry. ok is false if the model should read the member's schema instead.
func formatParameter(name string, s *shape, required bool) (p parameter, ok bool) {
	text, ok := formatLiteral(name, maxParameterBytes)
	if !ok || s == nil || s.deprecated && !required || warnsOfHarm(s.description) {
		return parameter{}, false
	}
	if text == name && strings.Contains(name, ":") {
		text = `"` + name + `"`
	}
	notation, ok := formatType(name, s, required)
	if !ok {
		return parameter{}, false
	}
	if !required {
		text += "?"
	} else if s.nullable {
		notation += "|null"
	}
	if notation != "str" {
		text += ":" + notation
	}
	return parameter{name: name, text: text, opaque: holdsObject(s)}, true
}

func holdsObject(s *shape) bool {
	return s.unknown || s.types&objectType != 0 || s.items != nil && holdsObject(s.items)
}

// formatType returns the notation for the values of the parameter called name.
func formatType(name string, s *shape, required bool) (notation string, ok bool) {
	switch {
	case s.unknown:
		return "{}", true
	case s.values != nil:
		return formatValues(s.values, required)
	case s.types == 0:
		return "any", true
	}
	var alternatives []string
	if s.types&stringType != 0 {
		alternatives = append(alternatives, cmp.Or(findFormat(name, s), "str"))
	}
	if s.types&numberType != 0 {
		alternatives = append(alternatives, "num"+findUnit(name, s.description))
	} else if s.types&integerType != 0 {
		alternatives = append(alternatives, "int"+findUnit(name, s.description))
	}
	if s.types&booleanType != 0 {
		alternatives = append(alternatives, "bool")
	}
	if s.types&arrayType != 0 {
		element, ok := formatType(name, cmp.Or(s.items, &shape{}), required)
		if !ok {
			return "", false
		}
		if element == "str" {
			element = ""
		}
		alternatives = append(alternatives, "["+element+"]")
	}
	if s.types&objectType != 0 {
		alternatives = append(alternatives, "{}")
	}
	return strings.Join(alternatives, "|"), true
}

// reservedWords would not read as strings among allowed values, unless quoted.
var reservedWords = []string{"str", "int", "num", "bool", "any", "null", "true", "false"}

// formatValues returns allowed values as a|b. ok is false if none can be shown, or if required and not all can.
func formatValues(values []value, required bool) (notation string, ok bool) {
	remaining := maxOptionalValuesBytes
	if required {
		remaining = maxRequiredValuesBytes
	}
	var literals []string
	for _, v := range values {
		literal, ok := formatValue(v, len(values) == 1)
		if !ok {
			continue
		}
		remaining -= len(literal) + len("|")
		if remaining < 0 {
			break
		}
		literals = append(literals, literal)
	}
	if len(literals) == len(values) {
		return strings.Join(literals, "|"), len(literals) > 0
	}
	return strings.Join(literals, "|") + "|" + ellipsis, len(literals) > 0 && !required
}

// formatValue quotes a string that could be taken for a type, a number or, if it is the only value, a format.
func formatValue(v value, only bool) (literal string, ok bool) {
	if v.text == "" {
		return `""`, true
	}
	literal, ok = formatLiteral(v.text, maxValueBytes)
	if !ok || v.kind != stringType || literal != v.text {
		return literal, ok
	}
	_, err := strconv.ParseFloat(literal, 64)
	if only || err == nil || slices.Contains(reservedWords, literal) {
		literal = `"` + literal + `"`
	}
	return literal, true
}

// findSharedParameters returns the optional parameters that all the signatures have, sorted by name, if
// writing them once saves enough to justify the indirection.
func findSharedParameters(signatures []signature) []parameter {
	const (
		minCount       = 3
		maxCount       = 12
		minSavingBytes = 200
	)
	if len(signatures) < minCount {
		return nil
	}
	counts := map[parameter]int{}
	for _, s := range signatures {
		for _, p := range s.optional {
			counts[p]++
		}
	}
	shared := slices.DeleteFunc(slices.Clone(signatures[0].optional), func(p parameter) bool { return counts[p] < len(signatures) })
	shared = shared[:min(len(shared), maxCount)]
	if len(shared) < minCount || (len(signatures)-1)*len(joinParameters(shared)) < minSavingBytes {
		return nil
	}
	slices.SortFunc(shared, compareNames)
	return shared
}

func compareNames(a, b parameter) int { return cmp.Compare(a.name, b.name) }

// reduce returns s without the shared parameters, and with at most limit optional ones, sorted by name.
func (s signature) reduce(shared []parameter, limit int) signature {
	own := slices.DeleteFunc(slices.Clone(s.optional), func(p parameter) bool { return slices.Contains(shared, p) })
	s.partial = s.partial || len(own) > limit
	s.optional = own[:min(len(own), limit)]
	slices.SortFunc(s.optional, compareNames)
	return s
}

// String returns the parameters in parentheses.
func (s signature) String() string {
	parameters := slices.Concat(s.required, s.optional)
	if s.partial {
		parameters = append(parameters, parameter{text: ellipsis})
	}
	return "(" + joinParameters(parameters) + ")"
}

func joinParameters(parameters []parameter) string {
	texts := make([]string, len(parameters))
	for i, p := range parameters {
		texts[i] = p.text
	}
	return strings.Join(texts, ",")
}
