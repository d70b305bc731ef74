package rewrite

import (
	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// This file gives other modules the names of the types that the API uses.

type (
	// A Store keeps the journal: the records from which hidden rounds are restored.
	Store = journal.Store
	// StoreEntry and StoreKey are the types that an implementation of Store needs.
	StoreEntry = journal.Entry
	StoreKey   = wire.Key
	// An Entry is the account of one request: its usage, its cost, and what the proxy did.
	Entry = ledger.Entry
	// Usage is the tokens that the provider reported.
	Usage = wire.Usage
	// Models is what is known about providers and models.
	Models = models.Table
)

// OpenStore opens or creates the embedded store in directory. Several processes may share it. A record
// lasts 30 days from its last use. Close the State before the Store.
func OpenStore(directory string) (Store, error) {
	store, err := journal.OpenSQLite(directory, journal.DefaultRetention)
	if err != nil {
		return nil, err
	}
	return store, nil
}

// OpenRedisStore returns the store for a fleet, in the Redis or Valkey at url.
func OpenRedisStore(url string) (Store, error) {
	store, err := journal.OpenRedis(url, journal.DefaultRetention)
	if err != nil {
		return nil, err
	}
	return store, nil
}

// NewModels returns the built-in model data, followed by the JSON rules in override, which may be empty.
func NewModels(override []byte) (*Models, error) { return models.New(override) }
