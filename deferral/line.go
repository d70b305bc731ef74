package deferral

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/ccproxy/internal/wire"
)

const (
	// leastStem is the fewest names that make a shared first word a heading.
	leastStem = 3
	// separators end a word of a name.
	separators = "_-./:"
)

// roleNames are the words that read as the start of another speaker's message when a colon follows them.
var roleNames = []string{"system", "developer", "user", "human", "assistant", "important", "instruction", "instructions"}

// A line is a heading and the full names under it, which all start with prefix.
type line struct {
	heading, prefix string
	names           []string
	// folded says that only the number of names is written.
	folded bool
	// signatures holds the text that follows a name, by name.
	signatures map[string]string
	// shared is the parameters that all the signatures omit because each has them, or "".
	shared string
}

func newLine(heading string, names []string) line {
	l := line{heading: heading, names: names}
	if len(names) < 2 {
		return l
	}
	shared := names[0]
	for _, name := range names {
		n := 0
		// Every name keeps at least one byte of its own.
		for n < len(shared) && n < len(name)-1 && shared[n] == name[n] {
			n++
		}
		shared = shared[:n]
	}
	if !strings.HasPrefix(shared, `"`) {
		l.prefix = shared[:strings.LastIndexAny(shared, separators)+1]
	}
	return l
}

func (l line) appendTo(text []byte) []byte {
	text = append(append(text, '\n'), l.heading...)
	if slices.Contains(roleNames, strings.ToLower(l.heading)) {
		text = append(text, " tools"...)
	}
	if l.prefix != "" {
		text = append(append(append(text, " ("...), l.prefix...), "*)"...)
	}
	if l.folded {
		return fmt.Appendf(text, " has %d tools", len(l.names))
	}
	comma := ": "
	for _, name := range l.names {
		text = append(append(text, comma...), name[len(l.prefix):]...)
		text = append(text, l.signatures[name]...)
		comma = ", "
	}
	if l.shared != "" {
		text = fmt.Appendf(text, "\n  Each signature on the line above also takes (%s)", l.shared)
	}
	return text
}

func size(lines ...line) (n int) {
	text := make([]byte, 0, 512)
	for _, l := range lines {
		text = l.appendTo(text[:0])
		n += len(text)
	}
	return n
}

// lines groups the tools: under the configured headings, then by server, then by first word.
// unlisted is the number of tools whose names FormatName refuses.
func (p Policy) lines(tools []*wire.Tool) (lines []line, unlisted int) {
	configured := make([][]string, len(p.Groups))
	servers := map[string][]string{}
	var loose, odd []string
	for _, t := range tools {
		id := t.ID()
		name, ok := FormatName(id)
		if !ok {
			unlisted++
		} else if name != id {
			odd = append(odd, name)
		} else if i := slices.IndexFunc(p.Groups, func(g Group) bool { return Match(g.Globs, t) }); i >= 0 {
			configured[i] = append(configured[i], id)
		} else if server := serverOf(t); server != "" {
			servers[server] = append(servers[server], id)
		} else {
			loose = append(loose, id)
		}
	}

	found, loose := byStem(loose, 0, func(_ string, n int) bool { return n >= leastStem })
	for i := range found {
		found[i].heading = strings.TrimRight(firstWord(found[i].names[0]), separators)
	}
	for server, names := range servers {
		found = append(found, newLine(server, names))
	}
	slices.SortFunc(found, func(a, b line) int {
		return cmp.Or(strings.Compare(a.heading, b.heading), slices.Compare(a.names, b.names))
	})

	for i, names := range configured {
		lines = append(lines, newLine(p.Groups[i].Heading, names))
	}
	lines = append(append(lines, found...), newLine("Other", append(loose, odd...)))
	return slices.DeleteFunc(lines, func(l line) bool { return len(l.names) == 0 }), unlisted
}

// serverOf returns the namespace or MCP server that a tool's identity shows, or "".
func serverOf(t *wire.Tool) string {
	if t.Namespace != "" {
		return strings.TrimPrefix(t.Namespace, "mcp__")
	}
	if server, _, ok := strings.Cut(strings.TrimPrefix(t.Name, "mcp__"), "__"); ok {
		return server
	}
	if rest, ok := strings.CutPrefix(t.Name, "mcp_"); ok {
		server, _, _ := strings.Cut(rest, "_")
		return server
	}
	return ""
}

// firstWord returns a name's first word with the separator after it, or "" if it has no second.
func firstWord(name string) string {
	if i := strings.IndexAny(name, separators); i > 0 && i < len(name)-1 && name[0] != '"' {
		return name[:i+1]
	}
	return ""
}

// byStem gives a line, with no heading yet, to each run of sorted names whose word at an offset is
// worth one. It returns the other names too.
func byStem(names []string, at int, worth func(stem string, n int) bool) (lines []line, rest []string) {
	for len(names) > 0 {
		stem, n := firstWord(names[0][at:]), 1
		for stem != "" && n < len(names) && firstWord(names[n][at:]) == stem {
			n++
		}
		if stem != "" && worth(stem, n) {
			lines = append(lines, newLine("", names[:n]))
		} else {
			rest = append(rest, names[:n]...)
		}
		names = names[n:]
	}
	return lines, rest
}

// fit brings lines within budget bytes, giving up as few names as it can. It also returns the number
// of tools that are under no line at all.
func fit(groups []line, budget int) (lines []line, unlisted int) {
	if size(groups...) <= budget {
		return groups, 0
	}
	for _, g := range groups {
		stems, rest := byStem(g.names, len(g.prefix), func(stem string, n int) bool {
			return (n-1)*len(stem) > len(g.heading)+len(g.prefix)+len("\n (*)")
		})
		for _, l := range stems {
			l.heading = g.heading
			lines = append(lines, l)
		}
		if len(rest) > 0 {
			lines = append(lines, newLine(g.heading, rest))
		}
	}
	splitFits := fold(lines, budget)
	fold(groups, budget)
	if splitFits && countListed(lines) >= countListed(groups) {
		return lines, 0
	}
	room := budget
	groups = slices.DeleteFunc(groups, func(g line) bool {
		if n := size(g); n <= room {
			room -= n
			return false
		}
		unlisted += len(g.names)
		return true
	})
	return groups, unlisted
}

// countListed returns the number of names that lines write out.
func countListed(lines []line) (count int) {
	for _, l := range lines {
		if !l.folded {
			count += len(l.names)
		}
	}
	return count
}

// fold folds the lines that save most until all fit, and reports whether they do.
func fold(lines []line, budget int) bool {
	over := -budget
	order, saving := make([]int, len(lines)), make([]int, len(lines))
	for i, l := range lines {
		whole := size(l)
		l.folded = true
		order[i], saving[i] = i, whole-size(l)
		over += whole
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(saving[b]-saving[a], a-b) })
	for _, i := range order {
		if over <= 0 || saving[i] <= 0 {
			break
		}
		lines[i].folded = true
		over -= saving[i]
	}
	return over <= 0
}
