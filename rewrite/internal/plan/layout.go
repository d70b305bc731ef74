package plan

import (
	"encoding/hex"
	"slices"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// A Layout is a tool set applied to one catalog. Requests share it, so it is immutable.
type Layout struct {
	// Declared lists the tools in the prompt, in order.
	Declared []wire.Tool
	// LastMarkable is the index of the tool in Declared that takes the block's cache marker, or -1.
	LastMarkable int
	// Deferred lists the tools that the proxy defers, in canonical order.
	Deferred []wire.Tool
	// CacheInfo describes Declared for marker planning, and ToolSums has a hash of each for miss causes.
	CacheInfo cachemark.Tools
	ToolSums  []cachemark.ToolSum
	// Report describes the layout for the ledger. It is nil if no tool set applies.
	Report *ledger.Surface

	isDeferred map[string]bool
	// deferredByClient lists the tools that the client itself marks as deferred.
	deferredByClient []wire.Tool
	// exceedsDeclarationLimit says that the provider would refuse Deferred as declared tools.
	exceedsDeclarationLimit bool
	// matchesIndex says that the index lists exactly Deferred.
	matchesIndex bool
	// digest covers the definitions in Declared.
	digest wire.Key
	// index is the tool set's index as a JSON string, or nil.
	index []byte
}

// IsDeferred reports whether the proxy defers the tool with id.
func (l *Layout) IsDeferred(id string) bool { return l.isDeferred[id] }

// getLayout applies toolSet, which is stored under key, to the catalog. It returns nil if that does not fit:
// a resident tool has changed, or a new tool cannot be deferred or has the name of one of the proxy's.
func (c *Catalog) getLayout(toolSet *record.ToolSet, key wire.Key) *Layout {
	if !toolSet.Defers() {
		return memoize(c, wire.Key{}, 0.5, func() *Layout {
			layout := &Layout{Declared: c.Tools}
			layout.summarize(false)
			return layout
		})
	}
	return memoize(c, key, 0.5, func() *Layout {
		layout := partitionTools(c, toolSet)
		if layout == nil {
			return nil
		}
		slices.SortStableFunc(layout.Deferred, deferral.Compare)
		layout.summarize(!toolSet.Portable)
		layout.describeDeferral(toolSet)
		return layout
	})
}

// partitionTools returns a Layout with its three lists of tools, or nil if toolSet does not fit catalog.
func partitionTools(catalog *Catalog, toolSet *record.ToolSet) *Layout {
	residentByDigest := make(map[wire.Key]wire.Tool, len(toolSet.Resident))
	for _, digest := range toolSet.Resident {
		residentByDigest[catalog.normalizeDigest(digest)] = wire.Tool{}
	}
	ownNames := toolSet.ListOwnNames()
	layout := new(Layout)
	// The client's marker on its last tool, or on one that leaves the block, moves to the end of the block.
	var markerSource wire.Tool
	for i, tool := range catalog.Tools {
		_, isResident := residentByDigest[catalog.digests[i]]
		if tool.Had != wire.Unmarked && (!isResident || i == len(catalog.Tools)-1) {
			if tool.Had > markerSource.Had {
				markerSource = tool
			}
			copyMarker(&tool, wire.Tool{})
		}
		switch {
		case slices.Contains(ownNames, tool.ID()):
			return nil
		case isResident:
			residentByDigest[catalog.digests[i]] = tool
		case tool.Defers:
			layout.deferredByClient = append(layout.deferredByClient, tool)
		// The first release deferred some tools that are now fixed, and its conversations keep them deferred.
		case tool.Fixed && (toolSet.Portable || !slices.Contains(toolSet.Deferred, tool.ID())):
			return nil
		default:
			layout.Deferred = append(layout.Deferred, tool)
		}
	}
	for _, digest := range toolSet.Resident {
		tool := residentByDigest[catalog.normalizeDigest(digest)]
		if tool.Raw == nil {
			return nil
		}
		layout.Declared = append(layout.Declared, tool)
	}
	for _, own := range []*record.OwnTool{toolSet.Search, toolSet.Bridge} {
		if own != nil {
			layout.Declared = append(layout.Declared, wire.Tool{Name: own.Name, Raw: own.Raw, Markable: true})
		}
	}
	copyMarker(&layout.Declared[len(layout.Declared)-1], markerSource)
	// In the new order, a short marker might precede a long one, which providers refuse.
	if slices.ContainsFunc(layout.Declared, func(tool wire.Tool) bool { return tool.Had == wire.Long }) {
		raiseMarkers(layout.Declared)
	}
	return layout
}

func copyMarker(tool *wire.Tool, source wire.Tool) {
	tool.Marker = source.Marker
	tool.Had = source.Had
	tool.Mark = source.Had
}

func raiseMarkers(tools []wire.Tool) {
	for i := range tools {
		if tools[i].Mark != wire.Unmarked {
			tools[i].Mark = wire.Long
		}
	}
}

// summarize sets the fields that describe Declared. digestsSpelling is for a tool set of the first release,
// whose cache key must not change.
func (l *Layout) summarize(digestsSpelling bool) {
	l.LastMarkable = -1
	var definitions [][]byte
	for i := range l.Declared {
		tool := &l.Declared[i]
		if tool.Mark != wire.Unmarked {
			l.CacheInfo.Marked++
			l.CacheInfo.Had = tool.Mark
		}
		if tool.Markable {
			l.LastMarkable = i
		}
		if tool.Defers {
			continue
		}
		l.CacheInfo.Bytes += tool.Size()
		definition := jsonspan.Canonicalize(tool.Raw)
		l.ToolSums = append(l.ToolSums, cachemark.ToolSum{ID: tool.ID(), Sum: wire.Sum(definition)})
		if digestsSpelling {
			definition = tool.Raw
		}
		definitions = append(definitions, definition)
	}
	l.CacheInfo.Open = l.LastMarkable >= 0 && l.Declared[l.LastMarkable].Mark == wire.Unmarked
	l.digest = record.Digest(definitions...)
}

// describeDeferral sets the fields that describe Deferred.
func (l *Layout) describeDeferral(toolSet *record.ToolSet) {
	ids := listToolIDs(l.Deferred)
	l.isDeferred = make(map[string]bool, len(ids))
	for _, id := range ids {
		l.isDeferred[id] = true
	}
	l.matchesIndex = slices.Equal(ids, toolSet.Deferred)
	l.exceedsDeclarationLimit = exceedsDeclarationLimit(l.Deferred)
	if toolSet.Index != "" {
		l.index = jsonspan.Quote(toolSet.Index)
	}
	residentCount := len(toolSet.Resident)
	l.Report = &ledger.Surface{
		Loading:  toolSet.Loading,
		Resident: listToolCosts(l.Declared[:residentCount]),
		Own:      listToolCosts(l.Declared[residentCount:]),
		Withheld: listToolCosts(l.Deferred),
		Index:    toolSet.Index,
	}
	id := record.Digest(jsonspan.JSON(l.Report))
	l.Report.ID = hex.EncodeToString(id[:8])
}

func listToolCosts(tools []wire.Tool) []ledger.ToolCost {
	costs := make([]ledger.ToolCost, len(tools))
	for i := range tools {
		costs[i] = ledger.ToolCost{Name: tools[i].ID(), Tokens: wire.Tokens(tools[i].Size())}
	}
	return costs
}
