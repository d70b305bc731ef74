package responses

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	sdk "github.com/openai/openai-go/v4/responses"

	dt "example.com/ccproxy/internal/dialect/dialecttest"
	ot "example.com/ccproxy/internal/dialect/openai/openaitest"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// round returns the events, one a line, of a response that has these items and ends in this status.
func round(id, status string, items ...string) string {
	var lines []string
	emit := func(name, members string, values ...any) {
		lines = append(lines, fmt.Sprintf(`{"type":"response.%s","sequence_number":%d,%s}`, name, len(lines), fmt.Sprintf(members, values...)))
	}
	emit("created", `"response":{"id":%q,"output":[]}`, id)
	for i, item := range items {
		v := jsonspan.SpanOf([]byte(item))
		at := fmt.Sprintf(`"item_id":%s,"output_index":%d`, v.Get("id").Raw, i)
		switch args := v.Get("arguments"); {
		case args.Exists():
			emit("output_item.added", `"output_index":%d,"item":%s`, i, jsonspan.Edit(v.Raw, jsonspan.Set("arguments", []byte(`""`))))
			emit("function_call_arguments.delta", `%s,"delta":%s`, at, args.Raw)
			emit("function_call_arguments.done", `%s,"arguments":%s`, at, args.Raw)
		case v.Get("role").Exists():
			emit("output_item.added", `"output_index":%d,"item":%s`, i, jsonspan.Edit(v.Raw, jsonspan.Set("content", []byte("[]"))))
			emit("output_text.delta", `%s,"content_index":0,"delta":%s`, at, textOf(v.Get("content")))
		default:
			emit("output_item.added", `"output_index":%d,"item":%s`, i, jsonspan.Edit(v.Raw, jsonspan.Delete("encrypted_content")))
		}
		emit("output_item.done", `"output_index":%d,"item":%s`, i, item)
	}
	emit(status, `"response":{"id":%q,"status":%q,"output":[%s],"usage":{"input_tokens":%d,"output_tokens":5,"output_tokens_details":{"reasoning_tokens":2}}}`,
		id, status, strings.Join(items, ","), 100*len(items))
	return strings.Join(lines, "\n")
}

func named(name string) string {
	return strings.NewReplacer("find", name, "fc_1", "fc_"+name).Replace(call)
}

const text = `{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Found."}]}`

var (
	searching = round("r1", "completed", reasoning, named("search_tools"))
	calling   = round("r2", "completed", named("search_tools"), text, named("call_tool"), call)
	// No indexes, numbers, openings or final output.
	terse = strings.Join([]string{`{"type":"response.created","response":{"id":"r3"}}`, `{"type":"response.output_item.done","item":` + named("search_tools") + `}`,
		`{"type":"response.output_item.done","item":` + call + `}`, `{"type":"response.completed","response":{"id":"r3"}}`, "[DONE]"}, "\n")
)

func play(t *testing.T, first string, later ...string) dt.Turn {
	rounds := [][]byte{ot.Lines(first)}
	for _, round := range later {
		rounds = append(rounds, ot.Lines(round))
	}
	return d.Splice(t, d.Request(t, "{}"), rounds...)
}

// accumulate gives a stream to the SDK, and returns the items that its events add up to and its last event.
func accumulate(t *testing.T, stream []byte) (items []string, last sdk.ResponseStreamEventUnion) {
	t.Helper()
	events, err := ot.Decode[sdk.ResponseStreamEventUnion](stream)
	if err != nil || strings.Contains(string(stream), "search_tools") {
		t.Fatalf("%v in\n%s", err, stream)
	}
	var acc sdk.ResponseAccumulator
	var before sdk.ResponseAccumulatorSnapshot
	for i, e := range events {
		before = acc.Snapshot()
		var typed sdk.ResponsesServerEventUnion
		if err := json.Unmarshal([]byte(e.RawJSON()), &typed); err != nil && e.Type != "keepalive" {
			t.Fatal(err)
		}
		if err := acc.AddEvent(typed); err != nil || e.SequenceNumber != int64(i) {
			t.Fatalf("event %d, %s: %v", i, e.RawJSON(), err)
		}
	}
	for _, item := range before.Output {
		items = append(items, fmt.Sprintf("%d %s %s%s%s", item.OutputIndex, item.ItemID, item.Name, item.Arguments, item.Text[0]))
	}
	return items, events[len(events)-1]
}

func TestSplicedStream(t *testing.T) {
	turn := play(t, searching, calling)
	items, last := accumulate(t, turn.Client)
	if want := []string{"0 rs_1 ", "1 msg_1 Found.", `2 fc_call_tool get_issue{"number":7}`, "3 fc_1 find{}"}; !slices.Equal(items, want) {
		t.Errorf("%q", items)
	}
	dt.SameJSON(t, []byte(last.Response.RawJSON()), `{"id":"r1","status":"completed","output":[`+reasoning+","+text+`,
		{"type":"function_call","id":"fc_call_tool","call_id":"fresh_id","name":"get_issue","arguments":"{\"number\":7}"},`+call+`],
		"usage":{"input_tokens":400,"output_tokens":10,"output_tokens_details":{"reasoning_tokens":4},"total_tokens":410}}`)
	if o := turn.Outcomes[1]; o.ID != "r2" || o.Stop != wire.Normal || turn.Parts[0][0].Sig != wire.KeyOf("secret") {
		t.Errorf("%+v after %+v", o, turn.Parts[0])
	}
}

func TestUnchangedStreamKeepsItsBytes(t *testing.T) {
	stream := round("r", "incomplete", reasoning, text, call)
	kept := string(ot.Lines(stream[:strings.LastIndex(stream, "\n")]))
	if turn := play(t, stream); !strings.HasPrefix(string(turn.Client), kept) || turn.Outcomes[0].Stop != wire.Interrupted {
		t.Errorf("%+v in\n%s", turn.Outcomes, turn.Client)
	}
}

func TestOnlyEchoesOfTheToolsAreRewritten(t *testing.T) {
	req := d.Request(t, `{"tools":[{"type":"function","name":"find"}]}`)
	req.Deferred = true
	stream := strings.ReplaceAll(round("r", "completed", text), `"id":"r",`, `"id":"r","tools":[{"name":"search_tools"}],`)
	got := d.Splice(t, req, ot.Lines(stream)).Client
	_, last := accumulate(t, got)
	if kept := ot.Frames(strings.Split(stream, "\n")[1:4]...); !strings.Contains(string(got), string(kept)) || last.Response.Tools[0].Name != "find" {
		t.Errorf("%s", got)
	}
}

func TestTerseStream(t *testing.T) {
	items, last := accumulate(t, play(t, terse).Client)
	if !slices.Equal(items, []string{"0 fc_1 find{}"}) || len(last.Response.Output) != 1 {
		t.Errorf("%q, then %s", items, last.RawJSON())
	}
}

func TestLaterRoundFails(t *testing.T) {
	_, last := accumulate(t, play(t, searching, round("r2", "failed", named("search_tools"))).Client)
	if last.Type != "response.failed" || last.Response.ID != "r1" {
		t.Error(last.RawJSON())
	}
	cut := play(t, searching, strings.Split(calling, "\n")[0]).Client
	if _, err := ot.Decode[sdk.ResponseStreamEventUnion](cut); err == nil || !strings.Contains(err.Error(), "cut off") || !strings.Contains(string(cut), "event: response.failed") {
		t.Errorf("%v in\n%s", err, cut)
	}
}

func FuzzStream(f *testing.F) { d.Fuzz(f, "{}", ot.Lines, searching, calling, terse) }

func BenchmarkTextEvent(b *testing.B) {
	ot.Relay(b, d, strings.Split(round("r", "completed", text), "\n")[:3]...)
}

func TestItemIDsAreDistinctAcrossRounds(t *testing.T) {
	turn := play(t, round("r1", "completed", text, named("search_tools")), round("r2", "completed", text))
	if items, _ := accumulate(t, turn.Client); !slices.Equal(items, []string{"0 msg_1 Found.", "1 msg_1_2 Found."}) {
		t.Errorf("streamed: %q", items)
	}
	body := `{"output":[` + text + `]}`
	dt.SameJSON(t, d.Reply(t, d.Request(t, "{}"), body, body).Client, `{"output":[`+text+","+strings.Replace(text, "msg_1", "msg_1_2", 1)+`]}`)
}

func TestForeignCallOccursOnce(t *testing.T) {
	programmatic := strings.Replace(call, "{", `{"caller":{"type":"program"},`, 1)
	if _, last := accumulate(t, play(t, round("r", "completed", programmatic)).Client); len(last.Response.Output) != 1 {
		t.Error(last.RawJSON())
	}
}
