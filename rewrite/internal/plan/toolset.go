package plan

import (
	"slices"
	"strings"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// The values of Policy.Loading. All but LoadAuto are stored in tool sets.
const (
	LoadAuto   = "auto"
	LoadNative = "native"
	LoadBridge = "bridge"
	LoadAppend = "append"
)

// The most that a provider accepts as declared but deferred.
const (
	maxDeclaredTools = 10000
	maxDeclaredBytes = 4<<20 - 256<<10
)

// toolSetOptions is all that a new tool set depends on, besides the catalog. It is a memo key.
type toolSetOptions struct {
	policy  *deferral.Policy
	profile *models.Profile
	// system and forcedTools are digests of Request.System and Request.Choice.Only.
	system, forcedTools wire.Key
	loading             string
	// replacesEarlier says that the conversation's tools are deferred already, so they must stay so.
	replacesEarlier  bool
	exceedsToolLimit bool
	hasSafeguards    bool
	hasInstructions  bool
	isPortable       bool
}

// buildToolSet returns a new tool set for the request. If earlier is not nil, the new one loads tools in the
// same way, which the history depends on.
func buildToolSet(in *Input, earlier *record.ToolSet) *Selection {
	options := toolSetOptions{
		policy:           in.Policy.Tools,
		profile:          in.Request.Profile,
		system:           in.Identity.System,
		forcedTools:      wire.KeyOf(strings.Join(in.Request.Choice.Only, "\n")),
		loading:          chooseLoading(in),
		exceedsToolLimit: exceedsToolLimit(in),
		hasSafeguards:    in.Request.Safeguards,
		hasInstructions:  in.Request.HasInstructions,
		isPortable:       true,
	}
	if earlier != nil {
		options.replacesEarlier = true
		options.loading = earlier.Loading
		options.isPortable = earlier.Portable
	}
	return memoize(in.Catalog, options, 0.5, func() *Selection { return options.build(in) })
}

// chooseLoading returns the way of loading for a new conversation.
func chooseLoading(in *Input) string {
	profile, configured := in.Request.Profile, in.Policy.Loading
	canLoadNatively := in.Dialect.API().Loads && !in.Fallbacks.IsDisabled(NativeLoading)
	switch {
	case configured == LoadBridge, configured == LoadAppend && (profile.Unbound || !profile.Native):
		return configured
	case canLoadNatively && (profile.Native || configured == LoadNative):
		return LoadNative
	}
	return LoadBridge
}

func (o toolSetOptions) build(in *Input) *Selection {
	var system strings.Builder
	for _, part := range in.Request.System {
		system.WriteString(wire.Text(part.Body) + "\n")
	}
	tools := slices.DeleteFunc(slices.Clone(in.Catalog.Tools), func(tool wire.Tool) bool { return tool.Defers })
	split := o.policy.Split(tools, system.String(), in.Request.Choice.Only)
	if o.loading == LoadNative && !o.replacesEarlier && in.Dialect.API().DeclaresWithheld && exceedsDeclarationLimit(split.Withheld) {
		o.loading = LoadBridge
	}

	names := deferral.OwnNames(in.Catalog.Tools)
	toolSet := &record.ToolSet{Loading: o.loading, Search: declareOwnTool(in.Dialect, names.SearchTool()), Portable: o.isPortable}
	ownToolBytes := len(toolSet.Search.Raw)
	if o.needsBridge() {
		toolSet.Bridge = declareOwnTool(in.Dialect, names.BridgeTool())
		ownToolBytes += len(toolSet.Bridge.Raw)
	}
	index := o.policy.Index(split.Withheld, names, toolSet.Bridge == nil)
	if !o.replacesEarlier {
		if o.hasSafeguards && toolSet.Bridge != nil {
			return selectPlain(in.Catalog, hasSafeguards)
		}
		if len(split.Withheld) == 0 || !o.exceedsToolLimit && !deferral.Pays(split, index, ownToolBytes, system.Len()) {
			return selectPlain(in.Catalog, littleToDefer)
		}
	}

	toolSet.Index = index.Text
	toolSet.Signed = index.SignedIDs()
	// Many chat templates accept one system message. But instructions take no marker, and may be uncached.
	toolSet.IndexInInstructions = o.isPortable && o.hasInstructions && o.loading != LoadNative && o.profile.Markers == "" && !o.profile.LateInstructions
	for i := range split.Resident {
		toolSet.Resident = append(toolSet.Resident, digestTool(&split.Resident[i]))
	}
	toolSet.Deferred = listToolIDs(split.Withheld)
	selection := newSelection(toolSet)
	selection.ResidentReasons = split.Why
	selection.Index = index
	return selection
}

// needsBridge reports whether the model may be unable to call a deferred tool by its name.
func (o toolSetOptions) needsBridge() bool {
	switch o.loading {
	case LoadNative:
		return !o.profile.CallsWithheld
	case LoadAppend:
		return !o.profile.Unbound // bound reasoning would rule out appending a tool
	}
	return true
}

func declareOwnTool(dialect wire.Dialect, tool wire.Tool) *record.OwnTool {
	return &record.OwnTool{Name: tool.Name, Raw: dialect.Declare(tool.Name, tool.Description, tool.Schema)}
}

func exceedsDeclarationLimit(tools []wire.Tool) bool {
	return len(tools) > maxDeclaredTools || countToolBytes(tools) > maxDeclaredBytes
}

func listToolIDs(tools []wire.Tool) []string {
	var ids []string
	for i := range tools {
		ids = append(ids, tools[i].ID())
	}
	return ids
}
