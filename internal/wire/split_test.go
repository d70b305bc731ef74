package wire_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/dialect/messages"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

func reserveNothing(int) error { return nil }

func split(sp *wire.Splitter, body string) (*wire.Request, error) {
	req := new(wire.Request)
	return req, sp.Split(messages.Dialect{}, []byte(body), req, reserveNothing)
}

func picture(req *wire.Request) []any {
	all := []any{req.Catalog}
	for _, f := range req.Fields {
		all = append(all, f.Key, string(f.Value.Raw))
	}
	for _, m := range req.Messages {
		all = append(all, string(m.Raw), m.Role, m.Sum, m.Keys, m.Marked, m.First, m.ServerTool, m.Len(), m.Parts())
	}
	return all
}

var long = strings.Repeat("0123456789 é!#", 10)

var known = `{"tools":[{"name":"a","description":"` + strings.Repeat(long, 8) + `1"}],"messages":[{"role":"user","content":"` + long + long + `1"},` +
	`{"role":"assistant","content":[{"type":"text","text":"` + long + long + `"},{"type":"tool_use","id":"toolu_01A09q90qw90lq917835lq9","input":{}}]},12],"system":"` + long + `"}`

// hasPortableStrings reports whether body has no invalid UTF-8 and no surrogate escape, on which decoders disagree.
func hasPortableStrings(body string) bool {
	return utf8.ValidString(body) && !strings.Contains(strings.ToLower(body), `\ud`)
}

func FuzzSplitter(f *testing.F) {
	for _, seed := range []string{known, " " + known, known[:len(known)/2], strings.ReplaceAll(known, `1"}`, `2"}`), strings.Replace(known, "12]", "123]", 1), `[]`, `{"messages":{},"tools":7}`} {
		f.Add(seed)
	}
	warm := wire.NewSplitter()
	f.Fuzz(func(t *testing.T, body string) {
		_, err := split(warm, known)
		dt.Must(t, err)
		cold, coldErr := split(wire.NewSplitter(), body)
		for range 3 {
			again, err := split(warm, body)
			dt.Equal(t, []any{picture(again), err}, []any{picture(cold), coldErr})
		}
		var members map[string]json.RawMessage
		valid := json.Unmarshal([]byte(body), &members) == nil && members != nil
		if coldErr == nil && !valid || errors.Is(coldErr, jsonspan.ErrSyntax) && valid {
			t.Fatalf("Split gives %v, and encoding/json disagrees", coldErr)
		}
		for _, field := range cold.Fields {
			if coldErr == nil && hasPortableStrings(body) && !bytes.Equal(field.Value.Raw, members[field.Key]) {
				t.Errorf("%s is %s, not %s", field.Key, field.Value.Raw, members[field.Key])
			}
		}
	})
}

func TestKnownPiecesAreNotReadAgain(t *testing.T) {
	sp := wire.NewSplitter()
	_, _ = split(sp, known)
	first, _ := split(sp, known)
	second, _ := split(sp, `{"model":"m",`+known[1:])
	dt.Equal(t, []bool{first.Catalog == second.Catalog, first.Messages[1].Shape == second.Messages[1].Shape}, []bool{true, true})
}

// What the splitter remembers must not lie in a body that has gone on to other requests.
func TestCachesDoNotPointIntoBodies(t *testing.T) {
	sp := wire.NewSplitter()
	var body []byte
	for step := range 60 {
		var history []string
		for i := range step / 3 * 2 {
			calls := strings.Repeat(fmt.Sprintf(`{"type":"tool_use","id":"toolu_%dAbCdEfGhIjKlMnOp%d","name":"n%d"},`, step%3, i, i), i%11)
			history = append(history, fmt.Sprintf(`{"role":"assistant","content":[%s{"type":"text","text":"%d %s"}]}`, calls, step%3, long+long))
		}
		body = fmt.Appendf(body[:0], `{"messages":[%s]}`, strings.Join(history, ","))
		want, err := split(wire.NewSplitter(), string(body))
		dt.Must(t, err)
		got := new(wire.Request)
		dt.Must(t, sp.Split(messages.Dialect{}, body, got, reserveNothing))
		dt.Equal(t, picture(got), picture(want))
	}
}

type countingDialect struct {
	messages.Dialect
	reads *atomic.Int32
}

func (d countingDialect) ReadMessage(v jsonspan.Span, parts []wire.Part) (wire.Role, []byte, []wire.Part) {
	d.reads.Add(1)
	return d.Dialect.ReadMessage(v, parts)
}

func TestDepthLimit(t *testing.T) {
	for _, key := range []string{"messages", "tools", "other"} {
		for depth, want := range map[int]error{jsonspan.MaxDepth: nil, jsonspan.MaxDepth + 1: jsonspan.ErrDepth, 1 << 20: jsonspan.ErrDepth} {
			body := `{"` + key + `":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
			_, splitErr := split(wire.NewSplitter(), body)
			_, parseErr := jsonspan.Parse([]byte(body))
			dt.Equal(t, []any{key, depth, splitErr, parseErr}, []any{key, depth, want, want})
		}
	}
}

func TestValuesThatWouldFillMemoryAreNotRead(t *testing.T) {
	half := strings.Repeat("0,", 1_000_000) + "0"
	for _, body := range []string{
		`{"messages":[{"content":[%s,%[1]s]}]}`, `{"system":[%s,%[1]s]}`, `{"messages":[{"content":[{"content":[{"content":[%s,%[1]s]}]}]}]}`,
		`{"messages":[{"a":[%s]},{"b":[%[1]s]}]}`, `{"tools":[{"name":"a","b":[%s]}],"c":[%[1]s]}`,
	} {
		sp := wire.NewSplitter()
		for range 3 { // whatever is remembered by then
			_, err := split(sp, fmt.Sprintf(body, half))
			dt.Equal(t, []any{body, err}, []any{body, wire.ErrMany})
		}
	}
}

func TestRepeatedKeys(t *testing.T) {
	for body, want := range map[string]error{
		`{"model":"a","model":"b"}`:          wire.ErrAmbiguous,
		`{"messages":[],"m\u0065ssages":[]}`: wire.ErrAmbiguous,
		`{"metadata":{"a":1,"a":2}}`:         nil,
	} {
		_, err := split(wire.NewSplitter(), body)
		dt.Equal(t, err, want)
	}
}

func TestAGrowingHistoryKeepsWhatIsKnownOfItsMessages(t *testing.T) {
	sp, d := wire.NewSplitter(), countingDialect{reads: new(atomic.Int32)}
	var history []string
	for n := range 50 {
		history = append(history, fmt.Sprintf(`{"role":"assistant","content":[{"type":"tool_use","id":"toolu_AbCdEfGhIjKlMnOp%d","name":"%s"}]}`, n, long+long))
		body, req := `{"messages":[`+strings.Join(history, ",")+`]}`, new(wire.Request)
		d.reads.Store(0)
		dt.Must(t, sp.Split(d, []byte(body), req, reserveNothing))
		if reads := d.reads.Load(); reads > 1 {
			t.Errorf("%d of %d messages were read", reads, n+1)
		}
		for i, m := range req.Messages {
			dt.Equal(t, m.Keys, []wire.Key{wire.KeyOf(fmt.Sprint("toolu_AbCdEfGhIjKlMnOp", i))})
		}
	}
}

func TestTooManyItemsOrToolsAreNotRead(t *testing.T) {
	for body, count := range map[string]int{
		`{"messages":[%s{}]}`:               250_000,
		`{"messages":[{"content":[%s{}]}]}`: 250_000,
		`{"system":[%s{}]}`:                 250_000,
		`{"tools":[%s{}]}`:                  20_000,
		`{"tools":[{"tools":[%s{}]}]}`:      20_000,
	} {
		_, err := split(wire.NewSplitter(), fmt.Sprintf(body, strings.Repeat("{},", count)))
		dt.Equal(t, []any{body, err}, []any{body, wire.ErrMany})
	}
}

func TestSplitReservesWhatItAllocates(t *testing.T) {
	errRefused := errors.New("refused")
	for body, item := range map[string]string{
		`{"messages":[%s{}]}`:                               `{"content":"a"},`,
		`{"messages":[{"content":[%s{}]}]}`:                 `0,`,
		`{"messages":[{"content":[{"content":[%s{}]}]}]}`:   `0,`,
		`{"tools":[%s{}]}`:                                  `{"name":"a"},`,
		`{"tools":[{"name":"a","input_schema":{%s"a":0}}]}`: `"a":{},`,
		`{%s"messages":[]}`:                                 `"a":0,`,
	} {
		raw := fmt.Appendf(nil, body, strings.Repeat(item, 15_000))
		sp := wire.NewSplitter()
		req := new(wire.Request)
		reservedBytes := 0
		before := measureLiveHeap()
		_ = sp.Split(messages.Dialect{}, raw, req, func(byteCount int) error {
			reservedBytes += byteCount
			return nil
		})
		if retainedBytes := measureLiveHeap() - before; retainedBytes > reservedBytes {
			t.Errorf("%s: %d bytes are retained, but only %d reserved", body, retainedBytes, reservedBytes)
		}
		runtime.KeepAlive(req)
		err := sp.Split(messages.Dialect{}, bytes.Replace(raw, []byte(item), nil, 1), new(wire.Request), func(int) error { return errRefused })
		dt.Equal(t, []any{body, err}, []any{body, errRefused})
	}
}

func measureLiveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSimilarCatalogsAreParsedOnce(t *testing.T) {
	const userCount = 500
	for name, makeText := range map[string]func(user int) string{
		"equal lengths":     func(user int) string { return fmt.Sprintf("%03d", user) },
		"different lengths": func(user int) string { return strings.Repeat("a", user) },
	} {
		sp := wire.NewSplitter()
		var catalogs [userCount]*wire.Catalog
		for round := range 2 {
			for user := range userCount {
				body := `{"tools":[{"name":"a","description":"` + strings.Repeat(long, 8) + makeText(user) + long + `"}]}`
				req, err := split(sp, body)
				dt.Must(t, err)
				if round == 1 && req.Catalog != catalogs[user] {
					t.Fatalf("%s: the catalog of user %d was parsed again", name, user)
				}
				dt.Equal(t, req.Catalog.Tools[0].Description, strings.Repeat(long, 8)+makeText(user)+long)
				catalogs[user] = req.Catalog
			}
		}
	}
}

func TestHistoriesWithEqualOpeningsDoNotEvictEachOther(t *testing.T) {
	const userCount = 50
	for _, openingLength := range []int{0, 1, 5, 16, 20} {
		sp := wire.NewSplitter()
		d := countingDialect{reads: new(atomic.Int32)}
		for messageCount := openingLength + 1; messageCount < openingLength+20; messageCount++ {
			for user := range userCount {
				var history []string
				for i := range messageCount {
					text := fmt.Sprint(long, long, i)
					if i >= openingLength {
						text += fmt.Sprint(" of user ", user)
					}
					marker := ""
					if i == messageCount-1 {
						marker = `,"cache_control":{"type":"ephemeral"}`
					}
					history = append(history, `{"role":"user","content":[{"type":"text","text":"`+text+`"`+marker+`}]}`)
				}
				d.reads.Store(0)
				dt.Must(t, sp.Split(d, []byte(`{"messages":[`+strings.Join(history, ",")+`]}`), new(wire.Request), reserveNothing))
				// The new message, the one that lost its marker, and the first after the opening.
				if readCount := d.reads.Load(); readCount > 3 && messageCount > openingLength+2 {
					t.Fatalf("opening of %d, user %d: %d of %d messages were parsed", openingLength, user, readCount, messageCount)
				}
			}
		}
	}
}

func TestCachedMessagesEqualParsedOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	choices := []string{
		`{"role":"user","content":"a"}`, `{"role":"assistant","content":"a"}`, `{"role":"user", "content":"a"}`, `12`, `123`,
		`{"role":"user","content":[{"type":"text","text":"a","cache_control":{"type":"ephemeral"}}]}`,
	}
	sp := wire.NewSplitter()
	history := slices.Repeat(choices[:1], 40)
	for range 300 {
		history[random.IntN(len(history))] = choices[random.IntN(len(choices))]
		body := `{"messages":[` + strings.Join(history[:random.IntN(len(history))], ",") + `]}`
		actual, err := split(sp, body)
		dt.Must(t, err)
		expected := &wire.Request{Fields: actual.Fields}
		for element := range jsonspan.SpanOf([]byte(body)).Get("messages").Elements() {
			expected.Messages = append(expected.Messages, wire.ReadMessage(messages.Dialect{}, element))
		}
		dt.Equal(t, picture(actual), picture(expected))
	}
}
