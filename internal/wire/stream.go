package wire

import "example.com/ccproxy/internal/jsonspan"

// A Stream reads the streamed rounds of one turn, and writes the one response that the client gets.
//
// While nothing is hidden, held or changed, the client gets upstream's own frames: Write is called all
// the same, so that the Stream keeps count, and its output is dropped. From then on the client gets
// only what the Stream writes.
type Stream interface {
	FrameSplitter
	StreamDecoder
	StreamWriter
}

// A FrameSplitter finds the frame boundaries in a stream.
type FrameSplitter interface {
	// FrameLength returns the length of the first whole frame in data, or 0. Until it finds one, each call has
	// the same data with more at the end.
	FrameLength(data []byte) int
}

// A StreamDecoder turns upstream's frames into events, one round at a time.
type StreamDecoder interface {
	// Begin starts a round.
	Begin()
	// Read appends the events in a frame. The frame's bytes last until the next call.
	Read(events []Event, frame []byte) []Event
	// End appends the events that the end of the round's input completes. They belong to no frame.
	End(events []Event) []Event
	// Outcome returns what the round has said of itself so far. Its Stop is Unfinished until the API's
	// terminator or End, because some servers give a stop reason and then continue.
	Outcome() Outcome
}

// A StreamWriter turns events into the frames of the client's response.
type StreamWriter interface {
	// Write appends an event for the client, numbered to follow what was written before. Events come in
	// the order read, perhaps late, without those of hidden parts, and all before the next Begin. Stop,
	// Drop, Pending and Failure events are not written.
	//
	// If as is not nil, the client is to see that call instead. The Open then carries no arguments, the
	// Deltas are the engine's (Args and no Frame), and at the Close as.Args is complete.
	Write(dst []byte, e *Event, as *Call) []byte
	// WriteText appends a complete text part of the assistant's, and returns it as the client will echo it.
	// It is called after the last Write and before Finish.
	WriteText(dst []byte, text string) (frames []byte, part Part)
	// KeepAlive appends something that keeps the API's clients waiting, and that they ignore.
	KeepAlive(dst []byte) []byte
	// Finish appends the end of the response, from the Stop frames of the last round.
	Finish(dst []byte, end Ending) []byte
	// Fail appends an end that reports an error. body is an error in the API's shape.
	Fail(dst []byte, status int, body []byte) []byte
}

// EventKind says what an Event is.
type EventKind uint8

// The kinds of Event. Every part has one Open, any Deltas and, unless it is cut off, one Close.
const (
	Pass    EventKind = iota // belongs to no part: the start, a ping, anything unknown
	Open                     // a part begins
	Delta                    // it goes on
	Close                    // it is complete
	Stop                     // the frame belongs to the round's end; the Stream keeps it for Finish
	Drop                     // the frame has no place in a spliced response
	Failure                  // the provider reports an error; the frame is relayed and ends the response
	// Pending is a frame that is relayed only if the response is still unchanged at the next Open or Delta,
	// or at its end, such as a fragment of a call's name. A later event carries its content, if it has any.
	Pending
)

// An Event is one step of a streamed response. A frame may hold several.
type Event struct {
	Kind EventKind
	// Index tells the parts of a round apart. They are in the order of their Open events.
	Index int
	// Part has, at an Open, the Kind, and the ID and name as far as known; a call's name must be. At a
	// Close it is whole, as a request would carry it, in bytes of its own. Arguments that are not valid
	// JSON are then a string, whatever the API wants.
	Part Part
	// Args is the piece of a call's argument text that an Open or a Delta carries.
	Args []byte
	// Frame is whatever Write needs. The engine only copies it. Where a frame holds several events,
	// Write must write each one's own piece of it alone.
	Frame []byte
	// Echoes says that the frame repeats upstream's tools or a call, so the client must get what Write makes of it.
	Echoes bool
	// Final says that the frame is the last of the round, so the engine need not wait for EOF.
	Final bool
	// Extra says that a Drop frame is there only because the proxy asked for it.
	Extra bool
}

// StopReason says how a round ended.
type StopReason uint8

// The ways for a round to end.
const (
	Unfinished  StopReason = iota // no end was seen
	Normal                        // the model finished, with calls or without
	BadCall                       // the provider swallowed a call to an undeclared name, or a malformed one
	Interrupted                   // the output limit, a refusal, a pause, or any other reason
)

// An Outcome is what a round says of itself.
type Outcome struct {
	// ID is the response's id.
	ID    string
	Stop  StopReason
	Usage Usage
	// Resumes is what Request.Resumes will be in a request for the rest of this response.
	Resumes Key
	// Dropped counts the reasoning that the provider reports having dropped.
	Dropped int
	// Session is the id of the provider's sandbox in which the round ran code, if it did.
	Session string
	// Cleared is the tokens of old results that the provider reports having cleared.
	Cleared int64
	// Echoes is Event.Echoes for a response that is not streamed.
	Echoes bool
}

// Usage is the tokens of one round, as billed.
type Usage struct {
	// Input is the part of the prompt that was neither read from the cache nor written to it.
	Input int64 `json:"input"`
	Read  int64 `json:"cache_read"`
	// Write is all tokens written to the cache, and WriteLong those of them with the Long lifetime.
	Write     int64 `json:"cache_write"`
	WriteLong int64 `json:"cache_write_long"`
	// Output includes reasoning.
	Output int64 `json:"output"`
	// Reported says that the provider gave usage, and CacheReported that it gave a cache count.
	Reported      bool `json:"-"`
	CacheReported bool `json:"-"`
}

// Prompt returns all tokens of the prompt.
func (u Usage) Prompt() int64 { return u.Input + u.Read + u.Write }

// Add adds v to u.
func (u *Usage) Add(v Usage) {
	u.Input += v.Input
	u.Read += v.Read
	u.Write += v.Write
	u.WriteLong += v.WriteLong
	u.Output += v.Output
	u.Reported = u.Reported || v.Reported
	u.CacheReported = u.CacheReported || v.CacheReported
}

// An Ending is what the client is told at the end of a turn that the proxy changed.
type Ending struct {
	// Rounds is the usage of each round. The client is told the last one's input and the output of all.
	Rounds []Usage
	// Calls says that the client got a call. Without one, a Normal or BadCall stop is a plain end of turn.
	Calls bool
	// Pruned is tokens that the client sent and the model did not see. They are reported as read from the
	// cache, so that a client which compacts by its usage still does so in time.
	Pruned int64
	// Earlier is the bodies of the rounds before the last, if the turn is not streamed.
	Earlier []jsonspan.Span
}

// WithPruned returns a usage object with Pruned added to some of its counts. Each is given by its spellings.
func (e Ending) WithPruned(usage jsonspan.Span, counts ...[]string) jsonspan.Span {
	if e.Pruned == 0 || !usage.IsObject() {
		return usage
	}
	var changes []jsonspan.Field
	for _, spellings := range counts {
		f := usage.Fields().Find(spellings...)
		changes = append(changes, jsonspan.Set(f.Key, jsonspan.Number(f.Value.Int()+e.Pruned)))
	}
	return jsonspan.SpanOf(jsonspan.Edit(usage.Raw, changes...))
}

// Output returns the output tokens of all rounds.
func (e Ending) Output() (n int64) {
	for _, u := range e.Rounds {
		n += u.Output
	}
	return n
}
