package openai

import (
	"net/http"
	"reflect"
	"testing"

	"example.com/ccproxy/internal/dialect/dialecttest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

func TestUsage(t *testing.T) {
	for usage, want := range map[string]wire.Usage{
		`{"input_tokens":100,"output_tokens":5,"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":30,"cache_write_tokens_details":{"ttl_12h_tokens":20}}}`: {Input: 10, Read: 60, Write: 30, WriteLong: 20, Output: 5, Reported: true, CacheReported: true},

		`{"prompt_tokens":100,"completion_tokens":5,"prompt_cache_hit_tokens":64,"prompt_cache_miss_tokens":36}`: {Input: 36, Read: 64, Output: 5, Reported: true, CacheReported: true},
		`{"prompt_tokens":100,"completion_tokens":5,"total_tokens":125,"prompt_tokens_details":null}`:            {Input: 100, Output: 25, Reported: true},

		`null`: {},
	} {
		if got := ReadUsage(jsonspan.SpanOf([]byte(usage))); got != want {
			t.Errorf("%s: %+v", usage, got)
		}
	}
}

func TestChoice(t *testing.T) {
	for choice, want := range map[string]wire.Choice{
		`"auto"`:     {},
		`"required"`: {Required: true},
		`{"type":"function","function":{"name":"a"}}`:    {Required: true, Only: []string{"a"}},
		`{"type":"function","name":"a","namespace":"n"}`: {Required: true, Only: []string{"n.a"}},
		`{"type":"mcp","server_label":"s","name":"a"}`:   {Required: true, Only: []string{"mcp:s"}},

		`{"type":"allowed_tools","mode":"auto","tools":[{"type":"custom","name":"a"},{"type":"web_search"}]}`:                {Only: []string{"a", "web_search"}},
		`{"type":"allowed_tools","allowed_tools":{"mode":"required","tools":[{"type":"function","function":{"name":"a"}}]}}`: {Required: true, Only: []string{"a"}},
	} {
		if got := readChoice(jsonspan.SpanOf([]byte(choice))); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v", choice, got)
		}
	}
}

func TestErrors(t *testing.T) {
	ours := Shared{}.Error(http.Header{}, http.StatusRequestEntityTooLarge, "too large")
	dialecttest.SameJSON(t, ours, `{"error":{"message":"too large","type":"invalid_request_error","param":null,"code":null}}`)
	for _, body := range []string{`{"error":{"message":"no"}}`, `[{"error":{"message":"no"}}]`, `{"message":"no"}`, `{"error":"no"}`, `no`} {
		if got := jsonspan.SpanOf(ErrorDetail([]byte(body))).Get("message").String(); got != "no" {
			t.Errorf("%s: %q", body, got)
		}
	}
}
