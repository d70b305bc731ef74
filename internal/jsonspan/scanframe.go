package jsonspan

import "bytes"

// A FrameScanner is SpanOf for the frames of a stream, without an allocation for each.
type FrameScanner struct{ s Scanner }

// SpanOf returns the value in data. It and the spans read from it last until the next call.
func (f *FrameScanner) SpanOf(data []byte) Span {
	f.s.Reset(bytes.TrimSpace(data))
	return f.s.readAll()
}
