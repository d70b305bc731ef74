package caddymodule

import (
	"testing"
	"time"

	"go.uber.org/zap"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/wire"
)

func TestStateLastsWhileAConfigurationOrARequestUsesIt(t *testing.T) {
	key := stateKey{dir: t.TempDir(), retention: time.Hour}
	s := must(openState(key, zap.NewNop()))
	if reloaded := must(openState(key, zap.NewNop())); reloaded != s {
		t.Fatal("a reload opened a second state")
	}
	if !s.hold() {
		t.Fatal("a request was turned away")
	}
	s.release()
	s.release()
	if err := s.store.Put(t.Context(), []journal.Entry{{Key: wire.Key{1}, Value: []byte("record")}}); err != nil {
		t.Fatalf("the store was closed under a running request: %v", err)
	}
	s.release()
	select {
	case <-s.closed:
	default:
		t.Fatal("the state outlived its last user")
	}
	if s.hold() {
		t.Error("a closed state was held")
	}

	later := must(openState(key, zap.NewNop()))
	if s.hold() {
		t.Error("a closed state passed for its successor")
	}
	later.release()
	if _, open := states.References(key); open {
		t.Error("a refused request kept the successor open")
	}
}
