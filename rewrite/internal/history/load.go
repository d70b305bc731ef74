package history

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// maxFetches bounds the batched reads for one request. A cold cache usually takes two: one for the turns'
// keys, and one for their records and tool set.
const maxFetches = 8

// A Query describes the request whose conversation is to be loaded.
type Query struct {
	record.Identity
	// Messages is the client's history. It is nil if the request has no tools, since no record then applies.
	Messages []wire.Message
	// Previous and Resumes are as in wire.Request.
	Previous string
	Resumes  wire.Key
}

// A run is a maximal sequence of assistant messages.
type run struct {
	start, end int
	// history is the record.Prefix.History before the run.
	history wire.Key
	// textKey is zero if the run has a call id.
	textKey wire.Key
}

// A loader builds one Snapshot.
type loader struct {
	reader
	query *Query
	runs  []run
	// owner is the Owner of the turn that answers the request, without its Lineage.
	owner record.Owner
	// isAmbiguous holds the keys that are not used to find a record.
	isAmbiguous map[wire.Key]bool

	// The rest is reset for each attempt.
	snapshot *record.Snapshot
	// anchor is the header of the newest record that is known to belong to the conversation.
	anchor *record.Record
}

// Load returns the records that belong to the conversation of query. It reports a store error in the Snapshot.
func (j *Journal) Load(ctx context.Context, query *Query, now time.Time) *record.Snapshot {
	l := &loader{journal: j, now: now, query: query}
	l.findRuns()
	l.findAmbiguousKeys()
	l.buildSnapshot()
	for fetchCount := 0; len(l.pendingKeys) > 0 && fetchCount < maxFetches; fetchCount++ {
		err := l.fetch(ctx)
		if err != nil {
			l.buildSnapshot()
			l.snapshot.ReadFailed = true
			if l.snapshot.IsIncomplete {
				j.log.Warn("cannot read the journal", zap.Error(err))
			}
			break
		}
		l.buildSnapshot()
	}
	l.snapshot.WritesFail = j.queue.isFailing.Load()
	return l.snapshot
}

// findRuns sets runs and owner.
func (l *loader) findRuns() {
	messages := l.query.Messages
	l.runs = make([]run, 0, len(messages)/2)
	prefix := record.NewPrefix(&l.query.Identity, messages)
	for start := 0; start < len(messages); start++ {
		end := start
		for end < len(messages) && messages[end].Role == wire.Assistant {
			end++
		}
		if end == start {
			continue
		}
		prefix.Advance(start)
		found := run{start: start, end: end, history: prefix.History}
		if !slices.ContainsFunc(messages[start:end], hasCallID) {
			found.textKey = prefix.GetTextKey(getTextKey(messages[start:end]))
		}
		l.runs = append(l.runs, found)
		start = end
	}
	prefix.Advance(wire.FindTrailingTurn(messages))
	l.owner = record.Owner{Caller: record.MAC(l.query.Credential, []byte("owner")), Tools: l.query.Tools, History: prefix.History}
}

func hasCallID(message wire.Message) bool {
	return message.HasCallID
}

func getTextKey(messages []wire.Message) wire.Key {
	if len(messages) == 1 {
		return messages[0].TextKey()
	}
	return wire.TextKey(wire.JoinParts(messages))
}

// buildSnapshot sets snapshot from the entries that are available.
func (l *loader) buildSnapshot() {
	s := &record.Snapshot{Owner: l.owner}
	l.snapshot = s
	l.anchor = nil
	if l.query.Previous != "" {
		found := l.resolve(l.getEntry(l.query.GetResponseKey(l.query.Previous)))
		if found != nil && found.Chain != nil {
			s.Continued = found
			s.Latest = found
			s.HasFullRecord = true
			l.anchor = found
		}
	}
	l.findAnchor()
	l.findTurns()
	if l.query.Resumes != (wire.Key{}) {
		found := l.findRecord(l.query.Resumes, &run{history: l.owner.History})
		if found != nil && found.Scope == l.query.Scope && len(found.Rounds) > 1 {
			s.Resumed = found
		}
	}
	if s.Latest != nil && s.Latest.ToolSet != (wire.Key{}) {
		s.ToolSet = l.getEntry(s.Latest.ToolSet).ToolSet
	}
	if s.ToolSet == nil {
		s.Latest = nil
	}
	if l.anchor != nil {
		s.Owner.Lineage = l.anchor.Owner.Lineage
	}
	if s.Owner.Lineage == (wire.Key{}) {
		s.Owner.Lineage = record.GetExactKey(wire.Key{}, l.getExpectedHeader(l.owner.History))
	}
}

// getEntry is reader.get, but returns an absent entry for a key that has yet to be read.
func (l *loader) getEntry(key wire.Key) *cacheEntry {
	entry := l.get(key)
	if entry == nil {
		l.snapshot.IsIncomplete = true
		return absentEntry
	}
	return entry
}

// resolve returns the record that entry holds or refers to, or nil.
func (l *loader) resolve(entry *cacheEntry) *record.Record {
	if entry.See == (wire.Key{}) {
		return entry.Record
	}
	found := l.getEntry(entry.See).Record
	if found == nil && entry.Record != nil && entry.Record.ToolSet != (wire.Key{}) {
		l.get(entry.Record.ToolSet) // joins the same fetch
	}
	return found
}

// findTurns fills in the snapshot's turns: first by id or signature, then by text.
func (l *loader) findTurns() {
	byKeys := make([]record.Turn, 0, len(l.runs))
	for i := range l.runs {
		byKeys = l.splitRun(byKeys, &l.runs[i])
	}
	adopted := map[wire.Key]*record.Record{}
	for _, turn := range byKeys {
		maps.Copy(adopted, turn.Record.Adopted)
	}
	l.snapshot.Turns = make([]record.Turn, 0, len(byKeys))
	for i := range l.runs {
		r := &l.runs[i]
		if len(byKeys) == 0 || byKeys[0].Start >= r.end {
			if found := l.findByText(r, adopted); found != nil {
				l.addTurn(record.Turn{Start: r.start, End: r.end, Record: found})
			}
		}
		for len(byKeys) > 0 && byKeys[0].Start < r.end {
			l.addTurn(byKeys[0])
			byKeys = byKeys[1:]
		}
	}
}

// splitRun appends the turns in r that ids or signatures find. A run has several if the client joined
// responses with no reply between them.
func (l *loader) splitRun(turns []record.Turn, r *run) []record.Turn {
	current := record.Turn{Start: r.start, End: r.end}
	for i := r.start; i < r.end; i++ {
		message := l.query.Messages[i]
		if len(message.Keys) == 0 || current.Record != nil && slices.Contains(current.Record.Keys, message.Keys[0]) {
			continue
		}
		found := l.findByKeys(message, r)
		if found == nil {
			continue
		}
		if current.Record != nil && found != current.Record && !(found.Repeats && current.Record.Repeats) {
			turns = append(turns, record.Turn{Start: current.Start, End: i, Record: current.Record})
			current.Start = i
		}
		current.Record = found
	}
	if current.Record == nil {
		return turns
	}
	return append(turns, current)
}

// findByKeys returns the record that one of message's keys finds, or nil.
func (l *loader) findByKeys(message wire.Message, r *run) *record.Record {
	if message.ServerTool { // it may be a paused turn, joined to its continuation
		last := l.findRecord(message.Keys[len(message.Keys)-1], r)
		if last != nil && last.After != nil {
			return last
		}
	}
	for _, key := range message.Keys {
		if found := l.findRecord(key, r); found != nil {
			return found
		}
	}
	return nil
}

// findByText returns the record of a run without a call id, or nil.
func (l *loader) findByText(r *run, adopted map[wire.Key]*record.Record) *record.Record {
	if r.textKey == (wire.Key{}) {
		return nil
	}
	if found := adopted[r.textKey]; found != nil {
		return found
	}
	found := l.findRecord(r.textKey, r)
	if found != nil && found.ChangesView() {
		if l.snapshot.TextKeyed == nil {
			l.snapshot.TextKeyed = map[wire.Key]*record.Record{}
		}
		l.snapshot.TextKeyed[r.textKey] = found
	}
	return found
}

func (l *loader) addTurn(turn record.Turn) {
	s := l.snapshot
	if turn.Record.Scope != l.query.Scope {
		s.HasOtherRecords = true
		turn.Record = nil
	} else if turn.Record.ToolSet != (wire.Key{}) {
		s.Latest = turn.Record
		s.HasFullRecord = s.HasFullRecord || !turn.Record.Repeats
	}
	s.Turns = append(s.Turns, turn)
}

// LoadResponse returns a Snapshot whose Continued is the record of the stored response with responseID. The
// request that reads or deletes a response names no model, so a guessable id finds nothing.
func (j *Journal) LoadResponse(ctx context.Context, responseID string, now time.Time) *record.Snapshot {
	if wire.Guessable(responseID) {
		return new(record.Snapshot)
	}
	return j.Load(ctx, &Query{Previous: responseID}, now)
}
