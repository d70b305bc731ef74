package main

import (
	"cmp"
	"regexp"
	"strings"

	"example.com/ccproxy/caddymodule"
)

// A versionRule adds the version prefix that some clients, such as the AI SDK, expect in their base URL.
type versionRule struct {
	// partialPrefix is an expression for the parts of prefix that a client may send in its place.
	partialPrefix string
	// endpoints is an expression for the first segments of the paths that exist only under prefix.
	endpoints string
	prefix    string
	// appliesUnderBasePath is true if the provider's own SDKs append prefix to any base URL, so that a
	// gateway serves it under its own path too.
	appliesUnderBasePath bool
}

const openAIEndpoints = "chat/completions|completions|responses|conversations|embeddings|models|files|batches|moderations|images|audio"

var versionRules = map[string][]versionRule{
	"anthropic":  {{endpoints: "messages|models|files|skills", prefix: "/v1", appliesUnderBasePath: true}},
	"openai":     {{endpoints: openAIEndpoints, prefix: "/v1"}},
	"openrouter": {{partialPrefix: "/v1|/api", endpoints: "messages|" + openAIEndpoints, prefix: "/api/v1"}},
	// Azure's serverless models serve /chat/completions at the root.
	"azure":  {{endpoints: "responses", prefix: "/openai/v1"}},
	"vertex": {{endpoints: "projects|publishers", prefix: "/v1"}},
	"gemini": {
		{endpoints: "models|tunedModels|cachedContents|files|openai", prefix: "/v1beta", appliesUnderBasePath: true},
		{endpoints: "chat/completions|embeddings", prefix: "/v1beta/openai"},
	},
}

var endsInVersion = regexp.MustCompile(`/v\d\w*$`)

// listVersionRewrites returns the path_regexp operations that add the version prefix to an upstream path.
func (r route) listVersionRewrites() (operations []object) {
	providerByHost, _ := caddymodule.NameUpstream(r.upstream.Host)
	base := strings.TrimRight(cmp.Or(r.basePath, r.upstream.EscapedPath()), "/")
	for _, rule := range versionRules[cmp.Or(r.provider, r.replacedProvider, providerByHost)] {
		if base != "" && (!rule.appliesUnderBasePath || endsInVersion.MatchString(base)) {
			continue
		}
		operations = append(operations, object{
			"find":    "^" + regexp.QuoteMeta(base) + "(?:" + rule.partialPrefix + ")?(/(?:" + rule.endpoints + ")(?:/|$))",
			"replace": strings.ReplaceAll(base, "$", "$$") + rule.prefix + "$1",
		})
	}
	return operations
}
