package plan

import (
	"iter"
	"regexp"
	"slices"
	"strconv"

	"example.com/ccproxy/internal/wire"
)

// A Feature is something that the proxy adds to a request, and that an upstream may refuse. Its value is the
// name under which its removal is disclosed.
type Feature string

// The features that a recovery can disable.
const (
	Markers       Feature = "markers_removed"
	NativeLoading Feature = "native_loading_refused"
	Extras        Feature = "extras_removed"
	OwnTools      Feature = "deferral_refused"
)

// Fallbacks is what a request goes without, because upstream refused it.
type Fallbacks struct {
	Disabled []Feature
	// DroppedReasoning lists the signatures of the reasoning that this turn has dropped.
	DroppedReasoning []wire.Key
	// WaivesSignatures marks the calls whose signature was on a hidden call, which the view no longer has.
	WaivesSignatures bool
}

// IsDisabled reports whether the request goes without feature.
func (f Fallbacks) IsDisabled(feature Feature) bool { return slices.Contains(f.Disabled, feature) }

// A Recovery is a change after which upstream may accept a request that it refused. One of its fields is set.
type Recovery struct {
	// Feature is to be disabled.
	Feature Feature
	// Reasoning lists the signatures of the reasoning to drop.
	Reasoning []wire.Key
	// WaivesSignatures is as in Fallbacks.
	WaivesSignatures bool
}

// A featureRule disables feature if the request used it and the error names it.
type featureRule struct {
	feature Feature
	// listKeywords returns the substrings by which an error names the feature, or nil if it cannot be at fault.
	listKeywords func(*Outbound) []string
}

// featureRules is tried in order. To recover from the refusal of something else that the proxy adds, add a
// Feature and a rule. If a dialect adds it, give wire.View a field that buildView sets from Fallbacks.IsDisabled.
var featureRules = []featureRule{
	{Markers, func(o *Outbound) []string {
		if o.Marks.Added+o.Marks.Raised == 0 {
			return nil
		}
		return o.Dialect.API().Rejections.Markers
	}},
	{NativeLoading, func(o *Outbound) []string {
		if !o.Defers() || o.ToolSet.Loading != LoadNative || len(o.Rounds) == 0 && !o.isFirstRequest() {
			return nil
		}
		return o.Dialect.API().Rejections.Loading
	}},
	{OwnTools, func(o *Outbound) []string {
		if !o.Defers() || !o.isFirstRequest() {
			return nil
		}
		return o.ToolSet.ListOwnNames()
	}},
	// Only the dialect knows which extras it added, so this rule may cost one retry that changes nothing.
	{Extras, func(o *Outbound) []string { return o.Dialect.API().Rejections.Extras }},
}

// ListFeatures yields every Feature.
func ListFeatures() iter.Seq[Feature] {
	return func(yield func(Feature) bool) {
		for _, rule := range featureRules {
			if !yield(rule.feature) {
				return
			}
		}
	}
}

// isFirstRequest reports whether the model has seen nothing of the tool set, so that it can still be replaced.
func (o *Outbound) isFirstRequest() bool { return o.Snapshot.Latest == nil && len(o.HiddenRounds) == 0 }

// ChooseRecovery returns the change that may get the request past the error in errorBody, if there is one.
func (o *Outbound) ChooseRecovery(errorBody []byte) (Recovery, bool) {
	rejections := o.Dialect.API().Rejections
	if o.SendsOriginal() || wire.Mentions(errorBody, rejections.BadCall) {
		return Recovery{}, false
	}
	if wire.Mentions(errorBody, rejections.UnsignedCall) && !o.Fallbacks.WaivesSignatures {
		return Recovery{WaivesSignatures: true}, o.mayHaveEditedPrefix()
	}
	if wire.Mentions(errorBody, rejections.Reasoning) {
		signatures := o.chooseReasoningToDrop(errorBody)
		return Recovery{Reasoning: signatures}, len(signatures) > 0
	}
	for _, rule := range featureRules {
		if !o.Fallbacks.IsDisabled(rule.feature) && wire.Mentions(errorBody, rule.listKeywords(o)) {
			return Recovery{Feature: rule.feature}, true
		}
	}
	return Recovery{}, false
}

// messageIndexInError finds the position in an error. The provider merges some messages before it counts, so
// the position is never later than the proxy's, apart from the system messages that a dialect adds.
var messageIndexInError = regexp.MustCompile(`(?i)messages\.(\d+)`)

// chooseReasoningToDrop returns the reasoning from the message that the error names, or all of it at a second attempt.
func (o *Outbound) chooseReasoningToDrop(errorBody []byte) []wire.Key {
	if o.Request.OwnsMismatch || !o.mayHaveEditedPrefix() {
		return nil
	}
	match := messageIndexInError.FindSubmatch(errorBody)
	if match == nil || len(o.Fallbacks.DroppedReasoning) > 0 {
		return o.listSignatures(o.messages)
	}
	start, _ := strconv.Atoi(string(match[1])) // out of range, it is the largest int
	for i := 0; i < min(start, len(o.messages)); i++ {
		if slices.ContainsFunc(o.messages[i].Edited, func(part wire.Part) bool { return part.Kind == wire.Addition }) {
			start--
		}
	}
	if signatures := o.listSignatures(o.messages[min(start, len(o.messages)):]); len(signatures) > 0 {
		return signatures
	}
	return o.listSignatures(o.messages)
}

// mayHaveEditedPrefix reports whether the proxy rewrote the conversation, or may have and lost its records.
func (o *Outbound) mayHaveEditedPrefix() bool {
	if o.Defers() || o.Snapshot.ToolSet.Defers() {
		return true
	}
	if o.ToolSet == nil {
		return o.Snapshot.HasOtherRecords
	}
	return o.ToolSet.Plain == beganWithoutUs
}
