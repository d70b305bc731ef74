package plan

import (
	"encoding/hex"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// NewIdentity returns the digests of request. catalog may be nil.
func NewIdentity(request *wire.Request, catalog *Catalog, credential, scope wire.Key) *record.Identity {
	identity := &record.Identity{Scope: scope, Credential: credential, HasRandomIDs: request.Profile.RandomIDs}
	if catalog == nil {
		return identity
	}
	type systemKey uint64
	type systemDigests struct{ meaning, spelling wire.Key }
	// The nominal size keeps system prompts that contain a clock from filling the memo.
	const nominalSize = 64 << 10
	contents := listSystemContents(request.System)
	var sum uint64
	for _, content := range contents {
		sum = wire.Chain(sum, wire.Sum(content))
	}
	system := catalog.memo(systemKey(sum), nominalSize, func() any {
		return systemDigests{meaning: digestSystem(request.System), spelling: record.Digest(contents...)}
	}).(systemDigests)
	identity.System = system.meaning
	identity.SystemSpelling = system.spelling
	identity.Tools = catalog.definitionsDigest
	identity.ToolNames = catalog.namesDigest
	return identity
}

func listSystemContents(system []wire.Part) [][]byte {
	contents := make([][]byte, 0, len(system))
	for i := range system {
		if !system[i].Volatile {
			contents = append(contents, system[i].Content())
		}
	}
	return contents
}

// digestSystem returns a digest of the system prompt that does not depend on its JSON spelling.
func digestSystem(system []wire.Part) wire.Key {
	contents := listSystemContents(system)
	for i, content := range contents {
		contents[i] = jsonspan.Canonicalize(content)
	}
	return record.Digest(contents...)
}

// GetHeadKey returns a key for the tools and the system prompt that is the same on every node.
func (p *Plan) GetHeadKey() wire.Key {
	var tools wire.Key
	if p.Layout != nil {
		tools = p.Layout.digest
	}
	system := digestSystem(p.Request.System)
	return record.MAC(p.Identity.Credential, p.Identity.Scope[:], tools[:], system[:], p.ToolSetKey[:], []byte(p.Request.CacheKey))
}

// GetConversationID returns a short hash that a conversation's requests share. It covers the credential and the
// first call of the first turn, or the user's opening text if that turn has no call. firstCallKey is the key
// of the first call in the response, and counts only for a conversation's first request.
func (in *Input) GetConversationID(firstCallKey wire.Key) string {
	if continued := in.Snapshot.Continued; continued != nil {
		return continued.Chain.Conversation
	}
	messages := in.Request.Messages
	opening := messages
	if start := slices.IndexFunc(messages, isAssistant); start >= 0 {
		opening = messages[:start]
	}
	if in.Continues() {
		firstCallKey = findFirstCallKey(messages[len(opening):])
	}
	pieces := [][]byte{in.Identity.Credential[:], firstCallKey[:]}
	for _, message := range opening {
		if message.Role == wire.User && firstCallKey == (wire.Key{}) {
			text := message.TextKey()
			pieces = append(pieces, text[:])
		}
	}
	id := record.Digest(pieces...)
	return hex.EncodeToString(id[:6])
}

// findFirstCallKey returns the key of the first call in the turn that messages begin with, or zero.
func findFirstCallKey(messages []wire.Message) wire.Key {
	for i := 0; i < len(messages) && isAssistant(messages[i]); i++ {
		for _, part := range messages[i].Outline() {
			if part.Kind == wire.CallPart && !wire.Guessable(part.ID) {
				return wire.KeyOf(part.ID)
			}
		}
	}
	return wire.Key{}
}
