package rank

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// coverBonus is how much more a tool scores when the query holds every word of its name.
	coverBonus = 0.5
	// weakShare is the share of the best score below which a match is left out.
	weakShare = 0.25
	// maxNamed is the most tools that a query gets by naming them, unless the limit is higher.
	maxNamed = 25
	// longestQuery is how many bytes of a query are read.
	longestQuery = 4096
)

// What a term counts for when it is not the query's own word.
const (
	asSlip     = 0.7
	asCompound = 0.7
	asSynonym  = 0.5
	asPrefix   = 0.4
	asFragment = 0.3
)

// A reading is a term that a word of the query may mean.
type reading struct {
	term   int32
	weight float32
}

// A tally is the scores of one search.
type tally struct {
	of      []standing
	touched []int32
	words   int32
	// closed says that only the tools in touched may still score.
	closed bool
}

type standing struct {
	score, cover float32
	// A word counts once, by its best reading: word is the last that scored, with what it gave.
	word                 int32
	wordScore, wordCover float32
}

// Search returns the offsets of the tools that best match a query, best first. It returns one
// for each name in the query, up to maxNamed, and others only while it has fewer than limit.
func (x *Index) Search(query string, limit int) []int32 {
	if limit <= 0 {
		return nil
	}
	query = query[:min(len(query), longestQuery)]
	t := x.tallies.Get().(*tally)
	unknown := x.score(query, t)
	named, only := x.names.in(query, unknown)
	for i, tools := range named {
		named[i] = t.best(tools, limit)
	}
	var found []int32
	add := func(tool int32, maxCount int) {
		if len(found) < maxCount && !slices.Contains(found, tool) {
			found = append(found, tool)
		}
	}
	// Every name gets its best tool in before any gets a second.
	for _, tools := range named {
		if len(tools) > 0 {
			add(tools[0], max(limit, maxNamed))
		}
	}
	for _, tool := range slices.Concat(named...) {
		add(tool, limit)
	}
	if !only {
		best := t.best(t.touched, limit)
		for _, tool := range best {
			if t.of[tool].score >= weakShare*t.of[best[0]].score {
				add(tool, limit)
			}
		}
	}

	for _, tool := range t.touched {
		t.of[tool] = standing{}
	}
	t.touched, t.words, t.closed = t.touched[:0], 0, false
	x.tallies.Put(t)
	return found
}

// score tallies a query, and reports whether it has a word that no tool has.
func (x *Index) score(query string, t *tally) (unknown bool) {
	seen := map[string]bool{}
	var readings []reading
	var previous string
	var minor []reading
	var major bool
	tries := mostMisspelt
	eachWord(query, func(word string, extra bool) {
		word = strings.ToLower(word)
		if !extra {
			// "web fetch" may mean webfetch.
			if id, ok := x.byWord[previous+word]; ok && id != noTerm && len(previous) > 1 && len(word) > 1 && word[0] < utf8.RuneSelf {
				x.count(t, reading{id, asCompound})
			}
			previous = word
		}
		s := stem(word)
		if s == "" || seen[s] {
			return
		}
		seen[s] = true
		if minorTerms()[s] {
			if id, ok := x.byStem[s]; ok {
				minor = append(minor, reading{id, 1})
			}
			return
		}
		major = true
		worth := float32(1)
		if utf8.RuneCountInString(word) == 1 {
			worth = asFragment
		}
		readings = x.readings(readings[:0], s, worth)
		if _, known := x.byStem[s]; !known && !extra && tries > 0 && word[0] >= 'a' {
			tries--
			readings = x.guesses(readings, word, t)
		}
		x.count(t, readings...)
	})
	// Minor words only order what the others found.
	t.closed = major
	for _, r := range minor {
		x.count(t, r)
	}
	for _, tool := range t.touched {
		s := &t.of[tool]
		s.score *= 1 + coverBonus*min(s.cover, 1)
	}
	return tries < mostMisspelt
}

// shortestPrefix is the fewest letters that make one term the start of another.
const shortestPrefix = 4

// readings appends a stem's own term, its synonyms, the compounds that it is half of, and the terms
// that start it or that it starts.
func (x *Index) readings(to []reading, s string, worth float32) []reading {
	own, known := x.byStem[s]
	if known {
		to = append(to, reading{own, worth})
	}
	other := func(stem string, weight float32) {
		if id, ok := x.byStem[stem]; ok && stem != s {
			// A rare stand-in must not outscore the word itself.
			if known {
				weight *= min(1, x.terms[own].rarity/x.terms[id].rarity)
			}
			to = append(to, reading{id, worth * weight})
		}
	}
	for _, synonym := range synonyms()[s] {
		other(synonym, asSynonym)
	}
	for _, compound := range x.compounds[s] {
		other(compound, asCompound)
	}
	if len(s) >= shortestPrefix {
		const most = 16
		at, _ := slices.BinarySearch(x.stems, s)
		for _, longer := range x.stems[at:min(at+most, len(x.stems))] {
			if !strings.HasPrefix(longer, s) {
				break
			}
			other(longer, asPrefix)
		}
		for n := max(shortestPrefix, len(s)/2); n < len(s); n++ {
			other(s[:n], asPrefix)
		}
	}
	return to
}

// guesses appends readings for a word that no tool has: a slip for a word of some name. Failing
// that, it counts the two words that it runs together.
func (x *Index) guesses(to []reading, word string, t *tally) []reading {
	near := nearest(x.nameWords, word)
	for _, s := range near {
		// Short words that differ in one letter are mostly different words: bread, break.
		if s.text[0] == word[0] && (len(word) > 5 || len(s.text) != len(word) || s.letters == newSpelling(word, 0).letters) {
			to = append(to, reading{s.term, asSlip})
		}
	}
	if len(near) == 0 {
		for _, half := range x.halves(word) {
			x.count(t, x.readings(nil, half, asCompound)...)
		}
	}
	return to
}

// count adds one word of the query to the tally.
func (x *Index) count(t *tally, readings ...reading) {
	t.words++
	for _, r := range readings {
		for _, p := range x.terms[r.term].postings {
			s := &t.of[p.tool]
			if s.word != t.words {
				if s.word == 0 && t.closed {
					continue
				} else if s.word == 0 {
					t.touched = append(t.touched, p.tool)
				}
				s.word, s.wordScore, s.wordCover = t.words, 0, 0
			}
			if score := r.weight * p.score; score > s.wordScore {
				s.score, s.wordScore = s.score+score-s.wordScore, score
			}
			if cover := r.weight * p.cover; cover > s.wordCover {
				s.cover, s.wordCover = s.cover+cover-s.wordCover, cover
			}
		}
	}
}

// best returns the highest scoring of some tools, in order and limit at most.
func (t *tally) best(tools []int32, limit int) []int32 {
	order := func(a, b int32) int { return cmp.Or(cmp.Compare(t.of[b].score, t.of[a].score), cmp.Compare(a, b)) }
	top := make([]int32, 0, min(limit, len(tools))+1)
	for _, tool := range tools {
		if len(top) == limit && t.of[tool].score < t.of[top[limit-1]].score {
			continue
		}
		at, _ := slices.BinarySearchFunc(top, tool, order)
		top = slices.Insert(top, at, tool)
		top = top[:min(len(top), limit)]
	}
	return top
}
