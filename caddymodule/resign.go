package caddymodule

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"example.com/ccproxy/internal/hostguard"
)

// maxSignedBody is the most that is read, to sign it, of a body that the engine has passed on unread.
const maxSignedBody = 128 << 20

// CheckListeners refuses to re-sign for callers whom nobody authenticates.
func (h *Handler) CheckListeners(addresses ...string) error {
	if !h.Resign || h.CallersAuthenticated {
		return nil
	}
	for _, address := range addresses {
		if parsed, err := caddy.ParseNetworkAddress(address); err != nil || !parsed.IsUnixNetwork() && !hostguard.IsLoopback(parsed.Host) {
			return fmt.Errorf("resign would lend this machine's AWS credentials to anyone who can reach %s: "+
				"listen on 127.0.0.1, or authenticate callers and say so with callers_authenticated (--callers-authenticated)", address)
		}
	}
	return nil
}

// checkCaller refuses a request for a foreign host, which is how a web page reaches a loopback
// listener after pointing its own name at it.
func (h *Handler) checkCaller(r *http.Request) error {
	if !h.Resign || h.CallersAuthenticated || r.RemoteAddr == "@" || hostguard.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return nil
	}
	return caddyhttp.Error(http.StatusForbidden, errors.New("resign serves only a loopback Host, unless callers_authenticated is set"))
}

type signer struct {
	*v4.Signer
	credentials aws.CredentialsProvider
}

func newSigner(ctx context.Context) (*signer, error) {
	config, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("resign: %w", err)
	}
	return &signer{v4.NewSigner(), config.Credentials}, nil
}

// sigV4 finds the region, the service and the signed headers in an Authorization header.
var sigV4 = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=[^/]*/\d+/([\w-]+)/([\w-]+)/aws4_request, ?SignedHeaders=([^,]*)`)

// sign replaces the client's signature with one over the same headers.
func (s *signer) sign(r *http.Request, region, service string, names []string) error {
	credentials, err := s.credentials.Retrieve(r.Context())
	if err != nil {
		return err
	}
	hash, err := hashBody(r)
	if err != nil {
		return err
	}
	r.Header.Del("X-Amz-Security-Token")
	if r.Header.Get("X-Amz-Content-Sha256") != "" {
		r.Header.Set("X-Amz-Content-Sha256", hash)
	}
	signed := &http.Request{Method: r.Method, URL: r.URL, Host: cmp.Or(r.Host, r.URL.Host), ContentLength: r.ContentLength, Header: http.Header{}}
	for _, name := range names {
		if values := r.Header.Values(name); len(values) > 0 {
			signed.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	if err := s.SignHTTP(r.Context(), credentials, signed, hash, service, region, time.Now()); err != nil {
		return err
	}
	r.Host = signed.Host // the signer drops a default port
	maps.Copy(r.Header, signed.Header)
	return nil
}

func hashBody(r *http.Request) (string, error) {
	sum := sha256.New()
	switch {
	case r.Body == nil:
	case r.GetBody != nil:
		body, err := r.GetBody()
		if err != nil {
			return "", err
		}
		defer body.Close()
		if _, err := io.Copy(sum, body); err != nil {
			return "", err
		}
	default:
		body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxSignedBody))
		if err != nil {
			return "", err
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		sum.Write(body)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}
