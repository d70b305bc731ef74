package wire

import (
	"crypto/sha256"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
)

// ContentDigest returns a digest of the text and media that the client sent in the message, whatever
// their spelling. It is zero if the message has only reasoning, calls and results.
func (m Message) ContentDigest() Key {
	if cached := m.digest.Load(); cached != nil {
		return *cached
	}
	digest := m.TextKey()
	if m.Role != Assistant && slices.ContainsFunc(m.outline, func(part Part) bool { return part.Kind == Other }) {
		for _, part := range (Message{Shape: m.Shape, Raw: m.Raw}).Parts() {
			if part.Kind == Other && !part.Volatile {
				sum := sha256.Sum256(append(digest[:], jsonspan.Canonicalize(part.Content())...))
				digest = Key(sum[:len(digest)])
			}
		}
	}
	m.digest.Store(&digest)
	return digest
}
