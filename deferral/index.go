package deferral

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// The budget of the index's lines is 1/budgetDivisor of the withheld definitions, within these bounds.
const (
	budgetDivisor  = 8
	minBudgetBytes = 6000
	// maxBudgetBytes keeps the lines and the introduction together under 12,000 tokens.
	maxBudgetBytes = 47000
)

// optionalLimits is the most optional parameters in a signature, in the order tried until the index fits.
var optionalLimits = []int{8, 6, 4, 3, 2, 1, 0}

// An Index tells the model which tools are withheld and how to reach them.
type Index struct {
	// Text ends the system prompt. It is empty if no tool is withheld.
	Text string
	// shown holds the parameters that Text shows, by the ID of each tool that has a signature.
	shown map[string][]parameter
}

// SignedIDs returns the sorted IDs of the tools that have a signature.
func (x Index) SignedIDs() []string { return slices.Sorted(maps.Keys(x.shown)) }

// Covers reports whether a model can make a call from the index alone: the tool has a signature that
// shows every member of args, and none of them takes an object.
func (x Index) Covers(id string, args []byte) bool {
	parameters, signed := x.shown[id]
	object, err := jsonspan.Parse(wire.Arguments(args))
	if !signed || err != nil {
		return false
	}
	for name := range object.Members() {
		if !slices.ContainsFunc(parameters, func(p parameter) bool { return p.name == string(name) && !p.opaque }) {
			return false
		}
	}
	return true
}

// Index returns the index of the withheld tools. The model is told to call them by their own names if
// byName, else through the bridge. Over budget, the index loses optional parameters, then signatures,
// then names.
func (p Policy) Index(withheld []wire.Tool, names Names, byName bool) Index {
	if len(withheld) == 0 {
		return Index{}
	}
	tools := sorted(withheld)
	definitions := newDefinitions(tools)
	budget := computeBudget(definitions)
	lines, unlisted := p.lines(tools)

	var shown map[string][]parameter
	if size(lines...) > budget {
		var dropped int
		lines, dropped = fit(lines, budget)
		unlisted += dropped
	} else if p.IndexForm != IndexNames {
		shown = addSignatures(lines, buildSignatures(definitions), budget)
	}

	text := []byte(formatIntroduction(names, byName, len(shown) > 0))
	for _, l := range lines {
		text = l.appendTo(text)
	}
	if unlisted > 0 {
		text = fmt.Appendf(text, "\n%d more tools are not listed. Search finds them.", unlisted)
	}
	return Index{Text: string(text), shown: shown}
}

func formatIntroduction(names Names, byName, hasSignatures bool) string {
	// A server's grammar turns a call to an undeclared name into a call to some declared tool.
	how := "call it through " + names.Bridge + " with its full name"
	if byName {
		how = "call it by its full name"
	}
	const start = "# More tools\nThe tools below are available too, but their definitions are not loaded. "
	const prefixes = "A prefix in parentheses starts every name on its line.\n"
	if !hasSignatures {
		return start + "To use one, load it with " + names.Search + " (by name or keywords), then " + how + ". " +
			"Skip the search only if you are sure of its arguments. " + prefixes
	}
	return start + "To use one, " + how + ", at once if its signature shows all that you need. " +
		"Otherwise, and always if it has no signature, first load it with " + names.Search +
		", naming every tool that you expect to need in one query.\n" +
		"In a signature, ? marks an optional parameter, no type means a string, [] is a list, {} is an object, " +
		"a|b are the allowed values and … stands for more. " + prefixes
}

// computeBudget returns the most bytes that the index's lines may take.
func computeBudget(definitions []definition) int {
	total := 0
	for i := range definitions {
		total += definitions[i].estimateSize()
		if total >= budgetDivisor*maxBudgetBytes {
			return maxBudgetBytes
		}
	}
	return max(total/budgetDivisor, minBudgetBytes)
}

// addSignatures puts as much of the signatures into lines as fits in budget bytes, and returns the
// parameters shown, by tool ID. The lines must fit without signatures.
func addSignatures(lines []line, signatures map[string]signature, budget int) map[string][]parameter {
	shown := make(map[string][]parameter, len(signatures))
	for _, limit := range optionalLimits {
		for i := range lines {
			signLine(&lines[i], signatures, limit, shown)
		}
		if size(lines...) <= budget {
			return shown
		}
	}
	for _, id := range dropLongestSignatures(lines, size(lines...)-budget) {
		delete(shown, id)
	}
	return shown
}

// signLine gives a line its signatures, each with at most optionalLimit optional parameters of its own,
// and records their parameters in shown.
func signLine(l *line, signatures map[string]signature, optionalLimit int, shown map[string][]parameter) {
	var ids []string
	var members []signature
	for _, id := range l.names {
		if s, ok := signatures[id]; ok {
			ids = append(ids, id)
			members = append(members, s)
		}
	}
	var shared []parameter
	if optionalLimit > 0 {
		shared = findSharedParameters(members)
	}
	l.shared = joinParameters(shared)
	l.signatures = make(map[string]string, len(ids))
	for i, id := range ids {
		s := members[i].reduce(shared, optionalLimit)
		l.signatures[id] = s.String()
		shown[id] = slices.Concat(s.required, s.optional, shared)
	}
}

// dropLongestSignatures removes signatures from lines until excess bytes are gone, and returns their tools' IDs.
func dropLongestSignatures(lines []line, excess int) (dropped []string) {
	type entry struct {
		line   *line
		id     string
		length int
	}
	var entries []entry
	for i := range lines {
		for id, text := range lines[i].signatures {
			entries = append(entries, entry{&lines[i], id, len(text)})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(b.length-a.length, cmp.Compare(a.id, b.id)) })
	for _, e := range entries {
		if excess <= 0 {
			break
		}
		delete(e.line.signatures, e.id)
		excess -= e.length
		dropped = append(dropped, e.id)
	}
	return dropped
}
