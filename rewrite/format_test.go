package rewrite_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/journal/redistest"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

// format1Fixture holds a SQLite journal and a Redis database as the first release wrote them, and the
// requests with which each of their conversations continued in that release. It stands for what users have
// stored, so today's code never writes it: a new format gets a new fixture.
const format1Fixture = "testdata/format1"

type fixtureConversation struct {
	// Name is also the conversation's Config.Upstream.
	Name, Provider string
	// Exchanges holds the requests that followed the journal's last write.
	Exchanges []fixtureExchange
}

// A fixtureExchange is a client's request, the upstream request that it became, and the provider's response.
type fixtureExchange struct {
	Path                           string
	Header                         http.Header
	ClientRequest, UpstreamRequest string
	ResponseType                   string
	Response                       []byte
}

// format1Fields lists the JSON members of each stored type. A member whose value is an object, or a list of
// objects, has its type after a colon. The member name * stands for the keys of a map.
var format1Fields = map[string]string{
	"entry":   "v record:record surface:surface see",
	"record":  "scope surface system announced repeats keys notice:notice rounds:round done after:part dropped cut:cut adopted:records chain:chain",
	"records": "*:record",
	"notice":  "parts:part added removed",
	"cut":     "ids stub",
	"chain":   "last conversation loads:load notices:notice",
	"round":   "parts:part notes:part",
	"part":    "kind raw body id name namespace sig markable strict settles answer:part recalls sent:call args bridged notes:part loads:load",
	"call":    "id name namespace args",
	"load":    "name namespace sum raw group",
	"surface": "plain names loading resident search:tool bridge:tool index withheld",
	"tool":    "name raw",
}

// readFixtureFile returns the decompressed content of the named file of format1Fixture.
func readFixtureFile(t *testing.T, name string) []byte {
	compressed, err := os.ReadFile(filepath.Join(format1Fixture, name+".zst"))
	if err != nil {
		t.Fatal(err)
	}
	data, err := zstd.DecodeTo(nil, compressed)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func readFixtureJSON[T any](t *testing.T, name string) (value T) {
	if err := json.Unmarshal(readFixtureFile(t, name), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestFormat1FixtureHasEveryField(t *testing.T) {
	// fieldTypes maps "type.member" to the member's type, which is empty for a scalar.
	fieldTypes := map[string]string{}
	for typeName, fields := range format1Fields {
		for field := range strings.FieldsSeq(fields) {
			member, memberType, _ := strings.Cut(field, ":")
			fieldTypes[typeName+"."+member] = memberType
		}
	}
	found := map[string]bool{}
	var collectFields func(typeName string, value gjson.Result)
	collectFields = func(typeName string, value gjson.Result) {
		for _, object := range value.Array() {
			for member, memberValue := range object.Map() {
				field := typeName + "." + member
				if typeName == "records" {
					field = "records.*"
				}
				found[field] = true
				if fieldTypes[field] != "" {
					collectFields(fieldTypes[field], memberValue)
				}
			}
		}
	}
	for _, entry := range readFixtureJSON[map[string]string](t, "redis.json") {
		collectFields("entry", gjson.Parse(entry))
	}
	for field := range fieldTypes {
		if !found[field] {
			t.Errorf("no entry of the fixture has %s", field)
		}
	}
	for field := range found {
		if _, listed := fieldTypes[field]; !listed {
			t.Errorf("format1Fields lacks %s", field)
		}
	}
}

func TestFormat1ConversationsContinueUnedited(t *testing.T) {
	conversations := readFixtureJSON[[]fixtureConversation](t, "conversations.json")
	for name, loadStore := range map[string]func(*testing.T) journal.Store{"sqlite": loadSQLiteFixture, "redis": loadRedisFixture} {
		t.Run(name, func(t *testing.T) {
			store := loadStore(t)
			for _, conversation := range testsize.SampleUnlessFull(t, conversations, 8) {
				t.Run(conversation.Name, func(t *testing.T) { continueConversation(t, conversation, store) })
			}
		})
	}
}

func loadSQLiteFixture(t *testing.T) journal.Store {
	directory := t.TempDir()
	if err := os.WriteFile(filepath.Join(directory, journal.File), readFixtureFile(t, journal.File), 0o600); err != nil {
		t.Fatal(err)
	}
	return openSQLiteStore(t, directory)
}

func loadRedisFixture(t *testing.T) journal.Store {
	server := redistest.Start(t, "appendonly no")
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	if err := client.MSet(t.Context(), readFixtureJSON[map[string]string](t, "redis.json")).Err(); err != nil {
		t.Fatal(err)
	}
	return openRedisStore(t, server)
}

// continueConversation sends the conversation's requests, with a restart after each, so that all but the
// first read today's records beside the fixture's.
func continueConversation(t *testing.T, conversation fixtureConversation, store journal.Store) {
	r := newRig(t, sim.Messages, false, func(r *rig) {
		r.shared.Store = store
		r.config.Provider = conversation.Provider
		r.config.Upstream = conversation.Name
		r.config.CacheMarkers = false
	})
	for i, exchange := range conversation.Exchanges {
		var upstreamRequests []string
		r.upstream = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			upstreamRequests = append(upstreamRequests, string(body))
			w.Header().Set("Content-Type", exchange.ResponseType)
			_, _ = w.Write(exchange.Response)
		})
		request := httptest.NewRequest(http.MethodPost, exchange.Path, strings.NewReader(exchange.ClientRequest))
		request.Header = exchange.Header.Clone()
		response := httptest.NewRecorder()
		r.ServeHTTP(response, request)
		if response.Code != http.StatusOK || len(upstreamRequests) != 1 {
			t.Fatalf("request %d: status %d after %d upstream requests: %s", i, response.Code, len(upstreamRequests), response.Body)
		}
		if upstreamRequests[0] != exchange.UpstreamRequest {
			t.Fatalf("request %d: the upstream body %s", i, describeDifference(exchange.UpstreamRequest, upstreamRequests[0]))
		}
		r.restart()
	}
}
