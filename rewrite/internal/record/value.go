package record

import (
	"encoding/json"
	"errors"
	"fmt"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const formatVersion = 1

// ErrCorrupt is the error for bytes that are not a usable Value.
var ErrCorrupt = errors.New("the journal entry is corrupt")

// A Value is one entry of the journal: a record, a tool set, or a reference to a record.
type Value struct {
	Version int      `json:"v"`
	Record  *Record  `json:"record,omitempty"`
	ToolSet *ToolSet `json:"surface,omitempty"`
	// See is the key under which the record is stored. Record is then its header, or nil.
	See wire.Key `json:"see,omitzero"`
}

// Encode returns the bytes to store for value.
func Encode(value Value) []byte {
	value.Version = formatVersion
	return jsonspan.JSON(value)
}

// Decode reads what Encode wrote. It returns ErrCorrupt, or another error if data has a later format.
func Decode(data []byte) (Value, error) {
	var value Value
	err := json.Unmarshal(data, &value)
	if value.Version > formatVersion {
		return Value{}, fmt.Errorf("a journal entry has format %d, and this ccproxy reads format %d", value.Version, formatVersion)
	}
	if err != nil || value.Version != formatVersion || !value.isIntact() {
		return Value{}, ErrCorrupt
	}
	return value, nil
}

func (v *Value) isIntact() bool {
	if v.ToolSet.Defers() && v.ToolSet.Search == nil {
		return false
	}
	return v.Record == nil || v.Record.isIntact()
}

func (r *Record) isIntact() bool {
	for i, round := range r.Rounds {
		isHidden := i < len(r.Rounds)-1
		if !areIntact(round.Parts, isHidden) || !areIntact(round.Notes, true) {
			return false
		}
	}
	for _, adopted := range r.Adopted {
		if adopted == nil || !adopted.isIntact() {
			return false
		}
	}
	return r.Notice == nil || areIntact(r.Notice.Parts, true)
}
