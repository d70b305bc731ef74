package response

import (
	"slices"
	"strings"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
)

// The values of Activation.Trigger.
const (
	triggerSearch   = "search"
	triggerDirect   = "direct"
	triggerRepaired = "repaired"
	triggerRefused  = "refused"
)

// A resolver decides, for each call of one round with deferred tools, whether the client gets it and in
// what form, or what the proxy answers.
type resolver struct {
	turn *turn
	plan *plan.Plan
	// hasRefused says that a call was refused, so the calls after it are not run.
	hasRefused bool
	// loadedIDs lists the tools that the round's calls load.
	loadedIDs     []string
	emptySearches []string
}

// classifyCall forwards a call by name to a tool whose schema the model has seen, and holds any other.
func (r *resolver) classifyCall(p *partState) {
	call := p.part.Call()
	p.isBridged = r.isCallTo(r.plan.ToolSet.Bridge, call)
	p.disposition = held
	tool := r.plan.Catalog.Resolve(call)
	if tool == nil || r.hasRefused || !r.plan.IsInView(tool) || r.isWithdrawn(tool) {
		return
	}
	// For a resident tool, the provider enforces tool_choice.
	if r.isPermitted(tool) || !r.plan.Layout.IsDeferred(tool.ID()) {
		r.forward(p, tool, nil)
	}
}

// isCallTo reports whether call is to own, under any spelling that is not one of the client's tools.
func (r *resolver) isCallTo(own *record.OwnTool, call wire.Call) bool {
	if own == nil {
		return false
	}
	return call.Name == own.Name && call.Namespace == "" || r.plan.Catalog.Resolve(call) == nil && foldName(call.Name) == foldName(own.Name)
}

// foldName reduces a tool name to what its spellings share: no qualifier, template token, punctuation or case.
func foldName(name string) string {
	name, _, _ = strings.Cut(name, "<|")
	name = name[strings.LastIndexAny(name, "./:")+1:]
	name = strings.ToLower(record.StripID(name))
	for _, qualifier := range []string{"functions", "defaultapi"} {
		name = strings.TrimPrefix(name, qualifier)
	}
	return name
}

func (r *resolver) isWithdrawn(tool *wire.Tool) bool {
	return slices.Contains(r.plan.Request.Withdrawn, tool.ID())
}

func (r *resolver) isPermitted(tool *wire.Tool) bool {
	allowed := r.plan.Request.Choice.Only
	return !r.isWithdrawn(tool) && (len(allowed) == 0 || slices.Contains(allowed, tool.ID()))
}

// forward lets a call go to the client: to tool unless that is nil, and with args unless they are nil.
func (r *resolver) forward(p *partState, tool *wire.Tool, args []byte) {
	p.disposition = forwarded
	p.tool = tool
	if r.plan.Request.Safeguards { // a verdict holds only for the call as the model made it
		return
	}
	call := wire.Call{ID: p.part.ID, Name: p.part.Name, Namespace: p.part.Namespace, Args: args}
	if tool != nil {
		call.Name = tool.Name
		call.Namespace = tool.Namespace
	}
	if !r.hasUniqueID(&p.part) {
		call.ID = r.turn.mintID()
	}
	if call.ID != p.part.ID || call.Name != p.part.Name || call.Namespace != p.part.Namespace || args != nil {
		p.rewritten = &call
	}
}

func (r *resolver) hasUniqueID(call *wire.Part) bool {
	key := wire.KeyOf(call.ID)
	return record.IsUsableID(call) && !slices.Contains(r.turn.recorder.keys, key) && !wire.HasKey(r.plan.Request.Messages, key)
}

// refuse answers a call with the error message, and loads tools so that the model can try again.
func (r *resolver) refuse(p *partState, message string, tools ...wire.Tool) {
	p.disposition = answered
	p.answer = message
	p.isRefused = true
	r.hasRefused = true
	r.load(p, triggerRefused, tools...)
}

func (r *resolver) load(p *partState, trigger string, tools ...wire.Tool) {
	p.trigger = trigger
	p.loads = tools
	for i := range tools {
		r.loadedIDs = append(r.loadedIDs, tools[i].ID())
	}
}

// resolveToolCall decides about a held call that is complete.
func (r *resolver) resolveToolCall(p *partState) {
	call := p.part.Call()
	if p.isBridged {
		var ok bool
		call, ok = r.unwrapCall(call.Args)
		if !ok {
			r.refuse(p, badEnvelopeMessage)
			return
		}
	}
	tool := r.plan.Catalog.Resolve(call)
	switch {
	case r.isCallTo(r.plan.ToolSet.Search, call):
		r.answerSearch(p, call.Args)
	case r.hasRefused:
		r.refuse(p, earlierRefusalMessage)
	case tool == nil || p.isBridged && tool.Fixed:
		r.resolveUnknownCall(p, call)
	case r.isWithdrawn(tool):
		r.refuse(p, formatRemovedTool(tool.ID()))
	case !r.isPermitted(tool):
		r.refuse(p, formatNotPermitted(tool.ID()))
	case p.isBridged && r.plan.Request.Safeguards:
		r.refuse(p, formatCallByName(tool.ID()), *tool)
	case r.plan.IsInView(tool) && !tool.Strict:
		r.forward(p, tool, call.Args)
	default:
		r.checkArguments(p, tool, call.Args)
	}
}

// checkArguments resolves a call whose arguments the provider has not checked against the schema.
func (r *resolver) checkArguments(p *partState, tool *wire.Tool, args []byte) {
	isInView := r.plan.IsInView(tool)
	var loads []wire.Tool
	if !isInView && !slices.Contains(r.loadedIDs, tool.ID()) {
		loads = []wire.Tool{*tool}
	}
	repaired, fault := r.plan.Catalog.Finder.Check(r.turn.ctx, tool, args)
	if fault == deferral.NoArguments && (isInView || r.plan.ToolSet.HasSignature(tool.ID())) {
		fault = ""
	}
	if repaired != nil && r.plan.Request.Safeguards {
		fault = "A value has the wrong type."
	}
	switch {
	case fault != "":
		r.refuse(p, formatArgumentFault(tool.ID(), fault), loads...)
	case repaired != nil:
		r.load(p, triggerRepaired, loads...)
		r.forward(p, tool, repaired)
	case p.isBridged:
		r.load(p, triggerDirect, loads...)
		r.forward(p, tool, args)
	default:
		r.load(p, triggerDirect, loads...)
		r.forward(p, tool, nil)
	}
}

// resolveUnknownCall decides about a call to a name that the request does not declare. Unless the proxy
// caused it, it is the client's to answer: a client may know tools that it does not declare.
func (r *resolver) resolveUnknownCall(p *partState, call wire.Call) {
	if call.Namespace == call.Name || call.Namespace == "functions" {
		call.Namespace = ""
	}
	id := wire.ToolID(call.Namespace, call.Name)
	isSpellingOfID := func(known string) bool {
		return known == id || strings.HasSuffix(known, "."+id) || "functions."+known == id
	}
	if slices.ContainsFunc(r.plan.ListRemovedTools(), isSpellingOfID) {
		r.refuse(p, formatRemovedTool(id))
		return
	}
	// The index writes a shared prefix once, and a model may leave it out.
	var candidates []wire.Tool
	for _, tool := range r.plan.Layout.Deferred {
		prefix, hasSuffix := strings.CutSuffix(tool.ID(), call.Name)
		isWholeWord := hasSuffix && strings.TrimRight(prefix, "_.-") != prefix
		if isWholeWord && len(candidates) < r.plan.Policy.SearchLimit && r.isPermitted(&tool) {
			candidates = append(candidates, tool)
		}
	}
	if p.isBridged || len(candidates) > 0 || call.Name == plan.PlaceholderTool {
		r.refuse(p, formatUnknownTool(r.plan.ToolSet, id), candidates...)
	} else {
		r.forward(p, nil, nil)
	}
}

// answerSearch answers a call to the search tool.
func (r *resolver) answerSearch(p *partState, args []byte) {
	const maxLoggedQueryBytes = 200
	p.disposition = answered
	p.trigger = triggerSearch
	query := strings.TrimSpace(jsonspan.SpanOf(args).Get("query").String())
	if query == "" {
		p.answer = noQueryMessage
		p.isRefused = true
		return
	}
	id, isRecall := strings.CutPrefix(strings.Trim(query, "`"), plan.RecallPrefix)
	if isRecall && r.plan.Pruning.IsPruned(id) {
		p.recalledID = id
		p.answer = plan.ResultGoneMessage
		return
	}
	var loads []wire.Tool
	var idsInView []string
	for rank, tool := range r.plan.Catalog.Finder.Search(query, r.plan.Policy.SearchLimit) {
		switch {
		case !r.isPermitted(tool):
		// A model that asks for a loaded tool has lost sight of it, perhaps to the provider's compaction.
		case !r.plan.IsInView(tool) || rank == 0 && r.plan.Layout.IsDeferred(tool.ID()):
			loads = append(loads, *tool)
		default:
			idsInView = append(idsInView, tool.ID())
		}
	}
	r.load(p, triggerSearch, loads...)
	switch {
	case len(idsInView) > 0:
		p.answer = formatAlreadyInView(idsInView)
	case len(loads) == 0:
		p.answer = noMatchMessage
		logged := strings.Clone(query[:min(len(query), maxLoggedQueryBytes)])
		r.emptySearches = append(r.emptySearches, strings.ToValidUTF8(logged, ""))
	}
}
