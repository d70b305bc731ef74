package wire

import (
	"bytes"

	"example.com/ccproxy/internal/jsonspan"
)

var (
	comma        = []byte(",")
	closingBrace = []byte("}")
)

var markerMembers = [...][]byte{
	Short: []byte(`"cache_control":{"type":"ephemeral"}`),
	Long:  []byte(`"cache_control":{"type":"ephemeral","ttl":"1h"}`),
}

// LifetimeOf returns the lifetime of a marker: an object with an optional "ttl".
func LifetimeOf(marker jsonspan.Span) Lifetime {
	switch {
	case !marker.IsObject():
		return Unmarked
	case bytes.HasSuffix(marker.Get("ttl").Raw, []byte(`h"`)):
		return Long
	}
	return Short
}

// WriteMarked appends to b an object as the next item, with mark as its cache_control. had is the lifetime of the
// one that it came with, whose other keys stay.
func WriteMarked(b *jsonspan.Body, object []byte, had, mark Lifetime) {
	if had == mark {
		b.Item(object)
		return
	}
	switch rest, last := bytes.CutSuffix(object[:len(object)-1], markerMembers[had]); {
	case had == Unmarked && !mayHaveMarker(object):
		b.Extend(object, markerMembers[mark])
	case had != Unmarked && mark != Unmarked && last && bytes.HasSuffix(rest, comma) && !mayHaveMarker(rest):
		b.Item(rest, markerMembers[mark], closingBrace)
	default:
		fields := jsonspan.SpanOf(object).Fields()
		b.Item()
		b.Object(fields, jsonspan.Set("cache_control", CacheControl(fields.Get("cache_control").Raw, mark)))
	}
}

func mayHaveMarker(object []byte) bool {
	// The first search is the faster, since its first byte is rare.
	return len(bytes.TrimSpace(object[1:])) == 1 || bytes.Contains(object, []byte(`_control"`)) && bytes.Contains(object, []byte(`"cache_control"`))
}

// CacheControl returns a marker with this lifetime, made from the client's if there is one.
func CacheControl(client []byte, mark Lifetime) []byte {
	switch {
	case mark == Unmarked:
		return nil
	case !jsonspan.SpanOf(client).IsObject():
		return markerMembers[mark][len(`"cache_control":`):]
	case LifetimeOf(jsonspan.SpanOf(client)) == mark:
		return client
	case mark == Long:
		return jsonspan.Edit(client, jsonspan.Set("ttl", []byte(`"1h"`)))
	}
	return jsonspan.Edit(client, jsonspan.Delete("ttl"))
}

// TakeMarker moves a tool's cache_control from its Raw to Marker, Had and Mark.
func (t *Tool) TakeMarker(marker jsonspan.Span) {
	if len(marker.Raw) == 0 {
		return
	}
	t.Raw = jsonspan.Edit(t.Raw, jsonspan.Delete("cache_control"))
	if t.Had = LifetimeOf(marker); t.Had != Unmarked {
		t.Marker, t.Mark = marker.Raw, t.Had
	}
}

// WithMarker returns a tool's definition with the cache_control that its Mark asks for.
func (t *Tool) WithMarker() []byte {
	if t.Mark == Unmarked {
		return t.Raw
	}
	return jsonspan.Edit(t.Raw, jsonspan.Set("cache_control", CacheControl(t.Marker, t.Mark)))
}

// Remarked reports whether any of the parts is to have another marker than it came with.
func Remarked(parts []Part) bool {
	for i := range parts {
		if parts[i].Mark != parts[i].Had {
			return true
		}
	}
	return false
}
