package plan

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/ccproxy/internal/dialect/messages"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

func squeezed(parts []wire.Part) string {
	var b strings.Builder
	for _, p := range parts {
		b.WriteString(strings.Join(strings.Fields(wire.Text(p.Body)), ""))
	}
	return b.String()
}

// However a client splits, merges or spaces the texts of two rounds, the second's is what is left.
func FuzzSubtract(f *testing.F) {
	f.Add("Let me look.", "Found it.", "\n\n", 0)
	f.Add(" Über\t\"das\" ", "Über das", "", 3)
	f.Add("同じ", "同じ", " ", 9)
	f.Add("", "only the second", "", 4)
	f.Fuzz(func(t *testing.T, hidden, last, between string, split int) {
		whole := strings.TrimSpace(hidden) + between + last
		if split = max(0, min(split, len(whole))); strings.TrimSpace(between) != "" || !utf8.ValidString(hidden) || !utf8.ValidString(whole[:split]) || !utf8.ValidString(whole[split:]) {
			t.Skip("not text, or not space")
		}
		note := messages.Dialect{}.Note
		rest := subtractRound([]wire.Part{note(whole[:split]), note(whole[split:])}, record.NewParts(note(hidden)))
		if got, want := squeezed(rest), squeezed([]wire.Part{note(last)}); got != want {
			t.Errorf("%q is left, want %q", got, want)
		}
		for _, p := range rest {
			if !json.Valid(p.Raw) {
				t.Errorf("%s is not JSON", p.Raw)
			}
		}
	})
}

func TestEditedTextIsNotSubtracted(t *testing.T) {
	note := messages.Dialect{}.Note
	if rest := subtractRound([]wire.Part{note("Let us see. Found it.")}, record.NewParts(note("Let me look."))); squeezed(rest) != "Letussee.Foundit." {
		t.Errorf("%q is left", squeezed(rest))
	}
}
