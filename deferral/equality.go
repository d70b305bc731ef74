package deferral

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/message"

	"example.com/ccproxy/internal/jsonspan"
)

// An enumConstraint is the "enum" or "const" keyword, and also the kind of its error. It looks a value up in a set,
// where the library compares it with each allowed value.
type enumConstraint struct {
	canonicalValues map[string]bool
	// description is the start of the allowed values, as JSON.
	description string
}

func newEnumConstraint(values []any) *enumConstraint {
	e := &enumConstraint{canonicalValues: make(map[string]bool, len(values)), description: clip(string(jsonspan.JSON(values)))}
	for _, value := range values {
		e.canonicalValues[string(appendCanonical(nil, value))] = true
	}
	return e
}

func (e *enumConstraint) Validate(ctx *jsonschema.ValidatorContext, value any) {
	if !e.canonicalValues[string(appendCanonical(nil, value))] {
		ctx.AddError(e)
	}
}

func (e *enumConstraint) KeywordPath() []string { return []string{"enum"} }

func (e *enumConstraint) LocalizedString(*message.Printer) string {
	return "value must be one of " + e.description
}

// A uniqueItemsConstraint is the "uniqueItems" keyword, in time that is linear in the array's bytes.
type uniqueItemsConstraint struct{}

func (uniqueItemsConstraint) Validate(ctx *jsonschema.ValidatorContext, value any) {
	elements, _ := value.([]any)
	indexes := make(map[string]int, len(elements))
	for index, element := range elements {
		canonical := string(appendCanonical(nil, element))
		if firstIndex, seen := indexes[canonical]; seen {
			ctx.AddError(&kind.UniqueItems{Duplicates: [2]int{firstIndex, index}})
			return
		}
		indexes[canonical] = index
	}
}

// appendCanonical appends an encoding of a decoded JSON value that equal values share.
func appendCanonical(out []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		out = strconv.AppendInt(append(out, '"'), int64(len(value)), 10)
		out = append(append(out, ':'), value...)
	case json.Number:
		out = appendCanonicalNumber(out, value)
	case []any:
		out = append(out, '[')
		for _, element := range value {
			out = appendCanonical(out, element)
		}
	case map[string]any:
		out = append(out, '{')
		for _, key := range slices.Sorted(maps.Keys(value)) {
			out = appendCanonical(appendCanonical(out, key), value[key])
		}
	default:
		out = fmt.Append(out, value)
	}
	return append(out, ';')
}

// appendCanonicalNumber tells numbers apart by their first 77 digits.
func appendCanonicalNumber(out []byte, number json.Number) []byte {
	const precisionBits = 256
	if hasVastNumber(number) {
		return append(out, number...)
	}
	parsed, _, err := big.ParseFloat(string(number), 10, precisionBits, big.ToNearestEven)
	if err != nil || parsed.Sign() == 0 { // -0 equals 0
		return append(out, '0')
	}
	return parsed.Append(out, 'p', 0)
}

// hasVastNumber reports whether a decoded JSON value holds a number too costly for the validator's exact arithmetic.
func hasVastNumber(value any) bool {
	switch value := value.(type) {
	case json.Number:
		text := string(value)
		exponentIndex := strings.IndexAny(text, "eE")
		return len(text) > 1000 || exponentIndex >= 0 && len(strings.TrimLeft(text[exponentIndex+1:], "+-0")) > 3
	case []any:
		return slices.ContainsFunc(value, hasVastNumber)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasVastNumber)
	}
	return false
}
