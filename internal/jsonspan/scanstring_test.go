package jsonspan

import (
	"os"
	"strings"
	"testing"
)

func BenchmarkStringEnd(b *testing.B) {
	files, _ := os.ReadDir(".")
	var code []byte
	for _, f := range files {
		data, _ := os.ReadFile(f.Name())
		code = append(code, data...)
	}
	for name, text := range map[string][]byte{"code": Quote(string(code)), "base64": Quote(strings.Repeat("QUJD", 20000))} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if end, _ := findStringEnd(text, 1); end != len(text) {
					b.Fatal("the string's end was missed")
				}
			}
		})
	}
}
