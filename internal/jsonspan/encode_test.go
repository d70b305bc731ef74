package jsonspan_test

import (
	"encoding/hex"
	"testing"

	"example.com/ccproxy/internal/jsonspan"
)

type hexKey [16]byte

func (k hexKey) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, k[:]), nil }

// Some of the journal's keys are digests of these bytes.
func TestJSONKeepsItsSpelling(t *testing.T) {
	got := jsonspan.JSON(struct {
		Text  string
		List  []string
		Off   bool `json:",omitempty"`
		Pair  [2]int
		Raw   []byte
		ByKey map[hexKey]int
	}{Text: "<é&>\u2028\n\x01", Raw: []byte("a"), ByKey: map[hexKey]int{{2}: 2, {1}: 1}})
	const expected = `{"Text":"<é&>\u2028\n\u0001","List":null,"Pair":[0,0],"Raw":"YQ==",` +
		`"ByKey":{"01000000000000000000000000000000":1,"02000000000000000000000000000000":2}}`
	if string(got) != expected {
		t.Errorf("got  %s\nwant %s", got, expected)
	}
}
