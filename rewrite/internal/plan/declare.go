package plan

import (
	"slices"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// PlaceholderTool is declared as deferred when no other tool is, because the first deferred tool adds text
// to the provider's prefix.
const PlaceholderTool = "ccproxy_reserved"

// declaresDeferred reports whether deferred tools go upstream, flagged as such.
func (p *Plan) declaresDeferred() bool {
	return p.Defers() && p.ToolSet.Loading == LoadNative && p.Dialect.API().DeclaresWithheld
}

// renderTools returns the tools for upstream, or nil if they are the client's as it sent them.
func (p *Plan) renderTools(marks cachemark.Marks) []byte {
	if p.Layout == nil || !p.Defers() && !marks.RaiseTools && marks.LastTool == wire.Unmarked {
		return nil
	}
	type renderingKey struct {
		toolSet       wire.Key
		profile       *models.Profile
		raisesMarkers bool
		lastToolTTL   wire.Lifetime
		pinnedSum     uint64
	}
	key := renderingKey{toolSet: p.ToolSetKey, profile: p.Request.Profile, raisesMarkers: marks.RaiseTools, lastToolTTL: marks.LastTool}
	pinned := p.listPinnedTools()
	for i := range pinned {
		key.pinnedSum = wire.Chain(key.pinnedSum, wire.Sum(pinned[i].Raw))
	}
	return memoize(p.Catalog, key, 1, func() []byte {
		tools := p.Layout.ApplyMarks(marks)
		if p.declaresDeferred() {
			tools = append(tools, p.flagDeferredTools(pinned)...)
		} else {
			tools = append(tools, pinned...)
		}
		tools = append(tools, p.Layout.deferredByClient...)
		return p.Dialect.RenderTools(p.Catalog.Catalog, tools, p.Request.Profile)
	})
}

// ApplyMarks returns a copy of Declared with the cache markers that marks asks for.
func (l *Layout) ApplyMarks(marks cachemark.Marks) []wire.Tool {
	tools := slices.Clone(l.Declared)
	if marks.RaiseTools {
		raiseMarkers(tools)
	}
	if marks.LastTool != wire.Unmarked {
		tools[l.LastMarkable].Mark = marks.LastTool
	}
	return tools
}

// flagDeferredTools returns pinned and the other deferred tools, flagged for native loading.
func (p *Plan) flagDeferredTools(pinned []wire.Tool) []wire.Tool {
	tools := slices.Clone(pinned)
	pinnedIDs := listToolIDs(pinned)
	for _, tool := range p.Layout.Deferred {
		if !p.Layout.exceedsDeclarationLimit && !slices.Contains(pinnedIDs, tool.ID()) {
			tools = append(tools, tool)
		}
	}
	if len(tools) == 0 {
		definition := p.Dialect.Declare(PlaceholderTool, "Not for use.", []byte(`{"type":"object"}`))
		tools = append(tools, wire.Tool{Name: PlaceholderTool, Raw: definition})
	}
	for i := range tools {
		tools[i].Withheld = true
	}
	return tools
}

// listPinnedTools returns the loaded tools that must be declared, and that the layout does not declare:
// those that are appended, and those that the history refers to in an earlier definition.
func (p *Plan) listPinnedTools() []wire.Tool {
	if !p.Defers() {
		return nil
	}
	var tools []wire.Tool
	for _, load := range p.Loaded.pinned {
		isDeclared := p.Catalog.Declares(load.ID())
		switch {
		case isDeclared && !p.Layout.IsDeferred(load.ID()):
		case isDeclared && p.ToolSet.Loading == LoadAppend:
			tool := *p.Catalog.Finder.Resolve(load.Namespace, load.Name)
			tool.Mark = wire.Unmarked
			tools = append(tools, tool)
		case !p.Catalog.isCurrent(load) || p.Layout.exceedsDeclarationLimit:
			tools = append(tools, wire.Tool{Name: load.Name, Namespace: load.Namespace, Raw: load.Raw, Group: load.Group})
		}
	}
	return tools
}
