//go:build linux

// Speed measures the real binary beside plain Caddy, with the journal and the ledger on. It exits with
// status 1 if a row exceeds its CPU limit.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	binary  = flag.String("bin", "", "the ccproxy binary (default: build ./cmd/ccproxy)")
	portkey = flag.String("portkey", "", "a `directory` in which npm has installed @portkey-ai/gateway, to run that too over cleartext")
	only    = flag.String("run", "", "measure only the rows whose transport, API and name, such as \"TLS messages 2 MB\", match this `regexp`")
	limited = flag.Bool("limits", false, "measure only the rows that have a CPU limit")
	seconds = flag.Float64("seconds", 6, "how long to measure each row")
)

// A scenario is one row of the table.
type scenario struct {
	name string
	// size is a request's bytes, messages the least number in its history, and events the length of its stream.
	size, tools, messages, events int
	// fresh makes the whole history new in each request, and searches gives each turn a hidden round.
	fresh, searches, images bool
	// connections is how many conversations run at once, if more than one.
	connections int
	// restarts starts the target anew before each request.
	restarts bool
	// everyAPI runs the row on the other APIs too.
	everyAPI bool
	// limit is the CPU limit that applies to the row, if any.
	limit *cpuLimit
}

// A cpuLimit is the most CPU that ccproxy may use for a request, as a multiple of plain Caddy's.
type cpuLimit struct{ tls, cleartext float64 }

var (
	growingLimit = &cpuLimit{tls: 1.5, cleartext: 1.8}
	allNewLimit  = &cpuLimit{tls: 2.5, cleartext: 3.0}
)

var scenarios = []scenario{
	{name: "200 kB", size: 200e3, tools: 126, everyAPI: true, limit: growingLimit},
	{name: "600 kB", size: 600e3, tools: 126, everyAPI: true, limit: growingLimit},
	{name: "2 MB", size: 2e6, tools: 126, everyAPI: true, limit: growingLimit},
	{name: "600 kB, all new", size: 600e3, tools: 126, fresh: true, everyAPI: true, limit: allNewLimit},
	{name: "200 kB, 200-event stream", size: 200e3, tools: 126, events: 200, everyAPI: true},
	{name: "2 kB, no tools", fresh: true, everyAPI: true},
	{name: "200 kB, 16 connections", size: 200e3, tools: 126, connections: 16},
	{name: "600 kB, 16 connections", size: 600e3, tools: 126, connections: 16},
	{name: "2 MB, 16 connections", size: 2e6, tools: 126, connections: 16},
	{name: "200 kB, a hidden round", size: 200e3, tools: 126, searches: true},
	{name: "2 MB, a hidden round", size: 2e6, tools: 126, searches: true},
	{name: "2 MB of images", size: 2e6, tools: 126, images: true},
	{name: "20 MB of images", size: 20e6, tools: 126, images: true},
	{name: "1,000 tools", tools: 1000},
	{name: "10,000 tools", tools: 10000},
	{name: "500 messages", tools: 126, messages: 500},
	{name: "5,000 messages", tools: 126, messages: 5000},
	{name: "200 kB after a restart", size: 200e3, tools: 126, restarts: true},
	{name: "2 MB after a restart", size: 2e6, tools: 126, restarts: true},
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "ccproxy-speed")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if *binary == "" {
		*binary = filepath.Join(dir, "ccproxy")
		if out, err := exec.Command("go", "build", "-o", *binary, "example.com/ccproxy/cmd/ccproxy").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	tlsServer, err := startTLSUpstream(dir)
	if err != nil {
		return err
	}
	defer tlsServer.Close()
	cleartextServer := httptest.NewServer(new(upstream))
	defer cleartextServer.Close()

	var violations []error
	for _, server := range []*httptest.Server{tlsServer, cleartextServer} {
		tableViolations, err := printTable(dir, server, wanted)
		if err != nil {
			return err
		}
		violations = append(violations, tableViolations...)
	}
	if !*limited {
		err = startUp(dir, wanted)
	}
	return errors.Join(err, errors.Join(violations...))
}

// printTable measures the rows that match filter against server, and returns an error for each exceeded limit.
// Over cleartext, it measures only the first API's main rows.
func printTable(dir string, server *httptest.Server, filter *regexp.Regexp) (violations []error, err error) {
	isTLS := server.TLS != nil
	transport := "cleartext"
	if isTLS {
		transport = "TLS"
	}
	fmt.Printf("\nUpstream over %s:\n\n", transport)
	fmt.Println("| API | Request | Proxy | CPU, ms | times Caddy | Added latency, ms | times Caddy | Peak memory, MB | times Caddy | Throughput, times Caddy |")
	fmt.Println("|---|---|---|--:|--:|--:|--:|--:|--:|--:|")
	for i, f := range formats {
		for _, s := range scenarios {
			name := transport + " " + f.name + " " + s.name
			isInTable := i == 0 && s.everyAPI || isTLS && (i == 0 || s.everyAPI)
			if !isInTable || !filter.MatchString(name) || *limited && s.limit == nil {
				continue
			}
			cpuRatio, err := measure(dir, server, f, s)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if limit := s.limit.get(isTLS); cpuRatio > limit {
				violations = append(violations, fmt.Errorf("%s: CPU is %.2f times Caddy's, and the limit is %.1f", name, cpuRatio, limit))
			}
		}
	}
	return violations, nil
}

// get returns the limit for a transport. A nil cpuLimit is unlimited.
func (l *cpuLimit) get(isTLS bool) float64 {
	switch {
	case l == nil:
		return math.Inf(1)
	case isTLS:
		return l.tls
	}
	return l.cleartext
}

// A sample is what one target did in one scenario.
type sample struct {
	*target
	agents    []*agent
	latencies []time.Duration
	busy, cpu time.Duration
}

// measure prints a scenario's rows, and returns ccproxy's CPU as a multiple of plain Caddy's.
func measure(parent string, server *httptest.Server, f *format, s scenario) (cpuRatio float64, err error) {
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return 0, err
	}
	gateway := ""
	if server.TLS == nil && f == formats[0] && s.everyAPI && s.events == 0 { // Portkey 1.15.2 answers this stream with a 500
		gateway = *portkey
	}
	targets, err := newTargets(dir, server.URL, f, gateway)
	samples := make([]*sample, len(targets))
	for i, t := range targets {
		defer t.stop()
		samples[i] = &sample{target: t}
		for n := 0; n < max(s.connections, 1) && err == nil; n++ {
			var a *agent
			a, err = newAgent(s, f, t, uint64(n))
			samples[i].agents = append(samples[i].agents, a)
		}
	}
	if err != nil {
		return 0, err
	}
	// The first rounds warm up. A process is charged for what it does between its rounds too.
	for _, length := range []float64{*seconds / 6, *seconds} {
		for _, x := range samples {
			x.latencies, x.busy, x.cpu = nil, 0, -x.target.cpu()
		}
		for end := time.Now().Add(time.Duration(length * float64(time.Second))); time.Now().Before(end); {
			for _, x := range samples {
				if err := x.round(s); err != nil {
					return 0, err
				}
			}
		}
	}
	time.Sleep(1200 * time.Millisecond) // for the journal and the ledger to write what waits
	for _, x := range samples {
		x.cpu = (x.cpu + x.target.cpu()) / time.Duration(len(x.latencies))
	}
	direct, caddy := samples[0], samples[1]
	for _, x := range samples[2:] {
		added := median(x.latencies) - median(direct.latencies)
		fmt.Printf("| %s | %s | %s | %.2f | %.2f | %.2f | %.2f | %.0f | %.2f | %.2f |\n", f.name, s.name, x.name,
			ms(x.cpu), ms(x.cpu)/ms(caddy.cpu), ms(added), ms(added)/ms(median(caddy.latencies)-median(direct.latencies)),
			x.peak(), x.peak()/caddy.peak(), x.rate()/caddy.rate())
	}
	return ms(samples[2].cpu) / ms(caddy.cpu), nil
}

// round has each of a target's agents make a few requests.
func (x *sample) round(s scenario) error {
	requests := 20
	if s.restarts {
		x.cpu += x.target.cpu()
		x.stop()
		if err := x.start(); err != nil {
			return err
		}
		requests, x.cpu = 1, x.cpu-x.target.cpu()
	}
	var group errgroup.Group
	latencies, start := make([]time.Duration, requests*len(x.agents)), time.Now()
	for i, a := range x.agents {
		group.Go(func() (err error) {
			for n := 0; n < requests && err == nil; n++ {
				latencies[i*requests+n], err = a.step()
			}
			return err
		})
	}
	err := group.Wait()
	x.latencies, x.busy = append(x.latencies, latencies...), x.busy+time.Since(start)
	return err
}

func (x *sample) rate() float64 { return float64(len(x.latencies)) / x.busy.Seconds() }

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }
