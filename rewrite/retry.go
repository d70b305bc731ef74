package rewrite

import (
	"net/http"
	"strconv"
	"time"
)

const (
	maxRetries = 2
	// firstRetryDelay is quadrupled for each further retry, unless upstream names a delay.
	firstRetryDelay = 250 * time.Millisecond
	maxRetryDelay   = 10 * time.Second
)

// waitToRetry waits and reports true if a round after a hidden one failed in a way that may pass. The failure
// of a first round is the client's to retry.
func (e *exchange) waitToRetry(round *roundDriver) bool {
	if !round.result.IsTransient || len(round.outbound.HiddenRounds) == 0 || e.retryCount >= maxRetries || round.header.Get("X-Should-Retry") == "false" {
		return false
	}
	delay, ok := parseRetryAfter(round.header, time.Now())
	if !ok {
		delay = firstRetryDelay << (2 * e.retryCount)
	}
	ctx := e.request.http.Context()
	if delay > maxRetryDelay || ctx.Err() != nil {
		return false
	}
	e.retryCount++
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

var retryAfterUnits = map[string]time.Duration{"Retry-After": time.Second, "Retry-After-Ms": time.Millisecond, "X-Ms-Retry-After-Ms": time.Millisecond}

// parseRetryAfter returns the longest delay that header asks for, in any of its forms.
func parseRetryAfter(header http.Header, now time.Time) (delay time.Duration, ok bool) {
	for name, unit := range retryAfterUnits {
		count, err := strconv.ParseFloat(header.Get(name), 64)
		if err == nil && count >= 0 {
			delay = max(delay, time.Duration(min(count*float64(unit), float64(time.Hour))))
			ok = true
		}
	}
	date, err := http.ParseTime(header.Get("Retry-After"))
	if err == nil {
		return max(delay, date.Sub(now)), true
	}
	return delay, ok
}
