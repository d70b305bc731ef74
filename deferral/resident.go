package deferral

import (
	"bytes"
	"cmp"
	_ "embed"
	"slices"
	"strings"
	"sync"

	"example.com/ccproxy/deferral/internal/rank"
	"example.com/ccproxy/internal/wire"
)

// mostResident bounds the tools that are resident by their name or by the system text.
const mostResident = 24

// numberedResultStem starts the names extract-1, extract-2 and so on, which LangChain gives to structured results.
const numberedResultStem = "extract"

// fileWriterKeys is the rank.AppendKey of the names that mean a tool writes a whole file, on any server.
var fileWriterKeys = []string{"writefile", "writetofile"}

//go:embed resident.txt
var residentNames string

// A claim is a tool's case for a place among the resident. The lowest order wins.
type claim struct {
	tool  *wire.Tool
	order int
	why   string
}

// A residentVocabulary is the content of resident.txt.
type residentVocabulary struct {
	// names is keyed by rank.AppendKey.
	names map[string]claim
	// prefixes start a name, and openings start a description.
	prefixes, openings []rule
}

// A rule gives its claim to the tools whose name or description starts with text.
type rule struct {
	text  string
	claim claim
}

var loadVocabulary = sync.OnceValue(func() *residentVocabulary {
	v := &residentVocabulary{names: map[string]claim{}}
	var next claim
	for line := range strings.Lines(residentNames) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "#"):
		case strings.HasSuffix(line, ":"):
			next.why = strings.TrimSuffix(line, ":")
		case strings.HasPrefix(line, `"`):
			v.openings = append(v.openings, rule{strings.Trim(line, `"`), next})
			next.order++
		default:
			for name := range strings.FieldsSeq(line) {
				v.addName(name, next)
				next.order++
			}
		}
	}
	return v
})

func (v *residentVocabulary) addName(name string, c claim) {
	if prefix, ok := strings.CutSuffix(name, "*"); ok {
		v.prefixes = append(v.prefixes, rule{prefix, c})
	} else {
		v.names[string(rank.AppendKey(nil, name))] = c
	}
}

// findClaim returns the claim that the vocabulary gives a tool. key is the rank.AppendKey of its name.
func (v *residentVocabulary) findClaim(t *wire.Tool, key []byte) (c claim, found bool) {
	if c, found = v.names[string(key)]; found {
		return c, true
	}
	if stem := bytes.TrimRight(key, "0123456789"); string(stem) == numberedResultStem && len(stem) < len(key) {
		return v.names["finish"], true
	}
	for _, r := range v.prefixes {
		// The key rules out most names before they are split into words.
		if len(key) > 0 && key[0] == r.text[0] && strings.HasPrefix(strings.Join(rank.SplitWords(t.Name), "_"), r.text) {
			return r.claim, true
		}
	}
	for _, r := range v.openings {
		if len(t.Description) >= len(r.text) && strings.EqualFold(t.Description[:len(r.text)], r.text) {
			return r.claim, true
		}
	}
	return claim{}, false
}

// A Split is a catalog in two parts, each in Compare order.
type Split struct {
	Resident, Withheld []wire.Tool
	// Why holds a short reason for each resident tool, by ID.
	Why map[string]string
	// alwaysDefer is the policy's AlwaysDefer.
	alwaysDefer bool
}

// Split chooses the resident tools. system is the text of the system prompt, and forced holds the
// IDs of tools that must be resident.
func (p Policy) Split(tools []wire.Tool, system string, forced []string) Split {
	order := sorted(tools)
	why := make(map[string]string, mostResident)
	isForced := make(map[string]bool, len(forced))
	for _, id := range forced {
		isForced[id] = true
	}
	var claims []claim
	var key []byte
	rest := make([]*wire.Tool, 0, len(tools))
	for _, t := range order {
		key = rank.AppendKey(key[:0], t.Name)
		switch c, known := loadVocabulary().findClaim(t, key); {
		case t.Fixed:
			why[t.ID()] = "cannot be withheld"
		case isForced[t.ID()]:
			why[t.ID()] = "forced by the request"
		case Match(p.Resident, t):
			why[t.ID()] = "resident setting"
		case known && builtIn(t):
			claims = append(claims, claim{t, c.order, c.why})
		default:
			rest = append(rest, t)
		}
	}
	slices.SortStableFunc(claims, byOrder)
	claims = append(claims, findServerFileWriters(claims, rest)...)
	claims = append(claims, namedIn(system, rest)...)
	for _, c := range claims[:min(len(claims), mostResident)] {
		why[c.tool.ID()] = c.why
	}

	split := Split{Why: why, Resident: make([]wire.Tool, 0, len(why)), Withheld: make([]wire.Tool, 0, len(tools)-len(why))}
	split.alwaysDefer = p.AlwaysDefer
	for _, t := range order {
		if why[t.ID()] != "" {
			split.Resident = append(split.Resident, *t)
		} else {
			split.Withheld = append(split.Withheld, *t)
		}
	}
	return split
}

// findServerFileWriters returns the claims of MCP servers' write_file tools, for an agent whose own tools,
// in own, cannot create a file. It uses them as other agents use their built-in one, and since they
// overwrite data, each conversation would otherwise start by loading them.
func findServerFileWriters(own []claim, tools []*wire.Tool) (claims []claim) {
	const maxCount = 2
	isWriter := func(name string) bool { return slices.Contains(fileWriterKeys, string(rank.AppendKey(nil, name))) }
	canWrite := func(c claim) bool {
		return c.why == "shell tool" || isWriter(c.tool.Name) || strings.EqualFold(c.tool.Name, "write")
	}
	if slices.ContainsFunc(own, canWrite) {
		return nil
	}
	for _, t := range tools {
		if len(claims) < maxCount && isWriter(trimServer(t.Name)) {
			claims = append(claims, claim{tool: t, why: "file tool"})
		}
	}
	return claims
}

func byOrder(a, b claim) int { return cmp.Compare(a.order, b.order) }

// namedIn returns the claims of the tools that a text names, the most often named first.
func namedIn(text string, tools []*wire.Tool) []claim {
	if text == "" {
		return nil
	}
	const ambiguous = -1
	byName := make(map[string]int, len(tools))
	for i, t := range tools {
		if _, taken := byName[t.Name]; taken && t.Namespace != "" {
			byName[t.Name] = ambiguous
		} else {
			byName[t.Name] = i
		}
		if t.Namespace != "" {
			byName[t.ID()] = i
		}
	}
	mentions := make([]int, len(tools))
	var named []int
	for name := range rank.Mentions(text) {
		if i, ok := byName[name]; ok && i != ambiguous {
			if mentions[i]++; mentions[i] == 1 {
				named = append(named, i)
			}
		}
	}
	// A text that names most of a large catalog is listing it, and one mention there means nothing.
	listing := len(named) > max(mostResident, len(tools)/2)
	var claims []claim
	for _, i := range named {
		if !listing || mentions[i] > 1 {
			claims = append(claims, claim{tools[i], -mentions[i], "named in the system prompt"})
		}
	}
	slices.SortStableFunc(claims, byOrder)
	return claims
}
