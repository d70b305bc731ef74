// Package journal stores the records from which the proxy puts hidden rounds back. To a store, a
// record is opaque bytes under an unguessable key.
package journal

import (
	"context"
	"time"

	"example.com/ccproxy/internal/wire"
)

// DefaultRetention is how long an entry lasts after its last use.
const DefaultRetention = 30 * 24 * time.Hour

// An Entry is a value to store under a key.
type Entry struct {
	Key   wire.Key
	Value []byte
	// Once says that the key may have only one value. If the store holds a different one, it keeps an
	// empty value instead, for good. Without Once, the new value replaces the old.
	Once bool
}

// A Store keeps entries until their retention has passed. It is safe for concurrent use, also by
// several processes. An error is never a missing entry. No call waits without a limit.
type Store interface {
	// Get returns the value of each key in one batched read: nil if it is missing, and empty but not
	// nil if two values met under it. What it finds counts as used.
	Get(ctx context.Context, keys []wire.Key) ([][]byte, error)
	// Put stores the entries. Once it returns, they survive the death of this process.
	Put(ctx context.Context, entries []Entry) error
	Close() error
}

// A Board holds short-lived notes that the nodes of a fleet share. A Store for a fleet is also a Board.
type Board interface {
	// Claim posts a note unless the key has one. It returns the note that was there, or nil if ours won.
	Claim(ctx context.Context, key string, note []byte, ttl time.Duration) ([]byte, error)
	// Post sets a note, or removes it if note is nil.
	Post(ctx context.Context, key string, note []byte, ttl time.Duration) error
	// Peek returns the note under each key, or nil.
	Peek(ctx context.Context, keys ...string) ([][]byte, error)
}
