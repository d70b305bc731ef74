package gemini

import (
	"bytes"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const space = " \t\r\n"

// A framing cuts and seals either form of the stream: server-sent events, or one JSON array. In the array
// a frame is an element with the bracket or comma before it, or else the closing bracket.
type framing struct {
	array bool
	// blank ends every event that we write. It is upstream's own, as Google's Go SDK misreads LF after CRLF.
	blank string
	// opened says that the client has had the array's opening bracket.
	opened bool
	cutter
}

// A cutter is the state of the search for a frame's end. It looks at each byte once.
type cutter struct {
	sse       wire.SSE
	at, depth int
	inString  bool
}

func (f *framing) FrameLength(data []byte) int {
	if !f.array && (len(data) == 0 || data[0] != '{') { // an error among events may be bare JSON
		return f.sse.FrameLength(data)
	}
	if n := len(data) - len(bytes.TrimLeft(data, space)); n > 0 {
		return n
	}
	for ; f.at < len(data); f.at++ {
		switch c := data[f.at]; {
		case f.inString && c == '\\':
			f.at++
		case c == '"':
			f.inString = !f.inString
		case f.inString:
		case c == '{':
			f.depth++
		case c == '}' && f.depth > 1:
			f.depth--
		case c == '}' || c == ']' && f.depth == 0:
			n := f.at + 1
			f.cutter = cutter{}
			return n
		}
	}
	return 0
}

// open returns the JSON in a frame, if it has any.
func (f *framing) open(frame []byte) []byte {
	if f.array || bytes.HasPrefix(frame, []byte("{")) {
		return bytes.TrimLeft(frame, "[,"+space)
	}
	_, data := f.sse.DecodeFrame(frame)
	if f.blank == "" && len(data) > 0 {
		if f.blank = "\n\n"; bytes.HasSuffix(frame, []byte("\r\n")) {
			f.blank = "\r\n\r\n"
		}
	}
	return data
}

func (f *framing) seal(dst, data []byte) []byte {
	switch {
	case !f.array:
		dst = f.sse.AppendFrame(dst, "", data)
		return f.KeepAlive(dst[:len(dst)-len("\n\n")])
	case f.opened:
		dst = append(dst, ",\r\n"...)
	default:
		dst, f.opened = append(dst, '['), true
	}
	return append(dst, data...)
}

// KeepAlive appends an empty event. A comment breaks Google's SDKs, and so does half of a blank line.
func (f *framing) KeepAlive(dst []byte) []byte {
	if f.blank == "" {
		return append(dst, "\n\n"...)
	}
	return append(dst, f.blank...)
}

func (f *framing) end(dst []byte) []byte {
	if f.array {
		return append(dst, ']')
	}
	return dst
}

// Fail appends the error as Google does: as the array's last element, or as bare JSON, which is the only
// form that all its SDKs raise. A refused array request has its error in an array already.
func (f *framing) Fail(dst []byte, _ int, body []byte) []byte {
	for first := range jsonspan.SpanOf(body).Elements() {
		body = first.Raw
		break
	}
	if f.array {
		return f.end(f.seal(dst, body))
	}
	for line := range bytes.Lines(body) {
		dst = append(dst, bytes.TrimSpace(line)...)
	}
	return append(dst, '\n')
}
