// Package textfile reads text files as people save them.
package textfile

import (
	"bytes"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's text as UTF-8 with LF line ends and no byte order mark. The path "-" is
// standard input.
func Read(path string) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(Decode(file))
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

// Decode returns r's text as UTF-8, going by its byte order mark. Text without one is left as it is.
func Decode(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
