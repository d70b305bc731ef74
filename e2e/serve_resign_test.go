package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

var (
	callerKeys = aws.Credentials{AccessKeyID: "CALLER", SecretAccessKey: "dummy-1", SessionToken: "caller-token"}
	proxyKeys  = aws.Credentials{AccessKeyID: "PROXY", SecretAccessKey: "dummy-2", SessionToken: "proxy-token"}
)

// signV4 signs a request, and leaves its body to be read again.
func signV4(r *http.Request, keys aws.Credentials, at time.Time) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return v4.NewSigner().SignHTTP(r.Context(), keys, r, fmt.Sprintf("%x", sha256.Sum256(body)), "bedrock", "eu-west-1", at)
}

type callerSigner struct{}

func (callerSigner) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := signV4(r, callerKeys, time.Now()); err != nil {
		return nil, err
	}
	return http.DefaultTransport.RoundTrip(r)
}

// requireV4 lets through only requests that these keys have signed, as they arrived.
func requireV4(keys aws.Credentials, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		again, got := r.Clone(r.Context()), r.Header.Get("Authorization")
		again.Header = http.Header{}
		for name := range strings.SplitSeq(strings.TrimPrefix(regexp.MustCompile(`SignedHeaders=[^,]*`).FindString(got), "SignedHeaders="), ";") {
			again.Header[http.CanonicalHeaderKey(name)] = r.Header.Values(name)
		}
		again.Header.Del("Host")
		at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
		if signV4(again, keys, at) != nil || again.Header.Get("Authorization") != got || r.Header.Get("X-Amz-Security-Token") != keys.SessionToken {
			http.Error(w, "wrong signature", http.StatusForbidden)
			return
		}
		r.Body = again.Body
		next.ServeHTTP(w, r)
	})
}

func signingAgent(url string) *sim.Agent {
	agent := serveAgent(url)
	agent.API, agent.Client = sim.Converse, &http.Client{Transport: callerSigner{}}
	return agent
}

func TestSigV4KeepsItsSignatureWithoutResign(t *testing.T) {
	provider := &sim.Provider{}
	proxy := harness.Serve(t, "--provider", "bedrock", "--upstream", serveUpstream(t, requireV4(callerKeys, provider)))
	searchTurn(t, signingAgent(proxy.URL), 40)
	onlyAppended(t, provider, 2)
}

func TestResignSignsEveryRoundAsItLeaves(t *testing.T) {
	provider, proxy := &sim.Provider{}, harness.New(t)
	proxy.Env = []string{"AWS_ACCESS_KEY_ID=" + proxyKeys.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + proxyKeys.SecretAccessKey, "AWS_SESSION_TOKEN=" + proxyKeys.SessionToken}
	proxy.Run(loopbackSite("", `
		ccproxy bedrock {
			resign
		}
		handle_path /aws/* {
			reverse_proxy `+serveUpstream(t, requireV4(proxyKeys, provider))+` {
				header_up Host {upstream_hostport}
			}
		}`))
	agent := signingAgent(proxy.URL + "/aws")
	searchTurn(t, agent, 40)
	onlyAppended(t, provider, 3)

	if response, err := agent.Client.Post(proxy.URL+"/aws/guardrail/g/apply", "application/json", strings.NewReader("{}")); err != nil {
		t.Error(err)
	} else if response.Body.Close(); response.StatusCode != http.StatusNotFound {
		t.Errorf("a path that only passes through got %d, not the provider's own 404", response.StatusCode)
	}
	if response, body := fetch(t, "POST", proxy.URL+"/aws/model/m/converse", "{}", "Host", "host.docker.internal"); response.StatusCode != http.StatusForbidden || body != "" {
		t.Errorf("a foreign Host got %d: %s", response.StatusCode, body)
	}
}
