package buffer_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"example.com/ccproxy/rewrite/internal/buffer"
)

func newRequest(body io.Reader, declaredLength int, encoding string) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "/", body)
	request.ContentLength = int64(declaredLength)
	request.Header.Set("Content-Encoding", encoding)
	return request
}

func expectError(t *testing.T, actual, expected error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Errorf("got the error %v, expected %v", actual, expected)
	}
}

func encode(t *testing.T, encoding string, data []byte) []byte {
	var encoded bytes.Buffer
	var writer io.WriteCloser
	switch encoding {
	case "gzip":
		writer = gzip.NewWriter(&encoded)
	case "deflate":
		writer = zlib.NewWriter(&encoded)
	case "zstd":
		writer, _ = zstd.NewWriter(&encoded)
	default:
		return data
	}
	writer.Write(data)
	expectError(t, writer.Close(), nil)
	return encoded.Bytes()
}

func TestReadBodyReturnsRawAndDecodedBytes(t *testing.T) {
	const limit = 32 << 20
	budget := buffer.NewBudget(limit)
	for _, encoding := range []string{"", "identity", "gzip", "deflate", "zstd"} {
		for _, size := range []int{1, 4095, 4096, 4097, 300_000, 3 << 20} {
			expected := bytes.Repeat([]byte("0123456"), size)[:size]
			raw := encode(t, encoding, expected)
			for _, declaredLength := range []int{len(raw), -1, 0} {
				reservation := budget.NewReservation()
				body, err := reservation.ReadBody(newRequest(iotest.HalfReader(bytes.NewReader(raw)), declaredLength, encoding))
				if err != nil || !bytes.Equal(body.Raw, raw) || !bytes.Equal(body.Decoded, expected) {
					t.Errorf("encoding %q, size %d, declared %d: got %d bytes and the error %v", encoding, size, declaredLength, len(body.Decoded), err)
				}
				reservation.Release()
			}
		}
	}
	expectError(t, budget.NewReservation().TryReserveBytes(limit), nil)
}

func TestUndecodableBodyKeepsItsRawBytes(t *testing.T) {
	for _, encoding := range []string{"gzip", "deflate", "zstd", "br"} {
		body, err := buffer.NewBudget(1 << 20).NewReservation().ReadBody(newRequest(strings.NewReader("corrupt"), 7, encoding))
		if err != nil || string(body.Raw) != "corrupt" || body.Decoded != nil {
			t.Errorf("%s: got %q and the error %v", encoding, body, err)
		}
	}
}

func TestReadBodyEnforcesLimits(t *testing.T) {
	const limit = 1 << 20
	// A frame header that declares a window of 32 MB, and one empty block.
	largeWindow := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, 15 << 3, 1, 0, 0}
	for request, expected := range map[*http.Request]error{
		newRequest(http.NoBody, buffer.MaxBodyBytes+1, ""):                              buffer.ErrBodyTooLarge,
		newRequest(http.NoBody, limit+1, ""):                                            buffer.ErrExceedsBudget,
		newRequest(bytes.NewReader(make([]byte, limit+1)), -1, ""):                      buffer.ErrExceedsBudget,
		newRequest(bytes.NewReader(encode(t, "gzip", make([]byte, limit))), -1, "gzip"): buffer.ErrExceedsBudget,
		newRequest(bytes.NewReader(largeWindow), -1, "zstd"):                            buffer.ErrExceedsBudget,
		newRequest(iotest.ErrReader(io.ErrUnexpectedEOF), 9, ""):                        io.ErrUnexpectedEOF,
	} {
		_, err := buffer.NewBudget(limit).NewReservation().ReadBody(request)
		expectError(t, err, expected)
	}
}

func TestStalledUploadReservesAtMostTwiceWhatArrived(t *testing.T) {
	const limit = 8 << 20
	for _, receivedBytes := range []int{1, 5000, 600_000} {
		synctest.Test(t, func(t *testing.T) {
			budget := buffer.NewBudget(limit)
			body, client := io.Pipe()
			defer client.Close()
			go func() { _, _ = budget.NewReservation().ReadBody(newRequest(body, limit-1, "")) }()
			client.Write(make([]byte, receivedBytes))
			synctest.Wait()
			other := budget.NewReservation()
			expectError(t, other.TryReserveBytes(limit-receivedBytes+1), buffer.ErrBusy)
			expectError(t, other.TryReserveBytes(limit-max(2*receivedBytes, 4096)), nil)
		})
	}
}

func TestReserveBytesWaitsUntilReleaseTimeoutOrCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := buffer.NewBudget(100)
		expectWait := func(ctx context.Context, byteCount int, expected error, expectedWait time.Duration) {
			t.Helper()
			start := time.Now()
			expectError(t, budget.NewReservation().ReserveBytes(ctx, byteCount), expected)
			if time.Since(start) != expectedWait {
				t.Errorf("reserving %d bytes took %s, expected %s", byteCount, time.Since(start), expectedWait)
			}
		}
		holder := budget.NewReservation()
		expectError(t, holder.TryReserveBytes(80), nil)
		expectWait(t.Context(), 101, buffer.ErrExceedsBudget, 0)
		expectWait(t.Context(), 50, buffer.ErrBusy, 5*time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expectWait(ctx, 50, buffer.ErrBusy, time.Second)

		time.AfterFunc(time.Second, func() { expectWait(t.Context(), 10, nil, 0) })
		time.AfterFunc(2*time.Second, holder.Release)
		expectWait(t.Context(), 50, nil, 2*time.Second)
	})
}

func TestReservationsDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := buffer.NewBudget(100)
		first := budget.NewReservation()
		second := budget.NewReservation()
		expectError(t, first.TryReserveBytes(50), nil)
		expectError(t, second.TryReserveBytes(50), nil)
		start := time.Now()
		var group sync.WaitGroup
		group.Go(func() { expectError(t, first.ReserveBytes(t.Context(), 10), nil) })
		synctest.Wait()
		expectError(t, second.ReserveBytes(t.Context(), 10), buffer.ErrBusy)
		second.Release()
		group.Wait()
		if time.Since(start) != 0 {
			t.Errorf("the reservations waited %s", time.Since(start))
		}
	})
}

func TestReaderFailsAfterRelease(t *testing.T) {
	reservation := buffer.NewBudget(1).NewReservation()
	pieces := [][]byte{[]byte("first"), []byte("second")}
	expectError(t, iotest.TestReader(reservation.NewReader(pieces), []byte("firstsecond")), nil)
	reader := reservation.NewReader(pieces)
	reservation.Release()
	_, err := io.ReadAll(reader)
	expectError(t, err, http.ErrBodyReadAfterClose)
}

func TestConcurrentReadsGetEachByteOnce(t *testing.T) {
	const pieceCount = 4000
	reader := buffer.NewBudget(1).NewReservation().NewReader(slices.Repeat([][]byte{{'a'}}, pieceCount))
	var group sync.WaitGroup
	var total atomic.Int64
	for range 3 {
		group.Go(func() {
			byteCount, _ := io.Copy(io.Discard, iotest.OneByteReader(reader))
			total.Add(byteCount)
		})
	}
	group.Wait()
	if total.Load() != pieceCount {
		t.Errorf("%d bytes were read, expected %d", total.Load(), pieceCount)
	}
}
