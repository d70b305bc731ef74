package plan_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/dialect/chat"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/plantest"
	"example.com/ccproxy/rewrite/internal/record"
)

type request = plantest.Request

const (
	searchCall   = `{"type":"tool_use","id":"toolu_01Hq7Zk3Vb9Xw2Lm5Ns8Rt4C","name":"search_tools","input":{"query":"customer"}}`
	signedAnswer = `{"role":"assistant","content":[{"type":"thinking","thinking":"Hm.","signature":"Zk3Vb9Xw2Lm5Ns8Rt4CHq7Ya6Pd1"},{"type":"text","text":"Found."}]}`
	followUp     = `{"role":"user","content":"Thanks."}`
)

var (
	history       = []string{plantest.UserMessage, `{"role":"assistant","content":[{"type":"text","text":"Searching."},{"type":"text","text":"Found."}]}`, followUp}
	signedHistory = []string{plantest.UserMessage, signedAnswer, followUp}
	longSystem    = `"system":"` + strings.Repeat("Be brief. ", 3000) + `"`
	claude        = request{Provider: "anthropic", Model: "claude-opus-5-5", Members: []string{longSystem}}
)

func withMessages(r request, messages []string) request {
	r.Messages = messages
	return r
}

func buildOutbound(input plan.Input) *plan.Outbound {
	return plan.Build(input).AddMarkers(func(in cachemark.PlanInput) cachemark.Plan { return cachemark.NewPlan(in, cachemark.Hints{}) })
}

func renderBody(input plan.Input) string {
	outbound := buildOutbound(input)
	var body jsonspan.Body
	outbound.Dialect.Render(outbound.Request, outbound.View, http.Header{}, &body)
	return string(body.Bytes())
}

// outlineMessages returns each message that upstream gets, as its role and its texts or block types.
func outlineMessages(input plan.Input) []string {
	var outlines []string
	for _, message := range gjson.Get(renderBody(input), "messages").Array() {
		outline := message.Get("role").Str + ":"
		for _, block := range message.Get("content").Array() {
			outline += " " + block.Str + block.Get("text").Str
			if kind := block.Get("type").Str; kind != "text" {
				outline += kind
			}
		}
		outlines = append(outlines, outline)
	}
	return outlines
}

// newSearchRound returns a hidden round in which the model writes "Searching." and loads plantest.DeferredTool.
func newSearchRound(t *testing.T, first *plan.Plan) record.Round {
	output := `{"role":"assistant","content":[{"type":"text","text":"Searching."},` + searchCall + `]}`
	parts := request{Messages: []string{output}}.NewInput(t).Request.Messages[0].Parts()
	loading := first.PlanLoading(plan.LoadRequest{Tools: []wire.Tool{*getDeferredTool(first)}})
	round := record.Round{Parts: record.NewParts(parts...)}
	round.Parts[1].Answer = new(record.NewPart(first.Dialect.Result(parts[1].Call(), loading.Text, false)))
	round.Parts[1].Loads = loading.Loads
	return round
}

func getDeferredTool(p *plan.Plan) *wire.Tool {
	return p.Catalog.Resolve(wire.Call{Name: plantest.DeferredTool})
}

// newSnapshot returns the journal of a conversation whose second message is the turn that answered first.
func newSnapshot(first *plan.Plan, rounds ...record.Round) *record.Snapshot {
	stored := &record.Record{Scope: first.Identity.Scope, System: first.Identity.System, ToolSet: first.ToolSetKey, Announced: first.Announced, Rounds: rounds, Done: true}
	return &record.Snapshot{Turns: []record.Turn{{Start: 1, End: 2, Record: stored}}, Latest: stored, ToolSet: first.ToolSet, HasFullRecord: true}
}

func disable(feature plan.Feature) func(*plan.Input) {
	return func(in *plan.Input) { in.Fallbacks.Disabled = []plan.Feature{feature} }
}

func newInput(t *testing.T, r request, change func(*plan.Input)) plan.Input {
	input := r.NewInput(t)
	if change != nil {
		change(&input)
	}
	return input
}

func TestFirstToolSet(t *testing.T) {
	for name, test := range map[string]struct {
		request  request
		change   func(*plan.Input)
		loading  string
		ownTools []string
	}{
		"generic provider":       {request{}, nil, plan.LoadBridge, []string{"search_tools", "call_tool"}},
		"native provider":        {claude, nil, plan.LoadNative, []string{"search_tools"}},
		"native loading refused": {claude, disable(plan.NativeLoading), plan.LoadBridge, []string{"search_tools", "call_tool"}},
		"bridge configured":      {claude, func(in *plan.Input) { in.Policy.Loading = plan.LoadBridge }, plan.LoadBridge, []string{"search_tools", "call_tool"}},
		"append configured":      {request{}, func(in *plan.Input) { in.Policy.Loading = plan.LoadAppend }, plan.LoadAppend, []string{"search_tools", "call_tool"}},
	} {
		t.Run(name, func(t *testing.T) {
			input := newInput(t, test.request, test.change)
			if p := plan.Build(input); !p.Defers() || p.ToolSet.Loading != test.loading {
				t.Fatalf("stand-down %q and tool set %+v, expected loading %s", p.StandDown, p.ToolSet, test.loading)
			}
			var declared []string
			for _, tool := range gjson.Get(renderBody(input), "tools").Array() {
				if !tool.Get("defer_loading").Bool() {
					declared = append(declared, tool.Get("name").Str)
				}
			}
			if expected := append([]string{plantest.ResidentTool}, test.ownTools...); !slices.Equal(declared, expected) {
				t.Errorf("the prompt has %q, expected %q", declared, expected)
			}
		})
	}
}

func TestStandDownReasons(t *testing.T) {
	for _, test := range []struct {
		expected     wire.Reason
		request      request
		change       func(*plan.Input)
		lacksRecords bool
	}{
		{expected: "observe", change: func(in *plan.Input) { in.Bypass = "observe" }},
		{expected: "deferral_off", change: func(in *plan.Input) { in.Policy.ToolDeferral = false }},
		{expected: "no_tools", request: request{ToolCount: -1}},
		{expected: "few_tools", request: request{ToolCount: 30}},
		{expected: "little_to_withhold", change: func(in *plan.Input) { in.Policy.Tools.AlwaysDefer = false }},
		{expected: "counting_tokens", request: request{Path: "/v1/messages/count_tokens"}},
		{expected: "began_without_proxy", request: withMessages(claude, signedHistory)},
		{expected: "tool_choice", request: request{Members: []string{`"tool_choice":{"type":"tool","name":"` + plantest.DeferredTool + `"}`}}},
		{expected: "safeguards", change: func(in *plan.Input) { in.Request.Safeguards = true }},
		{expected: "provider_refused", change: disable(plan.OwnTools)},
		{expected: "store_unavailable", change: func(in *plan.Input) { in.Snapshot.WritesFail = true }},
		{expected: "store_unavailable", change: func(in *plan.Input) { in.Snapshot.ReadFailed = true }},
		{expected: "store_unavailable", request: withMessages(claude, signedHistory), lacksRecords: true, change: func(in *plan.Input) {
			in.Snapshot = &record.Snapshot{ReadFailed: true, IsIncomplete: true}
		}},
		{expected: wire.ClientDefers, change: func(in *plan.Input) { in.Request.StandDown = wire.ClientDefers }},
		{expected: wire.Thread, change: func(in *plan.Input) { in.Request.StandDown = wire.Thread }},
		{expected: wire.Resumption, change: func(in *plan.Input) { in.Request.Unsupported = wire.Resumption }},
	} {
		t.Run(string(test.expected), func(t *testing.T) {
			p := plan.Build(newInput(t, test.request, test.change))
			if p.Defers() || p.StandDown != test.expected || p.LacksRecords != test.lacksRecords {
				t.Errorf("Defers is %t, StandDown is %q and LacksRecords is %t", p.Defers(), p.StandDown, p.LacksRecords)
			}
		})
	}
}

func TestLaterToolSetAndNotice(t *testing.T) {
	first := plan.Build(request{}.NewInput(t))
	for name, test := range map[string]struct {
		request        request
		isKept, defers bool
		added, removed []string
	}{
		"same tools":        {isKept: true, defers: true},
		"tool added":        {request: request{ToolCount: 41}, isKept: true, defers: true, added: []string{"mcp__crm__get_record_40"}},
		"tool removed":      {request: request{ToolCount: 39}, isKept: true, defers: true, removed: []string{"mcp__crm__get_record_39"}},
		"new system prompt": {request: request{ToolCount: 41, Members: []string{longSystem}}, defers: true},
		"also few tools":    {request: request{ToolCount: 5, Members: []string{longSystem}}},
	} {
		t.Run(name, func(t *testing.T) {
			input := withMessages(test.request, history).NewInput(t)
			input.Snapshot = newSnapshot(first)
			p := plan.Build(input)
			if isKept := p.ToolSet == first.ToolSet; isKept != test.isKept || p.Defers() != test.defers {
				t.Errorf("tool set kept: %t, Defers: %t", isKept, p.Defers())
			}
			changed := slices.Concat(test.added, test.removed)
			if (p.Notice != nil) != (len(changed) > 0) {
				t.Fatalf("Notice is %+v, expected one about %q", p.Notice, changed)
			}
			if p.Notice == nil {
				return
			}
			if !slices.Equal(p.Notice.Added, test.added) || !slices.Equal(p.Notice.Removed, test.removed) {
				t.Errorf("the notice adds %q and removes %q", p.Notice.Added, p.Notice.Removed)
			}
			if last := outlineMessages(input)[2]; !strings.HasSuffix(last, changed[0]+" Thanks.") {
				t.Errorf("the last message is %q, expected the notice and then the user's text", last)
			}
		})
	}
}

func TestHiddenRoundIsOneMoreBuild(t *testing.T) {
	input := request{}.NewInput(t)
	first, firstBody := plan.Build(input), renderBody(input)
	input.PinnedSelection = first.Selection
	input.Rounds = []record.Round{newSearchRound(t, first)}

	expected := []string{"user: Find the customer.", "assistant: Searching. tool_use", "user: tool_result"}
	if actual := outlineMessages(input); !slices.Equal(actual, expected) {
		t.Errorf("upstream gets %q, expected %q", actual, expected)
	}
	if tool := getDeferredTool(first); first.IsInView(tool) || !plan.Build(input).IsInView(tool) {
		t.Error("the tool must be in view after the hidden round, and not before")
	}
	for _, member := range []string{"tools", "system"} {
		if gjson.Get(renderBody(input), member).Raw != gjson.Get(firstBody, member).Raw {
			t.Errorf("the hidden round changed %s", member)
		}
	}
}

func TestReplayRestoresHiddenRounds(t *testing.T) {
	first := plan.Build(request{}.NewInput(t))
	snapshot := newSnapshot(first, newSearchRound(t, first), record.Round{Parts: []record.Part{{Kind: wire.TextPart}}})
	expected := []string{"user: Find the customer.", "assistant: Searching. tool_use", "user: tool_result", "assistant: Found.", "user: Thanks."}
	for name, echo := range map[string]string{
		"as received":         history[1],
		"texts merged":        `{"role":"assistant","content":"Searching.\n\nFound."}`,
		"first text stripped": `{"role":"assistant","content":"Found."}`,
	} {
		t.Run(name, func(t *testing.T) {
			input := request{Messages: []string{plantest.UserMessage, echo, followUp}}.NewInput(t)
			input.Snapshot = snapshot
			if actual := outlineMessages(input); !slices.Equal(actual, expected) {
				t.Errorf("upstream gets %q, expected %q", actual, expected)
			}
			if p := plan.Build(input); p.RestoredRoundCount != 1 || !p.IsInView(getDeferredTool(p)) {
				t.Errorf("RestoredRoundCount is %d, expected one round that loads the tool", p.RestoredRoundCount)
			}
		})
	}
}

func TestRecoveryRules(t *testing.T) {
	streamedChat := request{Dialect: chat.Dialect{}, Path: "/v1/chat/completions", Members: []string{`"stream":true`}}
	continueConversation := func(in *plan.Input) { in.Snapshot = newSnapshot(plan.Build(claude.NewInput(t))) }
	for name, test := range map[string]struct {
		request request
		change  func(*plan.Input)
		message string
		// removed is the text that the recovery takes out of the request, or "" if there is no recovery.
		removed string
		feature plan.Feature
	}{
		"markers":        {claude, nil, "cache_control is not permitted", "cache_control", plan.Markers},
		"native loading": {claude, nil, "defer_loading is not permitted", "defer_loading", plan.NativeLoading},
		"own tools":      {request{}, nil, "search_tools is not permitted", "search_tools", plan.OwnTools},
		"extras":         {streamedChat, nil, "stream_options is not permitted", "stream_options", plan.Extras},
		"reasoning":      {withMessages(claude, signedHistory), continueConversation, "messages.1: invalid `signature`", `"type":"thinking"`, ""},

		"unrelated error":           {request: claude, message: "max_tokens is too large"},
		"feature not used":          {request: request{}, message: "defer_loading is not permitted"},
		"own tools in a later turn": {request: withMessages(claude, history), change: continueConversation, message: "search_tools is not permitted"},
		"bypassed request":          {request: streamedChat, change: func(in *plan.Input) { in.Bypass = "observe" }, message: "stream_options is not permitted"},
	} {
		t.Run(name, func(t *testing.T) {
			input := newInput(t, test.request, test.change)
			errorBody := []byte(`{"error":{"message":"` + test.message + `"}}`)
			recovery, ok := buildOutbound(input).ChooseRecovery(errorBody)
			if ok != (test.removed != "") || recovery.Feature != test.feature {
				t.Fatalf("ChooseRecovery returned %+v, %t", recovery, ok)
			}
			if !ok {
				return
			}
			before := renderBody(input)
			input.Fallbacks = plan.Fallbacks{Disabled: []plan.Feature{recovery.Feature}, DroppedReasoning: recovery.Reasoning}
			if !strings.Contains(before, test.removed) || strings.Contains(renderBody(input), test.removed) {
				t.Errorf("the recovery did not remove %s", test.removed)
			}
			if again, ok := buildOutbound(input).ChooseRecovery(errorBody); ok {
				t.Errorf("the same error gave a second recovery: %+v", again)
			}
		})
	}
}

func TestEqualInputsGiveEqualBytes(t *testing.T) {
	for _, r := range []request{{}, claude} {
		newLaterInput := func() plan.Input {
			first := plan.Build(r.NewInput(t))
			later := withMessages(r, history)
			later.ToolCount = 35
			input := later.NewInput(t)
			input.Snapshot = newSnapshot(first, newSearchRound(t, first), record.Round{})
			return input
		}
		input := newLaterInput()
		expected := renderBody(input)
		if renderBody(input) != expected {
			t.Errorf("%s: Build changed its input", r.Model)
		}
		if renderBody(newLaterInput()) != expected {
			t.Errorf("%s: an equal input gave other bytes", r.Model)
		}
	}
}
