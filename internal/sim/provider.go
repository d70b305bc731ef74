package sim

import (
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"
)

// A Provider serves every API. The zero value is ready; set its fields before the first request.
type Provider struct {
	// Now is the cache's clock. It defaults to time.Now.
	Now func() time.Time
	// Latency passes before a response begins, and so before its cache entries can be read. Gap
	// passes between events.
	Latency, Gap time.Duration
	// BlockByBlock makes the lookback count every call and result on the Claude API too, where a
	// run of them is otherwise one position.
	BlockByBlock bool
	// Key, if set, is the only credential accepted.
	Key string
	// Flavor, if set, is how Chat requests are treated, whatever their path and model.
	Flavor API
	// Traits, if set, may change what a model does.
	Traits func(model string, t *Traits)
	// Fault, if set, is asked about each request that the provider would accept, with its Prompt
	// and Output in place. It may be called concurrently, and returns nil for no fault.
	Fault func(*Request) *Fault
	// IDs is how ids and signatures are generated.
	IDs IDMode
	// EditArgs, if set, returns the arguments to send for each call that the model makes. It lets the output
	// depend on the request where the script does not. It may be called concurrently.
	EditArgs func(r *Request, args string) string
	// EditName is EditArgs for each call's namespace and name.
	EditName func(r *Request, namespace, name string) (string, string)
	// LogLimit is how many of the latest requests are kept: all if 0, none if negative.
	LogLimit int

	mu     sync.Mutex
	cache  cache
	chains chains
	log    []*Request
	bill   Bill
}

// A Fault spoils one response.
type Fault struct {
	// Status is an error to answer with, in the API's shape unless Body is set. Nothing is billed.
	Status        int
	Message, Body string
	// Header is added to the response, with a Status or without.
	Header http.Header
	// After is how many events go out before a stall, an error event or a cut, in that order. The
	// last event never does. A response that is not streamed counts as one event.
	After int
	// Stall is how long to fall silent: until the client leaves, if negative.
	Stall time.Duration
	// Error ends the stream with the API's error event, and Cut aborts the connection.
	Error, Cut bool
}

// Requests returns the log, oldest first.
func (p *Provider) Requests() []*Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.log)
}

// Bill returns the totals so far.
func (p *Provider) Bill() Bill {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bill
}

func (p *Provider) now() time.Time {
	if p.Now != nil {
		return p.Now()
	}
	return time.Now()
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{provider: p, declared: map[string]*declaration{}}
	if id, ok := parseStoredRequest(r); ok {
		x.serveStored(w, r, id)
		return
	}
	if !x.route(r) {
		http.Error(w, "The simulator has no such endpoint.", http.StatusNotFound)
		return
	}
	p.mu.Lock()
	x.N, x.Time, x.URL, x.Header = p.bill.Requests, p.now(), r.URL.RequestURI(), r.Header.Clone()
	p.bill.Requests++
	p.mu.Unlock()

	v := x.think(r)
	if x.refusal != nil {
		x.Status, x.Refusal, x.Dropped = x.refusal.status, x.refusal.message, nil
		p.record(x, nil)
		x.writeFailure(w, x.refusal, "")
		return
	}
	fault := &Fault{}
	if p.Fault != nil {
		fault = cmp.Or(p.Fault(&x.Request), fault)
	}
	maps.Copy(w.Header(), fault.Header)
	x.Status = cmp.Or(fault.Status, http.StatusOK)
	switch {
	case fault.Status != 0:
		x.Usage, x.Output, x.Dropped = Usage{}, nil, nil
		p.record(x, nil)
		if wait(r.Context(), fault.Stall) {
			x.writeFailure(w, fault.refusal(), fault.Body)
		}
	case x.Counting:
		p.record(x, nil)
		writeJSON(w, http.StatusOK, x.API.format().whole(x))
	default:
		fresh := p.record(x, v)
		x.respond(r.Context(), w, fault, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.cache.store(fresh, p.now())
			p.bill.Add(x.Usage)
		})
	}
}

func (f *Fault) refusal() *refusal {
	return &refusal{status: cmp.Or(f.Status, statusOverloaded), message: cmp.Or(f.Message, "Simulated fault.")}
}

const statusOverloaded = 529

// think reads the request and has the model answer it, unless it is refused.
func (x *exchange) think(r *http.Request) *visit {
	p := x.provider
	x.credential = credentialOf(r)
	var err error
	if x.Body, err = readBody(r); err != nil || !gjson.Valid(x.Body) || !gjson.Parse(x.Body).IsObject() {
		x.refuse("The request body is not valid JSON.")
		return nil
	}
	x.body = gjson.Parse(x.Body).Map()
	x.Model, x.Stream = cmp.Or(x.Model, x.body["model"].Str), x.Stream || x.body["stream"].Bool()
	if x.API == Chat {
		x.API = cmp.Or(p.Flavor, chatFlavor(r.URL.Path, x.Model))
	}
	if p.Key != "" && x.credential != p.Key {
		x.refuse("The API key is not valid.").status = http.StatusUnauthorized
	} else if x.Model == "" {
		x.refuse("model: Field required")
	}
	if x.traits = traitsOf(x.API, x.Model); p.Traits != nil {
		p.Traits(x.Model, &x.traits)
	}
	x.thinks = x.traits.Thinks
	x.API.format().read(x)
	if x.bind(); x.refusal != nil {
		return nil
	}
	x.clear()
	v := x.render()
	if x.Prewarm {
		x.stop = stopLimit
	} else if !x.Counting {
		x.generate()
		x.assignCallIDs()
		x.editCalls()
		x.signOutput()
	}
	size := 0
	for i := range x.output {
		x.Output = append(x.Output, x.output[i].segment())
		size += x.Output[i].size()
	}
	x.Usage.Output = (size + 3) / 4
	return v
}

// editCalls applies Provider.EditArgs and Provider.EditName to the output's calls.
func (x *exchange) editCalls() {
	for i := range x.output {
		b := &x.output[i]
		if b.kind == kindCall && x.provider.EditArgs != nil {
			b.args = x.provider.EditArgs(&x.Request, b.args)
		}
		if b.kind == kindCall && x.provider.EditName != nil {
			b.namespace, b.name = x.provider.EditName(&x.Request, b.namespace, b.name)
		}
	}
}

// record logs the request, after taking it to the cache if v is set.
func (p *Provider) record(x *exchange, v *visit) (fresh map[uint64]entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if v != nil {
		fresh = p.cache.read(x, v)
		p.bill.Dropped += len(x.Dropped)
	}
	if x.refusal != nil {
		p.bill.Refusals++
	}
	if p.LogLimit >= 0 {
		p.log = append(p.log, new(x.Request))
	}
	if p.LogLimit > 0 && len(p.log) > p.LogLimit {
		p.log = slices.Delete(p.log, 0, 1)
	}
	return fresh
}

// respond sends the response, and calls begin just before its first output.
func (x *exchange) respond(ctx context.Context, w http.ResponseWriter, fault *Fault, begin func()) {
	f, out := x.API.format(), &frameWriter{w: w, framing: x.framing}
	var events []event
	if x.Stream {
		events = f.stream(x)
	} else {
		events, out.framing = []event{{data: f.whole(x)}}, oneFrame
	}
	w.Header().Set("Request-Id", newID("req_"))
	begin = sync.OnceFunc(begin)
	latency := x.provider.Latency
	for i, e := range events {
		if i == min(fault.After, len(events)-1) {
			switch {
			case !wait(ctx, fault.Stall):
				return
			case fault.Error && x.Stream:
				failure := fault.refusal()
				failure.sequence = i
				out.write(f.failureEvent(failure), true)
				return
			case fault.Error:
				x.writeFailure(w, fault.refusal(), fault.Body)
				return
			case fault.Cut:
				panic(http.ErrAbortHandler)
			}
		}
		if !e.early {
			if !wait(ctx, latency) {
				return
			}
			latency = x.provider.Gap
			begin()
		}
		if !out.write(e, i == len(events)-1) {
			return
		}
	}
}

func (x *exchange) writeFailure(w http.ResponseWriter, r *refusal, body string) {
	if x.API == Bedrock || x.API == Converse {
		w.Header().Set("X-Amzn-Errortype", awsException(r.status))
		body = cmp.Or(body, string(obj("message", r.message)))
	}
	writeJSON(w, r.status, cmp.Or(raw(body), x.API.format().failure(r)))
}

func writeJSON(w http.ResponseWriter, status int, body raw) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, string(body)) // A client that has left needs no answer.
}

// wait reports whether d passed before ctx ended. A negative d never passes.
func wait(ctx context.Context, d time.Duration) bool {
	if d != 0 {
		select {
		case <-ctx.Done():
		case <-time.After(pick(d < 0, 1<<62, d)):
		}
	}
	return ctx.Err() == nil
}

func readBody(r *http.Request) (string, error) {
	var source io.Reader = r.Body
	switch r.Header.Get("Content-Encoding") {
	case "gzip":
		z, err := gzip.NewReader(r.Body)
		if err != nil {
			return "", err
		}
		source = z
	case "zstd":
		z, err := zstd.NewReader(r.Body, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return "", err
		}
		defer z.Close()
		source = z
	}
	var body strings.Builder
	body.Grow(int(min(max(r.ContentLength, 0), 1<<25)))
	_, err := io.Copy(&body, source)
	return body.String(), err
}

func credentialOf(r *http.Request) string {
	auth := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if _, signed, ok := strings.Cut(auth, " Credential="); ok {
		auth, _, _ = strings.Cut(signed, "/")
	}
	return cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("Api-Key"), r.Header.Get("X-Goog-Api-Key"), auth, r.URL.Query().Get("key"))
}
