package wire_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

func cut(f wire.Framing, stream []byte, step int) (frames []string) {
	var data []byte
	for piece := range slices.Chunk(stream, step) {
		data = append(data, piece...)
		for n := f.FrameLength(data); n > 0; n = f.FrameLength(data) {
			frames, data = append(frames, string(data[:n])), data[n:]
		}
	}
	return frames
}

func TestSSE(t *testing.T) {
	frames := []string{": comment\n\n", "\n", "event: a\r\ndata: {\r\ndata:}\r\n\r\n", "data: " + strings.Repeat("x", 1<<20) + "\n\n"}
	dt.Equal(t, slices.Equal(cut(new(wire.SSE), []byte(strings.Join(frames, "")+"data: cut\n"), 7), frames), true)
	name, data := new(wire.SSE).DecodeFrame([]byte(frames[2]))
	dt.Equal(t, []string{string(name), string(data)}, []string{"a", "{ }"})
}

func FuzzFraming(f *testing.F) {
	for _, seed := range []string{``, `null`, `{"a":`, "\x00\x00\x00\x05\xff", "a\n\nb", " {\t\"a\" :\r\n[ 1 ,\n\n\"\\n\" ] } ", known} {
		f.Add([]byte(seed))
	}
	f.Add([]byte("data: 1\r\n\r\n\n\r\ndata:2\n\r\nevent"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, framing := range []func() wire.Framing{func() wire.Framing { return new(wire.SSE) }, func() wire.Framing { return wire.EventStream{} }} {
			dt.Equal(t, cut(framing(), raw, 1), cut(framing(), raw, len(raw)+1))
			if _, err := jsonspan.Parse(raw); err != nil {
				continue
			}
			frame := framing().AppendFrame(nil, "name", raw)
			dt.Equal(t, cut(framing(), bytes.Repeat(frame, 2), 3), []string{string(frame), string(frame)})
			name, data := framing().DecodeFrame(frame)
			dt.Equal(t, []any{string(name), string(jsonspan.Canonicalize(data))}, []any{"name", string(jsonspan.Canonicalize(raw))})
		}
	})
}
