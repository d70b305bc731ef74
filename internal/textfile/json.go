package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// A JSON is a file that holds one valid JSON value.
type JSON struct {
	// Name is what an error calls the file.
	Name string
	Text []byte
}

// ReadJSON is Read for a file that must hold JSON. holds says what, for the error about an empty one.
func ReadJSON(path, holds string) (JSON, error) {
	text, err := Read(path)
	f := JSON{Name: path, Text: text}
	if path == "-" {
		f.Name = "standard input"
	}
	if err != nil {
		return f, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return f, fmt.Errorf("%s is empty: expected %s", f.Name, holds)
	}
	for at := 0; at < len(text); {
		c, width := utf8.DecodeRune(text[at:])
		if c == 0 || c == utf8.RuneError && width == 1 {
			return f, f.ErrorAt(at, "not UTF-8 text: save the file as UTF-8")
		}
		at += width
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return f, f.ErrorAt(int(syntax.Offset)-1, "not valid JSON: "+syntax.Error())
	}
	return f, nil
}

// ErrorAt returns an error that names the line and column of a byte.
func (f JSON) ErrorAt(offset int, problem string) error {
	before := f.Text[:max(offset, 0)]
	line := bytes.Count(before, []byte("\n")) + 1
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	return fmt.Errorf("%s, line %d, column %d: %s", f.Name, line, column, problem)
}
