package caddymodule

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// attemptKey is the context key of a round's attempt.
type attemptKey struct{}

// An attempt is what the transport needs to know of one upstream request.
type attempt struct {
	// signer is nil unless the request is to be signed again.
	signer *signer
	// isSent becomes true when a transport first gets the request.
	isSent atomic.Bool
}

func withAttempt(ctx context.Context, signer *signer) context.Context {
	return context.WithValue(ctx, attemptKey{}, &attempt{signer: signer})
}

// An upstreamTransport does the work that depends on reverse_proxy's choice of upstream: it rewinds the
// body for a load balancer's retry, and signs for the final host and path. Other handlers' requests pass unchanged.
type upstreamTransport struct{ *reverseproxy.HTTPTransport }

// wrapTransport installs an upstreamTransport in proxy. It returns false if proxy does not use the http transport.
func wrapTransport(proxy *reverseproxy.Handler) bool {
	if transport, ok := proxy.Transport.(*reverseproxy.HTTPTransport); ok {
		proxy.Transport = upstreamTransport{transport}
	}
	_, ok := proxy.Transport.(upstreamTransport)
	return ok
}

// RoundTrip implements http.RoundTripper.
func (t upstreamTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	current, ok := r.Context().Value(attemptKey{}).(*attempt)
	if !ok {
		return t.HTTPTransport.RoundTrip(r)
	}
	isRetry := current.isSent.Swap(true)
	if isRetry && r.Body != nil && r.GetBody != nil {
		body, err := r.GetBody()
		if err != nil {
			return nil, fmt.Errorf("rewinding the request body: %w", err)
		}
		r = r.Clone(r.Context())
		r.Body = body
	}
	if current.signer == nil {
		return t.HTTPTransport.RoundTrip(r)
	}
	if scope := sigV4.FindStringSubmatch(r.Header.Get("Authorization")); scope != nil {
		r = r.Clone(r.Context())
		t.SetScheme(r)
		if err := current.signer.sign(r, scope[1], scope[2], strings.Split(scope[3], ";")); err != nil {
			return nil, fmt.Errorf("resign: %w", err)
		}
	}
	return t.HTTPTransport.RoundTrip(r)
}
