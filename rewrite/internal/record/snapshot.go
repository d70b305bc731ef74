package record

import "example.com/ccproxy/internal/wire"

// A Snapshot is what the journal has for one request's conversation. It is immutable.
type Snapshot struct {
	// Turns lists the assistant turns of the request that have a record, in order.
	Turns []Turn
	// Continued is the record of the stored response that the request continues.
	Continued *Record
	// Resumed is the record of the paused response whose remainder the request asks for.
	Resumed *Record
	// Latest is the newest record of the conversation that has a tool set, and ToolSet is that tool set.
	Latest  *Record
	ToolSet *ToolSet
	// HasFullRecord says that a record of the conversation is more than a repeat.
	HasFullRecord bool
	// TextKeyed holds, by key, the records that were found by text and that no later record has adopted.
	TextKeyed map[wire.Key]*Record
	// HasOtherRecords says that a turn has a record which does not apply: it is for another model or
	// upstream, or may belong to another conversation.
	HasOtherRecords bool
	// Owner is the owner of the turn that answers the request.
	Owner Owner
	// ReadFailed says that the store returned an error, and IsIncomplete that the cache could not replace it.
	ReadFailed, IsIncomplete bool
	// WritesFail says that the last write to the store failed.
	WritesFail bool
}

// A Turn is a run of assistant messages in the client's history.
type Turn struct {
	// Start and End are indexes into the request's messages.
	Start, End int
	// Record is nil if another model or upstream produced the turn.
	Record *Record
}

// A Commit is the state of a turn that is to be stored.
type Commit struct {
	Record *Record
	// ToolSet is set if the tool set was chosen for this request, and so may not be stored yet.
	ToolSet *ToolSet
	// Keys lists the keys of the ids and signatures that the client has received.
	Keys []wire.Key
	// Text is the turn's wire.TextKey. It is nil unless the turn is complete and has no call id.
	Text *wire.Key
	// IsDurable says that the store must have the record before the client receives anything more.
	IsDurable bool
}
