package deferral

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"example.com/ccproxy/internal/jsonspan"
)

// mostFaults is how many sentences a fault has at most. The schema that follows them says the rest.
const mostFaults = 4

// report joins sentences, in an order that does not depend on the validator's maps.
func report(faults []string) string {
	slices.Sort(faults)
	faults = slices.Compact(faults)
	if more := len(faults) - mostFaults; more > 0 {
		faults = append(faults[:mostFaults], fmt.Sprintf("And %d more.", more))
	}
	return strings.Join(faults, " ")
}

// violations returns a sentence for each way in which the arguments break the schema.
func violations(schema *jsonschema.Schema, args jsonspan.Span) []string {
	if _, err := jsonspan.Parse(args.Raw); err != nil {
		return []string{"The arguments are " + err.Error() + "."}
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(args.Raw))
	if hasVastNumber(value) {
		return []string{"A number in the arguments is out of range."}
	}
	if err == nil {
		err = schema.Validate(value)
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return sentences(nil, invalid)
	}
	return nil
}

func sentences(to []string, e *jsonschema.ValidationError) []string {
	it := subject(e.InstanceLocation)
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range e.Causes {
			to = sentences(to, cause)
		}
	case *kind.AnyOf, *kind.OneOf:
		return alternatives(to, e)
	case *kind.Required:
		for _, key := range k.Missing {
			to = append(to, describeMissingKey(e.InstanceLocation, key))
		}
	case *kind.AdditionalProperties:
		for _, key := range k.Properties {
			to = append(to, unknownKey(e.InstanceLocation, key))
		}
	case *kind.Type:
		return append(to, wrongType(it, k))
	case *enumConstraint:
		return append(to, fmt.Sprintf("%s must be one of %s.", it, k.description))
	default:
		return append(to, fmt.Sprintf("%s is not valid (%s).", it, clip(k.LocalizedString(message.NewPrinter(language.English)))))
	}
	return to
}

// alternatives explains a failed anyOf or oneOf by the one branch that has the value's type, if there is one.
func alternatives(to []string, e *jsonschema.ValidationError) []string {
	var types kind.Type
	var near []*jsonschema.ValidationError
	for _, cause := range e.Causes {
		if k, ok := cause.ErrorKind.(*kind.Type); ok && len(cause.InstanceLocation) == len(e.InstanceLocation) {
			types.Got, types.Want = k.Got, append(types.Want, k.Want...)
		} else {
			near = append(near, cause)
		}
	}
	switch {
	case len(near) == 1:
		return sentences(to, near[0])
	case len(near) == 0 && types.Got != "":
		return append(to, wrongType(subject(e.InstanceLocation), &types))
	}
	return append(to, subject(e.InstanceLocation)+" must match one of the forms in the schema.")
}

func wrongType(it string, k *kind.Type) string {
	want := slices.Compact(slices.Sorted(slices.Values(k.Want)))
	return fmt.Sprintf("%s must be of type %s, not %s.", it, strings.Join(want, " or "), k.Got)
}

func describeMissingKey(path []string, key string) string {
	return subject(path, key) + " is required."
}

func unknownKey(path []string, key string) string {
	return subject(path, key) + " is not a parameter."
}

// subject names the value at a path, to start a sentence.
func subject(path []string, more ...string) string {
	if len(path)+len(more) == 0 {
		return "The input"
	}
	var joined []byte
	for _, step := range slices.Concat(path, more) {
		if len(joined) <= maxQuotedBytes+1 {
			joined = append(joined, '.')
			joined = append(joined, step[:min(len(step), maxQuotedBytes+1)]...)
		}
	}
	return string(jsonspan.Quote(clip(string(joined[1:]))))
}

// maxQuotedBytes is how much of a path or of a schema's values a sentence quotes.
const maxQuotedBytes = 160

func clip(text string) string {
	if len(text) <= maxQuotedBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuotedBytes], "") + "…"
}
