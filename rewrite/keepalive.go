package rewrite

import (
	"net/http"
	"sync"
	"time"
)

// keepAliveInterval is the longest silence in a stream while the proxy withholds output.
const keepAliveInterval = 5 * time.Second

// A keepAliveSink is a clientSink that also writes keep-alive frames, from a timer. It has the only lock of
// an exchange, which it holds for no longer than a write to the client.
type keepAliveSink struct {
	// getKeepAlive returns a frame, or nil. It is called with mu held, and never while paused.
	getKeepAlive func() []byte

	mu   sync.Mutex
	sink clientSink
	// timer is nil unless keep-alive is running.
	timer *time.Timer
	// hasWritten says that data was sent since the timer last fired.
	hasWritten bool
	isPaused   bool
	isStopped  bool
}

func (s *keepAliveSink) start(status int, header http.Header) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sink.start(status, header)
}

func (s *keepAliveSink) write(data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasWritten = true
	return s.sink.write(data)
}

func (s *keepAliveSink) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isStopped {
		s.sink.flush()
	}
}

func (s *keepAliveSink) abort() { s.sink.abort() }

func (s *keepAliveSink) startKeepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(keepAliveInterval/2, s.writeKeepAlive)
}

func (s *keepAliveSink) writeKeepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isStopped {
		return
	}
	if !s.hasWritten && !s.isPaused {
		if frame := s.getKeepAlive(); frame != nil {
			_ = s.sink.write(frame) // a client that has left cancels the round
		}
	}
	s.hasWritten = false
	s.timer.Reset(keepAliveInterval / 2)
}

// pauseKeepAlive gives the caller exclusive use of the response machine until resumeKeepAlive.
func (s *keepAliveSink) pauseKeepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isPaused = true
}

func (s *keepAliveSink) resumeKeepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isPaused = false
}

// stopKeepAlive ends all use of the sink from other goroutines.
func (s *keepAliveSink) stopKeepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isStopped = true
	if s.timer != nil {
		s.timer.Stop()
	}
}
