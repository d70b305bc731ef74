package sim

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"
)

// An event is one element of a stream.
type event struct {
	name string
	data raw
	// early is an event that goes out before the prompt has been processed.
	early bool
	// failure is an error, which the binary stream frames as an exception.
	failure bool
}

type framing int

const (
	sseFrames framing = iota
	crlfFrames
	arrayFrames
	binaryFrames
	chunkFrames // binary frames that each hold a Messages event in base64
	oneFrame
)

func (f framing) contentType() string {
	switch f {
	case sseFrames, crlfFrames:
		return "text/event-stream"
	case binaryFrames, chunkFrames:
		return "application/vnd.amazon.eventstream"
	default:
		return "application/json"
	}
}

type frameWriter struct {
	w       http.ResponseWriter
	framing framing
	started bool
}

// write sends one event, and reports whether the client is still there.
func (f *frameWriter) write(e event, last bool) bool {
	if !f.started {
		f.w.Header().Set("Content-Type", f.framing.contentType())
	}
	var err error
	switch f.framing {
	case oneFrame:
		_, err = io.WriteString(f.w, string(e.data))
		return err == nil
	case sseFrames:
		_, err = fmt.Fprintf(f.w, "%sdata: %s\n\n", pick(e.name == "", "", "event: "+e.name+"\n"), e.data)
	case crlfFrames:
		_, err = fmt.Fprintf(f.w, "%s%s\r\n\r\n", pick(e.failure, "", "data: "), e.data)
	case arrayFrames:
		_, err = fmt.Fprint(f.w, pick(f.started, ",\r\n", "["), string(e.data), pick(last, "]", ""))
	default:
		err = eventstream.NewEncoder().Encode(f.w, binaryFrame(e, f.framing == chunkFrames))
	}
	f.started = true
	_ = http.NewResponseController(f.w).Flush() // A writer that cannot flush still gets every byte.
	return err == nil
}

func binaryFrame(e event, chunk bool) (m eventstream.Message) {
	kind := pick(e.failure, "exception", "event")
	if chunk && e.failure {
		e.name, e.data = "serviceUnavailableException", obj("message", gjson.Get(string(e.data), "error.message").Str)
	} else if chunk {
		e.name, e.data = "chunk", obj("bytes", base64.StdEncoding.EncodeToString([]byte(e.data)))
	}
	m.Headers.Set(":"+kind+"-type", eventstream.StringValue(e.name))
	m.Headers.Set(":content-type", eventstream.StringValue("application/json"))
	m.Headers.Set(":message-type", eventstream.StringValue(kind))
	m.Payload = []byte(e.data)
	return m
}

func awsException(status int) string {
	return cmp.Or(map[int]string{
		400: "ValidationException", 401: "UnrecognizedClientException", 403: "AccessDeniedException",
		404: "ResourceNotFoundException", 429: "ThrottlingException", 500: "InternalServerException",
	}[status], "ServiceUnavailableException")
}

// frameReader returns a function that reads the next event, or io.EOF at a clean end.
func frameReader(f framing, source io.Reader) func() (event, error) {
	r := bufio.NewReader(source)
	switch f {
	case arrayFrames:
		return arrayReader(json.NewDecoder(r))
	case binaryFrames, chunkFrames:
		return func() (event, error) { return readBinary(r) }
	default:
		return func() (event, error) { return readSSE(r, f == crlfFrames) }
	}
}

// readSSE reads one event. Gemini's clients take bare JSON as an error, and choke on comments.
func readSSE(r *bufio.Reader, gemini bool) (e event, err error) {
	for {
		line, err := r.ReadString('\n')
		if errors.Is(err, io.EOF) && (e.data != "" || strings.TrimSpace(line) != "") {
			return e, io.ErrUnexpectedEOF
		} else if err != nil {
			return e, err
		}
		line = strings.TrimRight(line, "\r\n")
		field, value, _ := strings.Cut(line, ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case line == "" && e.data != "":
			return e, nil
		case line == "":
		case field == "data":
			e.data += raw(pick(e.data == "", "", "\n") + value)
		case gemini && line[0] == '{':
			return event{data: raw(line)}, nil
		case gemini:
			return e, fmt.Errorf("a Gemini client cannot read the line %q", line)
		case field == "event":
			e.name = value
		}
	}
}

func arrayReader(d *json.Decoder) func() (event, error) {
	token, err := d.Token()
	return func() (event, error) {
		if err != nil || token != json.Delim('[') {
			return event{}, fmt.Errorf("the stream is not a JSON array: %w", io.ErrUnexpectedEOF)
		}
		if !d.More() {
			if _, err := d.Token(); err != nil {
				return event{}, io.ErrUnexpectedEOF
			}
			return event{}, io.EOF
		}
		var element json.RawMessage
		err := d.Decode(&element)
		return event{data: raw(element)}, err
	}
}

func readBinary(r *bufio.Reader) (event, error) {
	if _, err := r.Peek(1); err != nil {
		return event{}, err
	}
	m, err := eventstream.NewDecoder().Decode(r, nil)
	if err != nil {
		return event{}, pick(errors.Is(err, io.EOF), io.ErrUnexpectedEOF, err)
	}
	name := m.Headers.Get(":event-type")
	if name == nil {
		return event{data: raw(m.Payload), failure: true}, nil
	}
	if name.String() != "chunk" {
		return event{name: name.String(), data: raw(m.Payload)}, nil
	}
	data, err := base64.StdEncoding.DecodeString(gjson.GetBytes(m.Payload, "bytes").Str)
	return event{name: gjson.GetBytes(data, "type").Str, data: raw(data)}, err
}
