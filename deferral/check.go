package deferral

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// NoArguments is the fault of an empty object that the schema allows. It holds only against a guess:
// a model that has seen the schema may mean it.
const NoArguments = "No arguments were given, but the tool has parameters."

// Check judges the arguments of a call that the model made without having seen the schema. It
// returns nil and "" if they are valid as they are, their repaired form if quotes around some value
// were all that was wrong, and otherwise a fault for the model to read.
//
// Guessed arguments are held to more than the schema: a key that it neither names nor expressly allows
// is a fault, and so is an empty object where it has properties. A keyword that cannot be compiled is
// skipped. A check that exceeds maxCheckedBytes or maxCheckSteps covers only the top-level required keys.
// If ctx is cancelled, the check stops with a fault.
func (c *Catalog) Check(ctx context.Context, t *wire.Tool, args []byte) (repaired []byte, fault string) {
	object, rewritten, fault := argumentObject(args)
	if fault != "" {
		return nil, fault
	}
	repaired, fault, isComplete := checkAgainstSchema(ctx, t.Schema, object)
	if ctx.Err() != nil {
		return nil, "The check was cancelled."
	}
	if !isComplete {
		fault = report(findMissingKeys(t.Schema, object))
	}
	switch {
	case fault != "":
		return nil, fault
	case repaired == nil && rewritten:
		return object.Raw, ""
	}
	return repaired, ""
}

// checkAgainstSchema is Check for arguments that are an object. isComplete is false if it could not judge them.
func checkAgainstSchema(ctx context.Context, rawSchema []byte, object jsonspan.Span) (repaired []byte, fault string, isComplete bool) {
	if len(rawSchema) > maxCheckedBytes || len(object.Raw) > maxCheckedBytes {
		return nil, "", false
	}
	schema := compileSchema(rawSchema)
	if schema == nil {
		return nil, "", false
	}
	in := inspection{budget: stepBudget{ctx: ctx, remaining: maxCheckSteps}}
	repaired = in.value(object, []*jsonschema.Schema{schema})
	if in.budget.isExhausted() {
		return nil, "", false
	}
	if repaired != nil {
		object = jsonspan.SpanOf(repaired)
	}
	faults := append(in.faults, violations(schema, object)...)
	return repaired, cmp.Or(report(faults), in.empty), true
}

// findMissingKeys returns a sentence for each key that the top level of rawSchema requires and object lacks.
func findMissingKeys(rawSchema []byte, object jsonspan.Span) []string {
	missing := map[string]bool{}
	for key := range jsonspan.SpanOf(rawSchema).Get("required").Elements() {
		if key.IsString() {
			missing[key.String()] = true
		}
	}
	for key := range object.Members() {
		delete(missing, string(key))
	}
	var faults []string
	for key := range missing {
		faults = append(faults, describeMissingKey(nil, key))
	}
	return faults
}

// argumentObject returns the object that args holds, or stands for: models also send nothing for no
// arguments, and an object inside a string.
func argumentObject(args []byte) (object jsonspan.Span, rewritten bool, fault string) {
	object, err := jsonspan.Parse(args)
	if object.IsString() {
		args, rewritten = []byte(object.String()), true
		object, err = jsonspan.Parse(args)
	}
	switch {
	case len(bytes.TrimSpace(args)) == 0 || err == nil && !object.Exists():
		return jsonspan.SpanOf([]byte("{}")), true, ""
	case err != nil:
		return object, false, "The arguments are " + err.Error() + "."
	case !object.IsObject():
		return object, false, "The arguments must be a JSON object."
	}
	return object, rewritten, ""
}

// An inspection walks arguments beside their schema, for what a validator does not do: it finds
// guessed keys, and takes the quotes off values that should have none. It also pays for the
// validation that follows, which cannot be interrupted.
type inspection struct {
	path   []string
	faults []string
	// empty is the fault of an empty object, for when no required key says it better.
	empty string
	// If budget is exhausted, the findings are void.
	budget stepBudget
}

// value returns v repaired, or nil if it is to stay as it is.
func (in *inspection) value(v jsonspan.Span, schemas []*jsonschema.Schema) []byte {
	if len(schemas) == 0 || len(in.path) > jsonspan.MaxDepth {
		return nil
	}
	all := in.expand(schemas, v.Raw)
	switch {
	case in.budget.isExhausted():
		return nil
	case v.IsObject():
		return in.object(v, all)
	case v.IsArray():
		edit, i := splice{source: v.Raw}, 0
		for element := range v.Elements() {
			if !in.budget.spend(len(all)) {
				return nil
			}
			edit.replace(element, in.child(strconv.Itoa(i), element, elementSchemas(all, i)))
			i++
		}
		return edit.result()
	case !v.IsString():
		return nil
	}
	text := v.String()
	inner, err := jsonspan.Parse([]byte(text))
	if err != nil || inner.IsString() || !declares(all, typeOf(inner)) ||
		slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool { return s.Validate(text) == nil }) {
		return nil
	}
	if mended := in.value(inner, schemas); mended != nil {
		return mended
	}
	return inner.Raw
}

// expand returns the schemas and all their branches, as often as a validator would apply them to the JSON
// value raw, and pays for that.
func (in *inspection) expand(schemas []*jsonschema.Schema, raw []byte) []*jsonschema.Schema {
	all := slices.Clip(schemas)
	for i := 0; i < len(all); i++ {
		// The validator compares each schema with those that led to it, to detect cycles.
		cycleCheckSteps := i / 256
		if !in.budget.spend(estimateValueSteps(all[i], raw, len(in.path)) + cycleCheckSteps) {
			return nil
		}
		branchStart := len(all)
		all = branches(all, all[i])
		in.budget.spend(len(all) - branchStart)
	}
	return all
}

func (in *inspection) child(step string, v jsonspan.Span, schemas []*jsonschema.Schema) []byte {
	in.path = append(in.path, step)
	mended := in.value(v, schemas)
	in.path = in.path[:len(in.path)-1]
	return mended
}

func (in *inspection) object(v jsonspan.Span, schemas []*jsonschema.Schema) []byte {
	var hasProperties, open bool
	var keySchemas []*jsonschema.Schema
	for _, s := range schemas {
		hasProperties = hasProperties || len(s.Properties) > 0
		open = open || allowsOtherKeys(s)
		keySchemas = present(keySchemas, s.PropertyNames)
	}
	top := len(in.path) == 0
	// An object without properties is a map, except that a tool without any takes no arguments.
	anyKey := open || !hasProperties && !top

	edit, seen := splice{source: v.Raw}, map[string]bool{}
	for raw, member := range v.Members() {
		key := string(raw)
		if !in.budget.spend(estimateKeySteps(schemas, key)) {
			return nil
		}
		memberOf, named := memberSchemas(schemas, key)
		if seen[key] {
			in.faults = append(in.faults, subject(in.path, key)+" is given twice.")
		} else if !named && !anyKey {
			in.faults = append(in.faults, unknownKey(in.path, key))
		}
		seen[key] = true
		if len(keySchemas) > 0 {
			in.expand(keySchemas, jsonspan.Quote(key))
		}
		edit.replace(member, in.child(key, member, memberOf))
	}
	if top && hasProperties && len(seen) == 0 {
		in.empty = NoArguments
	}
	return edit.result()
}

// allowsOtherKeys reports whether s expressly allows keys that it does not name.
func allowsOtherKeys(s *jsonschema.Schema) bool {
	return s.AdditionalProperties == true || slices.ContainsFunc(present(nil, s.AdditionalProperties, s.UnevaluatedProperties),
		func(other *jsonschema.Schema) bool { return other.Bool == nil || *other.Bool })
}

// declares reports whether one of the schemas has a JSON type among its types.
func declares(schemas []*jsonschema.Schema, name string) bool {
	return slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool {
		if s.Types == nil {
			return false
		}
		types := s.Types.ToStrings()
		return slices.Contains(types, name) || name == "number" && slices.Contains(types, "integer")
	})
}

// A splice replaces values of source, from left to right, and keeps every byte between them.
type splice struct {
	source, out []byte
	done        int
}

func (s *splice) replace(old jsonspan.Span, with []byte) {
	if with != nil {
		at := cap(s.source) - cap(old.Raw)
		s.out = append(append(s.out, s.source[s.done:at]...), with...)
		s.done = at + len(old.Raw)
	}
}

// result is nil if nothing was replaced.
func (s *splice) result() []byte {
	if s.out == nil {
		return nil
	}
	return append(s.out, s.source[s.done:]...)
}
