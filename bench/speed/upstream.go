//go:build linux

package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

// An order tells the upstream how to answer. It travels in a header that every gateway passes on.
type order struct {
	id     string
	events int
	// search asks for a call to the search tool first, and check for proof that the request was rewritten.
	search, check bool
}

func (o order) header() string {
	return strings.Join([]string{o.id, strconv.Itoa(o.events), strconv.FormatBool(o.search), strconv.FormatBool(o.check)}, " ")
}

const orderHeader = "Anthropic-Version"

// An upstream answers as a provider would, and does as little work as it can.
type upstream struct{ searched sync.Map }

// certificateFile is the path of the TLS upstream's certificate, which the targets trust.
var certificateFile string

// startTLSUpstream serves an upstream over TLS and HTTP/2, as hosted providers do. It writes certificateFile in dir.
func startTLSUpstream(dir string) (*httptest.Server, error) {
	server := httptest.NewUnstartedServer(new(upstream))
	server.EnableHTTP2 = true
	server.StartTLS()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	transport := client.Transport.(*http.Transport)
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	transport.ForceAttemptHTTP2 = true
	certificateFile = filepath.Join(dir, "upstream.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server, os.WriteFile(certificateFile, certificate, 0o600)
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.TLS != nil && r.ProtoMajor != 2 {
		http.Error(w, "expected HTTP/2 over TLS, got "+r.Proto, http.StatusHTTPVersionNotSupported)
		return
	}
	fields := strings.Fields(r.Header.Get(orderHeader))
	var f *format
	for _, candidate := range formats {
		if uri := r.URL.RequestURI(); uri == candidate.path || uri == candidate.streamPath {
			f = candidate
		}
	}
	if f == nil || len(fields) != 4 {
		http.Error(w, "not a request of the benchmark's", http.StatusBadRequest)
		return
	}
	id, values := fields[0], readCall(fields[0])
	if fields[3] == "true" {
		if body, _ := io.ReadAll(r.Body); !bytes.Contains(body, []byte(`"search_tools"`)) {
			http.Error(w, "the request was not rewritten", http.StatusBadRequest)
			return
		}
	}
	_, _ = io.Copy(io.Discard, r.Body)
	if _, again := u.searched.LoadAndDelete(id); fields[2] == "true" && !again {
		u.searched.Store(id, true)
		values = call("s"+id[1:], "search_tools", `{"query":"`+queries[int(id[1])%len(queries)]+`"}`)
	}
	values = append(values, "$TOKENS", strconv.FormatInt(max(r.ContentLength/4-900, 0), 10))
	events, _ := strconv.Atoi(fields[1])
	if events == 0 {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, fill(f.reply, values...))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, frame := range f.frames(events, values) {
		_, _ = w.Write(frame)
		_ = http.NewResponseController(w).Flush()
	}
}

var queries = []string{"create an issue", "list the branches", "send a message", "update a page", "delete a record", "search the logs"}
