package plan

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// An echo is a turn as the client sends it back: the visible parts of all its rounds, which the client may have
// merged, reordered or stripped. This file separates the rounds again.

// subtractRounds removes what the client saw of stored's hidden rounds from echo. hiddenCount is how many of
// them are to be restored: those after which the echo holds something.
func subtractRounds(echo []wire.Part, stored *record.Record) (rest []wire.Part, hiddenCount int) {
	rest = echo
	for ; hiddenCount < len(stored.Rounds)-1; hiddenCount++ {
		remainder := subtractRound(slices.Clone(rest), stored.Rounds[hiddenCount].Parts)
		expectsMore := !stored.Done || hasClientOutput(stored.Rounds[hiddenCount+1:])
		if expectsMore && !slices.ContainsFunc(remainder, HasContent) {
			break
		}
		rest = remainder
	}
	return rest, hiddenCount
}

// HasContent reports whether part is more than blank text.
func HasContent(part wire.Part) bool {
	return part.Kind != wire.TextPart || isSigned(part) || strings.TrimSpace(wire.Text(part.Body)) != ""
}

// hasClientOutput reports whether the client received text or a call from one of rounds.
func hasClientOutput(rounds []record.Round) bool {
	return slices.ContainsFunc(rounds, func(round record.Round) bool {
		return slices.ContainsFunc(round.Parts, func(part record.Part) bool {
			return part.Kind == wire.TextPart && !part.IsUnsent || part.Kind == wire.CallPart && part.Answer == nil
		})
	})
}

// isEchoOf reports whether echoed is certain to be stored.
func isEchoOf(echoed wire.Part, stored *record.Part) bool {
	switch {
	case stored.ItemID != "" && echoed.Kind == wire.Other: // a reference to the stored item
		return stored.Answer == nil && echoed.ID == stored.ItemID
	case stored.Kind == wire.CallPart || echoed.Kind == wire.CallPart:
		return stored.Kind == echoed.Kind && stored.Answer == nil && record.IsEchoOfID(echoed.ID, stored.GetClientCall().ID)
	case stored.Kind == wire.Other && echoed.Kind == wire.Other:
		// A server tool's call and its result share an id.
		return stored.ID == echoed.ID && (stored.Name == echoed.Name || stored.ID != "" && !stored.IsServerCall && !stored.IsServerResult)
	}
	// A client may merge other text into a text that has an id or a signature.
	return sharesIdentifier(echoed, stored) && (echoed.Kind != wire.TextPart || wire.Text(echoed.Body) == wire.Text(stored.ToWire().Body))
}

func sharesIdentifier(echoed wire.Part, stored *record.Part) bool {
	return stored.ID == echoed.ID && !wire.Guessable(stored.ID) || stored.Sig == echoed.Sig && isSigned(echoed)
}

// findEcho returns the index of stored in echo, or -1.
func findEcho(echo []wire.Part, stored *record.Part) int {
	return slices.IndexFunc(echo, func(echoed wire.Part) bool { return isEchoOf(echoed, stored) })
}

// subtractRound removes the parts of round from echo: by identifier if they have one, and otherwise by prefix.
func subtractRound(echo []wire.Part, round []record.Part) []wire.Part {
	var text strings.Builder
	reasoningByMember := map[string]string{} // some providers give the same reasoning in two members
	for i := range round {
		stored := &round[i]
		if stored.Kind == wire.CallPart || stored.IsUnsent {
			continue
		}
		switch index := findEcho(echo, stored); {
		case index >= 0:
			echo = slices.Delete(echo, index, index+1)
		case stored.Kind == wire.TextPart:
			text.WriteString(wire.Text(stored.ToWire().Body))
		case stored.Kind == wire.Reasoning:
			reasoningByMember[stored.Namespace] += wire.Text(stored.ToWire().Body)
		}
	}
	for member, reasoning := range reasoningByMember {
		echo = subtractText(echo, reasoning, func(part wire.Part) bool {
			return part.Kind == wire.Reasoning && !isSigned(part) && (part.Namespace == member || len(reasoningByMember) == 1)
		})
	}
	return subtractText(echo, text.String(), isText)
}

// expandClosingText replaces a reference in echo to the proxy's own text, which upstream has not stored.
func expandClosingText(echo []wire.Part, stored *record.Record) {
	if len(stored.Rounds) <= record.MaxRounds {
		return
	}
	for _, text := range stored.Rounds[record.MaxRounds].Parts {
		isReference := func(part wire.Part) bool { return part.Kind == wire.Other && part.ID != "" && part.ID == text.ID }
		if i := slices.IndexFunc(echo, isReference); i >= 0 {
			echo[i] = text.ToWire()
		}
	}
}

func isText(part wire.Part) bool { return part.Kind == wire.TextPart }

// subtractText removes prefix, ignoring whitespace, from the start of the parts of echo that match.
// If they start with other text, it returns echo unchanged.
func subtractText(echo []wire.Part, prefix string, matches func(wire.Part) bool) []wire.Part {
	prefix = strings.TrimSpace(prefix)
	if prefix == "" || !slices.ContainsFunc(echo, matches) {
		return echo
	}
	rest := make([]wire.Part, 0, len(echo)-1)
	for _, part := range echo {
		if prefix == "" || !matches(part) {
			rest = append(rest, part)
			continue
		}
		var remainder string
		remainder, prefix = cutCommonPrefix(wire.Text(part.Body), prefix)
		if remainder == "" {
			continue
		}
		if prefix != "" || part.Body[0] != '"' {
			return echo
		}
		rest = append(rest, part.WithBody(jsonspan.Quote(remainder)))
	}
	return rest
}

// cutCommonPrefix returns a and b without the start that they share, ignoring whitespace.
func cutCommonPrefix(a, b string) (string, string) {
	for {
		a = strings.TrimLeftFunc(a, unicode.IsSpace)
		b = strings.TrimLeftFunc(b, unicode.IsSpace)
		_, size := utf8.DecodeRuneInString(a)
		if a == "" || !strings.HasPrefix(b, a[:size]) {
			return a, b
		}
		a = a[size:]
		b = b[size:]
	}
}

// removeBlankLine removes the blank line that a dialect put before the text of a later round.
func removeBlankLine(echo []wire.Part) []wire.Part {
	i := slices.IndexFunc(echo, isText)
	if i < 0 || isSigned(echo[i]) {
		return echo
	}
	rest, hasBlankLine := bytes.CutPrefix(echo[i].Body, []byte(`"\n\n`))
	switch {
	case !hasBlankLine:
	case string(rest) == `"`:
		return slices.Delete(echo, i, i+1)
	default:
		echo[i] = echo[i].WithBody(append([]byte(`"`), rest...))
	}
	return echo
}

// unsignMergedText removes the identifier from each text in rest that is the remainder of one in round,
// so that the provider does not take it for that text.
func unsignMergedText(rest []wire.Part, round record.Round, unsign func(wire.Part) wire.Part) {
	for i, part := range rest {
		if isText(part) && slices.ContainsFunc(round.Parts, func(stored record.Part) bool { return sharesIdentifier(part, &stored) }) {
			rest[i] = unsign(part)
		}
	}
}
