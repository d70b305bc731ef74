package openai

import (
	"testing"

	"example.com/ccproxy/internal/jsonspan"
)

func TestCacheCountsOfCompatibleServers(t *testing.T) {
	for members, expected := range map[string][3]int64{ // input, read, written
		`"num_cached_tokens":60`: {40, 60, 0},
		`"num_cached_tokens":60,"prompt_tokens_details":{"cached_tokens":0}`:            {40, 60, 0},
		`"cache_read_input_tokens":60,"cache_creation_input_tokens":30`:                 {10, 60, 30},
		`"prompt_tokens_details":{"cached_tokens":60,"cache_creation_input_tokens":30}`: {10, 60, 30},
		`"cache_read_input_tokens":900,"total_tokens":1012`:                             {100, 900, 0},
	} {
		u := ReadUsage(jsonspan.SpanOf([]byte(`{"prompt_tokens":100,"completion_tokens":12,` + members + "}")))
		if [3]int64{u.Input, u.Read, u.Write} != expected || u.Output != 12 || !u.CacheReported {
			t.Errorf("%s: got %+v, expected %v", members, u, expected)
		}
	}
}
