package plan

import (
	"encoding/hex"
	"slices"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/wire"
)

// An Outbound is a Plan with its cache markers: all that a dialect needs to render one upstream request.
type Outbound struct {
	*Plan
	View  *wire.View
	Marks cachemark.Marks
	// Prompt is View as the provider's cache sees it.
	Prompt cachemark.Prompt
}

// A MarkerPlanner chooses the markers for a request. It is the caller's, since that depends on other traffic.
type MarkerPlanner func(cachemark.PlanInput) cachemark.Plan

// AddMarkers completes the plan. It calls planMarkers if the request can have markers.
func (p *Plan) AddMarkers(planMarkers MarkerPlanner) *Outbound {
	o := &Outbound{Plan: p, View: &wire.View{System: p.Request.System, Messages: p.Request.Messages}}
	source := p.GetCacheSource()
	if !p.SendsOriginal() {
		o.View = p.buildView()
		if p.allowsCaching() && p.Request.Profile.Markers != "" && !p.Fallbacks.IsDisabled(Markers) {
			input := cachemark.PlanInput{Source: source, View: o.View, Past: p.LastRequest, Continues: p.Continues(), Tail: p.Policy.TailTTL, Now: p.Now}
			o.applyMarkers(planMarkers(input))
		}
		if p.Policy.CacheMarkers && p.Request.OwnCaching && p.Request.Profile.Markers == "breakpoint" {
			moveSystemMarkerToIndex(o.View)
		}
		o.View.Tools = p.renderTools(o.Marks)
	}
	o.Prompt = source.Prompt(nil, o.View, o.Marks)
	return o
}

func (p *Plan) allowsCaching() bool {
	return p.Policy.CacheMarkers && !p.Request.Count && !p.Request.OwnCaching
}

// buildView returns the view without its tools and markers. Its slices are its own.
func (p *Plan) buildView() *wire.View {
	view := &wire.View{
		System:   slices.Clone(p.Request.System),
		Messages: slices.Clone(p.messages),
		Previous: p.previousID,
		Later:    len(p.Rounds) > 0,
		Session:  p.Session,
		Extras:   !p.Fallbacks.IsDisabled(Extras),
		Clear:    p.Pruning.clearing,
	}
	p.removeReasoning(view.Messages)
	if p.Fallbacks.WaivesSignatures {
		p.waiveSignatures(view.Messages)
	}
	if p.allowsCaching() && view.Extras && p.Request.Profile.CacheKey && p.Request.CacheKey == "" && p.Layout != nil {
		view.CacheKey = "ccproxy-" + hex.EncodeToString(p.Layout.digest[:8])
	}
	if !p.Defers() {
		return view
	}
	view.PortableLayout = p.ToolSet.Portable
	view.NativeLoading = p.ToolSet.Loading == LoadNative
	view.IndexInInstructions = p.ToolSet.IndexInInstructions
	if p.Request.Previous == "" || view.IndexInInstructions { // a stored history has the index already
		view.Index = p.Layout.index
	}
	if !p.declaresDeferred() || p.Layout.exceedsDeclarationLimit {
		view.Undeclared = p.Layout.isDeferred
	}
	return view
}

func (o *Outbound) applyMarkers(markers cachemark.Plan) {
	if len(o.HiddenRounds) > 0 {
		markers.Hidden = true
		markers.SharedPrefixEnd = nil
	}
	if o.Layout != nil {
		markers.Tools = o.Layout.CacheInfo
	}
	o.Marks = markers.Apply(o.View)
}

// moveSystemMarkerToIndex keeps a client's marker at the end of the system prompt, which is now the index.
// Otherwise every conversation would write the index again.
func moveSystemMarkerToIndex(view *wire.View) {
	if view.Index == nil || view.IndexInInstructions || !view.PortableLayout || len(view.System) == 0 {
		return
	}
	last := &view.System[len(view.System)-1]
	view.IndexMark = last.Mark
	last.Mark = wire.Unmarked
}

// GetCacheSource returns what the prompt consists of, besides its view.
func (p *Plan) GetCacheSource() *cachemark.Source {
	source := &cachemark.Source{Profile: p.Request.Profile, Auto: p.Request.Auto}
	source.Root = wire.Chain(wire.Sum(p.Identity.Credential[:]), wire.Sum(p.Identity.Scope[:]))
	source.Root = wire.Chain(source.Root, wire.SumText(p.Request.CacheKey))
	for _, setting := range p.Request.Settings {
		source.Settings = wire.Chain(source.Settings, wire.Sum(setting))
	}
	if p.Layout != nil {
		source.Tools = p.Layout.CacheInfo
		source.ToolsSum = wire.Sum(p.Layout.digest[:])
	}
	return source
}
