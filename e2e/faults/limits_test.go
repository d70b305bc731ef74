package faults

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

const megabyte = 1 << 20

// A filler is one letter without end.
type filler struct{}

var letters = bytes.Repeat([]byte("a"), 64<<10)

func (filler) Read(p []byte) (int, error) { return copy(p, letters), nil }

// message returns a request whose text has so many bytes.
func message(n int64) io.Reader {
	return io.MultiReader(strings.NewReader(`{"model":"m","max_tokens":9,"messages":[{"role":"user","content":"`),
		io.LimitReader(filler{}, n), strings.NewReader(`"}]}`))
}

type answer struct {
	status int
	header http.Header
	body   string
}

// post sends a body to the Messages API, and gives the proxy a minute.
func (r *rig) post(body io.Reader, encoding string) answer {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, r.nodes[0].URL+"/v1/messages", body)
	if encoding != "" {
		req.Header.Set("Content-Encoding", encoding)
	}
	response, err := r.RoundTrip(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}
}

func (a answer) want(t *testing.T, status int, text string) {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		t.Errorf("got %d: %.300s; want %d with %q", a.status, a.body, status, text)
	}
}

// answering has upstream read each request, and then answer with f.
func answering(f func(w http.ResponseWriter, received int64)) func(*rig) {
	return func(r *rig) {
		r.upstream.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			r.open.Add(1)
			defer r.open.Add(-1)
			received, _ := io.Copy(io.Discard, req.Body)
			f(w, received)
		})
	}
}

func acknowledge(w http.ResponseWriter, received int64) {
	fmt.Fprintf(w, `{"megabytes":%d}`, received/megabyte)
}

// capped starts a node that may buffer 256 MiB, and that dies if it takes more than 1.5 GiB of memory.
func (r *rig) capped() *harness.Proxy {
	if testing.Short() {
		r.t.Skip("moves hundreds of megabytes, and the race detector's own memory would pass the cap")
	}
	node := r.serve("--max-buffered", "256MiB")
	limit(r.t, node, "--data="+strconv.Itoa(1536*megabyte))
	r.t.Cleanup(func() { r.t.Logf("peak resident memory: %d MB", resident(r.t, node, "VmHWM")) })
	return node
}

// resident returns a line of the kernel's account of a node's memory, in megabytes, or 0 where there is none.
func resident(t *testing.T, node *harness.Proxy, name string) int {
	if !harness.Accepts(node.Addr) {
		t.Error("ccproxy has died")
	}
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.Pid()))
	return numberAfter(name+`:\s+`, string(text)) >> 10
}

func numberAfter(pattern, text string) (n int) {
	if found := regexp.MustCompile(pattern + `(\d+)`).FindStringSubmatch(text); found != nil {
		n, _ = strconv.Atoi(found[1])
	}
	return n
}

func TestFullBuffersMakeRequestsWaitAndThenRetry(t *testing.T) {
	t.Parallel()
	var arrived atomic.Int64
	letGo := make(chan struct{})
	r := newRig(t, answering(func(w http.ResponseWriter, received int64) {
		if arrived.Add(1) == 1 {
			select {
			case <-letGo:
			case <-t.Context().Done():
			}
		}
		acknowledge(w, received)
	}))
	node := r.serve("--max-buffered", "1MiB")
	post := func(n int64) answer {
		body, _ := io.ReadAll(message(n))
		return r.post(bytes.NewReader(body), "")
	}
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { post(700_000).want(t, http.StatusOK, "") })
	harness.Eventually(t, "the first request is upstream", func() bool { return arrived.Load() == 1 })

	post(1000).want(t, http.StatusOK, "")
	start, refused := time.Now(), post(400_000)
	refused.want(t, http.StatusServiceUnavailable, "max_buffered")
	if waited := time.Since(start); waited < 5*time.Second || refused.header.Get("Retry-After") == "" {
		t.Errorf("refused after %s with the header %v", waited, refused.header)
	}

	group.Go(func() { post(400_000).want(t, http.StatusOK, "") })
	time.Sleep(200 * time.Millisecond)
	if n := arrived.Load(); n != 2 {
		t.Errorf("%d requests went upstream, want 2", n)
	}
	close(letGo)
	group.Wait()

	for range 5 {
		upload(t, node.Addr, 700_000, 1000).Close()
	}
	post(700_000).want(t, http.StatusOK, "") // those who left have given their share back
	wantTooLarge(t, node, 2*megabyte, "max_buffered")
}

// wantTooLarge checks that a declared length is refused before the body has come.
func wantTooLarge(t *testing.T, node *harness.Proxy, declared int, text string) {
	t.Helper()
	conn := upload(t, node.Addr, declared, 300_000) // net/http reads 256 KB before it answers
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(response.Body)
	answer{status: response.StatusCode, body: string(body)}.want(t, http.StatusRequestEntityTooLarge, text)
}

func TestRequestsEndAt128MB(t *testing.T) {
	t.Parallel()
	r := newRig(t, answering(acknowledge))
	node := r.capped()
	r.post(message(127*megabyte), "").want(t, http.StatusOK, `"megabytes":127`)
	r.post(message(128*megabyte), "").want(t, http.StatusRequestEntityTooLarge, "128 MB")
	wantTooLarge(t, node, 128*megabyte+1, "128 MB")
}

func TestDecompressionBombsAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, answering(acknowledge))
	r.capped()
	var bomb bytes.Buffer
	bombs := map[string][]byte{}
	zstdWriter, _ := zstd.NewWriter(&bomb)
	var group sync.WaitGroup
	for encoding, w := range map[string]io.WriteCloser{"gzip": gzip.NewWriter(&bomb), "deflate": zlib.NewWriter(&bomb), "zstd": zstdWriter} {
		bomb.Reset()
		if _, err := io.Copy(w, message(int64(size(0, 200, 2000))*megabyte)); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		data := bytes.Clone(bomb.Bytes())
		r.post(bytes.NewReader(data), encoding).want(t, http.StatusRequestEntityTooLarge, "128 MB")
		bombs[encoding] = data
	}
	for encoding, data := range bombs {
		for range 4 {
			group.Go(func() {
				if a := r.post(bytes.NewReader(data), encoding); a.status != http.StatusServiceUnavailable {
					a.want(t, http.StatusRequestEntityTooLarge, "128 MB")
				}
			})
		}
	}
	group.Wait()
	r.post(message(megabyte), "").want(t, http.StatusOK, `"megabytes":1`)
}

func TestNestingEndsAt256Levels(t *testing.T) {
	t.Parallel()
	r := newRig(t, answering(acknowledge))
	r.serve()
	nested := func(depth int) answer {
		return r.post(strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"Hello."}],"x":`+
			strings.Repeat("[", depth-1)+strings.Repeat("]", depth-1)+"}"), "")
	}
	nested(256).want(t, http.StatusOK, "")
	nested(257).want(t, http.StatusBadRequest, "256 levels")
	nested(5_000_000).want(t, http.StatusBadRequest, "256 levels")
}

// event returns an event of the Messages API.
func event(kind, members string) string {
	return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q,%s}\n\n", kind, members)
}

var opening = event("message_start", `"message":{"id":"msg_01","type":"message","role":"assistant","model":"m","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`)

// streaming has upstream send a head, and then a piece so many times or until the proxy hangs up.
func streaming(head, piece string, times int) func(*rig) {
	return answering(func(w http.ResponseWriter, _ int64) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, err := io.WriteString(w, head)
		for i := 0; err == nil && i < times; i++ {
			_, err = io.WriteString(w, piece)
		}
	})
}

func TestEndlessResponsesAreEnded(t *testing.T) {
	t.Parallel()
	call := event("content_block_start", fmt.Sprintf(`"index":0,"content_block":{"type":"tool_use","id":"toolu_01","name":%q,"input":{}}`, tools[40].Name))
	arguments := func(text string) string {
		return event("content_block_delta", fmt.Sprintf(`"index":0,"delta":{"type":"input_json_delta","partial_json":%q}`, text))
	}
	for name, test := range map[string]struct {
		head, piece string
		stream      bool
		// told is whether the client can still be given an error. Otherwise its connection is cut.
		told bool
	}{
		"one event":   {opening + "data: ", string(letters), true, false},
		"a held call": {opening + call + arguments(`{"a":"`), arguments(string(letters[:4096])), true, true},
		"unstreamed":  {`{"id":"`, string(letters), false, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, streaming(test.head, test.piece, math.MaxInt))
			r.capped()
			c := r.converse(sim.Messages)
			c.Stream = test.stream
			c.Tell("Hello.")
			_, err := c.step()
			if err == nil || errors.Is(err, context.DeadlineExceeded) || test.told && !strings.Contains(err.Error(), "ccproxy's limits") {
				t.Errorf("got %.300v, want the response to end at a limit", err)
			}
			r.drained()
		})
	}
}

func TestHugeEventPassesWhereNothingIsHidden(t *testing.T) {
	t.Parallel()
	const pieces = 40 * megabyte / (64 << 10)
	r := newRig(t, streaming(opening+"data: ", string(letters), pieces))
	r.capped()
	a := r.post(strings.NewReader(`{"model":"m","stream":true,"messages":[{"role":"user","content":"Hello."}]}`), "")
	if a.body != opening+"data: "+strings.Repeat(string(letters), pieces) {
		t.Errorf("got %d with %d bytes: %.300s", a.status, len(a.body), a.body)
	}
}
