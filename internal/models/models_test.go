package models

import (
	"encoding/json"
	"strings"
	"testing"
)

func table(t *testing.T, override string) *Table {
	t.Helper()
	table, err := New([]byte(override))
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// check takes a provider, an API and a model, and settings that their profile must have.
func check(t *testing.T, table *Table, where, settings string) {
	t.Helper()
	key := strings.Fields(where)
	got := *table.Profile(key[0], key[1], key[2])
	want := got
	if err := json.Unmarshal([]byte("{"+settings+"}"), &want); err != nil || got != want {
		t.Errorf("%s: want %s, got %+v (%v)", where, settings, got, err)
	}
}

func TestProfiles(t *testing.T) {
	builtin := table(t, "")
	for where, settings := range map[string]string{
		"anthropic messages claude-opus-5-5":                                      `"native":true,"unbound":false,"min_tokens":512,"input":4,"read":0.05,"prewarm":true`,
		"anthropic messages claude-opus-5-5[1m]":                                  `"input":4`,
		"anthropic messages claude-opus-5":                                        `"unbound":true,"input":5`,
		"anthropic messages claude-haiku-4-5-20251001":                            `"native":true,"min_tokens":4096,"input":1`,
		"anthropic messages claude-opus-9":                                        `"native":false,"unbound":false,"input":0,"markers":"cache_control"`,
		"vertex messages claude-opus-4-5@20251101":                                `"native":false,"siblings":true,"input":5`,
		"bedrock messages global.anthropic.claude-opus-4-6-v1":                    `"markers":"cache_control","min_tokens":4096,"prewarm":false`,
		"azure messages my-deployment":                                            `"native":false,"unbound":false,"input":0`,
		"generic messages claude-opus-5-5":                                        `"native":false,"siblings":false`,
		"openrouter chat anthropic/claude-sonnet-5.5":                             `"markers":"cache_control","input":2,"unbound":false`,
		"openrouter messages google/gemini-3.1-pro":                               `"markers":""`,
		"bedrock converse us.anthropic.claude-haiku-4-5-20251001-v1:0":            `"markers":"cache_point","tool_markers":true,"long_minutes":60,"input":1`,
		"bedrock converse arn:aws:bedrock:r:1:profile/eu.anthropic.claude-opus-5": `"markers":"cache_point","long_minutes":60`,
		"bedrock converse us.anthropic.claude-3-5-haiku-20241022-v1:0":            `"markers":"cache_point","long_minutes":0`,
		"bedrock converse us.amazon.nova-pro-v1:0":                                `"markers":"cache_point","tool_markers":false,"long_minutes":0`,
		"bedrock converse us.openai.gpt-5.6-sol":                                  `"markers":"cache_point","short_minutes":30`,
		"bedrock converse meta.llama3-3-70b-instruct-v1:0":                        `"markers":"","siblings":false`,
		"openai responses gpt-5.5":                                                `"native":true,"markers":"","cache_key":true,"unbound":true`,
		"openai responses gpt-6.1-sol":                                            `"markers":"breakpoint","cache_key":false,"read":0.05,"unbound":true`,
		"openai responses gpt-6.2-sol":                                            `"late_instructions":true,"unbound":false`,
		"openai chat GPT-4.1-2025-04-14":                                          `"native":false,"cache_key":true`,
		"azure responses gpt-6.1-sol":                                             `"markers":"","cache_key":true`,
		"gemini gemini gemini-2.5-flash":                                          `"min_tokens":2048,"unbound":true,"markers":""`,
		"vertex gemini gemini-4-argon":                                            `"min_tokens":4096,"unbound":false,"read":0.05`,
		"generic chat qwen3:8b":                                                   `"markers":"","native":false,"siblings":false,"input":0`,
	} {
		check(t, builtin, where, settings)
	}
}

func TestOverrideComesLast(t *testing.T) {
	own := table(t, `[{"providers":["anthropic"],"models":["claude-opus-5.5","mine-*"],"set":{"input":1.5,"native":false}}]`)
	check(t, own, "anthropic messages claude-opus-5-5", `"input":1.5,"native":false,"output":20`)
	check(t, own, "anthropic messages mine-2", `"input":1.5`)
	check(t, own, "vertex messages claude-opus-5-5", `"input":4`)
}

func TestOverrideErrorsNameTheFault(t *testing.T) {
	for override, want := range map[string]string{
		`{}`:                                  "JSON array of rules",
		`[] []`:                               "more text follows",
		`[]]`:                                 "more text follows",
		`[{"model":["m"],"set":{}}]`:          `unknown field "model"`,
		`[{"set":{}},{}]`:                     `rule 2: "set" must be an object`,
		`[{"set":{"inptu":1}}]`:               `unknown field "inptu"`,
		`[{"set":{"input":"1"}}]`:             "input",
		`[{"set":{"read":-1}}]`:               "negative",
		`[{"set":{"surcharge_above":-1}}]`:    "negative",
		`[{"set":{"markers":"point"}}]`:       `"cache_point"`,
		`[{"providers":["google"],"set":{}}]`: `"google" is not one of ["anthropic"`,
		`[{"apis":["completions"],"set":{}}]`: `"chat"`,
	} {
		if _, err := New([]byte(override)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, and should say %s", override, err, want)
		}
	}
}

func TestProviderOf(t *testing.T) {
	for provider, hosts := range map[string]string{
		"anthropic":  "API.anthropic.com aws-external-anthropic.us-east-1.api.aws",
		"openai":     "api.openai.com chatgpt.com",
		"azure":      "x.openai.azure.com x.services.ai.azure.com",
		"openrouter": "openrouter.ai",
		"gemini":     "generativelanguage.googleapis.com",
		"vertex":     "aiplatform.googleapis.com us-east5-aiplatform.googleapis.com aiplatform.eu.rep.googleapis.com",
		"bedrock":    "bedrock-runtime.us-east-1.amazonaws.com bedrock-mantle.us-east-1.api.aws",
		"generic":    "localhost notanthropic.com api.openai.com.example",
	} {
		for host := range strings.FieldsSeq(hosts) {
			if got := ProviderOf(host); got != provider {
				t.Errorf("%s is %s, not %s", host, got, provider)
			}
		}
	}
}
