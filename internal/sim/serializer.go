package sim

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// A Serializer is how an Agent writes its JSON. All of them give bodies with the same meaning.
type Serializer int

// The serializers.
const (
	CompactJSON  Serializer = iota
	SpacedJSON              // a space after each colon and comma, as in Python
	IndentedJSON            // one member a line
	EscapedJSON             // \/ as in PHP, and \u escapes for non-ASCII characters and for + < > & ' as in .NET
)

// Serializers lists every serializer.
var Serializers = []Serializer{CompactJSON, SpacedJSON, IndentedJSON, EscapedJSON}

// format rewrites body, which is valid JSON with no escaped slash.
func (s Serializer) format(body string) (string, error) {
	var options []jsontext.Options
	switch s {
	case CompactJSON:
		return body, nil
	case EscapedJSON:
		return escapeCharacters(body), nil
	case SpacedJSON:
		options = append(options, jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true))
	case IndentedJSON:
		options = append(options, jsontext.WithIndent("  "))
	}
	value := jsontext.Value(body)
	err := value.Format(options...)
	return string(value), err
}

func escapeCharacters(body string) string {
	var out strings.Builder
	inString := false
	afterBackslash := false
	for _, r := range body {
		switch {
		case r == '/':
			out.WriteString(`\/`)
		case r > unicode.MaxASCII, inString && strings.ContainsRune("+<>&'", r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04X`, unit)
			}
		default:
			out.WriteRune(r)
		}
		if r == '"' && !afterBackslash {
			inString = !inString
		}
		afterBackslash = r == '\\' && !afterBackslash
	}
	return out.String()
}
