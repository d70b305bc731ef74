package caddymodule

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/ccproxy/internal/ledger"
)

// metrics counts entries. No label takes a value that a client chooses, such as a model or a tool.
type metrics struct {
	all []prometheus.Collector

	requests, warmUps, tokens, cost, hiddenRounds, markers, pruned *prometheus.CounterVec
	standDowns, activations, emptySearches, misses, recoveries     *prometheus.CounterVec
	droppedReasoning, waited, hiddenSeconds                        *prometheus.CounterVec
	saving                                                         *prometheus.GaugeVec
	duration                                                       *prometheus.HistogramVec
}

// newMetrics returns the collectors. countUnsaved is called at each scrape.
func newMetrics(countUnsaved func() int64) *metrics {
	m := new(metrics)
	labels := []string{"provider", "api"}
	counter := func(name, help string, more ...string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "ccproxy_" + name + "_total", Help: help}, append(more, labels...))
		m.all = append(m.all, c)
		return c
	}
	m.requests = counter("requests", "Client requests, by the class of their status.", "code")
	m.warmUps = counter("warm_ups", "Requests that the proxy made to keep a cache warm.")
	m.tokens = counter("tokens", "Tokens as billed, hidden rounds and warm-ups included.", "kind")
	m.cost = counter("cost_dollars", "Cost of the requests whose price is known.")
	m.hiddenRounds = counter("hidden_rounds", "Upstream requests that the client did not see.")
	m.hiddenSeconds = counter("hidden_round_seconds", "Time that requests spent in hidden rounds.")
	m.markers = counter("markers", "Cache markers that the proxy added.")
	m.pruned = counter("pruned_tokens", "Tokens of tool output replaced by stubs.")
	m.standDowns = counter("stand_downs", "Requests whose tools were not deferred.", "reason")
	m.activations = counter("activations", "Withheld tools that were loaded.", "trigger")
	m.emptySearches = counter("empty_searches", "Searches that found no tool.")
	m.misses = counter("cache_misses", "Cache misses.", "cause")
	m.recoveries = counter("recoveries", "Times that the proxy gave something up to get a request through.")
	m.droppedReasoning = counter("dropped_reasoning", "Reasoning dropped by a recovery or by the provider.")
	m.waited = counter("sibling_wait_seconds", "Time that requests waited for a sibling.")
	m.saving = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "ccproxy_estimated_saving_dollars", Help: "Estimated saving since the start. It falls when a request costs more than going direct.",
	}, labels)
	m.duration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "ccproxy_request_duration_seconds", Help: "Time from a client request to the end of its response.",
		Buckets: prometheus.ExponentialBuckets(0.25, 2, 12),
	}, labels)
	unsaved := prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "ccproxy_unsaved_records_total", Help: "Journal records that were dropped, or not stored before their response was sent.",
	}, func() float64 { return float64(countUnsaved()) })
	m.all = append(m.all, m.saving, m.duration, unsaved)
	return m
}

func (m *metrics) add(e *ledger.Entry) {
	count := func(c *prometheus.CounterVec, n float64, label ...string) {
		if n > 0 {
			c.WithLabelValues(append(label, e.Provider, e.API)...).Add(n)
		}
	}
	if e.WarmUp {
		count(m.warmUps, 1)
	} else {
		count(m.requests, 1, strconv.Itoa(e.Status/100)+"xx")
		m.duration.WithLabelValues(e.Provider, e.API).Observe(e.Duration.Seconds())
	}
	count(m.tokens, float64(e.Usage.Input), "input")
	count(m.tokens, float64(e.Usage.Read), "cache_read")
	count(m.tokens, float64(e.Usage.Write), "cache_write")
	count(m.tokens, float64(e.Usage.Output), "output")
	count(m.hiddenRounds, float64(e.HiddenRounds))
	count(m.hiddenSeconds, e.HiddenDuration.Seconds())
	count(m.markers, float64(e.Markers))
	count(m.pruned, float64(e.Pruned))
	count(m.emptySearches, float64(len(e.EmptySearches)))
	count(m.recoveries, float64(len(e.Recoveries)))
	count(m.droppedReasoning, float64(e.DroppedReasoning))
	count(m.waited, e.Wait.Seconds())
	for _, a := range e.Activations {
		count(m.activations, 1, a.Trigger)
	}
	if e.StandDown != "" {
		count(m.standDowns, 1, string(e.StandDown))
	}
	if e.Miss != nil {
		count(m.misses, 1, e.Miss.Cause)
	}
	if e.Cost != nil {
		count(m.cost, *e.Cost)
	}
	if e.Saving != nil && !e.Observed {
		m.saving.WithLabelValues(e.Provider, e.API).Add(*e.Saving)
	}
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, c := range m.all {
		c.Describe(out)
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, c := range m.all {
		c.Collect(out)
	}
}
