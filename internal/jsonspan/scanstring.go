package jsonspan

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
)

// The states of a string that is being read. Each is also where, in a row of transitions, its successor is.
const (
	invalid = 6 * iota
	ended
	inText
	inEscape
	inHex // and the three after it, one for each digit
)

// transitions has a row for each byte, so that a state follows from the last by one shift. Source code has an
// escape every few dozen bytes, and a branch on each would be mispredicted.
var transitions = func() (rows [256]uint64) {
	for c := range rows {
		next := func(from, to int, when bool) {
			if when {
				rows[c] |= uint64(to) << from
			}
		}
		among := func(set string) bool { return strings.IndexByte(set, byte(c)) >= 0 }
		next(ended, ended, true)
		next(inText, ended, c == '"')
		next(inText, inEscape, c == '\\')
		next(inText, inText, c >= ' ' && !among(`"\`))
		next(inEscape, inText, among(`"\/bfnrt`))
		next(inEscape, inHex, c == 'u')
		for digit, to := range []int{inHex + 6, inHex + 12, inHex + 18, inText} {
			next(inHex+6*digit, to, among("0123456789abcdefABCDEF"))
		}
	}
	return rows
}()

// pairTransitions is transitions for two bytes at once, for the states from inText on. Each has five bits of a row, and the
// sign stands for the two states that lead nowhere, since an arithmetic shift spreads it.
var pairTransitions [1 << 16]int32

const stopped = 31

func init() {
	var narrow [64]int32
	narrow[invalid], narrow[ended] = stopped, stopped
	for state := inText; state < inHex+4*6; state += 6 {
		narrow[state] = int32(state-inText) / 6 * 5
	}
	for second := range 256 {
		if second > 0x80 { // no byte beyond ASCII differs from another
			copy(pairTransitions[second<<8:], pairTransitions[0x80<<8:0x81<<8])
			continue
		}
		for first := range 256 {
			row := int32(math.MinInt32)
			for state := inText; state < inHex+4*6; state += 6 {
				row |= narrow[transitions[second]>>(transitions[first]>>state&63)&63] << narrow[state]
			}
			pairTransitions[second<<8|first] = row
		}
	}
}

// advanceEightBytes returns the state of pairTransitions that eight bytes lead to.
func advanceEightBytes(w []byte, state int32) int32 {
	le := binary.LittleEndian
	return pairTransitions[le.Uint16(w[6:])] >> (pairTransitions[le.Uint16(w[4:])] >> (pairTransitions[le.Uint16(w[2:])] >> (pairTransitions[le.Uint16(w)] >> (state & 31) & 31) & 31) & 31)
}

// maskSpecialBytes has the top bit set in the lowest byte of w that is a quote, a backslash or a control
// character. Higher bytes may be flagged falsely.
func maskSpecialBytes(w uint64) uint64 {
	const ones = 0x0101010101010101
	// Flipping bit 1 maps the quote to 0x20 and leaves the control characters below it.
	return (((w ^ ones*0x02) - ones*0x21) | ((w ^ ones*0x5c) - ones)) &^ w & (ones * 0x80)
}

// findShortStringEnd is findStringEnd for a string of fewer than 16 bytes without an escape, as keys are. For any other
// it returns 0.
func findShortStringEnd(b []byte, i int) int {
	for end := min(len(b)-8, i+16); i < end; i += 8 {
		if found := maskSpecialBytes(binary.LittleEndian.Uint64(b[i:])); found != 0 {
			i += bits.TrailingZeros64(found) >> 3
			if b[i] == '"' {
				return i + 1
			}
			break
		}
	}
	return 0
}

// findStringEnd returns the offset after the quote that closes the string whose text starts at i.
// If plain is true, the string has no escape.
func findStringEnd(b []byte, i int) (end int, plain bool) {
	// Ids and base64 have no escapes, and up to the first this is the faster way.
	for b := b[:len(b):len(b)]; i >= 0 && i < len(b)-16; i += 16 {
		w := (*[16]byte)(b[i:])
		lo, hi := maskSpecialBytes(binary.LittleEndian.Uint64(w[:])), maskSpecialBytes(binary.LittleEndian.Uint64(w[8:]))
		if lo|hi != 0 {
			n := bits.TrailingZeros64(lo)
			i += (n + bits.TrailingZeros64(hi)&-(n>>6)) >> 3
			if b[i] == '"' {
				return i + 1, true
			}
			break
		}
	}
	return findLongStringEnd(b, i), false
}

func findLongStringEnd(b []byte, i int) int {
	var narrow int32
	for b := b[:len(b):len(b)]; i >= 0 && i < len(b)-16; i += 16 {
		w := (*[16]byte)(b[i:])
		next := advanceEightBytes(w[8:], advanceEightBytes(w[:], narrow)) & 31
		if next == stopped {
			break
		}
		narrow = next
	}
	state := inText + uint64(narrow&31)/5*6
	for ; i < len(b) && state&63 > ended; i++ {
		state = transitions[b[i]] >> (state & 63)
	}
	if state&63 != ended {
		return badSyntax
	}
	return i
}
