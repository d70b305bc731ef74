package wire

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"example.com/ccproxy/internal/jsonspan"
)

// A Shape is what is known about a message without its bytes. Requests may share it, so what it says never
// changes.
type Shape struct {
	Role Role
	// First is the Kind of the first part, or Other if there is none.
	First Kind
	// Marked says that the client put a marker somewhere in the message.
	Marked bool
	// ServerTool says that one of the parts is OfServerTool.
	ServerTool bool
	// ChangesTools says that one of the parts has ChangesTools.
	ChangesTools bool
	// HasCallID says that one of the parts is a call whose id is not Guessable.
	HasCallID bool
	// Keys finds the record of an assistant message.
	Keys []Key
	// Sum is a hash of the content, whatever markers and item ids the message carries.
	Sum uint64

	list    extent
	outline []Part
	text    atomic.Pointer[Key]
	digest  atomic.Pointer[Key]
}

// Outline returns the client's parts, without Raw and Body. The caller must not change them.
func (s *Shape) Outline() []Part { return s.outline }

// estimateSize returns about how many bytes the Shape keeps alive in a cache.
func (s *Shape) estimateSize() int {
	size := int(unsafe.Sizeof(*s)+unsafe.Sizeof(cachedMessage{})) + len(Key{})*cap(s.Keys)
	for i := range s.outline {
		p := &s.outline[i]
		size += int(unsafe.Sizeof(*p)) + len(p.ID) + len(p.ItemID) + len(p.Name) + len(p.Namespace)
	}
	return size
}

// ReadMessage reads one element of a history. The message points into element.
func ReadMessage(d RequestReader, element jsonspan.Span) Message {
	reader := messageReader{dialect: d}
	return Message{Shape: reader.readShape(element), Raw: element.Raw}
}

type messageReader struct {
	dialect RequestReader
	// parts is reused from one message to the next.
	parts []Part
}

// readShape returns a Shape that does not point into element.
func (r *messageReader) readShape(element jsonspan.Span) *Shape {
	role, list, parts := r.dialect.ReadMessage(element, r.parts[:0])
	r.parts = parts
	shape := &Shape{Role: role, Sum: sumParts(role, parts), list: extentOf(list, element.Raw)}
	if len(parts) == 0 {
		return shape
	}
	shape.First = parts[0].Kind
	for i := range parts {
		p := &parts[i]
		if role == Assistant {
			shape.Keys = p.Keys(shape.Keys)
			shape.HasCallID = shape.HasCallID || p.Kind == CallPart && !Guessable(p.ID)
		}
		shape.Marked = shape.Marked || p.Had != Unmarked || p.Inner != [Long + 1]uint8{}
		shape.ServerTool = shape.ServerTool || p.OfServerTool()
		shape.ChangesTools = shape.ChangesTools || p.ChangesTools
		p.Mark = p.Had
		p.raw = extentOf(p.Raw, element.Raw)
		p.body = extentOf(p.Body, element.Raw)
		p.Raw = nil
		p.Body = nil
	}
	shape.Keys = slices.Clip(shape.Keys)
	shape.outline = slices.Clone(parts)
	return shape
}
