package jsonspan

import (
	"bytes"
	"iter"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// A Span is one JSON value, in place in the bytes that it was read from. Unlike gjson, it does not
// read a long string twice, so it suits values of any size. The zero Span is a missing value.
type Span struct {
	Raw []byte
	// token describes Raw, so whoever replaces one must drop the other. With one word more, the compiler
	// would not keep a Span in registers.
	token *token
}

// newScanner returns a scanner with about as many tokens as a short value has.
func newScanner(b []byte) Scanner {
	return Scanner{b: b, tape: make([]token, 0, 2+min(len(b)/14, 48))}
}

// Parse validates raw and returns its one value.
func Parse(raw []byte) (Span, error) {
	s := newScanner(raw)
	at, _ := SkipSpace(raw, 0)
	v, end := s.readValue(at, 0)
	if err := s.checkEnd(end); err != nil {
		return Span{}, err
	}
	return v, nil
}

// SpanOf returns the value in raw, valid or not. Its items end at the first syntax error.
func SpanOf(raw []byte) Span {
	v := Span{Raw: bytes.TrimSpace(raw)}
	if v.IsObject() || v.IsArray() {
		s := newScanner(v.Raw)
		return s.readAll()
	}
	return v
}

func (v Span) starts(c byte) bool { return len(v.Raw) > 0 && v.Raw[0] == c }

// Detach returns the value without its tokens, so that it does not keep those of its container in memory.
func (v Span) Detach() Span { return Span{Raw: v.Raw} }

// Exists reports whether the value is present and not null.
func (v Span) Exists() bool { return len(v.Raw) > 0 && v.Raw[0] != 'n' }

// IsObject reports whether the value is an object.
func (v Span) IsObject() bool { return v.starts('{') }

// IsArray reports whether the value is an array.
func (v Span) IsArray() bool { return v.starts('[') }

// IsString reports whether the value is a string.
func (v Span) IsString() bool { return v.starts('"') }

// Bool reports whether the value is true.
func (v Span) Bool() bool { return v.starts('t') }

// Int returns the value of a number, or 0.
func (v Span) Int() int64 {
	if n := v.Index(); n >= 0 {
		return int64(n)
	}
	return gjson.ParseBytes(v.Raw).Int()
}

// String returns the text of a string, or "".
func (v Span) String() string { return string(v.Bytes()) }

// Bytes is String without a copy. `switch string(v.Bytes())` does not allocate.
func (v Span) Bytes() []byte {
	switch {
	case !v.IsString():
		return nil
	case v.token != nil && v.token.plain:
		return v.Raw[1 : len(v.Raw)-1]
	}
	return unquote(v.Raw)
}

// Is reports whether the value is a string with this text.
func (v Span) Is(text string) bool { return string(v.Bytes()) == text }

// unquote returns the text of a string literal, in place if it has no escapes.
func unquote(literal []byte) []byte {
	if len(literal) >= 2 && bytes.IndexByte(literal, '\\') < 0 {
		return literal[1 : len(literal)-1]
	}
	return []byte(gjson.ParseBytes(literal).Str)
}

// tokens returns the token of a container with this opener, and then those of its items, or nil.
func (v Span) tokens(opener byte) []token {
	if len(v.Raw) <= len("{}") || v.Raw[0] != opener {
		return nil
	}
	t := v.token
	if t == nil || t.size == 1 {
		t = SpanOf(v.Raw).token
	}
	return unsafe.Slice(t, t.size)
}

// item returns an item of the value, which starts at an offset in what was scanned.
func (v Span) item(t *token, start int32) Span {
	return Span{v.Raw[t.value.at-start : t.value.end-start], t}
}

func (t *token) keyIn(object []byte, start int32) []byte {
	if t.escaped {
		return t.decodedKey(object, start)
	}
	return object[t.key.at-start : t.key.end-start]
}

//go:noinline
func (t *token) decodedKey(object []byte, start int32) []byte {
	return unquote(object[t.key.at-start-1 : t.key.end-start+1])
}

// Default sets a value that is still missing. So the first of a repeated member counts, as with Get.
func (v *Span) Default(to Span) {
	if v.Raw == nil {
		*v = to
	}
}

// Members yields the keys and values of an object. `switch string(key)` does not allocate.
func (v Span) Members() iter.Seq2[[]byte, Span] {
	return func(yield func([]byte, Span) bool) {
		for all, i := v.tokens('{'), 1; i < len(all); i += int(all[i].size) {
			if t, start := &all[i], all[0].value.at; !yield(t.keyIn(v.Raw, start), v.item(t, start)) {
				return
			}
		}
	}
}

// Elements yields the values of an array.
func (v Span) Elements() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for all, i := v.tokens('['), 1; i < len(all) && yield(v.item(&all[i], all[0].value.at)); {
			i += int(all[i].size)
		}
	}
}

// Only returns the one item of an array or an object, if it has no other.
func (v Span) Only() Span {
	all := v.tokens('[')
	if all == nil {
		all = v.tokens('{')
	}
	if len(all) > 1 && int(all[1].size) == len(all)-1 {
		return v.item(&all[1], all[0].value.at)
	}
	return Span{}
}

// Get returns the first member of an object that has one of the given spellings.
func (v Span) Get(spellings ...string) Span {
	var lengths uint64 // modulo 64
	for _, spelling := range spellings {
		lengths |= 1 << (len(spelling) & 63)
	}
	for all, i := v.tokens('{'), 1; i < len(all); i += int(all[i].size) {
		t := &all[i]
		if lengths>>((t.key.end-t.key.at)&63)&1 == 0 && !t.escaped {
			continue
		}
		key := t.keyIn(v.Raw, all[0].value.at)
		for _, spelling := range spellings {
			if string(key) == spelling {
				return v.item(t, all[0].value.at)
			}
		}
	}
	return Span{}
}

// Fields returns the members of an object.
func (v Span) Fields() Fields { return v.appendFields(make(Fields, 0, 6)) }

// appendFields is apart from Fields so that its caller can keep a short list on the stack.
func (v Span) appendFields(fields Fields) Fields {
	for key, item := range v.Members() {
		fields = append(fields, Field{Key: string(key), Value: item})
	}
	return fields
}

// A Field is a member of an object. Given to Body.Object or Edit, it is a change to that member:
// see Set, Delete and Write.
type Field struct {
	Key   string
	Value Span
	write func()
}

// Fields is an object's members, in order.
type Fields []Field

// Find returns the first field that has one of the given spellings. A missing one has the first
// spelling and no value.
func (fs Fields) Find(spellings ...string) Field {
	for _, f := range fs {
		for _, spelling := range spellings {
			if f.Key == spelling {
				return f
			}
		}
	}
	return Field{Key: spellings[0]}
}

// Get returns the value of the field that Find finds.
func (fs Fields) Get(spellings ...string) Span { return fs.Find(spellings...).Value }

// Blank reports whether a JSON string holds only whitespace.
func Blank(literal []byte) bool {
	// Nearly all text soon has a byte that is no space and no part of an escape, and need not be decoded.
	for i := 1; i < len(literal)-1; i++ {
		if c := literal[i]; c == '\\' && literal[i+1] == 'u' {
			i += 5
			if i < len(literal) && literal[i-3] > '3' { // past the last space, U+3000
				return false
			}
		} else if c == '\\' {
			i++
		} else if r, size := utf8.DecodeRune(literal[i:]); !unicode.IsSpace(r) {
			return false
		} else {
			i += size - 1
		}
	}
	return len(bytes.TrimSpace(unquote(literal))) == 0
}

// Index returns the value of a whole number of at most nine digits, or -1. Unlike Int, it does not allocate.
func (v Span) Index() int {
	if len(v.Raw) == 0 || len(v.Raw) > 9 {
		return -1
	}
	n := 0
	for _, c := range v.Raw {
		if c-'0' > 9 {
			return -1
		}
		n = n*10 + int(c-'0')
	}
	return n
}
