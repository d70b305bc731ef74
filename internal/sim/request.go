package sim

import (
	"fmt"
	"net/http"
	"time"
)

// A Request is one line of a Provider's log.
type Request struct {
	// N counts requests from 0, in order of arrival.
	N      int
	Time   time.Time
	API    API
	Model  string
	URL    string
	Header http.Header
	// Body is the body as it arrived, decompressed.
	Body string
	// Counting marks a token count, and Prewarm a request for no output.
	Stream, Counting, Prewarm bool

	Status int
	// Refusal is the message of the provider's own error. It is empty for a Fault.
	Refusal string
	// Prompt is what the model saw, without markers. Late is the text rendered after it, which is
	// never cached.
	Prompt []Segment
	Late   string
	// Markers are the request's own cache markers.
	Markers []Marker
	Output  []Segment
	Usage   Usage
	Dropped []Drop
}

// A Segment is one rendered block.
type Segment struct {
	// Role is tools, system, user or assistant.
	Role string
	// Kind is tool, text, reasoning, call, result, load, removal or other.
	Kind string
	// ID and Name are those of a call. A result has the ID, and reasoning the start of its signature.
	ID, Name string
	Text     string
}

func (s Segment) size() int { return len(s.ID) + len(s.Name) + len(s.Text) }

func (s Segment) String() string {
	return fmt.Sprintf("%s %s %s %s %.200q", s.Role, s.Kind, s.ID, s.Name, s.Text)
}

// A Marker is a cache marker on Prompt[Segment].
type Marker struct {
	Segment int
	TTL     time.Duration
}

// A Drop is reasoning that the provider removed without an error.
type Drop struct {
	// Path is the block's place, or the item's id on Responses.
	Path, Reason string
}

// Extends returns nil if the earlier request's prompt is a prefix of this one's, and otherwise says
// where they part.
func (r *Request) Extends(earlier *Request) error {
	for i, was := range earlier.Prompt {
		if i == len(r.Prompt) {
			return fmt.Errorf("request %d ends before segment %d of request %d: %v", r.N, i, earlier.N, was)
		}
		now := r.Prompt[i]
		if now == was {
			continue
		}
		same := 0
		for same < min(len(now.Text), len(was.Text)) && now.Text[same] == was.Text[same] {
			same++
		}
		same = max(0, same-60)
		was.Text, now.Text = was.Text[same:], now.Text[same:]
		return fmt.Errorf("request %d parts from request %d at segment %d, shown from byte %d:\nwas %v\nnow %v", r.N, earlier.N, i, same, was, now)
	}
	return nil
}

// Usage counts tokens as they are billed. Input is the part of the prompt neither read nor written.
type Usage struct {
	Input, Read, WriteShort, WriteLong, Output int
	// WriteHalfDay is the part of WriteLong that was bought for 12 hours.
	WriteHalfDay int
}

// Prompt returns the size of the whole prompt.
func (u Usage) Prompt() int { return u.Input + u.Read + u.Written() }

// Written returns the tokens written to the cache.
func (u Usage) Written() int { return u.WriteShort + u.WriteLong }

// Cost returns the price in plain input tokens, given the price of a cache read. A short write
// costs 1.25, one for an hour 2, one for 12 hours 2.5, and output 5.
func (u Usage) Cost(read float64) float64 {
	return float64(u.Input) + read*float64(u.Read) + 1.25*float64(u.WriteShort) +
		2*float64(u.WriteLong) + 0.5*float64(u.WriteHalfDay) + 5*float64(u.Output)
}

// Add adds v to u.
func (u *Usage) Add(v Usage) {
	*u = Usage{u.Input + v.Input, u.Read + v.Read, u.WriteShort + v.WriteShort, u.WriteLong + v.WriteLong, u.Output + v.Output, u.WriteHalfDay + v.WriteHalfDay}
}

// A Bill totals a Provider's work. A response is billed in full once it has begun.
type Bill struct {
	Usage
	// Requests counts all that arrived, Refusals the provider's own errors, and Dropped the pieces
	// of reasoning that it removed.
	Requests, Refusals, Dropped int
}
