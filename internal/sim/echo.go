package sim

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Echo lists the ways in which real clients change a response before they send it back. Each
// applies only where the API would accept the outcome from a client that talks to it directly.
type Echo struct {
	// Reserialize passes arguments through JavaScript: 1.0 becomes 1, and escapes are respelt.
	Reserialize bool
	// EditArgs adds a key to the arguments and moves the first to the end.
	EditArgs bool
	// MoveText puts the calls last, MergeText joins adjacent texts and TrimText trims each.
	MoveText, MergeText, TrimText bool
	// DropReasoning sends no reasoning back. DeepSeek gets an empty string, and Gemini the
	// signature that skips its check.
	DropReasoning bool
	// DropItemIDs and DropNamespace remove those fields of Responses items.
	DropItemIDs, DropNamespace bool
	// InventIDs gives an id to a call that came without, and RepeatResults does that and sends each
	// result twice. Both are for Gemini.
	InventIDs, RepeatResults bool
	// ReverseResults lists the results last first.
	ReverseResults bool
	// Blocks sends content as a list of blocks where a string would do.
	Blocks bool
}

// echo returns a response's blocks as the transcript keeps them.
func (a *Agent) echo(blocks []block) (out []block) {
	e := a.Echo
	blocks = slices.DeleteFunc(slices.Clone(blocks), func(b block) bool {
		return b.cut || b.kind == kindOther || b.kind == kindText && strings.TrimSpace(b.text) == "" || b.kind == kindReasoning && e.DropReasoning
	})
	for len(blocks) > 0 && blocks[len(blocks)-1].kind == kindReasoning {
		blocks = blocks[:len(blocks)-1]
	}
	if e.MoveText {
		from := len(blocks)
		for from > 0 && blocks[from-1].kind != kindReasoning {
			from--
		}
		slices.SortStableFunc(blocks[from:], func(a, b block) int { return pick(a.kind == kindCall, 1, 0) - pick(b.kind == kindCall, 1, 0) })
	}
	// An item that keeps its id must keep its place after its reasoning.
	anonymous := e.DropItemIDs || e.DropReasoning || e.MoveText
	for _, b := range blocks {
		b.role, b.item = roleAssistant, pick(anonymous, "", b.item)
		switch last := len(out) - 1; {
		case b.kind == kindCall:
			a.echoCall(&b)
		case b.kind == kindText && e.MergeText && last >= 0 && out[last].kind == kindText:
			out[last].text += b.text
			continue
		case b.kind == kindText && e.TrimText:
			b.text = strings.TrimSpace(b.text)
		}
		out = append(out, b)
	}
	return out
}

func (a *Agent) echoCall(b *block) {
	e := a.Echo
	if e.Reserialize {
		b.args = string(respell(nil, gjson.Parse(b.args), "", true))
	}
	if e.EditArgs {
		var pairs []any
		gjson.Parse(b.args).ForEach(func(key, value gjson.Result) bool {
			pairs = append(pairs, key.Str, raw(value.Raw))
			return true
		})
		first := min(2, len(pairs))
		b.args, _ = sjson.Set(string(obj(slices.Concat(pairs[first:], pairs[:first])...)), "replace_all", false) // The path is valid.
	}
	if a.StripIDs {
		b.id = strings.NewReplacer("_", "", "-", "").Replace(b.id)
	}
	if e.DropNamespace && !a.defers() {
		b.namespace = ""
	}
	if b.id == "" && (e.InventIDs || e.RepeatResults) {
		b.id = newID(b.name + "-")
	}
	if e.DropReasoning && a.API == Gemini {
		b.seal = pick(b.seal == "", "", skipSignature)
	}
}

const skipSignature = "skip_thought_signature_validator"

func (a *Agent) echoResults(results []block) []block {
	if a.Echo.ReverseResults && len(results) > 0 && results[0].id != "" {
		slices.Reverse(results)
	}
	if a.Echo.RepeatResults && a.API == Gemini {
		return slices.Concat(results, results)
	}
	return results
}
