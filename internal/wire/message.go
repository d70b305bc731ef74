package wire

import (
	"hash/maphash"
	"slices"
	"strings"
	"unsafe"
)

// Role says who a message is from.
type Role uint8

// The roles. Tool results are the User's.
const (
	User Role = iota
	Assistant
	System
)

// A Message is one element of a request's history.
type Message struct {
	*Shape
	// Raw is the element as the client sent it, or nil for a message that the proxy made.
	Raw []byte
	// Edited, unless nil, replaces the message's parts.
	Edited []Part
}

// LastTurn returns where the last run of assistant messages starts and ends. Without one, both are 0.
func LastTurn(messages []Message) (from, to int) {
	for to = len(messages); to > 0 && messages[to-1].Role != Assistant; {
		to--
	}
	for from = to; from > 0 && messages[from-1].Role == Assistant; {
		from--
	}
	return from, to
}

// Compose makes a message of the proxy's own.
func Compose(role Role, parts []Part) Message {
	return Message{Shape: &Shape{Role: role, Sum: sumParts(role, parts)}, Edited: parts}
}

var seed = maphash.MakeSeed()

// Sum hashes bytes under a seed of this process. maphash.Bytes would go 128 bytes at a time, at a
// quarter of the speed.
func Sum(b []byte) uint64 { return SumText(unsafe.String(unsafe.SliceData(b), len(b))) }

// SumText is Sum for a string.
func SumText(text string) uint64 { return maphash.Comparable(seed, text) }

// Chain folds a Sum into a hash. Since that is seeded, a multiplication is enough.
func Chain(sum, next uint64) uint64 {
	sum = (sum ^ next) * 0x9e3779b97f4a7c15
	return sum ^ sum>>32
}

// Content returns the bytes by which a part is compared with another.
func (p *Part) Content() []byte {
	if len(p.Body) > 0 {
		return p.Body
	}
	return p.Raw
}

func sumParts(role Role, parts []Part) uint64 {
	sum := uint64(role)
	for i := range parts {
		sum = Chain(sum, Sum(parts[i].Content()))
	}
	return sum
}

// Parts returns the message's parts with their bytes, in a slice that the caller may change.
func (m Message) Parts() []Part {
	if m.Edited != nil {
		return append([]Part{}, m.Edited...)
	}
	parts := append([]Part{}, m.Outline()...)
	for i := range parts {
		p := &parts[i]
		p.Raw, p.Body = m.Raw[p.raw.at:p.raw.end], m.Raw[p.body.at:p.body.end]
	}
	return parts
}

// Peek returns the message's parts, perhaps without their bytes. The caller must not change them.
func (m Message) Peek() []Part {
	if m.Edited != nil {
		return m.Edited
	}
	return m.Outline()
}

// Len returns how many parts the message has.
func (m Message) Len() int {
	if m.Edited != nil {
		return len(m.Edited)
	}
	return len(m.outline)
}

// Size returns about how many bytes the message takes.
func (m Message) Size() int {
	if m.Edited == nil {
		return len(m.Raw)
	}
	n := 0
	for i := range m.Edited {
		n += len(m.Edited[i].Raw)
	}
	return n
}

// TextKey returns the digest of the text that the client sent in the message.
func (m Message) TextKey() Key {
	if key := m.text.Load(); key != nil {
		return *key
	}
	var text []byte
	for i := range m.outline {
		if part := &m.outline[i]; part.Kind == TextPart {
			text = appendWords(text, m.Raw[part.body.at:part.body.end])
		}
	}
	key := KeyOfBytes(text)
	m.text.Store(&key)
	return key
}

// TextKey returns the digest of the text in parts, whitespace aside. It is zero if there is none.
func TextKey(parts []Part) Key {
	var text []byte
	for i := range parts {
		if parts[i].Kind == TextPart {
			text = appendWords(text, parts[i].Body)
		}
	}
	return KeyOfBytes(text)
}

// appendWords appends the text of body, a Part.Body, without its whitespace.
func appendWords(text, body []byte) []byte {
	text = slices.Grow(text, len(body))
	for word := range strings.FieldsSeq(Text(body)) {
		text = append(text, word...)
	}
	return text
}

// FindTrailingTurn returns the index of the run of assistant messages that ends messages, or len(messages).
func FindTrailingTurn(messages []Message) int {
	start := len(messages)
	for start > 0 && messages[start-1].Role == Assistant {
		start--
	}
	return start
}

// JoinParts returns the parts of all messages, in a slice that the caller may change.
func JoinParts(messages []Message) []Part {
	var parts []Part
	for _, message := range messages {
		parts = append(parts, message.Parts()...)
	}
	return parts
}

// HasKey reports whether key is among the Keys of one of messages.
func HasKey(messages []Message, key Key) bool {
	return slices.ContainsFunc(messages, func(message Message) bool { return slices.Contains(message.Keys, key) })
}

// CountAfterLastTurnStart counts the messages after the first one of the last assistant turn.
func CountAfterLastTurnStart(messages []Message) int {
	start, _ := LastTurn(messages)
	return max(len(messages)-1-start, 0)
}
