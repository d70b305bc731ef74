package caddymodule

import (
	"net/http"
	"strings"
)

const redacted = "REDACTED"

// Gateways take credentials under any name, so only the values of these headers and parameters are logged.
var (
	loggableHeaders = newNameSet(`
		accept accept-encoding accept-language accept-ranges age allow alt-svc cache-control connection content-encoding
		content-language content-length content-range content-type date etag expect expires forwarded host if-modified-since
		if-none-match last-modified location origin pragma priority range referer retry-after sec-fetch-dest sec-fetch-mode
		sec-fetch-site server te trailer transfer-encoding upgrade user-agent vary via
		x-forwarded-for x-forwarded-host x-forwarded-proto x-real-ip
		cf-ray request-id traceparent x-amzn-requestid x-request-id
		anthropic-beta anthropic-version mcp-protocol-version openai-beta openai-processing-ms openai-version retry-after-ms
		x-amz-date x-amzn-errortype x-goog-api-client x-should-retry
		x-ccproxy x-ccproxy-deferral x-ccproxy-markers x-ccproxy-recovery x-ccproxy-wait`)
	loggableHeaderPrefixes = []string{"anthropic-ratelimit-", "x-ratelimit-"}
	loggableParameters     = newNameSet(`alt api-version beta limit model page stream`)
)

func newNameSet(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

func isLoggableHeader(name string) bool {
	name = strings.ToLower(name)
	for _, prefix := range loggableHeaderPrefixes {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return loggableHeaders[name]
}

// redactHeader returns a copy of header that keeps only loggable values.
func redactHeader(header http.Header) http.Header {
	header = header.Clone()
	for name, values := range header {
		isLoggable := isLoggableHeader(name)
		for i, value := range values {
			values[i] = redacted
			if isLoggable {
				values[i] = redactQuery(value)
			}
		}
	}
	return header
}

// redactQuery keeps only loggable values in the query of a URL. Text without a query is returned unchanged.
func redactQuery(text string) string {
	path, query, _ := strings.Cut(text, "?")
	if query == "" {
		return text
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case loggableParameters[name] && !strings.ContainsAny(value, "?;"):
		case strings.Trim(value, "=") == "":
			pairs[i] = redacted // the name itself may be a token, with base64 padding
		default:
			pairs[i] = name + "=" + redacted
		}
	}
	return path + "?" + strings.Join(pairs, "&")
}
