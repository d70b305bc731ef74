package responses

import (
	"slices"
	"sync"

	"example.com/ccproxy/internal/dialect/openai"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

const configurationUpdate = "configuration_update"

// listWithdrawn returns Request.Withdrawn. A replace list supersedes every change before it.
func listWithdrawn(req *wire.Request) []string {
	history := req.Messages
	for index, message := range slices.Backward(history) {
		if message.ChangesTools && jsonspan.SpanOf(message.Raw).Get("tools").Get("replace").IsArray() {
			history = history[index:]
			break
		}
	}
	return wire.ListWithdrawn(history, func(p wire.Part) []wire.ToolChange { return readToolChanges(req.Catalog, p) })
}

// readToolChanges reads a configuration_update item.
func readToolChanges(catalog *wire.Catalog, p wire.Part) (changes []wire.ToolChange) {
	update := jsonspan.SpanOf(p.Raw).Get("tools")
	if update.Get("replace").IsArray() {
		for index := range catalog.Tools {
			changes = append(changes, wire.ToolChange{ID: catalog.Tools[index].ID(), Removes: true})
		}
	}
	for key, entries := range update.Members() {
		for entry := range entries.Elements() {
			for _, id := range listToolIDs(catalog, entry) {
				changes = append(changes, wire.ToolChange{ID: id, Removes: string(key) == "remove"})
			}
		}
	}
	return changes
}

// listToolIDs returns the ToolIDs that an entry of add, remove or replace selects.
func listToolIDs(catalog *wire.Catalog, entry jsonspan.Span) (ids []string) {
	if definition := entry.Get("definition"); definition.IsObject() {
		for _, tool := range (Dialect{}).ReadTools(jsonspan.SpanOf(jsonspan.Array(definition.Raw))).Tools {
			ids = append(ids, tool.ID())
		}
		return ids
	}
	if reference := entry.Get("reference"); reference.IsObject() {
		entry = reference
	}
	name := entry.Get("name").String()
	switch entry.Get("type").String() {
	case "namespace":
		for index := range catalog.Tools {
			if tool := &catalog.Tools[index]; tool.Namespace == name {
				ids = append(ids, tool.ID())
			}
		}
		return ids
	case "mcp":
		if name != "" { // one method of a server, which stays available
			return nil
		}
	}
	return []string{openai.ReadToolID(entry)}
}

// replaceUndeclared removes the references to undeclared tools from each configuration_update item, and
// describes them in a note instead.
func (d Dialect) replaceUndeclared(catalog *wire.Catalog, view *wire.View) []wire.Message {
	if view.Undeclared == nil || catalog == nil {
		return view.Messages
	}
	listOwn := sync.OnceValue(func() [][]byte { return d.listOwnReferences(catalog, view.Tools) })
	return wire.ReplaceToolChanges(view.Messages, func(p wire.Part) (parts []wire.Part) {
		update, omitted := filterUpdate(catalog, view.Undeclared, jsonspan.SpanOf(p.Raw).Get("tools"), listOwn)
		if len(omitted) == 0 && !jsonspan.SpanOf(update).Get("replace").IsArray() {
			return nil
		}
		if len(omitted) > 0 {
			parts = append(parts, d.Note(wire.DescribeToolChanges(omitted...)))
		}
		item := jsonspan.SpanOf(jsonspan.Edit(p.Raw, jsonspan.Set("tools", update)))
		if slices.ContainsFunc(item.Fields(), isSetting) {
			parts = append(parts, itemPart(item))
		}
		return parts
	})
}

func isSetting(member jsonspan.Field) bool {
	return member.Key != "type" && member.Key != "id" && member.Value.Exists()
}

// filterUpdate returns the tools member of a configuration_update item without references to undeclared
// tools, or nil if it is then empty, and the changes that it omits. A replace list gains the entries of listOwn.
func filterUpdate(catalog *wire.Catalog, undeclared map[string]bool, update jsonspan.Span, listOwn func() [][]byte) (filtered []byte, omitted []wire.ToolChange) {
	for key, entries := range update.Members() {
		var kept [][]byte
		for entry := range entries.Elements() {
			ids := listToolIDs(catalog, entry)
			isDeclared := len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return !undeclared[id] })
			if isDeclared || entry.Get("definition").IsObject() {
				kept = append(kept, entry.Raw)
				continue
			}
			for _, id := range ids {
				omitted = append(omitted, wire.ToolChange{ID: id, Removes: string(key) == "remove"})
			}
		}
		if string(key) == "replace" && entries.IsArray() {
			kept = append(kept, listOwn()...)
		}
		if len(kept) > 0 {
			filtered = jsonspan.Edit(filtered, jsonspan.Set(string(key), jsonspan.Array(kept...)))
		}
	}
	return filtered, omitted
}

// listOwnReferences returns the entries of a replace list that keep the proxy's own tools active.
func (d Dialect) listOwnReferences(catalog *wire.Catalog, declared []byte) (entries [][]byte) {
	for _, tool := range d.ReadTools(jsonspan.SpanOf(declared)).Tools {
		isFromClient := slices.ContainsFunc(catalog.Tools, func(other wire.Tool) bool { return other.Name == tool.Name && other.Namespace == tool.Namespace })
		if !isFromClient && tool.Namespace == "" {
			entries = append(entries, jsonspan.Wrap("reference", jsonspan.Edit([]byte(`{"type":"function"}`), openai.SetText("name", tool.Name))))
		}
	}
	return entries
}
