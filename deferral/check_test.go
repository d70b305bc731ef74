package deferral_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/testsize"
	"example.com/ccproxy/internal/wire"
)

// check returns the repaired arguments or the fault, and "" for valid arguments.
func check(schema, args string) string {
	tools := []wire.Tool{{Name: "t", Schema: []byte(schema)}}
	repaired, fault := deferral.NewCatalog(tools).Check(context.Background(), &tools[0], []byte(args))
	return string(repaired) + fault
}

func checkAll(t *testing.T, schema string, cases map[string]string) {
	t.Helper()
	for args, want := range cases {
		if got := check(schema, args); got != want {
			t.Errorf("%s\n got %s\nwant %s", args, got, want)
		}
	}
}

const issueSchema = `{"type":"object","required":["title"],"properties":{
	"title":{"type":"string"}, "n":{"type":"integer","minimum":1}, "x":{"type":"number"}, "draft":{"type":"boolean"},
	"state":{"enum":["open","closed"]}, "either":{"type":["string","integer"]}, "meta":{"type":"object"},
	"due":{"anyOf":[{"type":"integer"},{"type":"null"}]}, "ids":{"type":"array","items":{"type":"integer"}},
	"owner":{"anyOf":[{"$ref":"#/$defs/user"},{"type":"null"}]}},
	"$defs":{"user":{"type":"object","required":["id"],"properties":{"id":{"type":"integer"},"boss":{"$ref":"#/$defs/user"}}}}}`

func TestCheckFindsGuessedArguments(t *testing.T) {
	checkAll(t, issueSchema, map[string]string{
		`{"title":"5","either":"5","meta":{"any":"1"},"due":null}`: "",
		`{}`:                                  `"title" is required.`,
		`{"name":"a"}`:                        `"name" is not a parameter. "title" is required.`,
		`{"title":"a","owner":{"login":"b"}}`: `"owner.id" is required. "owner.login" is not a parameter.`,
		`{"title":5}`:                         `"title" must be of type string, not number.`,
		`{"title":"a","due":"soon"}`:          `"due" must be of type integer or null, not string.`,
		`{"title":"a","state":"done"}`:        `"state" must be one of ["open","closed"].`,
		`{"title":"a","n":0}`:                 `"n" is not valid (minimum: got 0, want 1).`,
		`{"title":"a","title":"b"}`:           `"title" is given twice.`,
		`{"title":"a","n":1e999999999}`:       "A number in the arguments is out of range.",
		`{"a":1,"b":1,"c":1,"d\n":1,"e":1}`:   `"a" is not a parameter. "b" is not a parameter. "c" is not a parameter. "d\n" is not a parameter. And 2 more.`,
		`{"title":"a`:                         "The arguments are not valid JSON.",
		`["a"]`:                               "The arguments must be a JSON object.",
		strings.Repeat("[", 300):              "The arguments are nested deeper than 256 levels.",
	})
}

func TestCheckRepairsOnlyWithoutLoss(t *testing.T) {
	checkAll(t, issueSchema, map[string]string{
		`{ "x":"1.50", "title":"\u00e9", "n" : "12345678901234567890" }`: `{ "x":1.50, "title":"\u00e9", "n" : 12345678901234567890 }`,
		`{"title":"1","either":"2","draft":"true","due":"3","x":1e2}`:    `{"title":"1","either":"2","draft":true,"due":3,"x":1e2}`,
		`{"title":"a","ids":"[1, \"2\"]"}`:                               `{"title":"a","ids":[1, 2]}`,
		`{"title":"a","owner":"{\"id\":1,\"boss\":{\"id\":\"2\"}}"}`:     `{"title":"a","owner":{"id":1,"boss":{"id":2}}}`,
		`"{\"title\":\"a\"}"`:         `{"title":"a"}`,
		`{"title":"a","n":"007"}`:     `"n" must be of type integer, not string.`,
		`{"title":"a","n":"1.5"}`:     `"n" must be of type integer, not number.`,
		`{"title":"a","draft":"yes"}`: `"draft" must be of type boolean, not string.`,
		`{"title":"a","ids":"1"}`:     `"ids" must be of type array, not string.`,
	})
}

func TestCheckOfEmptyAndOpenObjects(t *testing.T) {
	checkAll(t, `{"properties":{"a":{}},"additionalProperties":true}`, map[string]string{
		`{}`: "No arguments were given, but the tool has parameters.", `{"b":1}`: "",
	})
	for _, keyword := range []string{"additionalProperties", "unevaluatedProperties"} {
		checkAll(t, `{"properties":{"a":{}},"`+keyword+`":{"type":"string"}}`, map[string]string{
			`{"a":1,"b":"x"}`: "", `{"b":1}`: `"b" must be of type string, not number.`,
		})
	}
	checkAll(t, `{"properties":{"a":{"properties":{"x":{}},"additionalProperties":{}}}}`, map[string]string{
		`{"a":{"y":1}}`: "", `{"b":1}`: `"b" is not a parameter.`,
	})
	checkAll(t, `{"type":"object","additionalProperties":false}`, map[string]string{
		`{}`: "", ``: `{}`, `null`: `{}`, `{"b":1}`: `"b" is not a parameter.`,
	})
	checkAll(t, `{"additionalProperties":{"type":"integer"}}`, map[string]string{`{"b":"1"}`: `{"b":1}`})
	checkAll(t, `{"allOf":[{"properties":{"a":{}}},{"patternProperties":{"^x-":{}}}]}`, map[string]string{
		`{"a":1,"x-b":2}`: "", `{"b":2}`: `"b" is not a parameter.`,
	})
}

func TestCheckUnderstandsGeminiSchemas(t *testing.T) {
	checkAll(t, `{"type":"OBJECT","properties":{"type":{"type":"STRING","nullable":true,"enum":["A"]},
		"level":{"type":"INTEGER","format":"enum","enum":["1","2"]},"v":{"any_of":[{"type":"BOOLEAN"},{"type":"NULL"}]},
		"tags":{"type":"ARRAY","max_items":"1","items":{"type":"NUMBER"}},"free":{"type":"TYPE_UNSPECIFIED"}}}`, map[string]string{
		`{"type":null,"level":2,"free":[]}`: "",
		`{"v":"true","tags":["1"]}`:         `{"v":true,"tags":[1]}`,
		`{"tags":[1,2]}`:                    `"tags" is not valid (maxItems: got 2, want 1).`,
	})
}

func TestUnusableSchemaChecksNothing(t *testing.T) {
	elsewhere := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(elsewhere, []byte(`false`), 0o600); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer server.Close()
	doubling := `"d60":false`
	for i := range 60 {
		doubling += fmt.Sprintf(`,"d%d":{"anyOf":[{"$ref":"#/$defs/d%[2]d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	for _, schema := range []string{
		``, `{`, `[]`, `{"$ref":"#"}`, `{"properties":[]}`,
		`{"$ref":` + string(jsonspan.Quote("file://"+filepath.ToSlash(elsewhere))) + `}`,
		`{"$ref":"` + server.URL + `"}`,
		`{"properties":{"b":{}},"$schema":"` + server.URL + `"}`,
		`{"$ref":"#/$defs/d0","$defs":{` + doubling + `}}`,
	} {
		checkAll(t, schema, map[string]string{`{"b":"1"}`: ""})
	}
}

func TestUncompilableKeywordIsSkipped(t *testing.T) {
	for _, keyword := range []string{
		`"pattern":"^(?!x)"`, `"pattern":"[\\u4e00-\\u9fa5]"`, `"pattern":7`, `"type":"sandwich"`, `"type":["null","sandwich"]`,
		`"minimum":1e999999999`, `"maximum":"few"`, `"multipleOf":0`, `"minLength":-1`, `"required":true`, `"enum":"a"`,
		`"$ref":"#/$defs/absent"`, `"$ref":"other.json"`, `"$id":"#bad id"`, `"anyOf":[]`, `"items":"string"`, `"description":1`,
		`"not":{"pattern":"(?=x)"}`, `"oneOf":[{"pattern":"(?=x)"},{"pattern":"(?!x)"}]`,
		`"if":{"$ref":"#/$defs/lookahead"},"then":false`,
	} {
		t.Run(keyword, func(t *testing.T) {
			checkAll(t, `{"$defs":{"lookahead":{"pattern":"(?=x)"}},"required":["v"],"properties":{"n":{"type":"integer"},"v":{"maxLength":2,`+keyword+`}}}`, map[string]string{
				`{"v":"a"}`:         "",
				`{"v":"a","n":"1"}`: `{"v":"a","n":1}`,
				`{"v":"abc"}`:       `"v" is not valid (maxLength: got 3, want 2).`,
				`{"w":1}`:           `"v" is required. "w" is not a parameter.`,
			})
		})
	}
	checkAll(t, `{"patternProperties":{"^(?!x)":{}},"additionalProperties":false}`, map[string]string{`{"a":1}`: ""})
}

func TestEachKeywordAcceptsAndRejects(t *testing.T) {
	for _, c := range []struct{ schema, valid, invalid string }{
		{`{"enum":[1,{"a":[2],"b":null}]}`, `{"b":null,"a":[2.0]}`, `{"a":[2]}`},
		{`{"enum":[0,12345678901234567890]}`, `-0.0`, `12345678901234567891`},
		{`{"const":null}`, `null`, `"null"`},
		{`{"uniqueItems":true}`, `[1,"1",["a","b"],["ab"]]`, `[10,1e1]`},
		{`{"minimum":0,"exclusiveMinimum":true}`, `1`, `0`},
		{`{"maximum":1,"exclusiveMaximum":false}`, `1`, `2`},
		{`{"exclusiveMaximum":1}`, `0.5`, `1`},
		{`{"multipleOf":0.1}`, `0.3`, `0.35`},
		{`{"minLength":2}`, `"ab"`, `"é"`},
		{`{"pattern":"^a+$"}`, `"aa"`, `"ab"`},
		{`{"format":"date"}`, `"2020-01-31"`, `"tomorrow"`},
		{`{"items":[{"type":"integer"}],"additionalItems":false}`, `[1]`, `[1,2]`},
		{`{"prefixItems":[{"type":"integer"}],"items":{"type":"null"}}`, `[1,null]`, `[1,2]`},
		{`{"minItems":1}`, `[1]`, `[]`},
		{`{"contains":{"const":1},"minContains":2}`, `[1,2,1]`, `[1,2]`},
		{`{"contains":{"const":1},"maxContains":1}`, `[1,2]`, `[1,1]`},
		{`{"minProperties":1,"maxProperties":1}`, `{"a":1}`, `{"a":1,"b":1}`},
		{`{"propertyNames":{"maxLength":1}}`, `{"a":1}`, `{"ab":1}`},
		{`{"dependencies":{"a":["b"]}}`, `{"a":1,"b":1}`, `{"a":1}`},
		{`{"dependentRequired":{"a":["b"]}}`, `{"b":1}`, `{"a":1}`},
		{`{"dependentSchemas":{"a":{"required":["b"]}}}`, `{"a":1,"b":1}`, `{"a":1}`},
		{`{"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`},
		{`{"not":{"const":1}}`, `2`, `1`},
		{`{"oneOf":[{"minimum":1},{"minimum":2}]}`, `1`, `2`},
		{`{"if":{"minimum":5},"then":{"const":6},"else":{"const":1}}`, `6`, `2`},
		{`{"$ref":"#/properties/v/x/a~1b%20c/1","x":{"a/b c":[{},{"const":1}]}}`, `1`, `2`},
	} {
		schema := `{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"v":` + c.schema + `}}`
		if fault := check(schema, `{"v":`+c.valid+`}`); fault != "" {
			t.Errorf("%s rejects %s: %s", c.schema, c.valid, fault)
		}
		if result := check(schema, `{"v":`+c.invalid+`}`); !strings.HasSuffix(result, ".") {
			t.Errorf("%s accepts %s", c.schema, c.invalid)
		}
	}
}

// joinItems joins count items with commas. A # in item stands for its index.
func joinItems(item string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i))
	}
	return strings.Join(items, ",")
}

func TestLargeEnumIsCheckedCompletely(t *testing.T) {
	checkAll(t, `{"properties":{"v":{"items":{"enum":[`+joinItems("#", 10_000)+`]}}}}`, map[string]string{
		`{"v":[` + joinItems("9999", 2000) + `]}`:    "",
		`{"v":[` + joinItems("9999", 2000) + `,-1]}`: `"v.2000" must be one of ` + ("[" + joinItems("#", 100))[:160] + "….",
	})
}

// Unbounded, each of these takes from seconds to years. The required key shows that something is still checked.
func TestCostlyChecksAreBounded(t *testing.T) {
	testsize.SkipUnlessFull(t, "checks megabytes against a time limit that the race detector could exceed")
	longText := strings.Repeat("a", 400_000)
	var chain []string
	for i := range 4000 {
		chain = append(chain, fmt.Sprintf(`"%d":{"$ref":"#/properties/v/$defs/%d"}`, i, i+1))
	}
	for name, c := range map[string]struct{ schema, value string }{
		"enum misses":     {`{"items":{"enum":[` + joinItems("#", 100_000) + `]}}`, `[` + joinItems("-1", 20_000) + `]`},
		"unique items":    {`{"allOf":[` + joinItems(`{"uniqueItems":true}`, 2000) + `]}`, `[` + joinItems("#", 50_000) + `]`},
		"long pattern":    {`{"pattern":"` + strings.Repeat("[ab]{900}", 20) + `c"}`, `"` + longText + `"`},
		"many patterns":   {`{"allOf":[` + joinItems(`{"pattern":"(?i)[B-\\x{1e942}]#"}`, 4000) + `]}`, `1`},
		"key patterns":    {`{"patternProperties":{` + joinItems(`"x#$":{}`, 3000) + `}}`, `{` + joinItems(`"#":1`, 50_000) + `}`},
		"nested unions":   {`{"anyOf":[` + strings.Repeat(`{"items":{"$ref":"#/properties/v"}},`, 8) + `false]}`, strings.Repeat("[", 40) + strings.Repeat("]", 40)},
		"required keys":   {`{"required":[` + joinItems(`"k#"`, 60_000) + `]}`, `{` + joinItems(`"j#":1`, 60_000) + `}`},
		"many schemas":    {`{"properties":{` + joinItems(`"#":{}`, 80_000) + `}}`, `{"1":1}`},
		"huge schema":     {`{"properties":{` + joinItems(`"#":{}`, 200_000) + `}}`, `{"1":1}`},
		"reference chain": {`{"items":{"$ref":"#/properties/v/$defs/0"},"$defs":{` + strings.Join(chain, ",") + `}}`, `[` + joinItems("1", 1000) + `]`},
		"exact division":  {`{"items":{"multipleOf":0.` + strings.Repeat("37", 490) + `}}`, `[` + joinItems("1e999", 100_000) + `]`},
		"long paths":      {`{"additionalProperties":{"items":false}}`, `{"` + longText + `":[` + joinItems("1", 40_000) + `]}`},
	} {
		start := time.Now()
		fault := check(`{"required":["a"],"properties":{"v":`+c.schema+`}}`, `{"v":`+c.value+`}`)
		duration := time.Since(start)
		if !strings.HasPrefix(fault, `"a" is required.`) || duration > 10*time.Second {
			t.Errorf("%s: got %.100q after %s", name, fault, duration)
		}
	}
}

func TestCancelledCheckAcceptsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	tools := []wire.Tool{{Name: "t", Schema: []byte(issueSchema)}}
	repaired, fault := deferral.NewCatalog(tools).Check(ctx, &tools[0], []byte(`{"title":"a","n":"1"}`))
	if repaired != nil || fault != "The check was cancelled." {
		t.Errorf("got %q and the fault %q", repaired, fault)
	}
}

func TestCheckUsesTheSchemaThatItIsGiven(t *testing.T) {
	tools := []wire.Tool{own.SearchTool(), own.BridgeTool()}
	c := deferral.NewCatalog(tools)
	earlier := wire.Tool{Name: own.Search, Schema: own.BridgeTool().Schema}
	for tool, valid := range map[*wire.Tool]bool{&tools[0]: false, &tools[1]: true, &earlier: true} {
		if _, fault := c.Check(t.Context(), tool, []byte(`{"name":"a","arguments":{"any":1}}`)); (fault == "") != valid {
			t.Errorf("%s: fault %q", tool.Schema, fault)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(issueSchema, `{"title":"a","ids":"[1, \"2\"]","owner":{"id":"1"}}`)
	f.Add(`{"type":"OBJECT","properties":{"a":{"type":"ARRAY","minItems":"1"}}}`, `"{\"a\":\"[1]\"}"`)
	f.Fuzz(func(t *testing.T, schema, args string) {
		if got := check(schema, args); json.Valid([]byte(got)) && check(schema, got) != "" {
			t.Errorf("the repair %s is not valid: %s", got, check(schema, got))
		}
	})
}
