package deferral

import (
	"strings"
	"unicode"
)

// The longest texts from a tool's definition that the index repeats, in bytes.
const (
	maxNameBytes      = 200
	maxParameterBytes = 48
	maxValueBytes     = 40
)

// quotable is the characters that are allowed inside quotes only. None has a meaning between the index's entries.
const quotable = " @#$%&+=~'[]"

// FormatName returns a tool's ID as the proxy's own text shows it to the model. ok is false if the ID
// could read as more than a name.
func FormatName(id string) (name string, ok bool) { return formatLiteral(id, maxNameBytes) }

// formatLiteral returns text as it is if it is an identifier, or in quotes if it has at most two words of
// harmless characters. ok is false for any other text, and for one over maxBytes. Escaping is not
// enough: a model can obey a quoted sentence in its system prompt.
func formatLiteral(text string, maxBytes int) (literal string, ok bool) {
	if text == "" || len(text) > maxBytes {
		return "", false
	}
	if !strings.ContainsFunc(text, needsQuotes) && !strings.HasSuffix(text, ":") {
		return text, true
	}
	forbidden := func(r rune) bool { return needsQuotes(r) && !strings.ContainsRune(quotable, r) }
	if strings.ContainsFunc(text, forbidden) || strings.Count(text, " ") > 1 || strings.Contains(text, ": ") {
		return "", false
	}
	return `"` + text + `"`, true
}

// needsQuotes reports whether a character cannot be part of an identifier.
func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(separators, r)
}
