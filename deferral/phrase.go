package deferral

import (
	"slices"
	"strings"
)

// containsAny reports whether text contains one of the substrings.
func containsAny(text string, substrings []string) bool {
	return slices.ContainsFunc(substrings, func(s string) bool { return strings.Contains(text, s) })
}

// containsPhrase reports whether phrase occurs in lower-case text at the start of a word.
func containsPhrase(text, phrase string) bool {
	for offset := 0; ; offset++ {
		i := strings.Index(text[offset:], phrase)
		if i < 0 {
			return false
		}
		offset += i
		if offset == 0 || text[offset-1] < 'a' || text[offset-1] > 'z' {
			return true
		}
	}
}

// containsAnyPhrase reports whether one of the phrases occurs in lower-case text at the start of a word.
func containsAnyPhrase(text string, phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return containsPhrase(text, phrase) })
}

// A wordSet is a set of lower-case words.
type wordSet map[string]bool

func newWordSet(words string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func (set wordSet) hasAny(words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return set[word] })
}
