// Package jsonspan validates JSON, and reads and edits its values in place. It knows no API.
package jsonspan

import (
	"bytes"
	"errors"
	"slices"
)

// MaxDepth is how deeply a body may nest.
const MaxDepth = 256

// What the scanner can find wrong with a body.
var (
	ErrSyntax = errors.New("not valid JSON")
	ErrDepth  = errors.New("nested deeper than 256 levels")
)

// A scanning method returns the offset after what it read, or one of these.
const (
	badSyntax = -1
	badDepth  = -2
)

// A Scanner validates JSON. It records where each value lies, so reading a value's members does not go over
// its bytes again.
type Scanner struct {
	b    []byte
	tape []token
	// valueCount counts those that were read within others, recorded or not.
	valueCount int
}

// An extent is a range of offsets in the scanned bytes.
type extent struct{ at, end int32 }

// A token is a value that a scanner has recorded. The tokens of its items follow it.
type token struct {
	// The key is without its quotes.
	value, key extent
	// size counts the token and those of its items. Until a container ends, it is the index of the one around it.
	size int32
	// escaped says that the key is spelt with an escape, and isTruncated that not all items were recorded.
	escaped, isTruncated bool
	// plain says that the value is known to be a string with no escape.
	plain bool
}

// Reset starts on data. The spans that were read so far are no longer valid.
func (s *Scanner) Reset(data []byte) {
	s.b = data
	s.tape = s.tape[:0]
}

// ScanValue validates the value at offset start, which lies inside depth containers. The error is ErrSyntax or ErrDepth.
func (s *Scanner) ScanValue(start, depth int) (Span, error) {
	s.valueCount = 0
	value, end := s.readValue(start, depth)
	if end < 0 {
		return Span{}, scanError(end)
	}
	return value, nil
}

// ValueCount returns how many values are nested in the result of the last ScanValue.
func (s *Scanner) ValueCount() int { return s.valueCount }

// ScanKey returns the decoded object key at offset start, and the offset after its colon. The error is ErrSyntax.
func (s *Scanner) ScanKey(start int) (key []byte, end int, err error) {
	var member token
	end = s.scanKey(start, &member)
	if end < 0 {
		return nil, 0, ErrSyntax
	}
	return member.keyIn(s.b, 0), end, nil
}

// exceedsTokenBudget reports whether n tokens are out of proportion to the i bytes that were read. The items of a
// container are then found when they are asked for.
func exceedsTokenBudget(n, i int) bool { return n > 2048+i>>6 }

func scanError(code int) error {
	if code == badDepth {
		return ErrDepth
	}
	return ErrSyntax
}

// checkEnd returns what is wrong with bytes whose one value was read up to end.
func (s *Scanner) checkEnd(end int) error {
	if rest, _ := SkipSpace(s.b, end); rest != len(s.b) {
		return scanError(end)
	}
	return nil
}

// SkipSpace returns the offset of the first byte from i on that is not whitespace, and that byte, or 0 at the end.
func SkipSpace(b []byte, i int) (int, byte) {
	for ; uint(i) < uint(len(b)); i++ {
		if c := b[i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return i, c
		}
	}
	return i, 0
}

func (s *Scanner) hasByteAt(i int, c byte) bool { return i < len(s.b) && s.b[i] == c }

// readValue reads the value at i, which lies inside depth containers.
func (s *Scanner) readValue(i, depth int) (v Span, end int) {
	root := len(s.tape)
	end = s.scanValue(i, depth, -1)
	if end >= 0 {
		v = Span{s.b[i:end], &s.tape[root]}
	}
	return v, end
}

// readAll reads all the bytes, as far as they are valid. It records their items however many they are.
func (s *Scanner) readAll() Span {
	if s.scanValue(0, 0, 0) != len(s.b) {
		s.tape[0].plain = false
	}
	return Span{s.b, &s.tape[0]}
}

// scanValue reads the value at i, which lies inside depth containers. The container whose token has the index
// keptIndex keeps the tokens of all its items.
func (s *Scanner) scanValue(i, depth, keptIndex int) int {
	var (
		b, tape, n = s.b, s.tape[:cap(s.tape)], len(s.tape)
		// open is the token of the innermost container, which closer will end.
		open      = -1
		closer, c byte
	)
	for {
		if n >= len(tape) {
			tape = slices.Grow(tape, n+16)
			tape = tape[:cap(tape)]
		}
		t := &tape[n]
		*t = token{size: 1}
		i, c = SkipSpace(b, i)
		if closer == '}' {
			end := findShortStringEnd(b, i+1)
			if c != '"' || end == 0 || b[end] != ':' {
				i = s.scanKey(i, t)
				if i < 0 {
					return s.abortScan(tape[:n+1], open, i)
				}
			} else {
				t.key = extent{int32(i + 1), int32(end - 1)}
				i = end + 1
			}
			i, c = SkipSpace(b, i)
		}
		t.value.at = int32(i)
		n++
		switch c {
		case '"':
			i, t.plain = findStringEnd(b, i+1)
		case '{', '[':
			if depth >= MaxDepth {
				return s.abortScan(tape[:n], open, badDepth)
			}
			var first byte
			i, first = SkipSpace(b, i+1)
			if first != c+2 { // '}' and ']' both follow their opener by two
				t.size = int32(open)
				open = n - 1
				closer = c + 2
				depth++
				continue
			}
			i++
		default:
			i = s.scanScalar(i, c)
		}
		if i < 0 {
			return s.abortScan(tape[:n], open, i)
		}
		for {
			t.value.end = int32(i)
			if open < 0 {
				s.tape = tape[:n]
				return i
			}
			s.valueCount++
			if exceedsTokenBudget(n, i) && open != keptIndex {
				tape[open].isTruncated = true
				n = open + 1
			}
			i, c = SkipSpace(b, i)
			if c == ',' {
				i++
				break
			}
			if c != closer {
				return s.abortScan(append(tape[:n], token{}), open, badSyntax)
			}
			t = &tape[open]
			if t.isTruncated {
				n = open + 1
			}
			parent := int(t.size)
			t.size = int32(n - open)
			open = parent
			i++
			depth--
			if open >= 0 {
				closer = b[tape[open].value.at] + 2
			}
		}
	}
}

// abortScan leaves the outermost value with the items that it had before an error. The last token is the invalid one.
func (s *Scanner) abortScan(tape []token, open, errorCode int) int {
	inner := len(tape) - 1
	for ; open >= 0 && tape[open].size >= 0; open = int(tape[open].size) {
		inner = open
	}
	s.tape = tape
	if open >= 0 {
		tape[open].size = int32(inner - open)
	}
	return errorCode
}

// scanKey records the key at i, and returns the offset after its colon.
func (s *Scanner) scanKey(i int, t *token) int {
	if !s.hasByteAt(i, '"') {
		return badSyntax
	}
	end, _ := findStringEnd(s.b, i+1)
	if end < 0 {
		return end
	}
	t.key = extent{int32(i + 1), int32(end - 1)}
	t.escaped = bytes.IndexByte(s.b[i:end], '\\') >= 0
	if end, c := SkipSpace(s.b, end); c == ':' {
		return end + 1
	}
	return badSyntax
}

// scanScalar reads a value that starts with c and is no string.
func (s *Scanner) scanScalar(i int, c byte) int {
	switch c {
	case 't':
		return s.scanLiteral(i, "true")
	case 'f':
		return s.scanLiteral(i, "false")
	case 'n':
		return s.scanLiteral(i, "null")
	}
	return s.scanNumber(i)
}

func (s *Scanner) scanLiteral(i int, word string) int {
	if !bytes.HasPrefix(s.b[i:], []byte(word)) {
		return badSyntax
	}
	return i + len(word)
}

func (s *Scanner) scanDigits(i int) int {
	start := i
	for i < len(s.b) && s.b[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return badSyntax
	}
	return i
}

func (s *Scanner) scanNumber(i int) int {
	if s.hasByteAt(i, '-') {
		i++
	}
	if s.hasByteAt(i, '0') {
		i++
	} else {
		i = s.scanDigits(i)
	}
	if i > 0 && s.hasByteAt(i, '.') {
		i = s.scanDigits(i + 1)
	}
	if i > 0 && (s.hasByteAt(i, 'e') || s.hasByteAt(i, 'E')) {
		i++
		if s.hasByteAt(i, '+') || s.hasByteAt(i, '-') {
			i++
		}
		i = s.scanDigits(i)
	}
	return i
}
