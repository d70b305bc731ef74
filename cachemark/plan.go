// Package cachemark is the policy for a provider's prompt cache: where markers go, their TTLs, what usage
// costs, and why a request missed. It keeps no state, takes no lock and reads no clock.
package cachemark

import (
	"slices"

	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// Slots is how many markers a request may carry.
const Slots = 4

// Tools is what a plan needs to know of the tool block.
type Tools struct {
	// Bytes is the size of the tools that the model sees.
	Bytes int
	// Marked counts the client's markers on tools, and Had is the lifetime of the last of them.
	Marked int
	Had    wire.Lifetime
	// Open says that the last tool can take a marker, and has none.
	Open bool
}

// A Plan is what is wanted for one upstream request.
type Plan struct {
	Profile *models.Profile
	Tools   Tools
	// Auto is the lifetime of the marker that the provider itself puts on the tail.
	Auto wire.Lifetime
	// ForTools, Head and Tail are the lifetimes for the tools, the system prompt and the history. Where
	// one is Unmarked, nothing is added or raised there.
	ForTools, Head, Tail wire.Lifetime
	// SharedPrefixEnd, if set, is the last block that the request may have in common with its siblings.
	SharedPrefixEnd *Block
	// Hidden says that the request is a hidden round, so the client's markers are behind its tail.
	Hidden bool
}

// A Block is a part of a message, by their indexes.
type Block struct{ Message, Part int }

// Marks is what a Plan did, beyond the changes to the view.
type Marks struct {
	// RaiseTools makes the client's markers on tools Long, and LastTool adds one to the last tool.
	RaiseTools bool
	LastTool   wire.Lifetime
	// Added counts the new markers, and Raised those of the client's that now last longer.
	Added, Raised int
}

// A place is a position in the prompt. The levels before the history are negative messages.
type place struct{ message, part int }

const (
	inTools = iota - 3
	inSystem
	inIndex
)

func (a place) before(b place) bool {
	return a.message < b.message || a.message == b.message && a.part < b.part
}

// A marker is one of a request's markers. had is Unmarked if it is ours.
type marker struct {
	place
	had, want wire.Lifetime
	nested    bool // it stays as it is
}

type planner struct {
	Plan
	view    *wire.View
	markers []marker // in the order of the prompt
	used    int
}

// Apply merges the plan's markers with the client's, in view, whose System and Messages it changes.
func (plan Plan) Apply(view *wire.View) Marks {
	p := planner{Plan: plan, view: view, markers: make([]marker, 0, 2*Slots)}
	p.survey()
	head, headBytes := p.endOfSystem()
	tail, hasTail := p.lastMarkable(len(view.Messages))
	previous, hasPrevious := p.previousTail()
	cacheable := func(bytes int) bool { return wire.Tokens(bytes) >= p.Profile.MinTokens }
	markHead := p.Head != wire.Unmarked && headBytes > 0 && cacheable(p.Tools.Bytes+headBytes)
	markHistory := p.Tail != wire.Unmarked && hasTail

	if markHistory && p.Auto == wire.Unmarked && !p.add(tail, p.Tail) && p.Hidden {
		// A long marker cannot move past a short one that is fixed.
		fixed := slices.ContainsFunc(p.markers, func(m marker) bool { return m.nested && m.had == wire.Short })
		p.move(func(m marker) bool { return m.message >= 0 && (m.had == wire.Short || !fixed) }, tail)
	}
	if markHead && !p.add(head, p.Head) && head.message == inIndex {
		p.move(func(m marker) bool { return m.place == place{inSystem, len(view.System) - 1} }, head)
	}
	markPrevious := markHistory && hasPrevious && previous != tail && p.Profile.Lookback > 0
	if markPrevious && p.beyondLookback(previous, tail) {
		p.add(previous, p.Tail)
	}
	if markHistory && p.SharedPrefixEnd != nil {
		p.add(place{p.SharedPrefixEnd.Message, p.SharedPrefixEnd.Part}, p.Tail)
	}
	if p.ForTools != wire.Unmarked && p.Tools.Open && p.Profile.ToolMarkers && cacheable(p.Tools.Bytes) {
		p.add(place{inTools, 1}, p.ForTools)
	}
	if markPrevious {
		p.add(previous, p.Tail)
	}
	p.settleLifetimes(tail)
	return p.write()
}

// survey finds the client's markers.
func (p *planner) survey() {
	if p.Auto != wire.Unmarked {
		p.used++
	}
	if p.Tools.Marked > 0 {
		p.used += p.Tools.Marked
		p.markers = append(p.markers, marker{place: place{inTools, 0}, had: p.Tools.Had, want: p.Tools.Had})
	}
	look := func(message int, parts []wire.Part) {
		for i := range parts {
			for _, life := range [...]wire.Lifetime{wire.Long, wire.Short} {
				if n := int(parts[i].Inner[life]); n > 0 {
					p.used += n
					p.markers = append(p.markers, marker{place{message, i}, life, life, true})
				}
			}
			if life := parts[i].Mark; life != wire.Unmarked {
				p.used++
				p.markers = append(p.markers, marker{place{message, i}, life, life, false})
			}
		}
	}
	look(inSystem, p.view.System)
	for i := range p.view.Messages {
		if m := &p.view.Messages[i]; m.Marked || m.Edited != nil {
			look(i, m.Peek())
		}
	}
}

// endOfSystem returns the last place in the system prompt that takes a marker, and the bytes up to it.
func (p *planner) endOfSystem() (end place, bytes int) {
	total := 0
	for i := range p.view.System {
		if part := &p.view.System[i]; !part.Volatile {
			if total += len(part.Content()); part.Markable {
				end, bytes = place{inSystem, i}, total
			}
		}
	}
	if p.view.Index != nil {
		return place{inIndex, 0}, total + len(p.view.Index)
	}
	return end, bytes
}

// lastMarkable returns the last place that takes a marker in the first n messages.
func (p *planner) lastMarkable(n int) (place, bool) {
	for i := n - 1; i >= 0; i-- {
		parts := p.view.Messages[i].Peek()
		for j := len(parts) - 1; j >= 0; j-- {
			if parts[j].Markable {
				return place{i, j}, true
			}
		}
	}
	return place{}, false
}

// previousTail returns where the request that gave the last assistant turn ended.
func (p *planner) previousTail() (place, bool) {
	from, _ := wire.LastTurn(p.view.Messages)
	return p.lastMarkable(from)
}

// beyondLookback reports whether the first marker from a place on would fail to find an entry there.
func (p *planner) beyondLookback(from, tail place) bool {
	to := tail
	for _, m := range p.markers {
		if !m.before(from) {
			to = m.place
			break
		}
	}
	positions, last := 0, wire.Other
	for i := from.message; i <= to.message; i++ {
		parts := p.view.Messages[i].Peek()
		for j := range parts {
			if at := (place{i, j}); at.before(from) || to.before(at) {
				continue
			}
			kind := parts[j].Kind
			if run := kind == last && (kind == wire.CallPart || kind == wire.Result); !run || !p.Profile.RunsCountOnce {
				positions++
			}
			last = kind
		}
	}
	return positions > p.Profile.Lookback
}

// add puts a marker at a place if a slot is free. It reports whether the place now has one.
func (p *planner) add(at place, life wire.Lifetime) bool {
	for _, m := range p.markers {
		if m.place == at {
			return true
		}
	}
	if p.used >= Slots {
		return false
	}
	p.used++
	p.insert(marker{place: at, want: life})
	return true
}

func (p *planner) insert(m marker) {
	i := len(p.markers)
	for p.markers = append(p.markers, m); i > 0 && m.before(p.markers[i-1].place); i-- {
		p.markers[i], p.markers[i-1] = p.markers[i-1], m
	}
}

// move takes the first of the client's markers that matches to a later place.
func (p *planner) move(match func(marker) bool, to place) {
	for i, m := range p.markers {
		if m.had != wire.Unmarked && !m.nested && match(m) {
			p.set(m.place, wire.Unmarked)
			p.markers = slices.Delete(p.markers, i, i+1)
			p.insert(marker{place: to, want: m.had})
			return
		}
	}
}

// settleLifetimes raises the client's markers, and keeps every Long marker before every Short one.
func (p *planner) settleLifetimes(tail place) {
	longest := wire.Long
	for i := range p.markers {
		m := &p.markers[i]
		wanted := p.Tail
		if m.message == inTools {
			wanted = p.ForTools
		} else if m.message < 0 {
			wanted = p.Head
		}
		// The provider's own marker refuses another lifetime on its block.
		if m.nested && m.had == wire.Short || p.Auto == wire.Short && m.place == tail {
			longest = wire.Short
		}
		if !m.nested {
			m.want = max(m.had, min(max(m.want, wanted), longest))
		}
	}
	long := p.Auto == wire.Long
	for i := len(p.markers) - 1; i >= 0; i-- {
		m := &p.markers[i]
		if long && !m.nested {
			m.want = wire.Long
		}
		long = long || m.want == wire.Long
	}
}

func (p *planner) write() (marks Marks) {
	for _, m := range p.markers {
		switch {
		case m.want == m.had:
			continue
		case m.had == wire.Unmarked:
			marks.Added++
		default:
			marks.Raised++
		}
		switch m.place {
		case place{inTools, 0}:
			marks.RaiseTools = true
		case place{inTools, 1}:
			marks.LastTool = m.want
		default:
			p.set(m.place, m.want)
		}
	}
	return marks
}

func (p *planner) set(at place, life wire.Lifetime) {
	switch at.message {
	case inSystem:
		p.view.System[at.part].Mark = life
	case inIndex:
		p.view.IndexMark = life
	default:
		m := &p.view.Messages[at.message]
		m.Edited = m.Parts()
		m.Edited[at.part].Mark = life
	}
}
