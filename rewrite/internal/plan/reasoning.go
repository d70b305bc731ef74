package plan

import (
	"slices"

	"example.com/ccproxy/internal/wire"
)

// hasBoundReasoning reports whether messages hold reasoning that is signed over its prefix.
func (in *Input) hasBoundReasoning(messages []wire.Message) bool {
	return !in.Request.Profile.Unbound && slices.ContainsFunc(messages, func(message wire.Message) bool {
		return isAssistant(message) && slices.ContainsFunc(message.Peek(), bindsPrefix)
	})
}

// bindsPrefix reports whether part is signed, or is reasoning that the provider stores.
func bindsPrefix(part wire.Part) bool {
	return isSigned(part) || part.Kind == wire.Reasoning && part.ID != ""
}

func isSigned(part wire.Part) bool { return part.Sig != wire.Key{} }

// collectDroppedReasoning returns the signatures that this turn and earlier ones have dropped.
func collectDroppedReasoning(in *Input) map[wire.Key]bool {
	signatures := slices.Clone(in.Fallbacks.DroppedReasoning)
	for _, turn := range in.Snapshot.Turns {
		if turn.Record != nil {
			signatures = append(signatures, turn.Record.Dropped...)
		}
	}
	if len(signatures) == 0 {
		return nil
	}
	isDropped := make(map[wire.Key]bool, len(signatures))
	for _, signature := range signatures {
		isDropped[signature] = true
	}
	return isDropped
}

// HasDroppedReasoning reports whether any reasoning is left out of the view.
func (p *Plan) HasDroppedReasoning() bool { return len(p.droppedReasoning) > 0 }

// removeReasoning removes the dropped reasoning from messages, in place. The rest of each affected turn
// loses its signatures, which depend on that reasoning.
func (p *Plan) removeReasoning(messages []wire.Message) {
	if !p.HasDroppedReasoning() {
		return
	}
	isDropped := func(part wire.Part) bool { return p.droppedReasoning[part.Sig] }
	unsign := p.Dialect.API().Unsign
	isAffected := false
	for i, message := range messages {
		isAffected = isAssistant(message) && (isAffected || slices.ContainsFunc(message.Peek(), isDropped))
		if !isAffected {
			continue
		}
		parts := slices.DeleteFunc(message.Parts(), func(part wire.Part) bool { return part.Kind == wire.Reasoning && isDropped(part) })
		for j, part := range parts {
			if unsign != nil && part.Kind != wire.Reasoning {
				parts[j] = unsign(part)
			}
		}
		messages[i].Edited = parts
	}
}

// waiveSignatures edits, in place, each assistant message whose first call is unsigned. Gemini signs only the
// first call of a response, which may have been the proxy's.
func (p *Plan) waiveSignatures(messages []wire.Message) {
	isCall := func(part wire.Part) bool { return part.Kind == wire.CallPart }
	for i, message := range messages {
		first := slices.IndexFunc(message.Peek(), isCall)
		if isAssistant(message) && first >= 0 && !isSigned(message.Peek()[first]) {
			parts := message.Parts()
			parts[first] = p.Dialect.API().WaiveSignature(parts[first])
			messages[i].Edited = parts
		}
	}
}

// listSignatures returns the signatures in messages that have not been dropped.
func (p *Plan) listSignatures(messages []wire.Message) []wire.Key {
	var signatures []wire.Key
	for _, message := range messages {
		for _, part := range message.Peek() {
			if isAssistant(message) && isSigned(part) && part.Kind != wire.Other && !p.droppedReasoning[part.Sig] {
				signatures = append(signatures, part.Sig)
			}
		}
	}
	return signatures
}
