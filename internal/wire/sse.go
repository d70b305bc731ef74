package wire

import (
	"bytes"

	"example.com/ccproxy/internal/jsonspan"
)

// A Framing is a way to put named events on a stream.
type Framing interface {
	FrameSplitter
	// DecodeFrame returns a frame's event name and data. Either may be empty.
	DecodeFrame(frame []byte) (name, data []byte)
	// AppendFrame appends a frame.
	AppendFrame(dst []byte, name string, data []byte) []byte
}

// SSE is the Framing of server-sent events, with LF or CRLF line ends.
type SSE struct{ searched int }

// FrameLength returns the length of the first event, with the blank line that ends it.
func (s *SSE) FrameLength(data []byte) int {
	for i := s.searched; ; {
		n := bytes.IndexByte(data[i:], '\n')
		if n < 0 {
			s.searched = len(data)
			return 0
		}
		i += n + 1
		if line := bytes.TrimSuffix(data[:i-1], []byte("\r")); len(line) == 0 || line[len(line)-1] == '\n' {
			s.searched = 0
			return i
		}
	}
}

// DecodeFrame returns the event's name and its data lines, joined.
func (*SSE) DecodeFrame(frame []byte) (name, data []byte) {
	for line := range bytes.Lines(frame) {
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			if value = bytes.TrimSpace(value); data == nil {
				data = value[:len(value):len(value)]
			} else {
				data = append(append(data, ' '), value...)
			}
		} else if value, ok := bytes.CutPrefix(line, []byte("event:")); ok {
			name = bytes.TrimSpace(value)
		}
	}
	return name, data
}

// AppendFrame appends an event. An empty name is left out.
func (*SSE) AppendFrame(dst []byte, name string, data []byte) []byte {
	if name != "" {
		dst = append(append(append(dst, "event: "...), name...), '\n')
	}
	dst = append(dst, "data: "...)
	// In JSON, a line break can only be space between tokens.
	for line := range bytes.Lines(data) {
		dst = append(dst, bytes.TrimRight(line, "\r\n")...)
	}
	return append(dst, "\n\n"...)
}

// IsCompleteEvent reports whether rest, the end of a stream, is an event that lacks only its blank line.
func IsCompleteEvent(rest []byte) bool {
	_, data := new(SSE).DecodeFrame(rest)
	_, err := jsonspan.Parse(data)
	return err == nil || string(data) == "[DONE]"
}
