package buffer

import (
	"math/bits"
	"sync"
)

// A pooled buffer's size is a power of two from minPooledBytes to maxPooledBytes. Larger bodies are rare, and
// rounding them up would waste too much.
const (
	minPooledBytes = 4 << 10
	maxSizeClass   = 22
	maxPooledBytes = 1 << maxSizeClass
)

// pools is indexed by size class: the base 2 logarithm of the buffer size.
var pools [maxSizeClass + 1]sync.Pool

func getSizeClass(size int) int { return bits.Len(uint(max(size, minPooledBytes) - 1)) }

// getBuffer returns a buffer of at least size bytes, with arbitrary content.
func getBuffer(size int) *[]byte {
	if size > maxPooledBytes {
		return new(make([]byte, size))
	}
	class := getSizeClass(size)
	if buffer, ok := pools[class].Get().(*[]byte); ok {
		return buffer
	}
	return new(make([]byte, 1<<class))
}

// putBuffer recycles a result of getBuffer. It ignores nil.
func putBuffer(buffer *[]byte) {
	if buffer != nil && len(*buffer) <= maxPooledBytes {
		pools[getSizeClass(len(*buffer))].Put(buffer)
	}
}
