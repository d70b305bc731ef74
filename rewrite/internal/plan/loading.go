package plan

import (
	"fmt"
	"slices"

	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// LoadedTools is the deferred tools whose schemas are in the model's view. It is derived from the history.
type LoadedTools struct {
	// Loads lists, in order, each load that showed a tool or a new definition of one.
	Loads []*record.Load

	catalog *Catalog
	// latest has the newest load of each tool, by ID.
	latest map[string]*record.Load
	// pinned has, for each tool, the first load that stored its definition.
	pinned []*record.Load
}

func (t *LoadedTools) add(loads []record.Load) {
	for i := range loads {
		load := &loads[i]
		earlier := t.latest[load.ID()]
		if earlier == nil || earlier.Sum != load.Sum {
			if t.latest == nil {
				t.latest = map[string]*record.Load{}
			}
			t.latest[load.ID()] = load
			t.Loads = append(t.Loads, load)
		}
		if load.Raw != nil && (earlier == nil || t.findPinned(load.ID()) == nil) {
			t.pinned = append(t.pinned, load)
		}
	}
}

func (t *LoadedTools) findPinned(id string) *record.Load {
	for _, load := range t.pinned {
		if load.ID() == id {
			return load
		}
	}
	return nil
}

// hasOutdatedDefinition reports whether the history shows tool in another definition than the catalog's.
func (t *LoadedTools) hasOutdatedDefinition(tool wire.Tool) bool {
	isOutdated := func(load *record.Load) bool { return load != nil && !t.catalog.isCurrent(load) }
	return isOutdated(t.latest[tool.ID()]) || isOutdated(t.findPinned(tool.ID()))
}

// IsInView reports whether the model has seen the current schema of tool.
func (p *Plan) IsInView(tool *wire.Tool) bool {
	if !p.Layout.IsDeferred(tool.ID()) {
		return true
	}
	load := p.Loaded.latest[tool.ID()]
	return load != nil && p.Catalog.isCurrent(load)
}

// A LoadRequest asks for schemas to be put in the model's view.
type LoadRequest struct {
	Tools []wire.Tool
	// Search is the search call that found Tools, or nil.
	Search *wire.Call
	// RoundParts is the model's output in the current round.
	RoundParts []wire.Part
	// AvoidsNative says that the provider has just refused its own way of loading.
	AvoidsNative bool
}

// A Loading shows schemas to the model, either as Parts or as Text.
type Loading struct {
	// Parts is the result of Dialect.Load.
	Parts []wire.Part
	Text  string
	Loads []record.Load
}

// PlanLoading loads the tools of request natively, by appending them to the declared tools, or as text.
func (p *Plan) PlanLoading(request LoadRequest) Loading {
	var loading Loading
	if len(request.Tools) == 0 {
		return loading
	}
	if !request.AvoidsNative && p.canLoadNatively(request.Tools) {
		loading.Parts = p.Dialect.Load(p.Request, request.Tools, request.Search)
	}
	storesDefinition := p.declaresDeferred()
	switch {
	case loading.Parts != nil:
	case p.canAppend(request):
		loading.Text = "Now among your tools: " + JoinNames(listToolIDs(request.Tools)) + "."
		storesDefinition = true
	default:
		loading.Text = formatSchemas(p.ToolSet, request.Tools)
	}
	for _, tool := range request.Tools {
		load := record.Load{Name: tool.Name, Namespace: tool.Namespace, Sum: p.Catalog.digestByID[tool.ID()]}
		if storesDefinition {
			load.Raw = tool.Raw
			load.Group = tool.Group
		}
		loading.Loads = append(loading.Loads, load)
	}
	return loading
}

func (p *Plan) canLoadNatively(tools []wire.Tool) bool {
	if p.ToolSet.Loading != LoadNative || p.Fallbacks.IsDisabled(NativeLoading) {
		return false
	}
	if p.declaresDeferred() && p.Layout.exceedsDeclarationLimit {
		return false
	}
	// A tool that the history refers to keeps its first definition, so a new one can only be shown as text.
	return !slices.ContainsFunc(tools, p.Loaded.hasOutdatedDefinition)
}

// canAppend reports whether the tools of request can be loaded by declaring them, which edits the prefix.
func (p *Plan) canAppend(request LoadRequest) bool {
	if p.ToolSet.Loading != LoadAppend || p.hasBoundReasoning(p.messages) {
		return false
	}
	if !p.Request.Profile.Unbound && slices.ContainsFunc(request.RoundParts, bindsPrefix) {
		return false
	}
	limit := p.Dialect.API().MaxTools
	return limit == 0 || len(p.Layout.Declared)+len(p.Loaded.pinned)+len(request.Tools) <= limit
}

func formatSchemas(toolSet *record.ToolSet, tools []wire.Tool) string {
	text := "These tools are ready. Call each by its name."
	if toolSet.Bridge != nil {
		text = fmt.Sprintf("These tools are ready. Call each through %s, with its name and its arguments.", toolSet.Bridge.Name)
	}
	for i := range tools {
		text += "\n" + tools[i].Line()
	}
	return text
}
