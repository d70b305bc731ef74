package wire

import (
	"errors"

	"example.com/ccproxy/internal/jsonspan"
)

// No provider accepts more than these in one request.
const (
	maxValues = 2_000_000
	// maxItems counts messages, their parts and top-level members together.
	maxItems = 250_000
	maxTools = 20_000
)

// ErrMany is the fault of a body that exceeds maxValues, maxItems or maxTools.
var ErrMany = errors.New("made of more than two million values, 250,000 messages and parts, or 20,000 tools")

// These estimate the bytes that parsing a request, and then rewriting it, allocate for one unit.
const (
	bytesPerValue = 64
	bytesPerItem  = 512
	bytesPerTool  = 2048
	// bytesPerSchemaValue is added for each value of a new catalog, from which signatures are derived.
	bytesPerSchemaValue = 192
	// catalogCopies is how many times the bytes of a new catalog are copied or rendered.
	catalogCopies = 4
	// reserveBatch is how many bytes are counted before they are reserved.
	reserveBatch = 64 << 10
)

// A ReserveFunc is called before byteCount more bytes are allocated for a request. Its error ends the parsing.
type ReserveFunc func(byteCount int) error

// A meter counts the contents of one request against the limits, and reserves memory for them.
type meter struct {
	reserve         ReserveFunc
	valueCount      int
	itemCount       int
	unreservedBytes int
}

func (m *meter) addBytes(byteCount int) error {
	m.unreservedBytes += byteCount
	if m.unreservedBytes < reserveBatch {
		return nil
	}
	batch := m.unreservedBytes
	m.unreservedBytes = 0
	return m.reserve(batch)
}

func (m *meter) addValues(count int) error {
	m.valueCount += count
	if m.valueCount > maxValues {
		return ErrMany
	}
	return m.addBytes(count * bytesPerValue)
}

func (m *meter) addItems(count int) error {
	m.itemCount += count
	if m.itemCount > maxItems {
		return ErrMany
	}
	return m.addBytes(count * bytesPerItem)
}

// addNewCatalog counts a tools member that is about to be parsed.
func (m *meter) addNewCatalog(member jsonspan.Span, valueCount int) error {
	toolCount := countArrayElements(member, 3) // a namespace's tools are at depth 3
	if toolCount > maxTools {
		return ErrMany
	}
	return m.addBytes(toolCount*bytesPerTool + valueCount*bytesPerSchemaValue + catalogCopies*len(member.Raw))
}

// countArrayElements counts the array elements at most depth levels below v. Dialects make a part or a tool of
// such elements, so the count is an upper bound that is known before they allocate.
func countArrayElements(v jsonspan.Span, depth int) int {
	if depth == 0 || !v.IsArray() && !v.IsObject() {
		return 0
	}
	count := 0
	for element := range v.Elements() {
		count += 1 + countArrayElements(element, depth-1)
	}
	for _, member := range v.Members() {
		count += countArrayElements(member, depth-1)
	}
	return count
}
