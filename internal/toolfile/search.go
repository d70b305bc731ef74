package toolfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/textfile"
	"example.com/ccproxy/internal/wire"
)

// A Search is the options of the search command.
type Search struct {
	// Path is the file of tools.
	Path string
	// Limit is the most matches for one query.
	Limit int
	// JSON prints an array of names, not a table.
	JSON bool
}

// Run prints the matches for the query that the words make up. With JSON and no words, it answers
// each line of in with a line.
func (s Search) Run(words []string, in io.Reader, out io.Writer) error {
	switch {
	case s.Path == "":
		return errors.New("--tools is required: a JSON file of tools, or - for standard input")
	case s.Limit < 1:
		return fmt.Errorf("--limit is %d, but must be 1 or more", s.Limit)
	case len(words) == 0 && s.Path == "-":
		return errors.New("give a query as an argument, since standard input holds the tools")
	case len(words) == 0 && !s.JSON:
		return errors.New("give a query, or --json to read one query a line from standard input")
	}
	tools, err := Read(s.Path)
	if err != nil {
		return err
	}
	catalog := deferral.NewCatalog(tools)
	write := writeTable
	if s.JSON {
		write = writeNames
	}
	if len(words) > 0 {
		return write(out, catalog.SearchAtMost(strings.Join(words, " "), s.Limit))
	}
	queries := bufio.NewScanner(textfile.Decode(in))
	queries.Buffer(nil, math.MaxInt)
	for queries.Scan() {
		if err := write(out, catalog.SearchAtMost(queries.Text(), s.Limit)); err != nil {
			return err
		}
	}
	return queries.Err()
}

func writeNames(out io.Writer, found []*wire.Tool) error {
	names := []string{}
	for _, t := range found {
		if !slices.Contains(names, Name(t)) {
			names = append(names, Name(t))
		}
	}
	_, err := fmt.Fprintln(out, printable(string(jsonspan.JSON(names))))
	return err
}

// summaryLength is how many characters of a description the table shows.
const summaryLength = 80

func writeTable(out io.Writer, found []*wire.Tool) error {
	if len(found) == 0 {
		_, err := fmt.Fprintln(out, "No tool matches. Try other words, or a tool's name.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
	for _, t := range found {
		summary := []rune(strings.Join(strings.Fields(t.Description), " "))
		if len(summary) > summaryLength {
			summary = append(summary[:summaryLength-1], '…')
		}
		server := ""
		if t.Group != nil {
			server = t.Namespace
		}
		if _, err := fmt.Fprintf(table, "%s\v%s\v%s\n", printable(Name(t)), printable(server), printable(string(summary))); err != nil {
			return err
		}
	}
	return table.Flush()
}

// printable writes what a terminal would act on as JSON escapes, so JSON keeps its meaning too.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
