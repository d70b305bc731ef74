package rewrite_test

import (
	"net/http"
	"testing"
	"time"

	"example.com/ccproxy/internal/sim"
)

func TestOnlyTheFirstRoundHasTheIdempotencyKey(t *testing.T) {
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		r.agent.Header = http.Header{"Idempotency-Key": {"key-1"}, "X-Tenant": {"tenant-1"}}
		failHiddenRound(r, 1, sim.Fault{Status: http.StatusServiceUnavailable})
		r.must(r.agent.Run(t.Context(), searchThenAnswer("Done.")))
		r.wantRequests(3)
		for index, expected := range []string{"key-1", "", ""} {
			header := r.provider.Requests()[index].Header
			assertEqual(t, "Idempotency-Key", header.Get("Idempotency-Key"), expected)
			assertEqual(t, "X-Tenant", header.Get("X-Tenant"), "tenant-1")
		}
	})
}

func TestHiddenRoundWaitsForRetryAfter(t *testing.T) {
	const defaultDelay = 250 * time.Millisecond
	for name, test := range map[string]struct {
		header   http.Header
		expected time.Duration
	}{
		"seconds":            {http.Header{"Retry-After": {"2"}}, 2 * time.Second},
		"fraction":           {http.Header{"Retry-After": {"1.5"}}, 1500 * time.Millisecond},
		"date":               {http.Header{"Retry-After": {"Sat, 01 Jan 2000 00:00:03 GMT"}}, 3 * time.Second}, // synctest starts at 00:00:00
		"past date":          {http.Header{"Retry-After": {"Fri, 31 Dec 1999 00:00:00 GMT"}}, 0},
		"milliseconds":       {http.Header{"Retry-After-Ms": {"1200"}}, 1200 * time.Millisecond},
		"azure milliseconds": {http.Header{"X-Ms-Retry-After-Ms": {"700"}}, 700 * time.Millisecond},
		"two headers":        {http.Header{"Retry-After": {"1"}, "Retry-After-Ms": {"1400"}}, 1400 * time.Millisecond},
		"negative":           {http.Header{"Retry-After": {"-1"}}, defaultDelay},
		"not a number":       {http.Header{"Retry-After": {"NaN"}}, defaultDelay},
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, []sim.API{sim.Chat}, func(t *testing.T, r *rig) {
				failHiddenRound(r, 1, sim.Fault{Status: http.StatusTooManyRequests, Header: test.header})
				r.must(r.agent.Run(t.Context(), searchThenAnswer("Done.")))
				requests := r.provider.Requests()
				assertEqual(t, "the delay", requests[2].Time.Sub(requests[1].Time), test.expected)
			})
		})
	}
}

func TestLongRetryAfterIsLeftToTheClient(t *testing.T) {
	runInEachMode(t, dialectAPIs, func(t *testing.T, r *rig) {
		failHiddenRound(r, 1, sim.Fault{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"60"}}})
		r.agent.Tell(searchThenDirect.Prompt())
		reply, err := r.agent.Step(t.Context())
		r.wantRequests(2)
		if r.agent.Stream {
			assertEqual(t, "the status of the stream with an error event", statusOf(err), http.StatusOK)
			return
		}
		assertEqual(t, "the status", statusOf(err), http.StatusTooManyRequests)
		assertEqual(t, "Retry-After", reply.Header.Get("Retry-After"), "60")
	})
}
