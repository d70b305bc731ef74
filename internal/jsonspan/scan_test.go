package jsonspan_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
)

var long = strings.Repeat("0123456789 é!#", 10)

func addJSON(f *testing.F) {
	for _, seed := range []string{
		``, ` `, `null`, `nul`, `true false`, `-0.5e+10`, `-`, `01`, `1.`, `1e`, `.5`, `12345678901234567890`, `"\u00e9\n\/"`, `"\x"`, `"\u12g4"`, `"\`,
		"\"a\x1fb\"", "\"\x7f\xff\"", "\ufeff{}", `"\ud83d\ude00"`, `[]`, `[1,]`, `[,1]`, `[1}`, `{"a"}`, `{"a":1,}`, `{a:1}`, `{"a":1,"a":2}`,
		" {\t\"\\u0061\\\"\" :\r\n[ 1 , {\"b\":null} ] } ", `{"k":"` + long + `","l":["` + long + `\"","short","` + long + `"]}`,
	} {
		f.Add([]byte(seed))
	}
	for at := range 34 { // every offset in the words that a string is read by
		for _, c := range []string{`"`, `\"`, `\q`, "\n", "\x00", " ", "\xa2"} {
			f.Add([]byte(`"` + strings.Repeat("a", at) + c + strings.Repeat("b", 20) + `"`))
		}
	}
	for at := range 18 { // and in the blocks that follow a first escape
		for _, c := range []string{`"`, `\\`, `\\"`, `\u00e9`, `\u00e"`, `\é`, "\t"} {
			f.Add([]byte(`["\n` + strings.Repeat("a", 20+at) + c + strings.Repeat("b", 40) + `"]`))
		}
	}
	f.Add([]byte(`{"a":[` + strings.Repeat(`{"b":[1,{"\u0063":2}]},`, 3000) + `0],"d":{"e":[3]}}`)) // more values than are noted
}

func decode(t *testing.T, raw []byte) (value any) {
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.UseNumber()
	dt.Must(t, dec.Decode(&value))
	return value
}

// isWellFormed reports whether raw is JSON whose strings every decoder reads alike.
func isWellFormed(raw []byte) bool {
	_, err := jsonspan.Parse(raw)
	return err == nil && utf8.Valid(raw) && !bytes.Contains(bytes.ToLower(bytes.ReplaceAll(raw, []byte(`\ud83d\ude00`), nil)), []byte(`\ud`))
}

func FuzzScanner(f *testing.F) {
	addJSON(f)
	f.Fuzz(func(t *testing.T, raw []byte) {
		if _, err := jsonspan.Parse(raw); !errors.Is(err, jsonspan.ErrDepth) && (err == nil) != json.Valid(raw) {
			t.Errorf("Parse(%q) gives %v, and encoding/json disagrees", raw, err)
		}
	})
}

func walk(v jsonspan.Span) any {
	members, elements := map[string]any{}, []any{}
	for key, member := range v.Members() {
		members[string(key)] = walk(member)
	}
	for element := range v.Elements() {
		elements = append(elements, walk(element))
	}
	switch {
	case v.IsObject():
		return members
	case v.IsArray():
		return elements
	case v.IsString():
		return v.String()
	case !v.Exists():
		return nil
	case v.Bool() || string(v.Raw) == "false":
		return v.Bool()
	}
	return json.Number(v.Raw)
}

func FuzzSpans(f *testing.F) {
	addJSON(f)
	f.Fuzz(func(t *testing.T, raw []byte) {
		unchecked := walk(jsonspan.SpanOf(raw)) // this must be safe on any bytes
		if isWellFormed(raw) {
			parsed, _ := jsonspan.Parse(raw)
			expected := decode(t, raw)
			dt.Equal(t, []any{walk(parsed), unchecked}, []any{expected, expected})
		}
	})
}

func FuzzBlank(f *testing.F) {
	for _, text := range []string{``, ` \n\t`, `\u0020\u3000\u00a0`, `\u3001`, `\u4e00`, `\u0041`, ` \\u0020`, `\n\"`, "\u2003\u0085", " é", `\ud83d\ude00`} {
		f.Add([]byte(`"` + text + `"`))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		blank := jsonspan.Blank(raw) // this must be safe on any bytes
		if v, _ := jsonspan.Parse(raw); isWellFormed(raw) && v.IsString() && len(v.Raw) == len(raw) {
			dt.Equal(t, blank, strings.TrimSpace(decode(t, raw).(string)) == "")
		}
	})
}

func FuzzEdit(f *testing.F) {
	addJSON(f)
	f.Fuzz(func(t *testing.T, raw []byte) {
		if !isWellFormed(raw) || !jsonspan.SpanOf(raw).IsObject() {
			return
		}
		before, expected := bytes.Clone(raw), decode(t, raw).(map[string]any)
		expected["a"], expected["new\"\n"] = "set", decode(t, raw)
		delete(expected, "k")
		edited := jsonspan.Edit(raw, jsonspan.Set("a", jsonspan.Quote("set")), jsonspan.Delete("k"), jsonspan.Set("new\"\n", raw))
		dt.Equal(t, decode(t, edited), any(expected))
		dt.Equal(t, raw, before)
	})
}

func FuzzBody(f *testing.F) {
	f.Add([]byte(`[1,22,"c",{"d":[]}, 5,6]`), uint8(0b110111))
	f.Add([]byte(`[1,2,3]`), uint8(0b101))
	f.Fuzz(func(t *testing.T, raw []byte, keep uint8) {
		if !isWellFormed(raw) {
			return
		}
		var b jsonspan.Body
		expected, bit := []any{}, uint8(1)
		b.Array(func() {
			for v := range jsonspan.SpanOf(raw).Elements() {
				if keep&bit != 0 {
					b.Item(v.Raw)
					expected = append(expected, decode(t, v.Raw))
				}
				bit <<= 1
			}
		})
		dt.Equal(t, []any{decode(t, b.Bytes()), b.Len()}, []any{expected, len(b.Bytes())})
	})
}

func TestEditKeepsOrderAndSpelling(t *testing.T) {
	got := jsonspan.Edit([]byte(`{"z":1.0,"m":0,"a":"\u00e9<","id":12345678901234567890}`), jsonspan.Set("b", jsonspan.Quote("<&>")), jsonspan.Set("m", jsonspan.Number(1)))
	dt.Equal(t, string(got), `{"z":1.0,"m":1,"a":"\u00e9<","id":12345678901234567890,"b":"<&>"}`)
}

func TestAdjacentItemsAreNotCopied(t *testing.T) {
	raw := []byte(`[{"a":1},{"b":2},{"c":3}]`)
	var b jsonspan.Body
	b.Array(func() {
		for v := range jsonspan.SpanOf(raw).Elements() {
			b.Item(v.Raw)
		}
	})
	if pieces := b.Pieces(); len(pieces) != 3 || &pieces[1][0] != &raw[1] {
		t.Errorf("the items are not one slice of the original: %q", pieces)
	}
}

func TestItemsEndAtTheFirstError(t *testing.T) {
	for raw, expected := range map[string]string{
		`[1,[2],{"a":3}`: `1 [2] {"a":3}`, `[1,[2,[3`: `1`, `[[1],{"a":[2}]]`: `[1]`, `[1,2 3]`: `1 2`, `[1,"a`: `1`, `[1,`: `1`, `[x,1]`: ``,
		`{"a":1,"b"}`: `1`, `{"a":[1],b:2}`: `[1]`, `{"a":1,"b":{"c":2,}}`: `1`,
		`[1,` + strings.Repeat("[", jsonspan.MaxDepth) + strings.Repeat("]", jsonspan.MaxDepth+1): `1`,
	} {
		var items []string
		v := jsonspan.SpanOf([]byte(raw))
		for item := range v.Elements() {
			items = append(items, string(item.Raw))
		}
		for _, item := range v.Members() {
			items = append(items, string(item.Raw))
		}
		dt.Equal(t, []string{raw, strings.Join(items, " ")}, []string{raw, expected})
	}
}
