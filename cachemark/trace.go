package cachemark

import (
	"fmt"
	"slices"
	"time"

	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// A ToolSum is a tool that the model sees, and a hash of its definition.
type ToolSum struct {
	ID  string
	Sum uint64
}

// A Trace is what is kept of a conversation's last request: hashes and counts, and none of its text.
type Trace struct {
	// Time is when the turn's last round was sent, and Tail the lifetime of its marker on the history.
	// Time has no monotonic reading, since that clock stands still while a laptop sleeps.
	Time     time.Time
	Tail     wire.Lifetime
	Model    string
	Tools    []ToolSum
	Settings uint64
	// Usage is the last round's, and HeadTokens the part of its prompt that came before the history.
	Usage      wire.Usage
	HeadTokens int64

	// Overtaken says that other nodes have served turns since, so the time that has passed is no pause.
	Overtaken bool

	system, messages []uint32
	// churn counts the requests in a row whose tools or system prompt differed from those before.
	churn int
	// credit is what the last pause would have saved with a long tail, less what one has cost since.
	credit float64
}

// Note fills in the hashes of a client's request.
func (t *Trace) Note(req *wire.Request) {
	sums := make([]uint32, 0, len(req.System)+len(req.Messages))
	for i := range req.System {
		if sums = append(sums, 0); !req.System[i].Volatile {
			sums[i] = uint32(wire.Sum(req.System[i].Content()))
		}
	}
	for i := range req.Messages {
		sums = append(sums, uint32(req.Messages[i].Sum))
	}
	if t.system, t.messages = sums[:len(req.System)], sums[len(req.System):]; req.Previous != "" {
		t.system, t.messages = nil, nil // upstream has them
	}
}

// Size returns about how many bytes the trace takes. Most traces share their tools, so those count for
// little, bar names that are longer than providers allow.
func (t *Trace) Size() int {
	size := 256 + 4*(len(t.system)+len(t.messages))
	for i := range t.Tools {
		size += 8 + max(len(t.Tools[i].ID)-128, 0)
	}
	return size
}

// Messages returns how many the request had.
func (t *Trace) Messages() int { return len(t.messages) }

// Follow carries over what the conversation has shown so far. began is when the request came.
func (t *Trace) Follow(past *Trace, p *models.Profile, began time.Time) {
	if past == nil {
		return
	}
	if changedTool(past.Tools, t.Tools) != "" || t.system != nil && past.system != nil && !slices.Equal(past.system, t.system) {
		t.churn = past.churn + 1
	}
	if t.credit = past.credit - (p.WriteLong-p.WriteShort)*float64(max(t.Usage.Prompt()-past.Usage.Prompt(), 0)); past.paused(p, began) {
		t.credit = past.HitSavings(p) + (p.WriteShort-p.Read)*float64(past.HeadTokens)
	}
}

// HitSavings returns what is saved if the next request finds the history in the cache, in plain input tokens.
func (t *Trace) HitSavings(p *models.Profile) float64 {
	return (p.WriteShort - p.Read) * float64(max(t.Usage.Read+t.Usage.Write-t.HeadTokens, 0))
}

// paused reports whether the time since the request is one that only the long lifetime covers.
func (t *Trace) paused(p *models.Profile, now time.Time) bool {
	gap := now.Sub(t.Time)
	return gap > p.Short() && gap < p.Long() && t.churn == 0 && !t.Overtaken
}

// pauses reports whether the long lifetime is likely to pay: the conversation has just paused, or the
// dearer writes since it last did have cost less than that pause.
func (t *Trace) pauses(p *models.Profile, now time.Time) bool {
	return t != nil && (t.paused(p, now) || t.credit > 0 && (t.Overtaken || now.Sub(t.Time) <= p.Short()))
}

// A Miss is why a request read less from the cache than it could have.
type Miss struct {
	Cause, Where string
	// Tokens is what was paid for again, and Units what that cost above a read.
	Tokens int64
	Units  float64
}

// Explain returns the cause of a miss, or nil if there was none. t is the request, first its first
// round's usage, prompt what was sent for that round, and past the conversation's request before, or nil.
func (t *Trace) Explain(past *Trace, first wire.Usage, prompt *Prompt, began time.Time) *Miss {
	p := prompt.Profile
	could, slack := first.Prompt(), int64(128)
	if past != nil {
		could = min(could, past.Usage.Prompt())
		// Nothing is marked behind a head that keeps changing, so there the change is why less was cached.
		isHeadVolatile := t.churn > 0 && past.churn > 0
		if cached := past.Usage.Read + past.Usage.Write; cached > 0 && p.Markers != "" && !isHeadVolatile {
			could = min(could, cached)
		}
	}
	if p.Markers == "" {
		slack = 2048 // such caches go in steps
	}
	m := &Miss{Tokens: could - first.Read}
	switch {
	case !first.CacheReported, first.Read > 0 && (m.Tokens <= slack || past == nil):
		return nil
	case first.Read == 0 && (first.Write == 0 || past != nil) && could < int64(p.MinTokens):
		m.Cause = "below_minimum"
	case past == nil:
		m.Cause = "first_request"
	default:
		m.Cause, m.Where = t.differs(past, prompt, began)
	}
	unread := wire.Usage{Input: first.Input, Write: first.Write, WriteLong: first.WriteLong}
	m.Units = float64(m.Tokens) * max(Units(p, unread)/float64(max(unread.Prompt(), 1))-p.Read, 0)
	return m
}

func (t *Trace) differs(past *Trace, prompt *Prompt, began time.Time) (cause, where string) {
	if t.Model != past.Model {
		return "model_changed", ""
	}
	if id := changedTool(past.Tools, t.Tools); id != "" {
		return "tool_changed", id
	}
	whole := t.messages != nil && past.messages != nil
	if at := common(past.system, t.system); whole && at < max(len(past.system), len(t.system)) {
		return "system_changed", fmt.Sprint("block ", at+1)
	}
	if at := common(past.messages, t.messages); whole && at < min(len(past.messages), len(t.messages)) {
		return "message_edited", fmt.Sprint("message ", at+1)
	}
	switch {
	case began.Sub(past.Time) > TTL(prompt.Profile, past.Tail):
		return "expired", ""
	case t.Settings != past.Settings:
		return "unexplained", "tool_choice, thinking or effort changed"
	case past.Tail == wire.Unmarked:
		return "unexplained", "the history had no marker"
	case whole && prompt.outOfReach(len(t.messages)-len(past.messages)):
		return "beyond_lookback", ""
	}
	return "unexplained", ""
}

// outOfReach reports whether no marker looks back over the last n messages.
func (p *Prompt) outOfReach(n int) bool {
	from, positions := max(len(p.Points)-n-1, p.Head), 1
	for i := from; i < len(p.Points) && p.Profile.Lookback > 0; i++ {
		if i > from {
			positions += p.Points[i].Positions
		}
		if p.Points[i].Mark != wire.Unmarked {
			break
		}
	}
	return positions > p.Profile.Lookback && p.Profile.Lookback > 0
}

func common(a, b []uint32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// changedTool returns the first tool that was added, removed, edited or moved, or "".
func changedTool(was, now []ToolSum) string {
	if len(was) == len(now) && (len(now) == 0 || &was[0] == &now[0]) {
		return ""
	}
	for i, tool := range now {
		switch {
		case i < len(was) && was[i] == tool:
		case i < len(was) && !slices.ContainsFunc(now, func(t ToolSum) bool { return t.ID == was[i].ID }):
			return was[i].ID
		default:
			return tool.ID
		}
	}
	if len(was) > len(now) {
		return was[len(now)].ID
	}
	return ""
}
