package caddymodule

import (
	"net/http"
	"testing"
)

func TestRedactQuery(t *testing.T) {
	for text, want := range map[string]string{
		"/v1/messages?beta=true":                 "/v1/messages?beta=true",
		"/m?alt=sse&key=s&KEY=s":                 "/m?alt=sse&key=REDACTED&KEY=REDACTED",
		"/m?%6bey=s&api-key=s&access_token=s":    "/m?%6bey=REDACTED&api-key=REDACTED&access_token=REDACTED",
		"/m?code=s&api-version=1&s&s==":          "/m?code=REDACTED&api-version=1&REDACTED&REDACTED",
		"/m?alt=sse?key=s":                       "/m?alt=REDACTED",
		"https://h/m?subscription-key=s=s&sig=s": "https://h/m?subscription-key=REDACTED&sig=REDACTED",
		"is it up?":                              "is it up?",
	} {
		if got := redactQuery(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRedactHeaderLeavesTheOriginalAndWhatIsNoSecret(t *testing.T) {
	header := http.Header{"X-Api-Key": {"s"}, "X-Gateway-Config": {"s"}, "Anthropic-Ratelimit-Tokens-Remaining": {"5"}, "Location": {"/m?key=s"}}
	got := redactHeader(header)
	if got.Get("X-Api-Key") != redacted || got.Get("X-Gateway-Config") != redacted || got.Get("Location") != "/m?key=REDACTED" || got.Get("Anthropic-Ratelimit-Tokens-Remaining") != "5" {
		t.Errorf("got %v", got)
	}
	if header.Get("X-Api-Key") != "s" {
		t.Error("the request lost its key")
	}
}
