package wire

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"strings"

	"github.com/aws/smithy-go/eventstream"

	"example.com/ccproxy/internal/jsonspan"
)

// Exception starts the name of an EventStream frame that reports an error.
const Exception = "exception:"

// EventStream is the Framing of AWS's binary event stream.
type EventStream struct{}

// FrameLength returns the length of the first frame, which its first four bytes give.
func (EventStream) FrameLength(data []byte) int {
	if len(data) < 4 {
		return 0
	}
	if n := max(int(binary.BigEndian.Uint32(data)), 4); n <= len(data) {
		return n
	}
	return 0
}

// DecodeFrame returns the frame's event type, or Exception and its type, and its payload.
func (EventStream) DecodeFrame(frame []byte) (name, data []byte) {
	if name, data = openEvent(frame); name != nil {
		return name, data
	}
	m, err := eventstream.NewDecoder().Decode(bytes.NewReader(frame), nil)
	if err != nil {
		return nil, nil
	}
	if event := m.Headers.Get(":event-type"); event != nil {
		return []byte(event.String()), m.Payload
	}
	name = []byte(Exception)
	if kind := m.Headers.Get(":exception-type"); kind != nil {
		name = append(name, kind.String()...)
	}
	return name, m.Payload
}

// eventType is the header that names an event, up to the length of its value.
var eventType = []byte("\x0b:event-type\x07")

// openEvent reads a sound event in place. The SDK's decoder would make 40 allocations for each few words.
func openEvent(frame []byte) (name, data []byte) {
	const prelude, checksum = 12, 4
	end := len(frame) - checksum
	if end < prelude || crc32.ChecksumIEEE(frame[:end]) != binary.BigEndian.Uint32(frame[end:]) {
		return nil, nil
	}
	payload := prelude + int(min(binary.BigEndian.Uint32(frame[4:]), uint32(end-prelude)))
	_, value, _ := bytes.Cut(frame[prelude:payload], eventType)
	if len(value) < 2 || 2+int(binary.BigEndian.Uint16(value)) > len(value) {
		return nil, nil
	}
	return value[2 : 2+binary.BigEndian.Uint16(value)], frame[payload:end]
}

// AppendFrame appends a frame.
func (EventStream) AppendFrame(dst []byte, name string, data []byte) []byte {
	kind := "event"
	if rest, ok := strings.CutPrefix(name, Exception); ok {
		kind, name = "exception", rest
	}
	out := bytes.NewBuffer(dst)
	_ = eventstream.NewEncoder().Encode(out, eventstream.Message{Payload: data, Headers: eventstream.Headers{
		{Name: ":" + kind + "-type", Value: eventstream.StringValue(name)},
		{Name: ":content-type", Value: eventstream.StringValue("application/json")},
		{Name: ":message-type", Value: eventstream.StringValue(kind)},
	}}) // a Buffer takes every write
	return out.Bytes()
}

// Fail appends the exception frame for a status. body is an error as AWSError makes it.
func (s EventStream) Fail(dst []byte, status int, body []byte) []byte {
	name := awsErrorType(status)
	return s.AppendFrame(dst, Exception+strings.ToLower(name[:1])+name[1:], body)
}

// AWSError is Dialect.Error for Bedrock.
func AWSError(header http.Header, status int, message string) []byte {
	header.Set("Content-Type", "application/json")
	header.Set("X-Amzn-Errortype", awsErrorType(status))
	return jsonspan.Edit(nil, jsonspan.Set("message", jsonspan.Quote(message)))
}

func awsErrorType(status int) string {
	switch {
	case status == http.StatusTooManyRequests:
		return "ThrottlingException"
	case status == http.StatusServiceUnavailable:
		return "ServiceUnavailableException"
	case status < http.StatusInternalServerError:
		return "ValidationException"
	}
	return "InternalServerException"
}

// Between returns the part of a path that lies between the last before and the last after, or "".
func Between(path, before, after string) string {
	from, to := strings.LastIndex(path, before), strings.LastIndex(path, after)
	if from < 0 || to < from+len(before) {
		return ""
	}
	return path[from+len(before) : to]
}
