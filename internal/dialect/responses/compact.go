package responses

import (
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// forCompaction leaves the proxy's text out of a view: the reply hands every user and developer message
// back, and it would enter the client's transcript.
func forCompaction(req *wire.Request, view wire.View) *wire.View {
	if view.Index = nil; req.Catalog == nil {
		view.Tools = nil
	}
	view.PortableLayout = false
	view.Messages = slices.Clone(view.Messages)
	for i, m := range view.Messages {
		if m.Role == wire.Assistant || m.Edited == nil {
			continue
		}
		own := wire.Message{Shape: m.Shape, Raw: m.Raw}.Parts()
		view.Messages[i].Edited = slices.DeleteFunc(m.Parts(), func(p wire.Part) bool {
			return p.Kind == wire.Addition || p.Kind == wire.TextPart && !slices.ContainsFunc(own, func(q wire.Part) bool { return slices.Equal(p.Raw, q.Raw) })
		})
	}
	return &view
}

// A callItemKey identifies a function_call or function_call_output item.
type callItemKey struct{ kind, callID string }

func readCallItemKey(item jsonspan.Span) (key callItemKey, ok bool) {
	key = callItemKey{item.Get("type").String(), item.Get("call_id").String()}
	return key, key.kind == "function_call" || key.kind == "function_call_output"
}

// renderCompaction returns a compaction response in which each retained call or output is the client's own
// item. Those that the client does not have are the proxy's, and are dropped.
func renderCompaction(req *wire.Request, response jsonspan.Span) []byte {
	if !req.Deferred {
		return response.Raw
	}
	clientItems := map[callItemKey][]byte{}
	for _, message := range req.Messages {
		if message.First != wire.CallPart && message.First != wire.Result {
			continue
		}
		if key, ok := readCallItemKey(jsonspan.SpanOf(message.Raw)); ok {
			clientItems[key] = message.Raw
		}
	}
	var output [][]byte
	isDropped := map[string]bool{}
	for item := range response.Get("output").Elements() {
		key, isCallItem := readCallItemKey(item)
		switch {
		case !isCallItem:
			output = append(output, item.Raw)
		case isDropped[key.callID]:
		case clientItems[key] != nil:
			output = append(output, clientItems[key])
		case req.Previous != "" && (key.kind == "function_call_output" || callsClientTool(req.Catalog, item)):
			output = append(output, item.Raw) // from a stored response, so not in the client's input
		default:
			isDropped[key.callID] = true
		}
	}
	return jsonspan.Edit(response.Raw, jsonspan.Set("output", jsonspan.Array(output...)))
}

func callsClientTool(catalog *wire.Catalog, call jsonspan.Span) bool {
	return slices.ContainsFunc(catalog.Tools, func(tool wire.Tool) bool { return call.Get("name").Is(tool.Name) })
}
