package caddymodule

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"example.com/ccproxy/internal/journal"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/rewrite"
)

// states lets a state outlive a reload. Its users are configurations and running requests, because Caddy
// cleans a configuration up without waiting for its requests.
var states = caddy.NewUsagePool()

var errClosed = errors.New("the configuration that accepted this request has been replaced")

type stateKey struct {
	dir, store  string
	retention   time.Duration
	maxBuffered int64
}

type state struct {
	key     any // a stateKey, boxed once
	store   journal.Store
	ledger  *ledger.Ledger
	engine  *rewrite.State
	metrics *metrics
	log     currentLog
	closed  chan struct{}
	watcher atomic.Pointer[func(*ledger.Entry)]
}

// openState returns the state for key. The caller must release it. A database or server that cannot be
// used is no error here: the stores try again as they are needed.
func openState(key stateKey, log *zap.Logger) (*state, error) {
	value, _, err := states.LoadOrNew(key, func() (_ caddy.Destructor, err error) {
		s := &state{key: key, closed: make(chan struct{})}
		s.log.Store(log)
		log := zap.New(&s.log).Named(log.Name())
		if s.store, err = key.openStore(); err != nil {
			return nil, err
		}
		if s.ledger, err = ledger.Open(key.dir, log); err != nil {
			return nil, errors.Join(fmt.Errorf("state_dir: %w", err), s.store.Close())
		}
		s.engine = rewrite.NewState(rewrite.Shared{Store: s.store, Report: s.report, Log: log, MaxBuffered: key.maxBuffered})
		s.metrics = newMetrics(s.engine.UnsavedRecords)
		return s, nil
	})
	if err != nil {
		return nil, err
	}
	return value.(*state), nil
}

func (k stateKey) openStore() (journal.Store, error) {
	if k.store != "" {
		return journal.OpenRedis(k.store, k.retention)
	}
	return journal.OpenSQLite(k.dir, k.retention)
}

func (s *state) report(e *ledger.Entry) {
	s.ledger.Add(e)
	s.metrics.add(e)
	if watch := s.watcher.Load(); watch != nil {
		(*watch)(e)
	}
}

// hold adds a user, unless the state has closed.
func (s *state) hold() bool {
	value, _, err := states.LoadOrNew(s.key, func() (caddy.Destructor, error) { return nil, errClosed })
	if err == nil && value != s {
		s.release()
	}
	return value == s
}

func (s *state) release() {
	if _, err := states.Delete(s.key); err != nil {
		s.log.Load().Error("closing the journal and the ledger", zap.Error(err))
	}
}

// Destruct implements caddy.Destructor.
func (s *state) Destruct() error {
	defer close(s.closed)
	s.engine.Close()
	return errors.Join(s.ledger.Close(), s.store.Close())
}

// A currentLog writes to the logs of the configuration that started last, since a state outlives those
// of the one that opened it.
type currentLog struct{ atomic.Pointer[zap.Logger] }

func (l *currentLog) Enabled(level zapcore.Level) bool         { return l.Load().Core().Enabled(level) }
func (l *currentLog) With(fields []zapcore.Field) zapcore.Core { return l.Load().Core().With(fields) }
func (l *currentLog) Sync() error                              { return l.Load().Sync() }

func (l *currentLog) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return l.Load().Core().Check(entry, checked)
}

func (l *currentLog) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	return l.Load().Core().Write(entry, fields)
}
