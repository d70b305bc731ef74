package messages

import (
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// readToolChanges reads a tool_addition or tool_removal block, or those that a compaction block holds.
func readToolChanges(p wire.Part) (changes []wire.ToolChange) {
	block := jsonspan.SpanOf(p.Raw)
	if p.Name != "compaction" {
		return appendToolChange(nil, block)
	}
	for inner := range block.Get("tool_changes").Elements() {
		changes = appendToolChange(changes, inner)
	}
	return changes
}

// appendToolChange skips a reference to an MCP server's tool, which is not in the catalog.
func appendToolChange(changes []wire.ToolChange, block jsonspan.Span) []wire.ToolChange {
	tool := block.Get("tool")
	switch tool.Get("type").String() {
	case "tool_reference":
	case "tool_definition":
		tool = tool.Get("definition")
	default:
		return changes
	}
	return append(changes, wire.ToolChange{ID: tool.Get("name").String(), Removes: block.Get("type").Is("tool_removal")})
}

// replaceUndeclared replaces each reference to an undeclared tool, which the provider rejects, with text.
func (d Dialect) replaceUndeclared(history []wire.Message, undeclared map[string]bool) []wire.Message {
	if undeclared == nil {
		return history
	}
	defined := map[string]bool{}
	return wire.ReplaceToolChanges(history, func(p wire.Part) []wire.Part {
		changes := readToolChanges(p)
		if p.Name == "compaction" || len(changes) == 0 { // a compaction block is signed
			return nil
		}
		id := changes[0].ID
		if jsonspan.SpanOf(p.Raw).Get("tool").Get("type").Is("tool_definition") {
			defined[id] = true
		}
		if !undeclared[id] || defined[id] {
			return nil
		}
		note := d.Note(wire.DescribeToolChanges(changes...))
		note.Mark = p.Mark
		return []wire.Part{note}
	})
}
