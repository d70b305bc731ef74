package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// geminiFormat is Google's generateContent.
type geminiFormat struct{}

func snake(name string) string {
	var out strings.Builder
	for _, r := range name {
		if unicode.IsUpper(r) {
			out.WriteByte('_')
		}
		out.WriteRune(unicode.ToLower(r))
	}
	return out.String()
}

// either returns a field under either of its spellings.
func either(f fields, name string) gjson.Result {
	if v, ok := f[name]; ok {
		return v
	}
	return f[snake(name)]
}

func (geminiFormat) read(x *exchange) {
	if inner := either(x.body, "generateContentRequest"); x.Counting && inner.IsObject() {
		x.body = inner.Map()
	}
	system, config := either(x.body, "systemInstruction"), either(x.body, "toolConfig")
	if present(either(x.body, "cachedContent")) && (present(system) || present(config) || present(x.body["tools"])) {
		x.refuse("CachedContent can not be used with GenerateContent request setting system_instruction, tools or tool_config.")
	}
	x.readGeminiTools()
	calling := either(config.Map(), "functionCallingConfig").Map()
	x.choice = map[string]string{"NONE": "none", "ANY": "any"}[calling["mode"].Str]
	for _, name := range either(calling, "allowedFunctionNames").Array() {
		if x.forced = cmp.Or(x.forced, pick(x.choice == "any", name.Str, "")); x.declared[name.Str] == nil {
			x.refuse("allowed_function_names: %s is not among the function declarations.", name.Str)
		}
	}
	for _, part := range system.Get("parts").Array() {
		x.blocks = append(x.blocks, block{role: roleSystem, kind: kindText, msg: head, text: part.Get("text").Str})
	}
	x.readContents()
	if call, result := x.pair(pairing{adjacent: true, byName: true}); call != nil {
		x.refuse(unequalParts)
	} else if result != nil {
		x.refuse("Please ensure that function response turn comes immediately after a function call turn, and names its function.")
	}
}

const unequalParts = "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn."

func (x *exchange) readGeminiTools() {
	for i, entry := range x.body["tools"].Array() {
		members := entry.Map()
		for j, v := range either(members, "functionDeclarations").Array() {
			f, path := v.Map(), fmt.Sprintf("tools[%d].function_declarations[%d]", i, j)
			full := either(f, "parametersJsonSchema")
			d := declare("", f["name"].Str, f["description"].Str, cmp.Or(full.Raw, f["parameters"].Raw))
			switch {
			case !validName(d.name, 128, ".:") || !unicode.IsLetter(rune(d.name[0])) && d.name[0] != '_':
				x.refuse("* GenerateContentRequest.%s.name: Invalid function name.", path)
			case present(full) && present(f["parameters"]):
				x.refuse("* GenerateContentRequest.%s: parameters and parameters_json_schema are mutually exclusive.", path)
			case !x.offer(d, 0):
				x.refuse("Duplicate function declaration found: %s", d.name)
			}
			x.checkOpenAPI(f["parameters"], path+".parameters")
		}
		delete(members, "functionDeclarations")
		if delete(members, "function_declarations"); len(members) > 0 {
			x.offer(&declaration{name: fmt.Sprint("tools.", i), line: otherText(members, ""), server: true}, 0)
		}
	}
	if len(x.declared) > 512 {
		x.refuse("* GenerateContentRequest.tools: At most 512 function declarations can be specified.")
	}
}

// checkOpenAPI holds a schema to the subset that parameters takes.
func (x *exchange) checkOpenAPI(v gjson.Result, path string) {
	if !v.IsObject() {
		return
	}
	schema := v.Map()
	for _, key := range []string{"additionalProperties", "$ref", "oneOf", "const"} {
		if schema[key].Exists() {
			x.refuse("Invalid JSON payload received. Unknown name %q at '%s': Cannot find field.", key, path)
		}
	}
	properties := schema["properties"].Map()
	if strings.EqualFold(schema["type"].Str, "object") && len(properties) == 0 {
		x.refuse("* GenerateContentRequest.%s.properties: should be non-empty for OBJECT type", path)
	}
	for name, property := range properties {
		x.checkOpenAPI(property, path+".properties."+name)
	}
	x.checkOpenAPI(schema["items"], path+".items")
}

func geminiBlock(part fields) block {
	b := block{kind: kindText, text: part["text"].Str, seal: either(part, "thoughtSignature").Str}
	if call := either(part, "functionCall").Map(); len(call) > 0 {
		b.kind, b.id, b.name, b.args = kindCall, call["id"].Str, call["name"].Str, compact(cmp.Or(call["args"].Raw, "{}"))
	} else if result := either(part, "functionResponse").Map(); len(result) > 0 {
		b.kind, b.id, b.name, b.text = kindResult, result["id"].Str, result["name"].Str, leaves(result["response"])
		b.freeform = !result["response"].IsObject()
	} else if part["thought"].Bool() {
		b.kind = kindReasoning
	} else if !part["text"].Exists() && b.seal == "" {
		b.kind, b.text = kindOther, otherText(part, "")
	}
	return b
}

// leaves returns the values inside v, one to a line.
func leaves(v gjson.Result) string {
	if v.Type != gjson.JSON {
		return v.String()
	}
	var values []string
	v.ForEach(func(_, member gjson.Result) bool {
		values = append(values, leaves(member))
		return true
	})
	return strings.Join(values, "\n")
}

func (x *exchange) readContents() {
	contents := x.body["contents"].Array()
	if len(contents) == 0 {
		x.refuse("* GenerateContentRequest.contents: contents is not specified")
	}
	// turn is where the current turn starts, and calls counts those that the next content must answer.
	turn, calls := len(x.blocks), 0
	for i, v := range contents {
		content := v.Map()
		role, parts, results := pick(content["role"].Str == "model", roleAssistant, roleUser), content["parts"].Array(), 0
		if !slices.Contains([]string{"", "user", "model", "function"}, content["role"].Str) {
			x.refuse("Please use a valid role: user, model.")
		} else if len(parts) == 0 {
			x.refuse("* GenerateContentRequest.contents[%d].parts: contents.parts must not be empty.", i)
		}
		for j, part := range parts {
			b := geminiBlock(part.Map())
			b.role, b.msg, b.idx = role, i, j
			calls, results = calls+pick(b.kind == kindCall, 1, 0), results+pick(b.kind == kindResult, 1, 0)
			if b.freeform {
				x.refuse("Invalid value at 'contents[%d].parts[%d].function_response.response': it must be an object.", i, j)
			}
			if b.kind != kindReasoning && (b.kind != kindText || b.text != "") {
				x.blocks = append(x.blocks, b)
			}
		}
		if role == roleUser {
			if results < calls {
				x.refuse(unequalParts)
			}
			turn, calls = pick(results == 0, len(x.blocks), turn), 0
		}
	}
	if !x.traits.NoCallIDs { // Gemini 2 asks for no signatures either.
		x.liftSignatures(turn)
	}
}

// liftSignatures puts the signature of each step's first call ahead of the step, as reasoning to be checked.
func (x *exchange) liftSignatures(from int) {
	rest := slices.Clone(x.blocks[from:])
	x.blocks = x.blocks[:from]
	start, signed := from, false
	for _, b := range rest {
		switch {
		case b.role != roleAssistant:
			start, signed = len(x.blocks)+1, false
		case b.kind != kindCall || signed:
		case b.seal == "":
			x.refuse("Function call is missing a thought_signature in functionCall parts. Function call `%s`, position %d.", b.name, b.msg+1)
		default:
			// An SDK that holds signatures as bytes sends the skipping one in base64.
			if signed = true; b.seal != skipSignature && !strings.HasPrefix(b.seal, "c2tpcF90aG91Z2h0") {
				x.blocks = slices.Insert(x.blocks, start, block{role: roleAssistant, kind: kindReasoning, msg: b.msg, seal: b.seal})
			}
		}
		x.blocks = append(x.blocks, b)
	}
}
