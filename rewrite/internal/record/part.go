package record

import (
	"bytes"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A Part is a stored wire.Part, with what the proxy did about it. In a last round, only the parts that the
// client did not receive have their Raw.
type Part struct {
	Kind wire.Kind `json:"kind"`
	Raw  []byte    `json:"raw,omitempty"`
	// Body holds the start and end offsets of wire.Part.Body in Raw.
	Body           [2]int   `json:"body,omitzero"`
	ID             string   `json:"id,omitempty"`
	Name           string   `json:"name,omitempty"`
	Namespace      string   `json:"namespace,omitempty"`
	Sig            wire.Key `json:"sig,omitzero"`
	Markable       bool     `json:"markable,omitempty"`
	IsServerCall   bool     `json:"strict,omitempty"`
	IsServerResult bool     `json:"settles,omitempty"`

	// Answer is the proxy's result for a call that the client did not receive.
	Answer *Part `json:"answer,omitempty"`
	// Recalls is the call id of a pruned result. While the client still sends that result, it replaces Answer.
	Recalls string `json:"recalls,omitempty"`
	// Sent is the call that the client received instead of this one. If the arguments differ, Sent has the
	// client's and Args has the model's. Otherwise neither has any.
	Sent    *wire.Call `json:"sent,omitempty"`
	Args    []byte     `json:"args,omitempty"`
	Bridged bool       `json:"bridged,omitempty"`
	// Notes follow the turn's tool results.
	Notes []Part `json:"notes,omitempty"`
	// Loads lists the schemas that Notes and Answer show.
	Loads []Load `json:"loads,omitempty"`

	// ItemID is the id by which a client may refer to a stored call.
	ItemID string `json:"item_id,omitempty"`
	// IsUnsent says that the client did not receive this text of a hidden round.
	IsUnsent bool `json:"unsent,omitempty"`
}

// NewOutline returns the fields of p that identify it, without its content.
func NewOutline(p wire.Part) Part {
	return Part{Kind: p.Kind, ID: p.ID, ItemID: p.ItemID, Name: p.Name, Namespace: p.Namespace, Sig: p.Sig}
}

// NewPart returns a copy of p that shares no bytes with it.
func NewPart(p wire.Part) Part {
	stored := NewOutline(p)
	stored.Raw = slices.Clone(p.Raw)
	stored.Markable = p.Markable
	stored.IsServerCall = p.IsServerCall
	stored.IsServerResult = p.IsServerResult
	if len(p.Body) > 0 {
		start := cap(p.Raw) - cap(p.Body)
		stored.Body = [2]int{start, start + len(p.Body)}
	}
	return stored
}

// NewParts applies NewPart to each of parts.
func NewParts(parts ...wire.Part) []Part {
	var stored []Part
	for _, p := range parts {
		stored = append(stored, NewPart(p))
	}
	return stored
}

// ToWire returns the part for a request. The result shares p.Raw.
func (p *Part) ToWire() wire.Part {
	part := wire.Part{
		Kind: p.Kind, Raw: p.Raw, ID: p.ID, ItemID: p.ItemID, Name: p.Name, Namespace: p.Namespace,
		Sig: p.Sig, Markable: p.Markable, IsServerCall: p.IsServerCall, IsServerResult: p.IsServerResult,
	}
	start, end := p.Body[0], p.Body[1]
	if 0 <= start && start < end && end <= len(p.Raw) {
		part.Body = p.Raw[start:end]
	}
	return part
}

// ToWireParts applies ToWire to each of stored.
func ToWireParts(stored []Part) []wire.Part {
	var parts []wire.Part
	for i := range stored {
		parts = append(parts, stored[i].ToWire())
	}
	return parts
}

// GetClientCall returns the call as the client received it, without its arguments.
func (p *Part) GetClientCall() wire.Call {
	if p.Sent == nil {
		return p.GetModelCall()
	}
	return wire.Call{ID: p.Sent.ID, Name: p.Sent.Name, Namespace: p.Sent.Namespace}
}

// GetModelCall returns the call as the model made it, without its arguments.
func (p *Part) GetModelCall() wire.Call {
	return wire.Call{ID: p.ID, Name: p.Name, Namespace: p.Namespace}
}

// isIntact reports whether the part can be replayed. needsRaw is false for an outline.
func (p *Part) isIntact(needsRaw bool) bool {
	if needsRaw || p.Answer != nil {
		// Raw may span several elements of a list.
		_, err := jsonspan.Parse(jsonspan.Array(p.Raw))
		if err != nil || len(bytes.TrimSpace(p.Raw)) == 0 {
			return false
		}
	}
	if p.Args != nil && p.Sent == nil {
		return false
	}
	return (p.Answer == nil || p.Answer.isIntact(true)) && areIntact(p.Notes, true)
}

func areIntact(parts []Part, needsRaw bool) bool {
	return !slices.ContainsFunc(parts, func(p Part) bool { return !p.isIntact(needsRaw) })
}
