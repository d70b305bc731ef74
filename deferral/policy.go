// Package deferral decides what a model sees of a catalog of tools: which are resident, how the
// withheld rest are indexed and found, and whether a call made without a schema may go through.
// It does no I/O, and the same tools give the same result in any order.
package deferral

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/match"

	"example.com/ccproxy/internal/wire"
)

// Threshold is the most tools that a request may declare without any being withheld.
const Threshold = 30

// The forms of the index.
const (
	// IndexSignatures lists each tool with its parameters, so that the model can call it without a search.
	IndexSignatures = "signatures"
	// IndexNames lists names only.
	IndexNames = "names"
)

// IndexForms is the values that Policy.IndexForm takes. The first is the default.
var IndexForms = []string{IndexSignatures, IndexNames}

// A Group is a heading of the index, and the tools that go under it.
type Group struct {
	Heading string
	Globs   []string
}

// A Policy is what a user adds to the defaults. The zero Policy is the defaults.
type Policy struct {
	// Resident holds globs for tools that are never withheld.
	Resident []string
	// Groups come first in the index. A tool goes under the first one that matches it.
	Groups []Group
	// IndexForm is one of IndexForms. Empty means IndexSignatures.
	IndexForm string
	// AlwaysDefer withholds tools above the Threshold even where that is not expected to pay. It is for measurements.
	AlwaysDefer bool
}

// Validate names the first index form, glob or heading that cannot work.
func (p Policy) Validate() error {
	if p.IndexForm != "" && !slices.Contains(IndexForms, p.IndexForm) {
		return fmt.Errorf("index is %q, but must be one of: %s", p.IndexForm, strings.Join(IndexForms, ", "))
	}
	if err := validateGlobs("resident", p.Resident); err != nil {
		return err
	}
	for _, g := range p.Groups {
		setting := fmt.Sprintf("group %q", g.Heading)
		switch {
		case strings.TrimSpace(g.Heading) == "" || strings.ContainsAny(g.Heading, ":*") || strings.ContainsFunc(g.Heading, unprintable):
			return fmt.Errorf("%s needs a heading of one line, without : or *", setting)
		case len(g.Globs) == 0:
			return fmt.Errorf("%s needs at least one tool name or glob, such as mcp__linear__*", setting)
		}
		if err := validateGlobs(setting, g.Globs); err != nil {
			return err
		}
	}
	return nil
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }

func validateGlobs(setting string, globs []string) error {
	for _, glob := range globs {
		if glob == "" || strings.ContainsAny(glob, " \t,[]{}|") {
			return fmt.Errorf("%s has %q, but takes one tool name or glob at a time, with * and ? as the only wildcards", setting, glob)
		}
	}
	return nil
}

// Match reports whether a glob matches the tool's name or ID, in any letter case.
func Match(globs []string, t *wire.Tool) bool {
	if len(globs) == 0 {
		return false
	}
	name, id := strings.ToLower(t.Name), strings.ToLower(t.ID())
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = strings.ToLower(glob)
		return match.Match(name, glob) || id != name && match.Match(id, glob)
	})
}

// Compare is the canonical order: by namespace, then by name, then by definition.
func Compare(a, b wire.Tool) int { return compare(&a, &b) }

func compare(a, b *wire.Tool) int {
	if c := strings.Compare(a.Namespace, b.Namespace); c != 0 {
		return c
	}
	if c := strings.Compare(a.Name, b.Name); c != 0 {
		return c
	}
	return bytes.Compare(a.Raw, b.Raw)
}

// sorted returns pointers into tools, in the canonical order.
func sorted(tools []wire.Tool) []*wire.Tool {
	order := make([]*wire.Tool, len(tools))
	for i := range tools {
		order[i] = &tools[i]
	}
	slices.SortFunc(order, compare)
	return order
}

// builtIn reports whether a tool may be the agent's own: it is not in an MCP server's namespace.
func builtIn(t *wire.Tool) bool { return !strings.HasPrefix(t.Namespace, "mcp_") }
