package faults

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/journal/redistest"
	"example.com/ccproxy/internal/sim"
)

const planted = "sk-planted-7f3a9c41d2"

// plant puts the key in every form that the agent has not used for its own.
func plant(req *http.Request) {
	for name, prefix := range map[string]string{
		"Authorization": "Bearer ", "Proxy-Authorization": "Bearer ", "Cf-Aig-Authorization": "Bearer ", "Cookie": "session=",
		"X-Api-Key": "", "Api-Key": "", "X-Goog-Api-Key": "", "X-Amz-Security-Token": "", "Ocp-Apim-Subscription-Key": "",
	} {
		if req.Header.Get(name) == "" {
			req.Header.Set(name, prefix+planted)
		}
	}
	query := req.URL.Query()
	for _, name := range []string{"key", "api_key", "api-key", "access_token", "X-Amz-Security-Token"} {
		query.Set(name, planted)
	}
	req.URL.RawQuery = query.Encode()
}

func wantNoKey(t *testing.T, place, text string) {
	t.Helper()
	if at := strings.Index(text, planted); at >= 0 {
		t.Errorf("the key is in %s: %q", place, text[max(0, at-300):min(len(text), at+100)])
	}
}

// searchNode looks for the key in a node's pages and metrics, if it still runs, and in all that it wrote.
func (r *rig) searchNode(node *harness.Proxy) {
	if r.t.Skipped() {
		return
	}
	if pages := node.URL + "/_ccproxy/"; node.Addr != "" && harness.Accepts(node.Addr) {
		metrics := pages + "metrics"
		if node.AdminURL() != "http://" {
			metrics = node.AdminURL() + "/metrics"
		}
		wantNoKey(r.t, metrics, get(r.t, metrics))
		for _, path := range []string{"", "api/overview?range=all", "api/conversations"} {
			page := get(r.t, pages+path)
			wantNoKey(r.t, pages+path, page)
			for _, id := range gjson.Get(page, "@dig:id").Array() {
				url := pages + "api/conversation?id=" + id.String()
				wantNoKey(r.t, url, get(r.t, url, http.StatusNotFound)) // a damaged ledger may be replaced meanwhile
			}
		}
	}
	node.Kill()
	wantNoKey(r.t, "the log", node.Logs())
	if strings.Contains(node.Logs(), "panic") {
		r.t.Error("ccproxy logged a panic")
	}
	for _, root := range []string{node.Home, node.StateDir} {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
			data, _ := os.ReadFile(path) // a directory holds no text
			wantNoKey(r.t, path, string(data))
			return nil
		})
	}
}

// startRedis runs a server, in which the key is looked for when the test ends.
func startRedis(t *testing.T) *redistest.Server {
	server := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	ctx := context.WithoutCancel(t.Context())
	t.Cleanup(func() {
		defer client.Close()
		keys, err := client.Keys(ctx, "*").Result()
		if len(keys) == 0 {
			t.Errorf("Redis holds nothing: %v", err)
		}
		for _, key := range keys {
			wantNoKey(t, "Redis", key+client.Get(ctx, key).Val())
		}
	})
	return server
}

// The users send the same bytes and read the same reply, but the model searches for something else for each.
func TestUsersWithOnePromptKeepTheirOwnRecords(t *testing.T) {
	t.Parallel()
	const prompt = "THE-SAME-PROMPT"
	users := []string{"first", "second", "third"}
	for name, after := range map[string][]sim.Step{
		"text":   {{Text: finished, NoThink: true}},
		"a call": {{Calls: []sim.Call{tools[0].Call(sim.Direct)}, NoThink: true}, {Text: finished, NoThink: true}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(r *rig) {
				r.upstream.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					user := req.Header.Get("X-User")
					body, _ := io.ReadAll(req.Body)
					for _, other := range users {
						if other != user && bytes.Contains(body, []byte("private"+other)) {
							t.Errorf("%s: the %s user got a record of the %s", req.URL.Path, user, other)
						}
					}
					script := sim.Script(after)
					if user != "third" { // who has nothing hidden
						script = append(sim.Script{{Search: "private" + user, NoThink: true}}, after...)
					}
					body = bytes.Replace(body, []byte(prompt), []byte(script.String()), 1)
					req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
					r.provider.ServeHTTP(w, req)
				})
			})
			node := r.serve()
			var all []*conversation
			for _, api := range apis {
				for _, user := range users {
					c := r.converse(api)
					c.Key = planted + user
					c.Header.Set("X-User", user)
					c.Tell(prompt)
					c.finish(after[0])
					all = append(all, c)
				}
			}
			if want := int64(2 * len(apis)); r.hidden.Load() != want {
				t.Errorf("%d hidden rounds, want %d", r.hidden.Load(), want)
			}
			for range 2 { // from memory, then from the store
				for _, c := range all {
					c.Tell("Go on.")
					if _, err := c.step(); err != nil {
						t.Errorf("%s: %v", c.API, err)
					}
				}
				node.Restart()
			}
		})
	}
}

// A signed request is only observed, so the other tests cannot carry these forms.
func TestSignaturesAreNotKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	for _, cut := range []bool{false, true} {
		c := r.converse(sim.Converse)
		c.Client = &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			req.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/20270101/us-east-1/bedrock/aws4_request, SignedHeaders=host, Signature=%[1]s", planted))
			req.URL.RawQuery = fmt.Sprintf("X-Amz-Credential=%s&X-Amz-Signature=%[1]s", planted)
			return r.RoundTrip(req)
		})}
		c.Tell("Hello.")
		reply, err := c.try(func(int) *sim.Fault { return &sim.Fault{After: 1, Cut: cut} }, func() (*sim.Reply, error) { return c.Step(t.Context()) })
		if (err != nil) != cut {
			t.Errorf("with cut=%t: %v, %v", cut, reply, err)
		} else if !cut {
			c.wantDeferral("sigv4")
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
