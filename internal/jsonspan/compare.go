package jsonspan

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"reflect"
)

// Canonicalize returns a JSON value in a spelling that does not depend on its whitespace, escapes or
// member order. Invalid JSON is returned unchanged.
func Canonicalize(raw []byte) []byte {
	value := jsontext.Value(bytes.Clone(raw))
	err := value.Canonicalize(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.CanonicalizeRawInts(false))
	if err != nil {
		return raw
	}
	return value
}

// IsSameJSON reports whether a and b could be one value before and after a client parsed it.
func IsSameJSON(a, b []byte) bool {
	var x, y any
	return bytes.Equal(a, b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
