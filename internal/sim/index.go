package sim

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A signature is the names of the parameters that an index shows for a tool. It is nil for a tool that
// is listed by name alone.
type signature []string

// covers reports whether s shows every member of args, and no member holds an object.
func (s signature) covers(args string) bool {
	for name, value := range gjson.Parse(args).Map() {
		if !slices.Contains(s, name) || holdsObject(value) {
			return false
		}
	}
	return s != nil
}

func holdsObject(value gjson.Result) bool {
	return value.IsObject() || value.IsArray() && slices.ContainsFunc(value.Array(), holdsObject)
}

// readIndex yields the entries of the lines `Heading (prefix*): a, b(x,y?:int)` and `Heading: a, b` that
// contain tail. An indented line below one gives further parameters for each of its signatures.
func readIndex(text, tail string, yield func(sighting)) {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		heading, entries, ok := strings.CutLast(strings.TrimSpace(line), ": ")
		if !ok || !strings.Contains(entries, tail) {
			continue
		}
		prefix := ""
		if stem, ok := strings.CutSuffix(heading, "*)"); ok {
			_, prefix, _ = strings.CutLast(stem, "(")
		}
		var shared signature
		if i+1 < len(lines) && strings.HasPrefix(lines[i+1], "  ") {
			_, shared = parseEntry(lines[i+1])
		}
		for entry := range strings.SplitSeq(entries, ", ") {
			name, own := parseEntry(entry)
			if own != nil {
				own = append(own, shared...)
			}
			if validName(name, 256, ".:") {
				yield(sighting{id: prefix + name, signature: own})
			}
		}
	}
}

// parseEntry splits `name(x,y?:int)` into the name and the signature.
func parseEntry(entry string) (name string, s signature) {
	name, list, ok := strings.Cut(entry, "(")
	if !ok {
		return name, nil
	}
	s = signature{}
	for parameter := range strings.SplitSeq(strings.TrimSuffix(list, ")"), ",") {
		parameterName, _, _ := strings.Cut(parameter, ":")
		s = append(s, strings.Trim(strings.TrimSuffix(parameterName, "?"), `"`))
	}
	return name, s
}
