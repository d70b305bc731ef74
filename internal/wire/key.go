package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"unsafe"

	"example.com/ccproxy/internal/jsonspan"
)

// A Key is the digest of something unguessable that a client echoes. The zero Key is none.
type Key [16]byte

// KeyOf returns the Key of an id or a signature.
func KeyOf(secret string) Key {
	return KeyOfBytes(unsafe.Slice(unsafe.StringData(secret), len(secret)))
}

// KeyOfBytes is KeyOf for bytes.
func KeyOfBytes(secret []byte) Key {
	if len(secret) == 0 {
		return Key{}
	}
	sum := sha256.Sum256(secret)
	return Key(sum[:16])
}

// MarshalText writes a Key in hexadecimal.
func (k Key) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, k[:]), nil }

// UnmarshalText reads what MarshalText wrote.
func (k *Key) UnmarshalText(text []byte) error {
	if len(text) != 2*len(k) {
		return errors.New("a key must be 32 hexadecimal digits")
	}
	_, err := hex.Decode(k[:], text)
	return err
}

// A secret has a run of this many letters and digits.
const secretRun = 16

// classes is 1 for a digit, 2 for a letter and 4 for anything else.
var classes = func() (table [256]byte) {
	for c := range table {
		switch table[c] = 4; {
		case c >= '0' && c <= '9':
			table[c] = 1
		case c|0x20 >= 'a' && c|0x20 <= 'z':
			table[c] = 2
		}
	}
	return table
}()

// Guessable reports whether an id is absent, counted or too short to be a secret.
func Guessable(id string) bool {
	var all byte
	for i := len(id) - secretRun; i >= 0 && i < len(id); i++ {
		all |= classes[id[i]]
	}
	if all&^1 == 2 { // most ids end in such a run
		return false
	}
	var run, longest, changes, digits int
	var last byte
	letters := false
	for _, c := range []byte(id) {
		var class byte
		switch {
		case c-'0' <= 9:
			class = '0'
		case (c|0x20)-'a' < 26:
			class = c & 0x60
		}
		if class == 0 {
			run, digits, letters = 0, 0, false
		} else {
			if run++; class == '0' {
				digits++
			} else {
				letters = true
			}
			if last != 0 && class != last {
				changes++
			}
			if letters {
				longest = max(longest, run)
			}
		}
		last = class
	}
	counted := run > 0 && run == digits && run <= 3 // functions.someLongToolName:0
	// Base64 ids break into short runs, but change between cases and digits all along.
	return counted || longest < secretRun && (len(id) < 20 || changes < 8)
}

// KeyOfString returns the KeyOf the text of a JSON string. It is zero for any other value.
func KeyOfString(value jsonspan.Span) Key { return KeyOfBytes(value.Bytes()) }
