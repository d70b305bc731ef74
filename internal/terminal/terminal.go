// Package terminal writes figures and other people's text for a terminal.
package terminal

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Unknown stands for a figure that nobody reported.
const Unknown = "unknown"

// Text spells out whatever could move the cursor, start a line or reorder one.
func Text(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// JSON writes v, indented. It escapes the controls that encoding/json lets through, and leaves HTML alone.
func JSON(w io.Writer, v any) error {
	var text, safe strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		return err
	}
	for _, r := range text.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}

// Count writes a number with separators.
func Count[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Plural writes a number and its noun.
func Plural[N int | int64](n N, noun string) string {
	return Count(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// Known writes a number, or Unknown for nil.
func Known(n *int64) string {
	if n == nil {
		return Unknown
	}
	return Count(*n)
}

// Dollars writes an amount, or Unknown for nil.
func Dollars(amount *float64) string {
	if amount == nil {
		return Unknown
	}
	size, sign, digits := math.Abs(*amount), "", 2
	if *amount < 0 {
		sign = "-"
	}
	if size > 0 && size < 0.1 {
		digits = 4
	}
	return fmt.Sprintf("%s$%.*f", sign, digits, size)
}

// Percent writes a share of 1, or Unknown for nil.
func Percent(share *float64) string {
	if share == nil {
		return Unknown
	}
	return fmt.Sprintf("%.1f%%", 100**share)
}

// A Page is lines of text, in which the cells of adjacent rows line up. All of it passes through Text.
type Page struct{ text strings.Builder }

// Row adds a line of cells, or an empty line.
func (p *Page) Row(cells ...string) {
	for i, cell := range cells {
		if i > 0 {
			p.text.WriteByte('\t')
		}
		p.text.WriteString(Text(cell))
	}
	p.text.WriteByte('\n')
}

// Paragraph adds text, indented and broken into lines.
func (p *Page) Paragraph(indent, text string) {
	const width = 96
	line := indent
	for word := range strings.FieldsSeq(Text(text)) {
		if line != indent && len(line)+len(word) > width {
			p.Row(strings.TrimSuffix(line, " "))
			line = indent
		}
		line += word + " "
	}
	if line != indent {
		p.Row(strings.TrimSuffix(line, " "))
	}
}

// Print writes the page.
func (p *Page) Print(w io.Writer) error {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(table, p.text.String()) // a Builder does not fail
	_ = table.Flush()
	for line := range strings.Lines(aligned.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}
