package response

import (
	"slices"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
)

// This file converts a round to its form in a record, with the proxy's answers and the schemas that they load.

// encodeHiddenRound returns r in full.
func encodeHiddenRound(r *round) record.Round {
	encoded := record.Round{Notes: record.NewParts(r.notes...)}
	for _, p := range r.router.parts {
		if p.isDelivered || p.disposition == answered || p.disposition == unsent {
			encoded.Parts = append(encoded.Parts, encodePart(r, p))
		}
	}
	return encoded
}

// encodeLastRound returns r with only an outline of the parts that the client has.
func encodeLastRound(r *round) record.Round {
	var encoded record.Round
	for _, p := range r.router.parts {
		switch {
		case p.disposition == answered:
			encoded.Parts = append(encoded.Parts, encodePart(r, p))
		case !p.isDelivered:
		case p.rewritten != nil || len(p.loads) > 0:
			outline := encodePart(r, p)
			outline.Raw = nil
			outline.Body = [2]int{}
			encoded.Parts = append(encoded.Parts, outline)
		case plan.HasContent(p.part):
			encoded.Parts = append(encoded.Parts, record.NewOutline(p.part))
		}
	}
	return encoded
}

// needsRestoring reports whether the client's echo of r may lack something. Many clients drop a call's
// namespace, which the provider demands for a loaded tool.
func needsRestoring(r *round) bool {
	return slices.ContainsFunc(r.router.parts, func(p *partState) bool {
		needsNamespace := p.part.Kind == wire.CallPart && p.part.Namespace != "" && r.plan.Layout.IsDeferred(wire.ToolID(p.part.Namespace, p.part.Name))
		return p.disposition == answered || p.rewritten != nil || len(p.loads) > 0 || needsNamespace
	})
}

func encodePart(r *round, p *partState) record.Part {
	if p.stored != nil {
		return *p.stored
	}
	part, call := p.part, p.part.Call()
	if p.disposition == answered && len(part.Body) > 0 && !isJSONObject(call.Args) {
		call.Args = []byte("{}") // providers refuse a history with malformed arguments
		part = r.plan.Dialect.RewriteCall(part, call)
	}
	stored := record.NewPart(part)
	stored.Recalls = p.recalledID
	stored.IsUnsent = p.disposition == unsent
	if p.rewritten != nil {
		encodeRewrite(&stored, p)
	}
	if p.disposition == answered || len(p.loads) > 0 {
		encodeAnswer(&stored, r, p, call)
	}
	p.stored = &stored
	return stored
}

func isJSONObject(data []byte) bool {
	value, err := jsonspan.Parse(data)
	return err == nil && value.IsObject()
}

// encodeRewrite sets the fields of stored that describe the call which the client got instead of the model's.
func encodeRewrite(stored *record.Part, p *partState) {
	sent := p.rewritten
	stored.Sent = &wire.Call{ID: sent.ID, Name: sent.Name, Namespace: sent.Namespace}
	stored.Bridged = p.isBridged
	if !p.isBridged && p.trigger != triggerRepaired {
		return
	}
	stored.Sent.Args = sent.Args
	stored.Args = slices.Clone(p.part.Call().Args)
	if _, err := jsonspan.Parse(stored.Args); err != nil { // it was cut off while it streamed
		name := jsonspan.Quote(wire.ToolID(sent.Namespace, sent.Name))
		stored.Args = jsonspan.Edit(nil, jsonspan.Set("name", name), jsonspan.Set("arguments", wire.Arguments(sent.Args)))
	}
}

// encodeAnswer sets the Answer of stored if the proxy answers call, and the Notes and Loads that show its schemas.
func encodeAnswer(stored *record.Part, r *round, p *partState, call wire.Call) {
	dialect := r.plan.Dialect
	request := plan.LoadRequest{Tools: p.loads, AvoidsNative: r.avoidsNativeLoading}
	if p.trigger == triggerSearch {
		request.Search = &call
	}
	for _, other := range r.router.parts {
		request.RoundParts = append(request.RoundParts, other.part)
	}
	loading := r.plan.PlanLoading(request)
	notes := loading.Parts
	switch {
	case request.Search != nil && notes != nil:
		stored.Answer = new(record.NewPart(notes[0]))
		notes = notes[1:]
		if p.answer != "" {
			notes = append(notes, dialect.Note(p.answer))
		}
	case p.disposition == answered:
		text := strings.TrimSpace(p.answer + "\n" + loading.Text)
		stored.Answer = new(record.NewPart(dialect.Result(call, text, p.isRefused)))
	case loading.Text != "":
		notes = []wire.Part{dialect.Note(loading.Text)}
	}
	stored.Notes = record.NewParts(notes...)
	stored.Loads = loading.Loads
}
