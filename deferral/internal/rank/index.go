// Package rank finds the tools that a query means. It scores with BM25F over stemmed words, favours
// tools whose name the query covers, and puts those that it names outright first.
package rank

import (
	"math"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// The fields of a tool.
const (
	inToolName = iota
	inDescription
	inParameter // names and enumerated values
	inParameterText
	fields
)

// BM25F's parameters: what a word counts for in each field, how far a field's length discounts it,
// and how soon repeats stop counting.
var (
	fieldWeight = [fields]float32{3, 1, 0.5, 0.25}
	lengthBias  = [fields]float32{0.5, 0.6, 0.75, 0.75}
)

const saturation = 1.2

// minorWeight is what one of the minorTerms counts for.
const minorWeight = 0.3

// schemaDepth is how deep in a schema parameters are indexed.
const schemaDepth = 8

// An Index ranks a fixed list of tools. It is safe for concurrent use.
type Index struct {
	terms []term
	// byStem and byWord hold offsets in terms. byWord has each word as written and in lower case.
	byStem, byWord map[string]int32
	// stems is the sorted keys of byStem, and nameWords is the words of the tools' names.
	stems     []string
	nameWords []spelling
	// compounds holds, by stem, the stems of the words in names that it is half of.
	compounds map[string][]string
	names     names
	tallies   sync.Pool
}

type term struct {
	rarity   float32
	postings []posting
}

// A posting is what a term is worth to one tool.
type posting struct {
	tool int32
	// score is the term's BM25F score, and cover its share of the tool's name.
	score, cover float32
}

// noTerm stands for a word that is not indexed.
const noTerm = -1

// A builder counts the words of each tool.
type builder struct {
	*Index
	counts []count
	// latest is, for each term, the offset in counts of the last tool that has it.
	latest  []int
	lengths [][fields]float32
	inNames map[string]bool
}

type count struct {
	tool, term int32
	in         [fields]uint8
	// covers says that the term is one of the words that make up the tool's name.
	covers bool
}

// New indexes tools. Of two that score alike, the earlier wins.
func New(tools []*wire.Tool) *Index {
	x := &Index{byStem: map[string]int32{}, byWord: map[string]int32{}, names: newNames(tools)}
	x.tallies.New = func() any { return &tally{of: make([]standing, len(tools))} }
	b := builder{Index: x, lengths: make([][fields]float32, 0, len(tools)), inNames: map[string]bool{}}
	for _, t := range tools {
		b.lengths = append(b.lengths, [fields]float32{})
		server, own := splitName(t)
		b.add(own, inToolName, true)
		b.add(server, inToolName, false)
		b.add(t.Description, inDescription, false)
		if schema, err := jsonspan.Parse(t.Schema); err == nil && len(t.Schema) <= maxIndexedSchemaBytes {
			b.addSchema(schema, 0)
		}
	}
	b.score()
	for stem := range x.byStem {
		x.stems = append(x.stems, stem)
	}
	slices.Sort(x.stems)
	x.compounds = map[string][]string{}
	for _, word := range x.nameWords {
		for _, half := range x.halves(word.text) {
			x.compounds[half] = append(x.compounds[half], stem(word.text))
		}
	}
	return x
}

// halves returns the stems of two known words that make up a word such as webfetch, or nil.
func (x *Index) halves(word string) []string {
	known := func(half string) bool {
		id, ok := x.byWord[half]
		return ok && id != noTerm || synonyms()[half] != nil
	}
	const shortest = 3
	for n := shortest; n <= len(word)-shortest && word[0] < utf8.RuneSelf; n++ {
		if known(word[:n]) && known(word[n:]) {
			return []string{stem(word[:n]), stem(word[n:])}
		}
	}
	return nil
}

// splitName separates what a client put before a tool's name from the name that its server gave it.
func splitName(t *wire.Tool) (server, own string) {
	server, own = t.Namespace, t.Name
	if before, after, ok := strings.Cut(strings.TrimPrefix(own, "mcp__"), "__"); ok && after != "" {
		server, own = server+" "+before, after
	}
	return strings.TrimPrefix(server, "mcp__"), strings.TrimPrefix(own, "mcp_")
}

func (b *builder) addSchema(schema jsonspan.Span, depth int) {
	if depth > schemaDepth {
		return
	}
	for keyword, value := range schema.Members() {
		switch string(keyword) {
		case "description":
			b.add(value.String(), inParameterText, false)
		case "enum":
			for choice := range value.Elements() {
				b.add(choice.String(), inParameter, false)
			}
		case "properties":
			for name, property := range value.Members() {
				b.add(string(name), inParameter, false)
				b.addSchema(property, depth+1)
			}
		case "$defs", "definitions":
			for _, definition := range value.Members() {
				b.addSchema(definition, depth+1)
			}
		case "items", "anyOf", "any_of", "oneOf", "allOf":
			b.addSchema(value, depth+1)
			for branch := range value.Elements() {
				b.addSchema(branch, depth+1)
			}
		}
	}
}

// add counts a text's words for the newest tool.
func (b *builder) add(text string, field int, covers bool) {
	tool := int32(len(b.lengths) - 1)
	eachWord(text, func(word string, extra bool) {
		id := b.intern(word)
		if id == noTerm {
			return
		}
		if at := b.latest[id]; at < 0 || b.counts[at].tool != tool {
			b.latest[id] = len(b.counts)
			b.counts = append(b.counts, count{tool: tool, term: id})
		}
		c := &b.counts[b.latest[id]]
		c.in[field] = min(c.in[field], math.MaxUint8-1) + 1
		if !extra {
			b.lengths[tool][field]++
			c.covers = c.covers || covers
		}
		if field == inToolName && !b.inNames[word] {
			b.inNames[word] = true
			b.nameWords = append(b.nameWords, newSpelling(strings.ToLower(word), id))
		}
	})
}

func (b *builder) intern(word string) int32 {
	id, ok := b.byWord[word]
	if ok {
		return id
	}
	if lowered := strings.ToLower(word); lowered != word {
		id = b.intern(lowered)
	} else if s := stem(word); s == "" {
		id = noTerm
	} else if id, ok = b.byStem[s]; !ok {
		id = int32(len(b.latest))
		b.byStem[strings.Clone(s)] = id
		b.latest = append(b.latest, -1)
	}
	b.byWord[strings.Clone(word)] = id
	return id
}

// rarity is BM25's weight for a term that so many of the tools have.
func rarity(spread float32, tools int) float32 {
	return float32(math.Log1p(float64((float32(tools) - spread + 0.5) / (spread + 0.5))))
}

// score turns the counts into postings.
func (b *builder) score() {
	var mean [fields]float32
	for f := range mean {
		var sum, filled float32
		for _, length := range b.lengths {
			sum, filled = sum+length[f], filled+min(length[f], 1)
		}
		mean[f] = max(sum, 1) / max(filled, 1)
	}

	// A word that many tools have only in their parameters is still rare in what tools say they do.
	spread, sizes := make([]float32, len(b.latest)), make([]int, len(b.latest))
	for _, c := range b.counts {
		sizes[c.term]++
		if c.in[inToolName] > 0 || c.in[inDescription] > 0 {
			spread[c.term]++
		} else {
			spread[c.term] += fieldWeight[inParameter]
		}
	}
	b.terms = make([]term, len(b.latest))
	postings := make([]posting, len(b.counts))
	for id, n := range sizes {
		b.terms[id] = term{rarity: rarity(spread[id], len(b.lengths)), postings: postings[:0:n]}
		postings = postings[n:]
	}

	for stem := range minorTerms() {
		if id, ok := b.byStem[stem]; ok {
			b.terms[id].rarity *= minorWeight
		}
	}

	nameRarity := make([]float32, len(b.lengths))
	for _, c := range b.counts {
		if c.covers {
			nameRarity[c.tool] += b.terms[c.term].rarity
		}
	}
	for _, c := range b.counts {
		var frequency float32
		for f, n := range c.in {
			frequency += fieldWeight[f] * float32(n) / (1 - lengthBias[f] + lengthBias[f]*b.lengths[c.tool][f]/mean[f])
		}
		t := &b.terms[c.term]
		p := posting{tool: c.tool, score: t.rarity * frequency * (saturation + 1) / (saturation + frequency)}
		if c.covers {
			p.cover = t.rarity / nameRarity[c.tool]
		}
		t.postings = append(t.postings, p)
	}
}

// maxIndexedSchemaBytes is the size of the largest schema whose words are indexed.
const maxIndexedSchemaBytes = 256 << 10
