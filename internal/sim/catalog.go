package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/tidwall/gjson"
)

// A Tool is a tool that an Agent declares. As JSON it has the shape of the Messages API.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"input_schema"`
}

// Args returns valid arguments for the tool: a value for each required property, or for the first
// property if none is required.
func (t Tool) Args() string { return sampleArgs(string(t.Schema)) }

// Call returns a call to the tool with Args.
func (t Tool) Call(reach Reach) Call { return Call{Tool: t.Name, Args: t.Args(), Reach: reach} }

// Accepts reports whether args has every required property, no unknown one, and the right types at
// its top level.
func (t Tool) Accepts(args string) bool {
	schema, given := gjson.ParseBytes(t.Schema), gjson.Parse(args).Map()
	properties := schema.Get("properties").Map()
	for _, name := range schema.Get("required").Array() {
		if !given[name.Str].Exists() {
			return false
		}
	}
	for name, value := range given {
		want := gjson.Parse(string(sample(name, properties[name])))
		if !properties[name].Exists() || value.Type != want.Type && !(value.IsBool() && want.IsBool()) {
			return false
		}
	}
	return true
}

func sampleArgs(schema string) string {
	parsed := gjson.Parse(schema)
	properties, names := parsed.Get("properties").Map(), parsed.Get("required").Array()
	if len(names) == 0 && len(properties) > 0 {
		names = parsed.Get("properties.@keys").Array()[:1]
	}
	var pairs []any
	for _, name := range names {
		pairs = append(pairs, name.Str, sample(name.Str, properties[name.Str]))
	}
	return string(obj(pairs...))
}

func sample(name string, schema gjson.Result) raw {
	if fixed := cmp.Or(schema.Get("const").Raw, schema.Get("enum.0").Raw); fixed != "" {
		return raw(fixed)
	}
	if first := cmp.Or(schema.Get("anyOf.0").Raw, schema.Get("oneOf.0").Raw); first != "" {
		return sample(name, gjson.Parse(first))
	}
	switch strings.ToLower(cmp.Or(schema.Get("type").Str, schema.Get("type.0").Str)) {
	case "integer", "number":
		return raw(cmp.Or(schema.Get("maximum").Raw, schema.Get("minimum").Raw, "5"))
	case "boolean":
		return "true"
	case "array":
		return "[" + sample(name, schema.Get("items")) + "]"
	case "object":
		return raw(sampleArgs(schema.Raw))
	default:
		return raw(appendValue(nil, "sample "+name))
	}
}

// Builtins is how many file, shell and planning tools open a Catalog.
const Builtins = 8

// Catalog returns n tools with unique names: Read, Write, Edit, Bash, Grep, Glob, TodoWrite and Task,
// then mcp__server__verb_noun tools, each with a required string and a required integer. 126 of them
// come to about 23,000 tokens. A larger catalog with the same seed starts with the smaller.
func Catalog(n int, seed uint64) []Tool {
	tools := make([]Tool, n)
	for i := range tools {
		if i < Builtins {
			b := builtins[i]
			tools[i] = Tool{b.name, b.purpose + " " + Prose(110, uint64(i)), schemaOf(b.required, b.properties)}
		} else {
			tools[i] = serverTool(i-Builtins, seed)
		}
	}
	return tools
}

func schemaOf(required int, properties []property) json.RawMessage {
	var pairs []any
	var names []raw
	for i, p := range properties {
		kind, choices, _ := strings.Cut(p.kind, ":")
		pairs = append(pairs, p.name, obj("type", kind, "enum", some(raw(choices)), "items", when(kind == "array", obj("type", "string")), "description", p.about))
		if i < required {
			names = append(names, raw(appendValue(nil, p.name)))
		}
	}
	return json.RawMessage(obj("type", "object", "properties", obj(pairs...), "required", names))
}

// serverTool deals the servers a dozen tools at a time. Once their verbs and nouns are used up,
// numbered copies of the servers follow.
func serverTool(i int, seed uint64) Tool {
	const hand = 12
	which, perServer := i/hand%len(servers), len(verbs)*len(servers[0].nouns)
	nth := i/hand/len(servers)*hand + i%hand
	s := servers[which]
	choice := rand.New(rand.NewPCG(seed, uint64(which))).Perm(perServer)[nth%perServer]
	verb, noun := verbs[choice%len(verbs)], s.nouns[choice/len(verbs)]
	if edition := nth / perServer; edition > 0 {
		s.name += fmt.Sprint(edition + 1)
	}
	random, words := rand.New(rand.NewPCG(seed, uint64(i)+1<<32)), strings.ReplaceAll(noun, "_", " ")
	description := fmt.Sprintf(verb.purpose, words, s.about)
	for _, at := range random.Perm(len(remarks))[:1+random.IntN(2)] {
		description += " " + remarks[at]
	}
	properties := []property{
		{noun + "_key", "string", "The key or name that identifies the " + words + "."},
		{s.scope + "_id", "integer", "The number of the " + s.scope + " that it belongs to."},
	}
	for _, at := range random.Perm(len(options))[:1+random.IntN(3)] {
		properties = append(properties, options[at])
	}
	return Tool{"mcp__" + s.name + "__" + verb.name + "_" + noun, description, schemaOf(2, properties)}
}

// Prose returns seeded filler of so many tokens, for a system prompt or a result.
func Prose(tokens int, seed uint64) string {
	if tokens <= 0 {
		return ""
	}
	random := rand.New(rand.NewPCG(seed, 0))
	out := make([]byte, 0, 4*tokens+16)
	for n := 1; len(out) < 4*tokens; n++ {
		out = append(append(out, filler[random.IntN(len(filler))]...), pick(n%14 == 0, ".\n", " ")...)
	}
	return string(out[:4*tokens-1]) + "."
}
