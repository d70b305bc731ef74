package terminal

import (
	"encoding/json"
	"strings"
	"testing"
)

const hostile = "a\x1b[2J\u009b\r\n\t\u202e\x7f\U000e0041<é語>"

func TestAPageKeepsTextAsText(t *testing.T) {
	var p Page
	var out strings.Builder
	p.Row(hostile, "1")
	p.Row("b", "2", "")
	const shown = `a\x1b[2J\u009b\r\n\t\u202e\x7f\U000e0041<é語>`
	want := shown + "  1\nb" + strings.Repeat(" ", len([]rune(shown))+1) + "2\n"
	if err := p.Print(&out); err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}

func TestJSONHasNoControlsAndLosesNothing(t *testing.T) {
	var out strings.Builder
	var back string
	if err := JSON(&out, hostile); err != nil {
		t.Fatal(err)
	}
	if line := strings.TrimSpace(out.String()); Text(line) != line || json.Unmarshal([]byte(line), &back) != nil || back != hostile {
		t.Errorf("wrote %q", line)
	}
}

func TestFigures(t *testing.T) {
	for want, got := range map[string]string{
		"unknown": Dollars(nil), "$0.00": Dollars(new(0.0)), "-$0.0042": Dollars(new(-0.0042)), "$12.30": Dollars(new(12.3)),
		"87.5%": Percent(new(0.875)), "1 miss": Plural(1, "miss"), "1,200 misses": Plural(1200, "miss"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
