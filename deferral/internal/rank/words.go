package rank

import (
	_ "embed"
	"iter"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/unicode/norm"
)

var (
	//go:embed stopwords.txt
	stopWordList string
	//go:embed minorwords.txt
	minorWordList string
	//go:embed synonyms.txt
	synonymList string
)

var stopWords = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(stopWordList) {
		set[word] = true
	}
	return set
})

// minorTerms holds the stems of words that can tell two tools apart, but say little alone. A small
// catalog cannot show that: there, "before" is as rare as "invoice".
var minorTerms = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(minorWordList) {
		set[stem(word)] = true
	}
	return set
})

// synonyms maps a stem to the stems that may stand for it.
var synonyms = sync.OnceValue(func() map[string][]string {
	sets := map[string][]string{}
	for line := range strings.Lines(synonymList) {
		if line[0] == '#' {
			continue
		}
		subjects, words, oneWay := strings.Cut(line, ":")
		if !oneWay {
			words = subjects
		}
		var set []string
		for subject := range strings.FieldsSeq(subjects) {
			set = append(set, stem(subject))
		}
		for word := range strings.FieldsSeq(words) {
			term := stem(word)
			sets[term] = append(sets[term], set...)
		}
	}
	return sets
})

// longestWord is the length past which a run of letters is data, not a word.
const longestWord = 48

// stem returns the term under which a lower-case word is indexed, or "" if it is not.
func stem(word string) string {
	if len(word) < 2 || len(word) > longestWord || stopWords()[word] {
		return ""
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// A class is what a character is to the word splitter.
type class uint8

const (
	gap class = iota
	lower
	upper
	digit
	unspaced // of a script that puts no space between words
)

var asciiClass = func() (classes [utf8.RuneSelf]class) {
	for c := range classes {
		classes[c] = classify(rune(c))
	}
	return classes
}()

func classify(r rune) class {
	switch {
	case unicode.IsDigit(r):
		return digit
	case unicode.IsUpper(r):
		return upper
	case !unicode.IsLetter(r) && !unicode.IsMark(r):
		return gap
	case r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar):
		return unspaced
	}
	return lower
}

// classAt returns the class and the width of the character at an offset. The end is a gap.
func classAt(text string, i int) (class, int) {
	if i >= len(text) {
		return gap, 1
	}
	if text[i] < utf8.RuneSelf {
		return asciiClass[text[i]], 1
	}
	r, width := utf8.DecodeRuneInString(text[i:])
	return classify(r), width
}

// unaccented returns text without accents or full-width forms.
func unaccented(text string) string {
	if norm.NFKD.IsNormalString(text) {
		return text
	}
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if 0x300 <= r && r <= 0x36f { // combining diacritical marks
			return -1
		}
		return r
	}, norm.NFKD.String(text)))
}

// eachWord calls yield with the words of a text, as they are written. An extra word overlaps others:
// it is an identifier whose parts came before it, or one character of a run that is read in pairs.
func eachWord(text string, yield func(word string, extra bool)) {
	text = unaccented(text)
	for i := 0; i < len(text); {
		switch c, width := classAt(text, i); c {
		case gap:
			i += width
		case unspaced:
			i = eachPair(text, i, yield)
		default:
			i = eachPart(text, i, yield)
		}
	}
}

// SplitWords returns the words of a name or a text in lower case: get, http and status for getHTTPStatus.
func SplitWords(text string) (words []string) {
	eachWord(text, func(word string, extra bool) {
		if !extra {
			words = append(words, strings.ToLower(word))
		}
	})
	return words
}

// eachPart splits the identifier at start, such as getHTTPStatus2, and returns its end.
func eachPart(text string, start int, yield func(string, bool)) int {
	part := start
	last, width := classAt(text, start)
	for i := start + width; ; i += width {
		var c class
		if c, width = classAt(text, i); c == gap || c == unspaced {
			yield(text[part:i], false)
			if part > start {
				yield(text[start:i], true)
			}
			return i
		}
		if c != last && (c != lower || last != upper) || c == upper && startsWord(text, i+width) {
			yield(text[part:i], false)
			part = i
		}
		last = c
	}
}

// startsWord reports whether the capital before an offset starts a word, unlike the L of URLs.
func startsWord(text string, i int) bool {
	first, width := classAt(text, i)
	second, _ := classAt(text, i+width)
	return first == lower && (second == lower || text[i] != 's')
}

// eachPair reads the unspaced run at start as overlapping pairs of characters, and returns its end.
func eachPair(text string, start int, yield func(string, bool)) int {
	for last, i := start, start; ; {
		c, width := classAt(text, i)
		if c != unspaced {
			return i
		}
		if i > start {
			yield(text[last:i+width], false)
		}
		if r, _ := utf8.DecodeRuneInString(text[i:]); unicode.Is(unicode.Han, r) {
			yield(text[i:i+width], true)
		}
		last, i = i, i+width
	}
}

// AppendKey appends a name in lower case and without separators, so that ReadFile equals read_file.
func AppendKey(key []byte, name string) []byte {
	for i, r := range name {
		if c, _ := classAt(name, i); c != gap {
			key = utf8.AppendRune(key, unicode.ToLower(r))
		}
	}
	return key
}

// Mentions yields what a text may mean as the name of a tool: each identifier, and each plain word
// that is set off as a name. So "search the web" has none, but `search`, search() and "the search
// tool" each have one.
func Mentions(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; i < len(text); i++ {
			start, identifier := i, false
			for ; i < len(text) && inName(text, i); i++ {
				identifier = identifier || i > start && asciiClass[text[i]] != lower
			}
			if i > start && (identifier || setOff(text[:start], text[i:])) && !yield(text[start:i]) {
				return
			}
		}
	}
}

// inName reports whether the byte at i belongs to a name. A dot or a dash does only inside one.
func inName(text string, i int) bool {
	alphanumeric := func(i int) bool {
		return i >= 0 && i < len(text) && text[i] < utf8.RuneSelf && asciiClass[text[i]] != gap
	}
	c := text[i]
	return alphanumeric(i) || c == '_' || (c == '.' || c == '-') && alphanumeric(i-1) && alphanumeric(i+1)
}

func setOff(before, after string) bool {
	if after == "" {
		return false
	}
	if strings.IndexByte("`\"'*", after[0]) >= 0 && strings.HasSuffix(before, after[:1]) {
		if after[0] == '`' {
			return true
		}
		after = strings.TrimLeft(after, "\"'*")
	}
	if rest, ok := strings.CutPrefix(after, " tool"); ok {
		next, _ := classAt(rest, 0)
		return next == gap
	}
	return strings.HasPrefix(after, "(") && !strings.HasPrefix(after, "(s)")
}
