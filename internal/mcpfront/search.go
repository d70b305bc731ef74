package mcpfront

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// linger is how long a server may keep a stream open after its response.
const linger = time.Second

// A call is one call to the search tool.
type call struct {
	*request
	w http.ResponseWriter
	// streaming says that the client's reply has begun, as a stream of events.
	streaming bool
	// header is that of the server's latest reply.
	header http.Header
}

// A refusal is the server's own error, for the client to get in place of a result: either a
// JSON-RPC error object, or an HTTP reply.
type refusal struct {
	object []byte
	reply  *recording
}

func (r *refusal) Error() string {
	if r.object != nil {
		return string(r.object)
	}
	return fmt.Sprintf("the server answered with status %d", r.reply.status)
}

// search answers a call to one of toolNames, unless that is a tool of the server's.
func (f *Front) search(w http.ResponseWriter, req *request) error {
	c := &call{request: req, w: w}
	tools, last, err := c.listing()
	if err != nil {
		return c.fail(err)
	}
	var names taken
	for i := range tools {
		names.note(tools[i].Name)
	}
	if req.params.Get("name").String() != names.free() {
		return c.forward()
	}

	query := req.params.Get("arguments").Get("query").String()
	text, failed := `Give "query": tool names, or a few keywords for what you need to do.`, strings.TrimSpace(query) == ""
	if !failed {
		text = describe(deferral.NewCatalog(tools).SearchAtMost(query, f.limit))
	}
	result := jsonspan.JSON(map[string]any{"content": []any{map[string]string{"type": "text", "text": text}}, "isError": failed})
	// Protocol 2026-07-28 requires resultType, and the earlier ones do not have it.
	return c.answer("result", jsonspan.Edit(result, jsonspan.Set("resultType", last.Get("resultType").Raw)))
}

func describe(found []*wire.Tool) string {
	if len(found) == 0 {
		return "No tool matches. Try other words, or a tool's name."
	}
	lines := []string{"These tools match, best first. Call them by name."}
	for _, t := range found {
		lines = append(lines, t.Line())
	}
	return strings.Join(lines, "\n")
}

// listing returns the tools that the server lists for this caller, and its last page.
func (c *call) listing() (tools []wire.Tool, page jsonspan.Span, err error) {
	var meta, cursor []byte
	if m := c.params.Get("_meta"); m.IsObject() {
		meta = jsonspan.Edit(m.Raw, jsonspan.Delete("progressToken"))
	}
	size, seen := 0, map[string]bool{}
	for len(seen) < maxPages {
		r := c.with(jsonspan.Edit([]byte(`{"jsonrpc":"2.0","method":"tools/list"}`),
			jsonspan.Set("id", jsonspan.Quote("ccproxy-"+rand.Text())),
			jsonspan.Set("params", jsonspan.Edit(nil, jsonspan.Set("_meta", meta), jsonspan.Set("cursor", cursor)))))
		// Protocol 2026-07-28 repeats parts of the body in headers, and servers refuse a mismatch.
		maps.DeleteFunc(r.Header, func(key string, _ []string) bool { return key == "Mcp-Name" || strings.HasPrefix(key, "Mcp-Param-") })
		if r.Header.Get("Mcp-Method") != "" {
			r.Header.Set("Mcp-Method", "tools/list")
		}
		if page, err = c.ask(r); err != nil {
			return nil, page, err
		}
		if size += len(page.Raw); size > maxListing {
			return nil, page, fmt.Errorf("the server's tools take more than %d MB", maxListing>>20)
		}
		for tool := range page.Get("tools").Elements() {
			fields := tool.Fields()
			tools = append(tools, wire.Tool{
				Name:        fields.Get("name").String(),
				Description: fields.Get("description").String(),
				Schema:      fields.Get("inputSchema").Raw,
			})
		}
		next := page.Get("nextCursor")
		if next.String() == "" {
			return tools, page, nil
		}
		if seen[next.String()] {
			break
		}
		seen[next.String()], cursor = true, next.Raw
	}
	return nil, page, errors.New("the server's pages of tools do not end")
}

// ask sends a request to the server and returns its result. What else the server sends on the way,
// such as a request of its own, goes to the client.
func (c *call) ask(r *http.Request) (jsonspan.Span, error) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var response jsonspan.Span
	reply := &recording{header: http.Header{}}
	c.header = reply.header
	err := relay(reply, r.WithContext(ctx), withoutAbort(c.next), func(message jsonspan.Span) []byte {
		switch {
		case response.Exists():
		case isResponse(message):
			response = jsonspan.SpanOf(bytes.Clone(message.Raw))
			time.AfterFunc(linger, cancel)
		case c.send(message.Raw) != nil:
			cancel()
		}
		return nil
	})
	switch {
	case response.Get("result").Exists():
		return response.Get("result"), nil
	case response.Exists():
		return jsonspan.Span{}, &refusal{object: response.Get("error").Raw}
	case reply.refused():
		return jsonspan.Span{}, &refusal{reply: reply}
	case err != nil:
		// The cause may name the upstream's address, which is not the caller's to know.
		return jsonspan.Span{}, errors.New("the server could not be reached, or broke off")
	}
	return jsonspan.Span{}, fmt.Errorf("the server's reply holds no response within %d MB", maxListing>>20)
}

// withoutAbort turns the panic by which a reverse proxy reports a cut reply into an error.
func withoutAbort(next Next) Next {
	return func(w http.ResponseWriter, r *http.Request) (err error) {
		defer func() {
			if p := recover(); p != nil {
				if err, _ = p.(error); !errors.Is(err, http.ErrAbortHandler) {
					panic(p)
				}
			}
		}()
		return next(w, r)
	}
}

// forward leaves the call to the server.
func (c *call) forward() error {
	if !c.streaming {
		return c.next(c.w, c.with(c.body))
	}
	result, err := c.ask(c.with(c.body))
	if err != nil {
		return c.fail(err)
	}
	return c.answer("result", result.Raw)
}

// fail gives the client the server's own error if there is one, so that it can log in or start a
// new session as it would for any other call.
func (c *call) fail(err error) error {
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case refused != nil && refused.object != nil:
		return c.answer("error", refused.object)
	case refused != nil && !c.streaming:
		body := refused.reply.body
		if message, _ := jsonspan.Parse(body); message.Get("id").Exists() {
			body = jsonspan.Edit(body, jsonspan.Set("id", c.id.Raw))
		}
		c.begin(c.header.Get("Content-Type"))
		c.w.WriteHeader(refused.reply.status)
		_, err = c.w.Write(body)
		return err
	}
	const internalError = -32603
	return c.answer("error", jsonspan.JSON(map[string]any{"code": internalError, "message": "ccproxy could not list the tools to search: " + err.Error()}))
}

// answer ends the reply with a response whose result or error is value.
func (c *call) answer(member string, value []byte) error {
	response := jsonspan.Edit([]byte(`{"jsonrpc":"2.0"}`), jsonspan.Set("id", c.id.Raw), jsonspan.Set(member, value))
	if c.streaming {
		return c.send(response)
	}
	c.begin("application/json")
	_, err := c.w.Write(response)
	return err
}

// send writes an event. It has no id, since the server could not resume this stream.
func (c *call) send(message []byte) error {
	if !c.streaming {
		c.streaming = true
		c.begin("text/event-stream")
	}
	if _, err := c.w.Write(new(wire.SSE).AppendFrame(nil, "message", message)); err != nil {
		return err
	}
	return http.NewResponseController(c.w).Flush()
}

// begin sets the reply's header. It has the server's, such as those for CORS and for logging in.
func (c *call) begin(contentType string) {
	header := c.w.Header()
	maps.Copy(header, c.header)
	for _, ofTheBody := range []string{"Content-Length", "Content-Encoding", "Etag", "Trailer"} {
		header.Del(ofTheBody)
	}
	header.Set("Content-Type", contentType)
}

// A recording is a ResponseWriter that keeps an error's body, up to maxRequest bytes.
type recording struct {
	header http.Header
	status int
	body   []byte
}

func (r *recording) Header() http.Header    { return r.header }
func (r *recording) WriteHeader(status int) { r.status = status }

func (r *recording) refused() bool { return r.status >= http.StatusMultipleChoices }

func (r *recording) Write(p []byte) (int, error) {
	if r.refused() {
		r.body = append(r.body, p[:min(len(p), maxRequest-len(r.body))]...)
	}
	return len(p), nil
}
