package rewrite_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/sim"
)

// mangled returns a JSON text in which one value has been replaced by one of the wrong kind.
func mangled(rng *rand.Rand, text string) string {
	var values []gjson.Result
	var walk func(gjson.Result)
	walk = func(v gjson.Result) {
		v.ForEach(func(key, item gjson.Result) bool {
			if values = append(values, item); item.Type == gjson.JSON && key.Str != "tools" {
				walk(item)
			}
			return true
		})
	}
	if root := gjson.Parse(text); root.IsObject() && gjson.Valid(text) {
		walk(root)
	}
	if len(values) == 0 {
		return text
	}
	wrong := []string{`null`, `""`, `"x"`, `7`, `-1`, `true`, `[]`, `{}`, `[null]`, `[""]`, `[7]`, `[{}]`, `[[]]`, `{"type":"text"}`, `[{"type":"text","text":7}]`}
	v := values[rng.IntN(len(values))]
	return text[:v.Index] + wrong[rng.IntN(len(wrong))] + text[v.Index+len(v.Raw):]
}

// Values of the wrong kind, from either side, cause no panic and no broken JSON.
func TestWrongKindsOfValue(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		rng, mangling := rand.New(rand.NewPCG(1, 2)), false //nolint:gosec // seeded, so that a failure repeats
		var asked []*http.Request
		var bodies []string
		var replies []*httptest.ResponseRecorder
		var starts []int
		next := 0
		r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if !mangling {
				replies = append(replies, httptest.NewRecorder())
				r.provider.ServeHTTP(replies[next], req)
			} else if body, _ := io.ReadAll(req.Body); !gjson.ValidBytes(body) {
				t.Errorf("upstream got broken JSON, which ends: %s", body[max(0, len(body)-3000):])
			}
			reply := replies[next%len(replies)]
			lines := strings.Split(reply.Body.String(), "\n")
			for next++; mangling && rng.IntN(2) == 0; {
				at := rng.IntN(len(lines))
				if from := strings.Index(lines[at], "{"); from >= 0 {
					lines[at] = lines[at][:from] + mangled(rng, lines[at][from:])
				}
			}
			w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
			_, _ = io.WriteString(w, strings.Join(lines, "\n"))
		})
		r.agent.Client = sim.Client(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			asked, bodies, starts = append(asked, req), append(bodies, string(body)), append(starts, next)
			req.Body = io.NopCloser(bytes.NewReader(body))
			r.ServeHTTP(w, req)
		}))
		r.must(r.agent.Run(t.Context(), searchThenDirect))
		mangling = true
		for range 600 {
			n := rng.IntN(len(asked))
			req := httptest.NewRequest(http.MethodPost, asked[n].URL.String(), strings.NewReader(mangled(rng, bodies[n])))
			req.Header, next = asked[n].Header, starts[n]
			w := httptest.NewRecorder()
			if r.ServeHTTP(w, req); !r.agent.Stream && !gjson.Valid(w.Body.String()) {
				t.Fatalf("the client got broken JSON: %s", w.Body)
			}
		}
	}, func(r *rig) { r.config.SiblingWait = 0 })
}
