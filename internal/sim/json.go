package sim

import (
	"crypto/rand"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"
)

// raw is JSON text.
type raw string

const null raw = "null"

// fields are the members of a JSON object.
type fields = map[string]gjson.Result

// obj renders alternating keys and values as an object, in order. A nil value is left out.
func obj(pairs ...any) raw {
	out := append(make([]byte, 0, 128), '{')
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] == nil {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = appendValue(append(appendValue(out, pairs[i]), ':'), pairs[i+1])
	}
	return raw(append(out, '}'))
}

func appendValue(out []byte, value any) []byte {
	switch v := value.(type) {
	case raw:
		return append(out, v...)
	case string:
		return gjson.AppendJSONString(out, v)
	case []raw:
		out = append(out, '[')
		for i, element := range v {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(out, element...)
		}
		return append(out, ']')
	default:
		return fmt.Append(out, v)
	}
}

func list(elements ...raw) []raw { return elements }

// when returns value, or the nil that obj leaves out.
func when(wanted bool, value any) any {
	if wanted {
		return value
	}
	return nil
}

// some returns s, or the nil that obj leaves out if it is empty.
func some[T ~string](s T) any { return when(s != "", s) }

func pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

// compact drops what a provider's parser forgets: whitespace and the spelling of escapes.
func compact(text string) string {
	return string(respell(nil, gjson.Parse(text), "", false))
}

// respell writes v without its member named omit. With floats set, numbers go through a float, as
// they do in JavaScript.
func respell(out []byte, v gjson.Result, omit string, floats bool) []byte {
	switch {
	case v.Type == gjson.String && strings.Contains(v.Raw, `\`):
		return appendPlain(out, v.Str)
	case v.Type == gjson.Number && floats:
		return strconv.AppendFloat(out, v.Num, 'f', -1, 64)
	case v.Type != gjson.JSON:
		return append(out, v.Raw...)
	}
	object := v.IsObject()
	out = append(out, pick[byte](object, '{', '['))
	start := len(out)
	v.ForEach(func(key, member gjson.Result) bool {
		if object && omit != "" && key.Str == omit {
			return true
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if object {
			out = append(respell(out, key, "", false), ':')
		}
		out = respell(out, member, "", floats)
		return true
	})
	return append(out, pick[byte](object, '}', ']'))
}

// appendPlain quotes s with no more escapes than JSON needs.
func appendPlain(out []byte, s string) []byte {
	out = append(out, '"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c == '\n':
			out = append(out, `\n`...)
		case c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// unmarked is compact for an object that may carry a cache marker.
func unmarked(v gjson.Result, marker string) string { return string(respell(nil, v, marker, false)) }

// meaning hashes a value without regard to key order or the spelling of numbers.
func meaning(v gjson.Result) uint64 {
	switch v.Type {
	case gjson.String:
		return xxhash.Sum64String(v.Str)
	case gjson.Number:
		return mix(1, math.Float64bits(v.Num))
	case gjson.JSON:
		object := v.IsObject()
		sum := pick[uint64](object, 2, 3)
		v.ForEach(func(key, member gjson.Result) bool {
			if object {
				sum += mix(xxhash.Sum64String(key.Str), meaning(member))
			} else {
				sum = mix(sum, meaning(member))
			}
			return true
		})
		return sum
	default:
		return mix(4, uint64(v.Type))
	}
}

func mix(a, b uint64) uint64 {
	h := (a*0x9e3779b97f4a7c15 ^ b) * 0xbf58476d1ce4e5b9
	return h ^ h>>31
}

func digest(parts ...string) (sum uint64) {
	for _, part := range parts {
		sum = mix(sum, xxhash.Sum64String(part))
	}
	return sum
}

func present(v gjson.Result) bool { return v.Type != gjson.Null }

func count(v gjson.Result, path string) int { return int(v.Get(path).Int()) }

const idLength = 24

func newID(prefix string) string { return prefix + rand.Text()[:idLength] }

// pieces splits s as a stream would, on character boundaries.
func pieces(s string) (out []string) {
	size, start := max(12, len(s)/6), 0
	for i := range s {
		if i-start >= size {
			out, start = append(out, s[start:i]), i
		}
	}
	if start < len(s) {
		out = append(out, s[start:])
	}
	return out
}
