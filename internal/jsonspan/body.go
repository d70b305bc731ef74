package jsonspan

import (
	"bytes"
	"slices"
)

// A Body is JSON put together from slices of other bytes, none of which it copies.
type Body struct {
	pieces [][]byte
	size   int
	comma  bool // the next item of the open list needs a comma
}

var (
	comma       = []byte(",")
	colon       = []byte(":")
	punctuation = []byte("[]{}")
)

// Pieces returns the slices that make up the body.
func (b *Body) Pieces() [][]byte { return b.pieces }

// Grow reserves capacity for n more pieces.
func (b *Body) Grow(n int) { b.pieces = slices.Grow(b.pieces, n) }

// Len returns the body's length in bytes.
func (b *Body) Len() int { return b.size }

// Bytes returns a copy of the body in one piece.
func (b *Body) Bytes() []byte { return bytes.Join(b.pieces, nil) }

// Add appends pieces as they are.
func (b *Body) Add(pieces ...[]byte) {
	for _, p := range pieces {
		b.pieces = append(b.pieces, p)
		b.size += len(p)
	}
}

// Item starts the next item of the open list with the given pieces. Add can continue it.
func (b *Body) Item(pieces ...[]byte) {
	if b.comma && len(pieces) > 0 && len(pieces[0]) > 0 {
		// Adjacent items in the client's bytes stay one slice.
		last := &b.pieces[len(b.pieces)-1]
		if n, p := len(*last), pieces[0]; cap(*last) > n+len(p) && &(*last)[:n+2][n+1] == &p[0] && (*last)[:n+1][n] == ',' {
			*last = (*last)[:n+1+len(p)]
			b.size += 1 + len(p)
			b.Add(pieces[1:]...)
			return
		}
	}
	if b.comma {
		b.Add(comma)
	}
	b.comma = true
	b.Add(pieces...)
}

// Array appends an array, whose items the function writes with Item.
func (b *Body) Array(items func()) { b.list(punctuation[0:1:1], punctuation[1:2:2], items) }

func (b *Body) list(opener, closer []byte, items func()) {
	if b.pieces == nil {
		b.pieces = make([][]byte, 0, 24)
	}
	outer := b.comma
	b.comma = false
	b.Add(opener)
	items()
	b.Add(closer)
	b.comma = outer
}

// Set is a change that gives a member this JSON value. A nil value deletes the member.
func Set(key string, value []byte) Field { return Field{Key: key, Value: Span{Raw: value}} }

// Delete is a change that removes a member.
func Delete(key string) Field { return Field{Key: key} }

// Write is a change whose value the function appends to the Body.
func Write(key string, value func()) Field { return Field{Key: key, write: value} }

// Object appends an object of fields, with changes made in place. New members come last.
func (b *Body) Object(fields Fields, changes ...Field) {
	member := func(f Field) {
		if f.write == nil && len(f.Value.Raw) == 0 {
			return
		}
		b.Item(quoteKey(f.Key), colon)
		if f.write != nil {
			f.write()
		} else {
			b.Add(f.Value.Raw)
		}
	}
	b.list(punctuation[2:3:3], punctuation[3:], func() {
		for _, f := range fields {
			if i := slices.IndexFunc(changes, f.sameKey); i >= 0 {
				f = changes[i]
			}
			member(f)
		}
		for _, f := range changes {
			if !slices.ContainsFunc(fields, f.sameKey) {
				member(f)
			}
		}
	})
}

func (f Field) sameKey(g Field) bool { return f.Key == g.Key }

func quoteKey(key string) []byte {
	quoted := []byte(`"` + key + `"`)
	if end, _ := findStringEnd(quoted, 1); end == len(quoted) && bytes.IndexByte(quoted, '\\') < 0 {
		return quoted
	}
	return Quote(key)
}

// Edit returns a copy of a JSON object with changes made. A nil object is an empty one.
func Edit(object []byte, changes ...Field) []byte {
	var b Body
	b.Object(SpanOf(object).Fields(), changes...)
	return b.Bytes()
}

// Array returns a JSON array of the items.
func Array(items ...[]byte) []byte {
	return slices.Concat(punctuation[0:1], bytes.Join(items, comma), punctuation[1:2])
}

// Extend appends a non-empty object as the next item, with one more member (`"key":value`) at its end.
func (b *Body) Extend(object, member []byte) {
	b.Item(object[:len(object)-1], comma, member, punctuation[3:])
}

// Wrap returns an object with one member.
func Wrap(key string, value []byte) []byte { return Edit(nil, Set(key, value)) }
