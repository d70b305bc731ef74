package rewrite

import (
	"errors"
	"maps"
	"net/http"
	"strconv"
)

// The engine reaches both sides through the interfaces in this file. Another transport, such as a WebSocket,
// is another upstream and clientSink.

// An upstream sends requests to the provider.
type upstream interface {
	// roundTrip sends request, gives the response to target, and returns when that has ended.
	roundTrip(request *http.Request, target receiver) error
}

// A receiver gets one response. Its methods are not called concurrently, except for flush.
type receiver interface {
	// receiveHeader is called at most once, before any data. The receiver may change header.
	receiveHeader(status int, header http.Header)
	// receiveData must not retain data. After an error, the upstream stops.
	receiveData(data []byte) error
	flush()
}

// A clientSink is the one response that the client gets.
type clientSink interface {
	// start sends the header, at the latest with the first write or flush.
	start(status int, header http.Header)
	// write sends data at once.
	write(data []byte) error
	flush()
	// abort cuts the connection. It does not return.
	abort()
}

var errConnectionCut = errors.New("the connection ended early")

// roundTrip makes Next an upstream.
func (next Next) roundTrip(request *http.Request, target receiver) (err error) {
	defer func() {
		// A handler aborts a response that was cut after its header by panicking.
		if value := recover(); value == http.ErrAbortHandler {
			err = errConnectionCut
		} else if value != nil {
			panic(value)
		}
	}()
	return next(&receiverWriter{target: target, header: http.Header{}}, request)
}

// A receiverWriter is the http.ResponseWriter for a receiver.
type receiverWriter struct {
	target    receiver
	header    http.Header
	hasStatus bool
}

func (w *receiverWriter) Header() http.Header { return w.header }

func (w *receiverWriter) WriteHeader(status int) {
	if status >= http.StatusOK && !w.hasStatus {
		w.hasStatus = true
		w.target.receiveHeader(status, w.header)
	}
}

func (w *receiverWriter) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if err := w.target.receiveData(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (w *receiverWriter) Flush() { w.target.flush() }

// An httpSink is the clientSink for an http.ResponseWriter.
type httpSink struct {
	writer http.ResponseWriter
	// flushesWholeBody is false if the client waits for the handler's end anyway, as in HTTP/2.
	flushesWholeBody bool
	hasLength        bool
	// isHeaderPending says that the header is written but not flushed.
	isHeaderPending bool
}

func newHTTPSink(w http.ResponseWriter, r *http.Request) *httpSink {
	return &httpSink{writer: w, flushesWholeBody: r.ProtoMajor == 1}
}

func (s *httpSink) start(status int, header http.Header) {
	target := s.writer.Header()
	delete(target, "Server")
	maps.Copy(target, header)
	s.writer.WriteHeader(status)
	s.hasLength = header.Get("Content-Length") != ""
	s.isHeaderPending = true
}

func (s *httpSink) write(data []byte) error {
	_, err := s.writer.Write(data)
	s.isHeaderPending = !s.hasLength || s.flushesWholeBody
	s.flush()
	return err
}

func (s *httpSink) flush() {
	if s.isHeaderPending {
		s.isHeaderPending = false
		_ = http.NewResponseController(s.writer).Flush() // the next write reports a broken connection
	}
}

func (s *httpSink) abort() { panic(http.ErrAbortHandler) }

// A bufferedResponse is a receiver that keeps a response in memory.
type bufferedResponse struct {
	status int
	header http.Header
	body   []byte
}

var errResponseTooLarge = errors.New("the response is larger than 32 MB")

// fetchResponse returns the whole response to request.
func fetchResponse(from upstream, request *http.Request) (*bufferedResponse, error) {
	request.Header.Del("Accept-Encoding")
	buffered := new(bufferedResponse)
	err := from.roundTrip(request, buffered)
	if err == nil && buffered.status == 0 {
		err = errConnectionCut
	}
	return buffered, err
}

func (b *bufferedResponse) receiveHeader(status int, header http.Header) {
	b.status = status
	b.header = header
}

func (b *bufferedResponse) receiveData(data []byte) error {
	if len(b.body)+len(data) > 32<<20 {
		return errResponseTooLarge
	}
	b.body = append(b.body, data...)
	return nil
}

func (b *bufferedResponse) flush() {}

func (b *bufferedResponse) sendTo(client clientSink) {
	b.header.Set("Content-Length", strconv.Itoa(len(b.body)))
	client.start(b.status, b.header)
	_ = client.write(b.body) // a client that has left needs no answer
}
