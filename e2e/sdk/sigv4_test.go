package sdk

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

// profile is a model id that the SDK has to escape in the path, which the signature covers.
var profile = "arn:aws:bedrock:" + region + ":123456789012:inference-profile/" + sim.Converse.Model()

func withCallerKeys(o *bedrockruntime.Options) {
	o.Credentials = credentials.NewStaticCredentialsProvider("CALLER", "dummy-1", "caller-token")
}

// signedParts describes a request's signature and all that it covers, and leaves the body to be read again.
func signedParts(r *http.Request, host string) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	authorization := r.Header.Get("Authorization")
	parts := fmt.Sprintf("%s %s %d %x %s", host, r.URL.RequestURI(), r.ContentLength, sha256.Sum256(body), authorization)
	for name := range strings.SplitSeq(strings.TrimPrefix(regexp.MustCompile(`SignedHeaders=[^,]*`).FindString(authorization), "SignedHeaders="), ";") {
		if name != "content-length" {
			parts += " " + r.Header.Get(name)
		}
	}
	return parts
}

func TestSigV4IsOnlyObserved(t *testing.T) {
	streamingAndNot(t, "aws converse", func(t *testing.T, stream bool) {
		provider, arrived := &sim.Provider{}, make(chan string, 100)
		proxy := serve(t, harness.New(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			arrived <- signedParts(r, r.Host)
			provider.ServeHTTP(w, r)
		}), "--provider", "bedrock")
		var sent, got []string
		converse(t, proxy, provider, openConverse(func(o *bedrockruntime.Options) {
			withCallerKeys(o)
			o.HTTPClient = smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
				sent = append(sent, signedParts(r, r.URL.Host))
				return http.DefaultTransport.RoundTrip(r)
			})
		})(t, target{proxy.URL, profile, stream}))
		for len(arrived) > 0 {
			got = append(got, <-arrived)
		}
		if !slices.Equal(got, sent) || !strings.Contains(sent[0], "Credential=CALLER/") {
			t.Errorf("the SDK signed\n%q\nand the provider got\n%q", sent, got)
		}
		proxy.Stop()
		if s := stats(t, proxy); s.Deferred > 0 || s.StandDowns["sigv4"] == 0 {
			t.Errorf("want only sigv4 as the reason, got %+v", s)
		}
	})
}

func TestSigV4IsRewrittenWithResign(t *testing.T) {
	streamingAndNot(t, "aws converse", func(t *testing.T, stream bool) {
		provider, proxy := &sim.Provider{}, harness.New(t)
		proxy.Env = []string{"AWS_ACCESS_KEY_ID=PROXY", "AWS_SECRET_ACCESS_KEY=dummy-2"}
		serve(t, proxy, provider, "--provider", "bedrock", "--resign")
		requests := converse(t, proxy, provider, openConverse(withCallerKeys)(t, target{proxy.URL, profile, stream}))
		wantDeferred(t, proxy, provider, requests)
		scope := regexp.MustCompile(`Credential=PROXY/\d{8}/` + region + `/bedrock/`)
		for _, r := range provider.Requests() {
			if !scope.MatchString(r.Header.Get("Authorization")) || r.Header.Get("X-Amz-Security-Token") != "" {
				t.Errorf("request %d is not signed by the proxy alone: %v", r.N, r.Header)
			}
		}
	})
}
