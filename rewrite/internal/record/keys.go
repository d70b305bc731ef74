package record

import (
	"crypto/hmac"
	"crypto/sha256"
	"slices"

	"example.com/ccproxy/internal/wire"
)

// Digest returns a hash of pieces that is the same in every process.
func Digest(pieces ...[]byte) wire.Key {
	hash := sha256.New()
	separator := []byte{0}
	for _, piece := range pieces {
		hash.Write(piece)
		hash.Write(separator)
	}
	return wire.Key(hash.Sum(nil))
}

// MAC returns the HMAC of pieces under secret.
func MAC(secret wire.Key, pieces ...[]byte) wire.Key {
	hash := hmac.New(sha256.New, secret[:])
	for _, piece := range pieces {
		hash.Write(piece)
	}
	return wire.Key(hash.Sum(nil))
}

// An Identity holds the digests of a request, other than its history, from which keys and owners are derived.
type Identity struct {
	// Scope covers the dialect, the upstream and the model.
	Scope wire.Key
	// Credential is a secret: it is used as an HMAC key, and is never stored.
	Credential wire.Key
	// System covers the system text. SystemSpelling covers its JSON, as the first release stored it.
	System, SystemSpelling wire.Key
	// Tools covers the tool definitions, and ToolNames their IDs, both in any order.
	Tools, ToolNames wire.Key
	// HasRandomIDs says that the provider is known to generate its ids and signatures randomly.
	HasRandomIDs bool
}

// GetResponseKey returns the key for the id of a stored response. A guessable id is valid for its caller only.
func (id *Identity) GetResponseKey(responseID string) wire.Key {
	if wire.Guessable(responseID) {
		return MAC(id.Credential, id.Scope[:], []byte(responseID))
	}
	return wire.KeyOf(responseID)
}

// GetExactKey binds key to everything that the client sent before the turn, so that it finds the record
// even if another conversation has the same id or text.
func GetExactKey(key wire.Key, r *Record) wire.Key {
	return MAC(r.Owner.Caller, key[:], r.Scope[:], r.System[:], r.Owner.Tools[:], r.Owner.History[:])
}

// A Prefix accumulates the digests of a history, from its first message on.
type Prefix struct {
	identity *Identity
	messages []wire.Message
	// History covers the text and media of the first historyEnd messages. Reasoning and tool results are
	// excluded, because clients drop, repeat and prune them.
	History    wire.Key
	historyEnd int
	// userText covers the user's text between the last call id and userTextEnd.
	userText    wire.Key
	userTextEnd int
}

// NewPrefix returns the Prefix of none of messages.
func NewPrefix(identity *Identity, messages []wire.Message) *Prefix {
	return &Prefix{identity: identity, messages: messages, userText: identity.Credential}
}

// Advance extends the prefix to the first end messages.
func (p *Prefix) Advance(end int) {
	for _, message := range p.messages[p.historyEnd:end] {
		content := message.ContentDigest()
		if !p.identity.HasRandomIDs {
			content = addCallIDs(content, message)
		}
		if content == (wire.Key{}) {
			continue
		}
		var input [2*len(content) + 1]byte
		copy(input[:], p.History[:])
		copy(input[len(content):], content[:])
		input[len(input)-1] = byte(message.Role)
		p.History = wire.KeyOfBytes(input[:])
	}
	p.historyEnd = end
}

// addCallIDs adds the ids of message's calls to digest. They tell apart conversations that differ only in
// tool results, where a signature does not.
func addCallIDs(digest wire.Key, message wire.Message) wire.Key {
	if len(message.Keys) == 0 {
		return digest
	}
	for _, part := range message.Outline() {
		if part.Kind == wire.CallPart && IsUsableID(&part) {
			digest = Digest(digest[:], []byte(StripID(part.ID)))
		}
	}
	return digest
}

// GetTextKey returns the key of a turn that follows the prefix and has no call id. text is its wire.TextKey.
// The key is an HMAC of that text and of the user's text since the last call id, under that id, or under
// the credential if there is none.
func (p *Prefix) GetTextKey(text wire.Key) wire.Key {
	start := p.historyEnd
	for ; start > p.userTextEnd; start-- {
		id := FindLastCallID(p.messages[start-1 : start])
		if id != "" {
			p.userText = wire.KeyOf(id)
			break
		}
	}
	for _, message := range p.messages[start:p.historyEnd] {
		if message.Role != wire.User {
			continue
		}
		if key := message.TextKey(); key != (wire.Key{}) {
			p.userText = Digest(p.userText[:], key[:])
		}
	}
	p.userTextEnd = p.historyEnd
	return MAC(p.userText, p.identity.Scope[:], text[:])
}

// FindLastCallID returns the last call id in messages that is not guessable, or "".
func FindLastCallID(messages []wire.Message) string {
	for _, message := range slices.Backward(messages) {
		parts := message.Outline()
		for i := len(parts) - 1; i >= 0; i-- {
			if parts[i].Kind == wire.CallPart && !wire.Guessable(parts[i].ID) {
				return parts[i].ID
			}
		}
	}
	return ""
}
