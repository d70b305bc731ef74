package deferral

import (
	"bytes"
	"context"
	"math/big"
	"regexp"
	"regexp/syntax"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The limits of one check. A step is about a microsecond of validation: steps are counted instead of time, so that
// a call gets the same verdict on every machine.
const (
	// maxCheckedBytes applies to the schema and to the arguments.
	maxCheckedBytes = 1 << 20
	maxSubschemas   = 5000
	maxCheckSteps   = 300_000
	// maxPatternCompileSteps is for all patterns of a schema together.
	maxPatternCompileSteps = 100_000
)

// A stepBudget counts down the steps of a check. It is also exhausted when ctx is cancelled.
type stepBudget struct {
	ctx       context.Context
	remaining int
}

// spend reports whether the budget had that many steps.
func (b *stepBudget) spend(steps int) bool {
	b.remaining -= steps
	return !b.isExhausted()
}

func (b *stepBudget) isExhausted() bool { return b.remaining < 0 || b.ctx.Err() != nil }

// estimateValueSteps returns the steps of applying s, without its subschemas, to the JSON value raw at a depth.
func estimateValueSteps(s *jsonschema.Schema, raw []byte, depth int) int {
	errorSteps := 1 + depth/16 // an error holds a copy of the path
	steps := errorSteps + len(raw)/256 + len(s.Extensions)*len(raw)/4
	switch raw[0] {
	case '{':
		steps += estimateLookupSteps(s.Required...) * errorSteps
		for key, required := range s.DependentRequired {
			steps += (estimateLookupSteps(key) + estimateLookupSteps(required...)) * errorSteps
		}
		for key := range s.DependentSchemas {
			steps += estimateLookupSteps(key)
		}
	case '"':
		if s.Pattern != nil {
			steps += s.Pattern.(*pattern).estimateSteps(len(raw))
		}
		if s.Format != nil {
			steps += len(raw) / 16
		}
	case '[', 't', 'f', 'n':
	default:
		steps += len(raw) / 8
		if bytes.ContainsAny(raw, "eE") {
			steps += 32
		}
		for _, operand := range []*big.Rat{s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf} {
			if operand != nil {
				steps += 1 + (operand.Num().BitLen()+operand.Denom().BitLen())/32
			}
		}
	}
	return steps
}

func estimateLookupSteps(keys ...string) int {
	steps := 0
	for _, key := range keys {
		steps += 1 + len(key)/256
	}
	return steps
}

// estimateKeySteps returns the steps of finding the subschemas of an object's key.
func estimateKeySteps(schemas []*jsonschema.Schema, key string) int {
	steps := 0
	for _, s := range schemas {
		steps += estimateLookupSteps(key) * (1 + len(s.Required)/64)
		for keyPattern := range s.PatternProperties {
			steps += 2 * keyPattern.(*pattern).estimateSteps(len(key)) // the inspection matches it too
		}
	}
	return steps
}

// A pattern is a regular expression that knows the size of its program.
type pattern struct {
	*regexp.Regexp
	instructionCount int
}

// estimateSteps returns the steps of matching a text of byteCount bytes, and of reporting a mismatch.
func (p *pattern) estimateSteps(byteCount int) int {
	return 1 + p.instructionCount*byteCount/64 + len(p.String())/32
}

// A patternCompiler compiles the patterns of one schema, within maxPatternCompileSteps.
type patternCompiler struct{ spentSteps int }

// costlySyntax matches a Unicode class, and the flag under which the parser visits every character of a range.
var costlySyntax = regexp.MustCompile(`\\[pP]|\(\?[a-zA-Z]*i`)

// compile returns nil if source is not RE2 syntax, or if the steps do not suffice.
func (c *patternCompiler) compile(source string) jsonschema.Regexp {
	parseSteps := len(source)
	if costlySyntax.MatchString(source) {
		parseSteps *= 256
	}
	if !c.spend(parseSteps) {
		return nil
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil
	}
	instructionCount := countInstructions(tree)
	if !c.spend(instructionCount) {
		return nil
	}
	compiled, err := regexp.Compile(source)
	if err != nil {
		return nil
	}
	return &pattern{Regexp: compiled, instructionCount: instructionCount}
}

// spend takes steps only if that many are left.
func (c *patternCompiler) spend(steps int) bool {
	if c.spentSteps+steps > maxPatternCompileSteps {
		return false
	}
	c.spentSteps += steps
	return true
}

// countInstructions returns about the size of the program for tree, without building it.
func countInstructions(tree *syntax.Regexp) int {
	count := 1
	if tree.Op == syntax.OpLiteral {
		count = len(tree.Rune)
	}
	for _, child := range tree.Sub {
		count += countInstructions(child)
	}
	if tree.Op == syntax.OpRepeat {
		count *= max(tree.Min, tree.Max, 1)
	}
	return count
}
