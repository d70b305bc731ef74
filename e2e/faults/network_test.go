package faults

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ccproxy/internal/sim"
)

// twoSearches takes two hidden rounds, each of which shows the client some text, before its call.
var twoSearches = sim.Step{Text: "Looking.", Calls: []sim.Call{{Tool: tools[40].Name, Args: tools[40].Args(), Query: "zzzz"}}}

// spoilers are the ways in which a round goes wrong after so many events.
var spoilers = map[string]sim.Fault{
	"cut":     {Cut: true},
	"error":   {Error: true},
	"stall":   {Stall: 30 * time.Millisecond},
	"silence": {Stall: -1},
	"status":  {Status: http.StatusServiceUnavailable},
}

// spoil spoils one round of a response. The agent must get it whole or know that it failed, and then go on.
func (c *conversation) spoil(round int, fault sim.Fault) {
	t, name := c.rig.t, fmt.Sprintf("%s, stream=%t, round %d, %+v", c.API, c.Stream, round, fault)
	ctx, leave := context.WithTimeout(t.Context(), 2*time.Minute)
	defer leave()
	met := make(chan struct{})
	c.begin(twoSearches)
	_, err := c.try(func(n int) *sim.Fault {
		if n != round {
			return nil
		}
		if close(met); fault.Stall < 0 {
			time.AfterFunc(50*time.Millisecond, leave)
		}
		return &fault
	}, func() (*sim.Reply, error) { return c.Step(ctx) })
	select {
	case <-met:
	default:
		t.Errorf("%s: the round never came: %v", name, err)
	}
	switch {
	case err == nil && round == 0 && fault.Stall <= 0:
		t.Errorf("%s: the agent was not told", name)
	case err == nil, fault.Stall < 0:
	case fault.Stall > 0, round > 0 && (fault.Status != 0 || fault.Cut && !c.Stream):
		t.Errorf("%s: the proxy should have got past it: %v", name, err)
	case round > 0 && status(err) == 0:
		t.Errorf("%s: want the API's own error, got %v", name, err)
	default:
		wantNoKey(t, "an error", err.Error())
	}
	c.finish(twoSearches)
}

// spoilEveryStage tries every spoiler in every round, after every stride'th event.
func (r *rig) spoilEveryStage(stride int, apis ...sim.API) {
	const events = 16 // more than any of the rounds has
	var group sync.WaitGroup
	running := make(chan struct{}, 16)
	for i, api := range apis {
		for round := range 3 {
			for _, fault := range spoilers {
				for after := -1; after < events; after++ { // -1 is a response that is not streamed
					if fault.Status != 0 && after > 0 || fault.Error && after < 0 || (after+1+i+round)%stride != 0 {
						continue
					}
					c, fault := r.converse(api), fault
					c.Stream, fault.After = after >= 0, max(after, 0)
					running <- struct{}{}
					group.Go(func() { c.spoil(round, fault); <-running })
				}
			}
		}
	}
	group.Wait()
	r.drained()
}

func TestUpstreamFailsAtEveryStage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	r.spoilEveryStage(size(17, 4, 1), apis...)
}

func TestEveryProtocolCarriesFaults(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux takes its trusted roots from SSL_CERT_FILE")
	}
	for _, major := range []struct{ client, upstream int }{{1, 1}, {1, 2}, {2, 1}, {2, 2}} {
		t.Run(fmt.Sprintf("HTTP%d to HTTP%d over TLS", major.client, major.upstream), func(t *testing.T) {
			r := newRig(t, func(r *rig) {
				provider := r.upstream.Config.Handler
				r.upstream.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					if req.ProtoMajor != major.upstream {
						t.Errorf("upstream was asked over %s", req.Proto)
					}
					provider.ServeHTTP(w, req)
				})
				r.upstream.EnableHTTP2 = major.upstream == 2
			}, overTLS)
			r.transport.Protocols = new(http.Protocols)
			r.transport.Protocols.SetHTTP1(major.client == 1)
			r.transport.Protocols.SetUnencryptedHTTP2(major.client == 2)
			node := r.node()
			root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.upstream.Certificate().Raw})
			node.Env = []string{"SSL_CERT_FILE=" + node.WriteFile("root.pem", string(root))}
			node.Serve(r.flags()...)
			r.spoilEveryStage(size(17, 6, 1), sim.Messages)
		})
	}
}

func overTLS(r *rig) {
	r.upstream.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.upstream.StartTLS()
}

func TestUntrustedUpstreamGetsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, overTLS)
	r.serve()
	c := r.converse(sim.Messages)
	c.Tell("Hello.")
	_, err := c.step()
	if status(err) != http.StatusBadGateway || !strings.Contains(err.Error(), "certificate") || r.provider.Bill().Requests > 0 {
		t.Fatalf("got %v after %d requests, want a 502 that names the certificate", err, r.provider.Bill().Requests)
	}
	wantNoKey(t, "the error", err.Error())
}

func TestClientsVanishAfterEveryEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	var group sync.WaitGroup
	for i, api := range apis {
		group.Go(func() {
			for events, stride := 1+i%3, size(9, 3, 1); events < 28; events += stride {
				for _, keep := range []bool{false, true} {
					c := r.converse(api)
					c.begin(twoSearches)
					base := c.base
					if _, err := c.try(nil, func() (*sim.Reply, error) { return c.Interrupt(t.Context(), events, keep) }); err != nil {
						t.Errorf("%s, leaving after %d events: %v", api, events, err)
					}
					c.base = base // the response was not seen complete
					c.turn()
				}
			}
		})
	}
	group.Wait()
	r.drained()
}

// A trickle reads a few bytes at a time, and nothing until it is let go.
type trickle struct {
	io.ReadCloser
	letGo <-chan struct{}
}

func (s trickle) Read(p []byte) (int, error) {
	<-s.letGo
	time.Sleep(time.Millisecond)
	return s.ReadCloser.Read(p[:min(len(p), 256)])
}

func TestSlowClientsHoldUpNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	node := r.serve()
	letGo := make(chan struct{})
	var group sync.WaitGroup
	for i, api := range apis {
		c := r.converse(api)
		c.Tools = tools[:60]
		c.Client = &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			if i%2 == 0 {
				req.Body = trickle{req.Body, letGo}
			}
			response, err := r.RoundTrip(req)
			if err == nil {
				response.Body = trickle{response.Body, letGo}
			}
			return response, err
		})}
		c.begin(twoSearches)
		group.Go(func() { c.finish(twoSearches) })
	}
	for range 20 {
		defer upload(t, node.Addr, 100_000, 1000).Close()
	}
	r.conversations()
	close(letGo)
	group.Wait()
}

// upload declares a body of some length, sends a part of it, and leaves the connection open.
func upload(t *testing.T, addr string, declared, sent int) net.Conn {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_, err = fmt.Fprintf(conn, "POST /v1/messages HTTP/1.1\r\nHost: %s\r\nX-Api-Key: %s\r\nContent-Length: %d\r\n\r\n%s",
			addr, planted, declared, strings.Repeat(" ", sent))
	}
	if err != nil {
		t.Fatal(err)
	}
	return conn
}
