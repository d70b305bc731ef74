package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadGivesCleanText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("a missing file gives %v", err)
	}
	for _, saved := range []string{"é\n", "é\r\n", "\ufeffé\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if text, err := Read(path); string(text) != "é\n" || err != nil {
			t.Errorf("%q reads as %q, %v", saved, text, err)
		}
	}
}
