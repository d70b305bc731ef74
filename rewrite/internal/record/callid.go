package record

import (
	"regexp"
	"strings"

	"example.com/ccproxy/internal/wire"
)

// MintedIDPrefix starts a call id of the proxy's. 26 random base32 characters follow it.
const MintedIDPrefix = "call_"

// mintedID allows for a client that strips punctuation.
var mintedID = regexp.MustCompile(`^call_?[A-Z2-7]{26}$`)

// IsMintedID reports whether id has the form of the proxy's own call ids.
func IsMintedID(id string) bool {
	const maxLength = len(MintedIDPrefix) + 26
	return len(id) <= maxLength && len(id) >= maxLength-1 && mintedID.MatchString(id)
}

// IsUsableID reports whether a call's id may be unique: it is neither guessable nor made from the tool's name.
func IsUsableID(call *wire.Part) bool {
	const minNameLength = 6 // a shorter name may occur in a random id
	isName := len(call.Name) >= minNameLength && strings.Contains(call.ID, call.Name)
	return !isName && !wire.Guessable(call.ID)
}

// StripID returns id with only its ASCII letters and digits, as some clients echo it.
func StripID(id string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, id)
}

// IsEchoOfID reports whether echoed is the call id sent, as it was or stripped.
func IsEchoOfID(echoed, sent string) bool {
	return echoed != "" && (echoed == sent || len(echoed) < len(sent) && echoed == StripID(sent))
}
