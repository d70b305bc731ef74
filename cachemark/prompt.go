package cachemark

import (
	"slices"

	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// A Point is a place in a prompt at which a cache entry can end.
type Point struct {
	// Sum is a hash of everything up to the point, and Bytes its size.
	Sum   uint64
	Bytes int
	// Positions is how many the lookback counts since the point before.
	Positions int
	Mark      wire.Lifetime
}

// A Prompt is a request as the provider's cache sees it.
type Prompt struct {
	Profile *models.Profile
	// Points has the end of the tools, of each system block, and then of each message. The first Head of
	// them come before the history.
	Points []Point
	Head   int
}

// A Source is what a Prompt is made of, besides its view.
type Source struct {
	Profile *models.Profile
	// Root is a hash of what partitions the cache: the credential, upstream, model and cache key.
	Root uint64
	// ToolsSum is a hash of the tools that the model sees.
	ToolsSum uint64
	Tools    Tools
	// Settings is a hash of the parameters that the cached history depends on.
	Settings uint64
	Auto     wire.Lifetime
}

func (s *Source) toolsSum() uint64 { return wire.Chain(s.Root, s.ToolsSum) }

// HeadSum returns the hash of a view's tools and system prompt, and the size of the system prompt.
func (s *Source) HeadSum(view *wire.View) (sum uint64, bytes int) {
	var room [8]Point
	points := s.head(room[:0], view, Marks{})
	last := points[len(points)-1]
	return last.Sum, last.Bytes - s.Tools.Bytes
}

func (s *Source) head(points []Point, view *wire.View, marks Marks) []Point {
	p := Point{Sum: s.toolsSum(), Bytes: s.Tools.Bytes, Positions: 1, Mark: max(s.Tools.Had, marks.LastTool)}
	if marks.RaiseTools {
		p.Mark = wire.Long
	}
	points = append(points, p)
	for i := range view.System {
		if part := &view.System[i]; !part.Volatile {
			p.Sum, p.Bytes, p.Mark = wire.Chain(p.Sum, wire.Sum(part.Content())), p.Bytes+len(part.Content()), part.Mark
			points = append(points, p)
		}
	}
	if view.Index != nil {
		p.Sum, p.Bytes, p.Mark = wire.Chain(p.Sum, wire.Sum(view.Index)), p.Bytes+len(view.Index), view.IndexMark
		points = append(points, p)
	}
	return points
}

// Prompt returns a view's prompt, in the room that points has.
func (s *Source) Prompt(points []Point, view *wire.View, marks Marks) Prompt {
	points = s.head(slices.Grow(points[:0], len(view.System)+len(view.Messages)+2), view, marks)
	head := len(points)
	p := points[head-1]
	p.Sum = wire.Chain(p.Sum, s.Settings)
	for i := range view.Messages {
		m := &view.Messages[i]
		if p.Mark, p.Positions = wire.Unmarked, m.Len(); s.Profile.RunsCountOnce {
			p.Positions = min(p.Positions, 2)
		}
		var parts []wire.Part
		if m.Marked || m.Edited != nil {
			parts = m.Peek()
		}
		hasInnerPoint := false
		for j := range parts {
			if parts[j].Mark != wire.Unmarked && j < len(parts)-1 && m.Role != wire.Assistant {
				hasInnerPoint = true
			} else {
				p.Mark = max(p.Mark, parts[j].Mark)
			}
		}
		if hasInnerPoint {
			points = appendInnerPoints(points, p, m.Parts())
		}
		p.Sum, p.Bytes = wire.Chain(p.Sum, m.Sum), p.Bytes+m.Size()
		points = append(points, p)
	}
	if last := &points[len(points)-1]; s.Profile.Markers == "" { // every prefix is kept, unasked
		last.Mark, points[0].Mark, points[head-1].Mark = wire.Short, wire.Short, wire.Short
	} else {
		last.Mark = max(last.Mark, s.Auto)
	}
	return Prompt{s.Profile, points, head}
}

// appendInnerPoints appends a point after each marked part but the last, for the message that follows p.
func appendInnerPoints(points []Point, p Point, parts []wire.Part) []Point {
	p.Positions = 0
	for i := range len(parts) - 1 {
		p.Sum = wire.Chain(p.Sum, wire.Sum(parts[i].Content()))
		p.Bytes += len(parts[i].Raw)
		p.Mark = parts[i].Mark
		if p.Mark != wire.Unmarked {
			points = append(points, p)
		}
	}
	return points
}

// Bytes returns the size of the whole prompt.
func (p *Prompt) Bytes() int { return p.Points[len(p.Points)-1].Bytes }

// HeadBytes returns the size of the tools and the system prompt.
func (p *Prompt) HeadBytes() int { return p.Points[p.Head-1].Bytes }

// Tail returns the lifetime of the last marker in the history.
func (p *Prompt) Tail() wire.Lifetime {
	for i := len(p.Points) - 1; i >= p.Head; i-- {
		if p.Points[i].Mark != wire.Unmarked {
			return p.Points[i].Mark
		}
	}
	return wire.Unmarked
}

// IsCached reports whether a request leaves an entry at a point.
func (p *Prompt) IsCached(i int) bool {
	return p.Points[i].Mark != wire.Unmarked && wire.Tokens(p.Points[i].Bytes) >= p.Profile.MinTokens
}

// HeadLifetime returns the lifetime of the last entry that ends before the history.
func (p *Prompt) HeadLifetime() wire.Lifetime {
	for i := p.Head - 1; i >= 0; i-- {
		if p.IsCached(i) {
			return p.Points[i].Mark
		}
	}
	return wire.Unmarked
}

// Usage returns what a request that reads up to the point hit is billed. A byte of its history counts as so many tokens.
func (p *Prompt) Usage(hit int, perByte float64) wire.Usage {
	tokens := func(i int) int64 {
		if i < 0 {
			return 0
		}
		head := min(p.Points[i].Bytes, p.HeadBytes())
		return int64(wire.Tokens(head)) + int64(perByte*float64(p.Points[i].Bytes-head))
	}
	u := wire.Usage{Read: tokens(hit), Reported: true, CacheReported: true}
	for i := hit + 1; i < len(p.Points) && p.Profile.Markers != ""; i++ {
		if p.IsCached(i) {
			if u.Write = tokens(i) - u.Read; p.Points[i].Mark == wire.Long {
				u.WriteLong = u.Write
			}
		}
	}
	u.Input = tokens(len(p.Points)-1) - u.Read - u.Write
	return u
}
