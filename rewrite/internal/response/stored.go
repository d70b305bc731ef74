package response

import (
	"bytes"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// RenderStored returns body, the stored response of a turn's last round, as the client received the turn
// with responseID. snapshot.Continued is the turn's record. An unreadable body is returned unchanged.
func RenderStored(dialect wire.ResponseStore, body []byte, responseID string, snapshot *record.Snapshot) []byte {
	last, err := jsonspan.Parse(body)
	lastParts, _, ok := dialect.ReadReply(new(wire.Request), last)
	if err != nil || !ok {
		return body
	}
	stored, toolSet := snapshot.Continued, snapshot.ToolSet
	turn := wire.StoredTurn{ID: responseID, Previous: stored.Chain.Previous, Index: toolSet.Index, ProxyToolNames: toolSet.ListOwnNames()}
	if len(stored.Rounds) > 0 {
		turn.Output = []wire.Part{}
	}
	for i, round := range stored.ListModelRounds() {
		parts := record.ToWireParts(round.Parts)
		if i == len(stored.Rounds)-1 {
			parts = lastParts
		}
		turn.Output = append(turn.Output, selectClientParts(dialect, parts, round)...)
	}
	if len(stored.Rounds) > MaxRounds {
		turn.Output = append(turn.Output, record.ToWireParts(stored.Rounds[MaxRounds].Parts)...)
	}
	return dialect.RenderStored(last, turn)
}

// selectClientParts returns parts, the model's output in round, as the client received them.
func selectClientParts(dialect wire.Dialect, parts []wire.Part, round record.Round) []wire.Part {
	var selected []wire.Part
	isMatched := make([]bool, len(round.Parts))
	for _, part := range parts {
		var stored record.Part
		for i, candidate := range round.Parts {
			isSame := candidate.Kind == part.Kind && candidate.ID == part.ID && (part.ID != "" || part.Kind == wire.CallPart || bytes.Equal(candidate.Raw, part.Raw))
			if isSame && !isMatched[i] {
				stored = candidate
				isMatched[i] = true
				break
			}
		}
		if stored.Sent != nil {
			part = dialect.RewriteCall(part, *stored.Sent)
		}
		if stored.Answer == nil && !stored.IsUnsent {
			selected = append(selected, part)
		}
	}
	return selected
}
