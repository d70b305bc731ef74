package llamacpp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A completion is one output of the model: its reasoning, and then a call or text.
type completion struct {
	reasoning string
	call      call
	text      string
}

// A call is a tool's name and its arguments, as compact JSON.
type call struct{ name, arguments string }

// A chatTemplate is a model family's template, and the syntax in which that family writes a completion.
type chatTemplate struct {
	name, fileName string
	// reasoningFormat and textFormat each have one %s.
	reasoningFormat, textFormat string
	formatCall                  func(call) string
}

var chatTemplates = []chatTemplate{
	{"Qwen3", "Qwen-Qwen3-0.6B.jinja", "<think>\n%s\n</think>\n\n", "%s", formatQwen3Call},
	{"Qwen3.5", "Qwen3.5-4B.jinja", "%s\n</think>\n\n", "%s", formatQwen35Call},
	{"Ministral", "mistralai-Ministral-3-14B-Reasoning-2512.jinja", "[THINK]%s[/THINK]", "%s", formatMinistralCall},
	{"gpt-oss", "openai-gpt-oss-120b.jinja", "<|channel|>analysis<|message|>%s<|end|><|start|>assistant", "<|channel|>final<|message|>%s", formatHarmonyCall},
	{"Gemma4", "google-gemma-4-31B-it.jinja", "<|channel>thought\n%s<channel|>", "%s", formatGemmaCall},
}

func (c chatTemplate) formatCompletion(output completion) string {
	var reasoning string
	if output.reasoning != "" {
		reasoning = fmt.Sprintf(c.reasoningFormat, output.reasoning)
	}
	if output.text != "" {
		return reasoning + fmt.Sprintf(c.textFormat, output.text)
	}
	return reasoning + c.formatCall(output.call)
}

func formatQwen3Call(c call) string {
	return fmt.Sprintf("<tool_call>\n{\"name\": %q, \"arguments\": %s}\n</tool_call>", c.name, c.arguments)
}

func formatQwen35Call(c call) string {
	var parameters strings.Builder
	for key, value := range gjson.Parse(c.arguments).ForEach {
		fmt.Fprintf(&parameters, "<parameter=%s>\n%s\n</parameter>\n", key, value)
	}
	return fmt.Sprintf("<tool_call>\n<function=%s>\n%s</function>\n</tool_call>", c.name, &parameters)
}

func formatMinistralCall(c call) string { return "[TOOL_CALLS]" + c.name + "[ARGS]" + c.arguments }

func formatHarmonyCall(c call) string {
	return "<|channel|>commentary to=functions." + c.name + " <|constrain|>json<|message|>" + c.arguments
}

func formatGemmaCall(c call) string {
	return "<|tool_call>call:" + c.name + formatGemmaValue(gjson.Parse(c.arguments)) + "<tool_call|>"
}

func formatGemmaValue(value gjson.Result) string {
	if value.Type == gjson.String {
		return `<|"|>` + value.Str + `<|"|>`
	}
	if !value.IsObject() {
		return value.Raw
	}
	var members []string
	for key, member := range value.ForEach {
		members = append(members, key.Str+":"+formatGemmaValue(member))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func getTemplate(name string) chatTemplate {
	return chatTemplates[slices.IndexFunc(chatTemplates, func(c chatTemplate) bool { return c.name == name })]
}
