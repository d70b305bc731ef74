package sim

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
)

// An IDMode is how a Provider generates call ids, item ids, response ids and signatures. In every mode but
// RandomIDs it behaves as a compatible server does: different conversations get equal values, so it
// verifies no signature and accepts a history in which an id occurs twice.
type IDMode string

// The ID modes. A hashed mode has the collisions of its plain counterpart, but its values look random.
const (
	RandomIDs         IDMode = ""
	ConstantIDs       IDMode = "constant" // the index in the response
	HashedConstantIDs IDMode = "hashed-constant"
	CountedIDs        IDMode = "counted" // the index among the conversation's assistant blocks
	HashedCountedIDs  IDMode = "hashed-counted"
	ClockIDs          IDMode = "clock" // the request's time in milliseconds
	HashedClockIDs    IDMode = "hashed-clock"
	ToolNameIDs       IDMode = "tool-name" // the tool's name for a call, and otherwise as ConstantIDs
)

// IDModes lists every ID mode.
var IDModes = []IDMode{RandomIDs, ConstantIDs, HashedConstantIDs, CountedIDs, HashedCountedIDs, ClockIDs, HashedClockIDs, ToolNameIDs}

// maxCallIDLength is the longest call id that OpenAI accepts.
const maxCallIDLength = 40

func (x *exchange) hasRandomIDs() bool { return x.provider.IDs == RandomIDs }

// generateID returns an id that starts with prefix, for the block at index in the response.
func (x *exchange) generateID(prefix string, index int) string {
	var value string
	switch x.provider.IDs {
	case RandomIDs:
		return newID(prefix)
	case ConstantIDs, HashedConstantIDs, ToolNameIDs:
		value = fmt.Sprint(index)
	case CountedIDs, HashedCountedIDs:
		value = fmt.Sprint(x.countAssistantBlocks() + index)
	case ClockIDs, HashedClockIDs:
		value = fmt.Sprintf("%d%d", x.Time.UnixMilli(), index)
	}
	switch x.provider.IDs {
	case HashedConstantIDs, HashedCountedIDs, HashedClockIDs:
		sum := sha256.Sum256([]byte(prefix + value))
		return prefix + base32.StdEncoding.EncodeToString(sum[:])[:idLength]
	default:
		return prefix + value
	}
}

func (x *exchange) countAssistantBlocks() (count int) {
	for i := range x.blocks {
		if x.blocks[i].role == roleAssistant {
			count++
		}
	}
	return count
}

// assignCallIDs replaces the random ids of the output's calls with those of the provider's ID mode.
func (x *exchange) assignCallIDs() {
	if x.hasRandomIDs() || x.traits.NoCallIDs {
		return
	}
	index := 0
	for i := range x.output {
		call := &x.output[i]
		if call.kind != kindCall {
			continue
		}
		call.id = x.generateID("call_", index)
		if x.provider.IDs == ToolNameIDs {
			suffix := pick(index == 0, "", fmt.Sprint("_", index))
			call.id = call.name[:min(len(call.name), maxCallIDLength-len(suffix))] + suffix
		}
		index++
	}
}

// generateResponseID returns the id of a response on the Responses API. A stored response needs a unique
// one, so without RandomIDs it gets the request's sequence number.
func (x *exchange) generateResponseID() string {
	if x.stored() && !x.hasRandomIDs() {
		return fmt.Sprint("resp_", x.N)
	}
	return x.generateID("resp_", 0)
}
