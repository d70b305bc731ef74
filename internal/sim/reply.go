package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// A Reply is one response as an Agent understood it.
type Reply struct {
	// Request is the body that was sent, and Body the one that came back.
	Request, Body string
	Header        http.Header
	ID            string
	// Text is all the text, joined.
	Text string
	// Calls are the complete calls.
	Calls []Received
	// Stop is the API's own word for why the response ended. Truncated says that it was the output limit.
	Stop      string
	Truncated bool
	// Usage is what the agent was told.
	Usage Usage
	// Reasoning counts the pieces of reasoning, and Events the events of a stream.
	Reasoning, Events int

	blocks []block
	// wantsCalls says whether the stop reason promises calls, where the API's reasons tell.
	wantsCalls *bool
	// usageUnasked says that the API sends its usage chunk whether or not it was asked to.
	usageUnasked bool
	fault        error
}

// Received is a call that reached an Agent.
type Received struct {
	ID, Namespace, Name, Args string
	// Tool is the name of the entry in Agent.Tools that it calls.
	Tool string
}

// ErrMalformed is wrapped by the error for a response that an SDK or an agent could not accept.
var ErrMalformed = errors.New("malformed response")

// An APIError is an error response, or an error event in a stream with status 200.
type APIError struct {
	Status int
	Header http.Header
	Body   string
}

func (e *APIError) Error() string { return fmt.Sprintf("status %d: %s", e.Status, e.Body) }

// expect records the first thing that is wrong with a response.
func (r *Reply) expect(ok bool, problem string, args ...any) {
	if !ok && r.fault == nil {
		r.fault = fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(problem, args...))
	}
}

// finish notes the stop reason, given the API's words for calls and for the output limit.
func (r *Reply) finish(reason, calls, limit string) {
	r.Stop, r.Truncated = reason, reason == limit
	if calls != "" {
		r.wantsCalls = new(reason == calls)
	}
}

// start opens the block at index, which must be the next.
func (r *Reply) start(index int, b block) {
	r.expect(index == len(r.blocks), "block %d starts where %d is due", index, len(r.blocks))
	b.open, b.args = true, ""
	r.blocks = append(r.blocks, b)
}

// opened returns the block at index, which must be open, and of that kind unless kind is empty.
func (r *Reply) opened(index int, kind string) *block {
	ok := index >= 0 && index < len(r.blocks) && r.blocks[index].open && (kind == "" || r.blocks[index].kind == kind)
	if r.expect(ok, "an event for block %d, which is not an open %s", index, cmp.Or(kind, "block")); !ok {
		return &block{}
	}
	return &r.blocks[index]
}

// read reads a response with status 200. It stops after limit events, unless that is negative.
func (r *Reply) read(a *Agent, source io.Reader, limit int) error {
	var seen strings.Builder
	defer func() { r.Body = seen.String() }()
	f, framing := a.API.format(), a.framing()
	got := r.Header.Get("Content-Type")
	r.expect(strings.HasPrefix(got, framing.contentType()), "the content type is %q", got)
	if framing == oneFrame {
		if limit >= 0 {
			return nil
		}
		if _, err := io.Copy(&seen, source); err != nil {
			return err
		}
		r.expect(gjson.Valid(seen.String()), "the body is not JSON")
		f.take(r, gjson.Parse(seen.String()))
		return nil
	}
	var events []event
	for next := frameReader(framing, io.TeeReader(source, &seen)); len(events) != limit; {
		e, err := next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("after %d events: %w", len(events), err)
		}
		if e.failure || e.name == "error" || e.name == "response.failed" || gjson.Get(string(e.data), "error").IsObject() {
			return &APIError{http.StatusOK, r.Header, string(e.data)}
		}
		r.expect(e.data == "[DONE]" || gjson.Valid(string(e.data)), "an event is not JSON: %s", e.data)
		events = append(events, e)
	}
	r.Events = len(events)
	f.gather(r, events)
	return nil
}

// check applies the rules that every API shares, and fills in the text and the calls.
func (r *Reply) check(a *Agent, d *draft) {
	r.expect(r.Stop != "", "there is no stop reason")
	ids := map[string]bool{}
	for i := range r.blocks {
		b := &r.blocks[i]
		r.expect(!b.open, "block %d never ends", i)
		switch b.kind {
		case kindText:
			r.Text += b.text
		case kindReasoning:
			r.Reasoning++
		case kindCall:
			if b.cut = b.open || r.Truncated && (b.args == "{}" || !gjson.Valid(b.args)); b.cut {
				continue
			}
			b.args = cmp.Or(b.args, "{}")
			tool, declared := d.callable[toolID(b.namespace, b.name)]
			r.expect(declared, "a call to %q, which the agent did not declare", toolID(b.namespace, b.name))
			r.expect(gjson.Valid(b.args) && gjson.Parse(b.args).IsObject(), "the arguments of %s are not a JSON object: %s", b.name, b.args)
			r.expect(pick(b.id == "", a.API == Gemini, !ids[b.id]), "the call id %q is missing or repeated", b.id)
			ids[b.id] = true
			r.Calls = append(r.Calls, Received{b.id, b.namespace, b.name, b.args, tool})
		default:
			r.expect(false, "block %d is of a type that the agent did not ask for", i)
		}
	}
	if r.wantsCalls != nil && !r.Truncated {
		r.expect(*r.wantsCalls == (len(r.Calls) > 0), "the stop reason is %q with %d calls", r.Stop, len(r.Calls))
	}
}
