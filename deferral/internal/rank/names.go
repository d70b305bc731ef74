package rank

import (
	"math/bits"
	"slices"
	"strings"
	"unicode"

	"example.com/ccproxy/internal/wire"
)

// names finds tools by what they are called.
type names struct {
	// exact holds the tools by ID. byKey holds them by the AppendKey of their ID and of their own name.
	exact, byKey map[string][]int32
	// keys is the keys of byKey.
	keys []spelling
}

func newNames(tools []*wire.Tool) names {
	n := names{exact: make(map[string][]int32, len(tools)), byKey: make(map[string][]int32, len(tools))}
	for i, t := range tools {
		tool, id := int32(i), t.ID()
		n.exact[id] = append(n.exact[id], tool)
		_, own := splitName(t)
		for _, name := range []string{id, t.Name, own} {
			key := string(AppendKey(nil, name))
			with := n.byKey[key]
			if key == "" || len(with) > 0 && with[len(with)-1] == tool {
				continue
			}
			if with == nil {
				n.keys = append(n.keys, newSpelling(key, 0))
			}
			n.byKey[key] = append(with, tool)
		}
	}
	return n
}

func (n *names) find(name string) []int32 {
	if tools := n.exact[name]; tools != nil {
		return tools
	}
	return n.byKey[string(AppendKey(nil, name))]
}

// mostMisspelt bounds the names and the words of one query whose spelling is corrected.
const mostMisspelt = 8

// in returns the tools that a query names: a list for each name. only says that the query asks
// for nothing else. Names are corrected only if some word is misspelt, since delete_line is no slip
// for delete_file.
func (n *names) in(query string, misspelt bool) (named [][]int32, only bool) {
	// Claude's own tool search takes "select:a,b", and models write that here too.
	list, selects := strings.CutPrefix(strings.TrimSpace(query), "select:")
	items := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	mentions := slices.Collect(Mentions(list))
	for _, item := range items {
		if tools := n.find(item); tools != nil {
			named = append(named, tools)
		}
	}
	if len(named) == len(items) && (selects || len(mentions) > 0 || strings.Contains(list, ",")) {
		return named, true
	}
	// Plain words may be names or keywords: the tools so named come first, and the search goes on.
	if tools := n.find(list); tools != nil {
		return [][]int32{tools}, false
	}
	if len(named) == len(items) {
		return named, false
	}
	named = n.findListed(list)
	tries := mostMisspelt
	for _, name := range mentions {
		// In prose, "GitHub" or "real-time" is more often a word than a slip for a tool's name.
		deliberate := len(items) == 1 || strings.Contains(name, "_")
		tools := n.exact[name]
		if tools == nil && (deliberate || strings.ToLower(name[:1]) == name[:1]) {
			tools = n.find(name)
		}
		if tools == nil && deliberate && misspelt && tries > 0 {
			tries--
			for _, near := range nearest(n.keys, string(AppendKey(nil, name))) {
				tools = append(tools, n.byKey[near.text]...)
			}
		}
		named = append(named, tools)
	}
	return named, false
}

// findListed returns the tools of the entries of a comma-separated list that are names, if most
// of them are. An entry may lack the prefix that the index writes once for its line.
func (n *names) findListed(list string) (named [][]int32) {
	entries := strings.Split(list, ",")
	if len(entries) < 2 {
		return nil
	}
	entries = entries[:min(len(entries), 2*maxNamed)]
	for _, entry := range entries {
		entry = strings.Trim(entry, " \t\n`\"'")
		tools := n.find(entry)
		if tools == nil && strings.ContainsAny(entry, "_-") {
			tools = n.findBySuffix(string(AppendKey(nil, entry)))
		}
		if tools != nil {
			named = append(named, tools)
		}
	}
	if 2*len(named) <= len(entries) {
		return nil
	}
	return named
}

func (n *names) findBySuffix(suffix string) (tools []int32) {
	for _, key := range n.keys {
		if suffix != "" && strings.HasSuffix(key.text, suffix) {
			tools = append(tools, n.byKey[key.text]...)
		}
	}
	slices.Sort(tools)
	return slices.Compact(tools)
}

// A spelling is a word or a name that a misspelt one may stand for.
type spelling struct {
	text string
	// letters has a bit for each byte in text, which rules out most candidates at once.
	letters uint64
	term    int32
}

func newSpelling(text string, term int32) spelling {
	s := spelling{text: text, term: term}
	for _, c := range []byte(text) {
		s.letters |= 1 << (c % 64)
	}
	return s
}

// nearest returns the closest spellings within one slip of text, or two if it is long.
func nearest(among []spelling, text string) (found []spelling) {
	if len(text) < 4 {
		return nil
	}
	slips, letters := min(1+len(text)/10, 2), newSpelling(text, 0).letters
	for _, s := range among {
		if d := len(s.text) - len(text); d > slips || -d > slips || bits.OnesCount64(s.letters^letters) > 2*slips || !within(s.text, text, slips) {
			continue
		}
		if slips == 2 && within(s.text, text, 1) {
			slips, found = 1, nil
		}
		found = append(found, s)
	}
	return found
}

// within reports whether a becomes b by so many bytes added, dropped, changed or swapped.
func within(a, b string, slips int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= slips
	}
	if slips--; slips < 0 {
		return false
	}
	return within(a[1:], b[1:], slips) || within(a[1:], b, slips) || within(a, b[1:], slips) ||
		len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && within(a[2:], b[2:], slips)
}
