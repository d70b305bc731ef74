package buffer

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// MaxBodyBytes is the size of the largest request body, before and after decoding.
const MaxBodyBytes = 128 << 20

// ErrBodyTooLarge means that a body is larger than MaxBodyBytes.
var ErrBodyTooLarge = errors.New("the request body is larger than ccproxy's limit of 128 MB")

// A Body is a request body in the buffers of a Reservation.
type Body struct {
	// Raw is the body as the client sent it.
	Raw []byte
	// Decoded is Raw without its content encoding. It is nil if that encoding is unknown or Raw is corrupt.
	Decoded []byte
}

// ReadBody reads and decodes the body of request. It reserves bytes as they arrive, never more than twice those
// received or 4 kB, whatever length the request declares. The error is one that IsLimitError accepts, or that of
// request.Body.
func (r *Reservation) ReadBody(request *http.Request) (Body, error) {
	switch {
	case request.ContentLength > MaxBodyBytes:
		return Body{}, ErrBodyTooLarge
	case request.ContentLength > r.budget.limit:
		return Body{}, ErrExceedsBudget
	}
	raw, err := r.readAll(request.Context(), request.Body, int(request.ContentLength))
	if err != nil {
		return Body{}, err
	}
	decoded, err := r.decode(request.Context(), GetEncoding(request.Header), raw)
	if IsLimitError(err) {
		return Body{}, err
	}
	return Body{Raw: raw, Decoded: decoded}, nil
}

// IsLimitError reports whether err is ErrBodyTooLarge, ErrExceedsBudget or ErrBusy.
func IsLimitError(err error) bool {
	return errors.Is(err, ErrBodyTooLarge) || errors.Is(err, ErrExceedsBudget) || errors.Is(err, ErrBusy)
}

// readAll reads source into a buffer that the reservation owns. declaredLength is negative if it is unknown.
func (r *Reservation) readAll(ctx context.Context, source io.Reader, declaredLength int) ([]byte, error) {
	index := len(r.buffers)
	r.buffers = append(r.buffers, nil)
	var data []byte
	for {
		if len(data) == cap(data) {
			capacity := getNextCapacity(len(data), declaredLength)
			if err := r.ReserveBytes(ctx, capacity-cap(data)); err != nil {
				return nil, err
			}
			if current := r.buffers[index]; current == nil || len(*current) < capacity {
				// A body with a declared length gets room for two more doublings, since each move copies it.
				larger := getBuffer(max(capacity, min(4*capacity, declaredLength+1, maxPooledBytes)))
				copy(*larger, data)
				putBuffer(current)
				r.buffers[index] = larger
			}
			data = (*r.buffers[index])[:len(data):capacity]
		}
		readCount, err := source.Read(data[len(data):cap(data)])
		data = data[:len(data)+readCount]
		switch {
		case len(data) > MaxBodyBytes:
			return nil, ErrBodyTooLarge
		case err == io.EOF:
			return data, nil
		case err != nil:
			return nil, err
		}
	}
}

// getNextCapacity returns the capacity that follows a full buffer of length bytes. The capacities double, and
// end one byte past declaredLength, which leaves room for the read that returns io.EOF.
func getNextCapacity(length, declaredLength int) int {
	capacity := declaredLength + 1
	if capacity <= length || declaredLength < 0 {
		capacity = MaxBodyBytes + 1
	}
	for capacity > max(2*length, minPooledBytes) {
		capacity = (capacity + 1) / 2
	}
	return capacity
}
