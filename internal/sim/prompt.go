package sim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Roles and kinds of blocks, as a Segment shows them.
const (
	roleTools     = "tools"
	roleSystem    = "system"
	roleUser      = "user"
	roleAssistant = "assistant"

	kindTool      = "tool"
	kindText      = "text"
	kindReasoning = "reasoning"
	kindCall      = "call"
	kindResult    = "result"
	kindLoad      = "load"
	kindRemoval   = "removal"
	kindOther     = "other"
	// kindImage occurs only in an Agent's transcript. Its text is the image in base64.
	kindImage = "image"
)

// head is the message index of the blocks that precede the messages.
const head = -1

// A block is one piece of a prompt, a response or an agent's transcript, on any API.
type block struct {
	role, kind string
	// msg and idx are the block's place in the request.
	msg, idx int
	text     string
	// id, name, namespace and args describe a call. A result has the id and name of its call.
	id, name, namespace, args string
	// item is the id of a Responses item.
	item string
	// seal is the signature of reasoning.
	seal string
	// tools are what the block declares, loads or refers to.
	tools []*declaration
	mark  time.Duration
	// redacted is reasoning with no text. freeform is a call or result that is not a JSON object.
	redacted, freeform bool
	// cut is a call that the output limit ended. open is a block whose end has not been streamed.
	cut, open bool
	// refused is a call that was answered without being run.
	refused bool
}

// A declaration is a tool as a request defines it.
type declaration struct {
	name, namespace, schema string
	// line is the definition as it is rendered.
	line                       string
	deferred, freeform, server bool
	// selfNamed says that calls to it come with its own name as their namespace.
	selfNamed bool
}

func declare(namespace, name, description, schema string) *declaration {
	d := &declaration{name: name, namespace: namespace, schema: compact(cmp.Or(schema, "{}"))}
	d.line = string(obj("name", d.id(), "description", raw(appendPlain(nil, description)), "input_schema", raw(d.schema)))
	return d
}

func (d *declaration) id() string { return toolID(d.namespace, d.name) }

func toolID(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "." + name
}

func lines(tools []*declaration) string {
	var out strings.Builder
	for _, d := range tools {
		out.WriteString(d.line + "\n")
	}
	return out.String()
}

func (b *block) segment() Segment {
	s := Segment{Role: b.role, Kind: b.kind, Text: b.text}
	switch b.kind {
	case kindCall:
		s.ID, s.Name, s.Text = b.id, toolID(b.namespace, b.name), b.args
	case kindResult:
		s.ID = b.id
	case kindReasoning:
		s.ID = b.seal[:min(len(b.seal), 10)]
	}
	return s
}

type stop int

const (
	stopEnd stop = iota
	stopCalls
	stopLimit
	stopUnexpected
)

// A refusal is an error in no API's shape yet.
type refusal struct {
	status               int
	message, param, code string
	// sequence is how many events went before it, in a stream.
	sequence int
}

// An exchange is one request on its way through a Provider.
type exchange struct {
	Request
	provider   *Provider
	credential string
	traits     Traits
	body       fields
	framing    framing
	refusal    *refusal

	blocks   []block
	declared map[string]*declaration
	// marks are the request's cache markers, in order, those on blocks that are not rendered included.
	marks []marker
	// scope partitions the cache. headSalt and historySalt are settings that void it from the tools
	// and from the messages on.
	scope, headSalt, historySalt string
	// choice is "none", "any" or empty, and forced the tool that must be called.
	choice, forced string
	// explicitOnly turns the implicit breakpoint off, and implicitTTL is its lifetime.
	explicitOnly bool
	implicitTTL  time.Duration
	thinks       bool
	// dropMismatch drops reasoning that would otherwise be refused.
	dropMismatch bool
	clearing     gjson.Result
	// cleared counts the results that context editing removed, and clearedBytes their size.
	cleared, clearedBytes int
	// link is what to store for previous_response_id, less the output.
	link *link

	binder binder
	output []block
	stop   stop
}

// refuse records a 400, unless the request is already refused. Reading goes on, to no effect.
func (x *exchange) refuse(message string, args ...any) *refusal {
	r := &refusal{status: http.StatusBadRequest, message: fmt.Sprintf(message, args...)}
	x.refusal = cmp.Or(x.refusal, r)
	return r
}

// offer adds a tool to the request's own list, and reports whether its name was free.
func (x *exchange) offer(d *declaration, mark time.Duration) bool {
	free := x.declared[d.id()] == nil
	x.declared[d.id()] = d
	if !d.deferred {
		x.blocks = append(x.blocks, block{role: roleTools, kind: kindTool, msg: head, text: d.line, tools: []*declaration{d}, mark: mark})
	}
	return free
}

// validName reports whether name has 1 to limit letters, digits, _, - or characters of extra.
func validName(name string, limit int, extra string) bool {
	return name != "" && len(name) <= limit && !strings.ContainsFunc(name, func(r rune) bool {
		return !nameRune(r) && !strings.ContainsRune(extra, r)
	})
}

func nameRune(r rune) bool {
	return r == '_' || r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
}

// pairing is how strictly an API ties results to calls.
type pairing struct {
	// adjacent wants the results directly after the calls, ahead of anything else.
	adjacent bool
	// byName pairs by name where ids do not match, and lets a result be repeated.
	byName bool
}

// pair notes what became of each call. It returns the first call with no result, or else the first
// result with no call.
func (x *exchange) pair(rule pairing) (unanswered, orphan *block) {
	var waiting []*block
	done := map[string]bool{}
	for i := range x.blocks {
		switch b := &x.blocks[i]; {
		case b.kind == kindResult:
			at := slices.IndexFunc(waiting, func(c *block) bool { return c.id == b.id && (b.id != "" || c.name == b.name) })
			if at < 0 && rule.byName {
				if done[b.id] {
					continue
				}
				at = slices.IndexFunc(waiting, func(c *block) bool { return c.name == b.name && (c.id == "" || b.id == "") })
			}
			if at < 0 || rule.byName && waiting[at].name != b.name {
				return nil, b
			}
			// A result that only loads a schema has not run the tool either.
			waiting[at].refused = strings.HasPrefix(b.text, "Not run") || b.tools != nil
			b.name, done[b.id] = waiting[at].name, b.id != ""
			waiting = slices.Delete(waiting, at, at+1)
		case rule.adjacent && len(waiting) > 0 && (b.role != roleAssistant || x.blocks[i-1].role != roleAssistant):
			return waiting[0], nil
		case b.kind == kindCall:
			waiting = append(waiting, b)
		}
	}
	if len(waiting) > 0 {
		return waiting[0], nil
	}
	return nil, nil
}

// repeatedCall returns the first call whose id an earlier one has, unless the provider itself repeats ids.
func (x *exchange) repeatedCall() *block {
	if !x.hasRandomIDs() {
		return nil
	}
	seen := map[string]bool{}
	for i := range x.blocks {
		if b := &x.blocks[i]; b.kind == kindCall {
			if seen[b.id] {
				return b
			}
			seen[b.id] = true
		}
	}
	return nil
}

const clearedText = "[This result was cleared to save context.]"

// clear applies clear_tool_uses. It replays the conversation, so that a result which one request
// cleared stays cleared in the next, and nothing more goes until the trigger is met again.
func (x *exchange) clear() {
	edit := x.clearing
	if !edit.Exists() {
		return
	}
	trigger, byUses := cmp.Or(count(edit, "trigger.value"), 100_000), edit.Get("trigger.type").Str == "tool_uses"
	keep, least := pick(edit.Get("keep").Exists(), count(edit, "keep.value"), 3), count(edit, "clear_at_least.value")
	spared := map[string]bool{}
	for _, name := range edit.Get("exclude_tools").Array() {
		spared[name.Str] = true
	}
	var results []*block
	size := 0
	for i := range x.blocks {
		b := &x.blocks[i]
		size += b.segment().size()
		if b.kind == kindResult && !spared[b.name] {
			results = append(results, b)
		}
		requestEnd := i+1 == len(x.blocks) || b.role != roleAssistant && x.blocks[i+1].role == roleAssistant
		if !requestEnd || pick(byUses, len(results), size/4) <= trigger || len(results) <= keep {
			continue
		}
		old, saved := results[:len(results)-keep], 0
		for _, r := range old {
			saved += len(r.text) - len(clearedText)
		}
		if saved/4 < least {
			continue
		}
		for _, r := range old {
			r.text, r.tools = clearedText, nil
		}
		results, size = results[len(old):], size-saved
		x.cleared, x.clearedBytes = x.cleared+len(old), x.clearedBytes+saved
	}
}
