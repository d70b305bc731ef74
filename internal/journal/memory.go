package journal

import (
	"bytes"
	"context"

	"github.com/maypok86/otter/v2"

	"example.com/ccproxy/internal/wire"
)

const (
	maxMemoryBytes = 256 << 20
	// entryOverhead is the approximate number of bytes that the cache adds to each value.
	entryOverhead = 128
)

// Memory is a Store that lasts as long as its process, for trials and tests. Past 256 MiB it evicts the
// least used entries. It starts no goroutine and reads no clock.
type Memory struct {
	entries *otter.Cache[wire.Key, []byte]
}

// NewMemory returns an empty Memory.
func NewMemory() *Memory {
	return &Memory{otter.Must(&otter.Options[wire.Key, []byte]{
		MaximumWeight: maxMemoryBytes,
		Weigher:       func(_ wire.Key, value []byte) uint32 { return uint32(len(value) + entryOverhead) },
		Executor:      func(maintain func()) { maintain() },
	})}
}

// Get implements Store.
func (m *Memory) Get(_ context.Context, keys []wire.Key) ([][]byte, error) {
	values := make([][]byte, len(keys))
	for i, key := range keys {
		value, _ := m.entries.GetIfPresent(key)
		values[i] = bytes.Clone(value)
	}
	return values, nil
}

// Put implements Store.
func (m *Memory) Put(_ context.Context, entries []Entry) error {
	for _, e := range entries {
		m.entries.Compute(e.Key, func(old []byte, found bool) ([]byte, otter.ComputeOp) {
			if found && e.Once && !bytes.Equal(old, e.Value) {
				return []byte{}, otter.WriteOp
			}
			return append([]byte{}, e.Value...), otter.WriteOp
		})
	}
	return nil
}

// Close implements Store. The entries stay, so one Memory can outlive several proxies.
func (m *Memory) Close() error { return nil }
