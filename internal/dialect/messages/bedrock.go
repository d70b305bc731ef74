package messages

import (
	"bytes"
	"encoding/base64"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const bedrockStream = "/invoke-with-response-stream"

// chunks is Bedrock's Framing: each event goes in base64, in a frame of the AWS event stream.
type chunks struct{ wire.EventStream }

func (c chunks) DecodeFrame(frame []byte) (name, data []byte) {
	name, data = c.EventStream.DecodeFrame(frame)
	if bytes.HasPrefix(name, []byte(wire.Exception)) {
		return []byte("error"), data
	}
	data, _ = base64.StdEncoding.DecodeString(jsonspan.SpanOf(data).Get("bytes").String()) // a bad chunk passes as unknown
	return nil, data
}

func (c chunks) AppendFrame(dst []byte, _ string, data []byte) []byte {
	return c.EventStream.AppendFrame(dst, "chunk", append(base64.StdEncoding.AppendEncode([]byte(`{"bytes":"`), data), `"}`...))
}
