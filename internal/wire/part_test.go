package wire_test

import (
	"encoding/base64"
	"math/rand/v2"
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/dialect/messages"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

func TestGuessable(t *testing.T) {
	for want, ids := range map[bool][]string{
		true: {"", "0", "call_0", "call_12", "toolu_01", "a1B2c3D4e", "functions.createPullRequestReviewComment:3", "call_1767225600000", "read_file-1767225600000-0",
			"mcp_github_list_pull_requests_1767225600000_1"},
		false: {"toolu_01A09q90qw90lq917835lq9", "call_Xk3vP9mQ2wL8nR5tY7uB1cZd", "tooluse_kZJMl-QmRJ6eAy_E5GIl7Q", "chatcmpl-tool-8f14e45fceea167a5a36dedd4bea2543",
			"6ba7b810-9dad-41d1-80b4-00c04fd430c8", "6ba7b810-9dad-41d1-80b4-00c04fd43018"},
	} {
		for _, id := range ids {
			dt.Equal(t, []any{id, wire.Guessable(id)}, []any{id, want})
		}
	}
}

// An id that is wrongly taken as guessable is replaced, which is safe but should be rare.
func TestRandomIDsAreSeldomGuessable(t *testing.T) {
	random, secret, guessable := rand.NewChaCha8([32]byte{}), make([]byte, 16), 0
	for range 2000 {
		_, _ = random.Read(secret)
		if wire.Guessable("tooluse_" + base64.RawURLEncoding.EncodeToString(secret)) {
			guessable++
		}
	}
	if guessable > 40 {
		t.Errorf("%d of 2000 random ids are taken as guessable", guessable)
	}
}

func TestWithBodyLeavesTheOriginal(t *testing.T) {
	note := messages.Dialect{}.Note("one")
	changed := note.WithBody(jsonspan.Quote("three")).Clone().WithBody(jsonspan.Quote("2"))
	dt.Equal(t, []string{string(note.Body), string(changed.Raw)}, []string{`"one"`, `{"type":"text","text":"2"}`})
}

func TestTextKeyIgnoresWhitespaceAndSplits(t *testing.T) {
	key := func(texts ...string) wire.Key {
		var parts []wire.Part
		for _, text := range texts {
			parts = append(parts, messages.Dialect{}.Note(text))
		}
		return wire.TextKey(parts)
	}
	dt.Equal(t, []bool{key("a b", "c") == key(" a\n\nbc"), key("ab") == key("ac"), key(" ") == wire.Key{}}, []bool{true, false, true})
}

func TestArguments(t *testing.T) {
	for text, want := range map[string]string{" ": `{}`, ` {"a":1} `: `{"a":1}`, `{"a":`: `"{\"a\":"`, `[1]`: `"[1]"`} {
		dt.Equal(t, string(wire.Arguments([]byte(text))), want)
	}
}
