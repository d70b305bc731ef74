package deferral

import (
	"regexp"
	"slices"
	"strings"

	"example.com/ccproxy/deferral/internal/rank"
)

// A hint is a unit or a format in a signature. It comes from a fixed list or matches a narrow pattern,
// so no prose from a description reaches the index.

// maxHintSourceBytes is how much of a parameter's description is searched for a hint.
const maxHintSourceBytes = 400

// knownFormats is the values of the format keyword that a signature repeats.
var knownFormats = []string{"date", "date-time", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "url", "uuid", "regex"}

// formatPhrases maps a phrase of a description, in lower case, to its hint. The first match wins.
var formatPhrases = []struct{ phrase, hint string }{
	{"iso 8601", "ISO-8601"}, {"iso-8601", "ISO-8601"}, {"iso8601", "ISO-8601"}, {"iso format", "ISO-8601"},
	{"rfc 3339", "RFC-3339"}, {"rfc3339", "RFC-3339"},
	{"two-letter", "2-letter"}, {"two letter", "2-letter"}, {"2-letter", "2-letter"}, {"2 letter", "2-letter"}, {"alpha-2", "2-letter"},
	{"three-letter", "3-letter"}, {"three letter", "3-letter"}, {"3-letter", "3-letter"}, {"3 letter", "3-letter"}, {"alpha-3", "3-letter"},
	{"iso 3166", "ISO-3166"}, {"iso 4217", "ISO-4217"}, {"iso 639", "ISO-639"},
	{"iana ", "IANA"}, {"iata ", "IATA"}, {"e.164", "E.164"}, {"cron expression", "cron"},
	{"comma-separated", "comma-separated"}, {"comma separated", "comma-separated"},
	{"base64-encoded", "base64"}, {"base64 encoded", "base64"}, {"json string", "JSON"}, {"json-encoded", "JSON"},
	{"absolute path", "absolute-path"},
}

var (
	// dateMask matches YYYY-MM-DD, DD/MM/YYYY HH:MM, HH:MM:SS and the like.
	dateMask = regexp.MustCompile(`(?i)\b(?:(?:yyyy(?:[-/.]?mm(?:[-/.]?dd)?)|(?:mm|dd)[-/.](?:(?:mm|dd)[-/.])?yy(?:yy)?)(?:[ t]hh:mm(?::ss)?z?)?|hh:mm(?::ss)?)\b`)
	// shortPattern matches an anchored pattern of character classes and counts, such as ^[A-Z]{2}$.
	shortPattern = regexp.MustCompile(`^\^(?:\[[\w.-]{1,12}\]|\\[dw.]|\{\d{1,2}\}|[-+*?_#:@]|[A-Za-z0-9]){1,12}\$$`)
)

// findFormat returns the format that a string's schema states, or "" if there is none or name implies it.
func findFormat(name string, s *shape) string {
	const maxPatternBytes = 28
	description := s.description[:min(len(s.description), maxHintSourceBytes)]
	lower := strings.ToLower(description)
	if containsAny(lower, []string{"yy", "hh:"}) {
		if mask := dateMask.FindString(description); mask != "" {
			return mask
		}
	}
	if slices.Contains(knownFormats, s.format) {
		implied := s.format == "email" || s.format == "uuid" || s.format == "uri" || s.format == "url"
		if implied && containsAny(strings.ToLower(name), []string{s.format, "url"}) {
			return ""
		}
		return s.format
	}
	if s.pattern != "" && len(s.pattern) <= maxPatternBytes && shortPattern.MatchString(s.pattern) {
		return "/" + s.pattern + "/"
	}
	for _, f := range formatPhrases {
		if containsPhrase(lower, f.phrase) {
			return f.hint
		}
	}
	return ""
}

// unitsByWord maps a word of a description to the unit that it names.
var unitsByWord = map[string]string{
	"nanoseconds": "ns", "microseconds": "µs", "milliseconds": "ms", "ms": "ms", "seconds": "s", "secs": "s",
	"minutes": "min", "hours": "h", "days": "days", "weeks": "weeks", "months": "months", "years": "years",
	"bytes": "bytes", "kb": "KB", "kilobytes": "KB", "mb": "MB", "megabytes": "MB", "gb": "GB", "gigabytes": "GB", "mib": "MiB", "gib": "GiB",
	"cents": "cents", "dollars": "USD", "usd": "USD", "euros": "EUR", "eur": "EUR", "percent": "%", "percentage": "%",
	"pixels": "px", "px": "px", "inches": "in", "feet": "ft", "miles": "mi", "millimeters": "mm", "centimeters": "cm", "cm": "cm",
	"meters": "m", "metres": "m", "kilometers": "km", "kilometres": "km", "km": "km", "mph": "mph",
	"grams": "g", "kilograms": "kg", "kg": "kg", "pounds": "pounds", "liters": "L", "litres": "L", "gallons": "gal",
	"celsius": "°C", "fahrenheit": "°F", "radians": "rad",
}

// findUnit returns the unit that a number's description states, in angle brackets. It returns "" if name
// has it already, or if the description has several and none follows "in".
func findUnit(name, description string) string {
	words := rank.SplitWords(description[:min(len(description), maxHintSourceBytes)])
	var units []string
	for i, word := range words {
		unit := unitsByWord[word]
		if unit == "" {
			continue
		}
		// A rate, such as meters per second, is not the unit of its first word.
		if i+1 < len(words) && slices.Contains([]string{"per", "h", "s"}, words[i+1]) {
			return ""
		}
		if i > 0 && words[i-1] == "in" {
			units = []string{unit}
			break
		}
		units = append(units, unit)
	}
	units = slices.Compact(units)
	if len(units) != 1 || slices.ContainsFunc(rank.SplitWords(name), func(word string) bool { return unitsByWord[word] == units[0] }) {
		return ""
	}
	return "<" + units[0] + ">"
}
