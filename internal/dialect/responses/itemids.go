package responses

import (
	"strconv"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// itemIDs has the round in which each item id first occurred. Some servers give every response the same
// ids, and clients reject a response in which two items have one id.
type itemIDs map[string]int

// makeDistinct returns an item with an id that no item of an earlier round has, and whether that is a new one.
// The engine recognizes an Other part by its id alone, so that keeps it.
func (ids itemIDs) makeDistinct(p wire.Part, round int) (item []byte, renamed bool) {
	id := jsonspan.SpanOf(p.Raw).Get("id").String()
	firstRound, seen := ids[id]
	if !seen {
		ids[id] = round
	}
	if !seen || firstRound == round || id == "" || p.Kind == wire.Other {
		return p.Raw, false
	}
	return jsonspan.Edit(p.Raw, jsonspan.Set("id", jsonspan.Quote(id+"_"+strconv.Itoa(round)))), true
}
