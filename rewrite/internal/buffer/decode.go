package buffer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	// decoderStateBytes is about what a decoder allocates besides a zstd window.
	decoderStateBytes  = 128 << 10
	maxZstdWindowBytes = 32 << 20
)

// A decoderFactory returns a reader of the decoded form of raw, and the size of the window that reading allocates.
type decoderFactory func(raw []byte) (decoder io.ReadCloser, windowBytes int, err error)

var decoderFactories = map[string]decoderFactory{
	"gzip": func(raw []byte) (io.ReadCloser, int, error) {
		decoder, err := gzip.NewReader(bytes.NewReader(raw))
		return decoder, 0, err
	},
	"deflate": func(raw []byte) (io.ReadCloser, int, error) {
		decoder, err := zlib.NewReader(bytes.NewReader(raw))
		return decoder, 0, err
	},
	"zstd": newZstdDecoder,
}

// newZstdDecoder limits every frame to the window of the first, so that its size is known before decoding.
func newZstdDecoder(raw []byte) (io.ReadCloser, int, error) {
	var header zstd.Header
	if err := header.Decode(raw); err != nil {
		return nil, 0, err
	}
	windowBytes := header.WindowSize
	if header.SingleSegment {
		windowBytes = header.FrameContentSize
	}
	windowBytes = min(max(windowBytes, zstd.MinWindowSize), maxZstdWindowBytes)
	decoder, err := zstd.NewReader(bytes.NewReader(raw), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes))
	if err != nil {
		return nil, 0, err
	}
	return decoder.IOReadCloser(), int(windowBytes), nil
}

// GetEncoding returns the Content-Encoding of header in lower case, or "" for the identity encoding.
func GetEncoding(header http.Header) string {
	return strings.TrimSuffix(strings.ToLower(header.Get("Content-Encoding")), "identity")
}

// CanDecode reports whether ReadBody decodes the Content-Encoding of header.
func CanDecode(header http.Header) bool {
	encoding := GetEncoding(header)
	return encoding == "" || decoderFactories[encoding] != nil
}

func (r *Reservation) decode(ctx context.Context, encoding string, raw []byte) ([]byte, error) {
	if encoding == "" {
		return raw, nil
	}
	newDecoder := decoderFactories[encoding]
	if newDecoder == nil {
		return nil, fmt.Errorf("unknown Content-Encoding %q", encoding)
	}
	decoder, windowBytes, err := newDecoder(raw)
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	if err := r.ReserveBytes(ctx, decoderStateBytes+windowBytes); err != nil {
		return nil, err
	}
	defer r.ReleaseBytes(decoderStateBytes + windowBytes)
	return r.readAll(ctx, decoder, -1)
}
