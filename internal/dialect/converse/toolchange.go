package converse

import (
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// readToolChanges reads a toolAddition or toolRemoval block. An MCP server's tool is not in the catalog.
func readToolChanges(p wire.Part) []wire.ToolChange {
	tool := jsonspan.SpanOf(p.Body).Get("tool")
	if tool.Get("serverName").Exists() || !tool.Get("name").IsString() {
		return nil
	}
	return []wire.ToolChange{{ID: tool.Get("name").String(), Removes: p.Kind != wire.Addition}}
}

// replaceUndeclared replaces each reference to an undeclared tool, which the provider rejects, with text.
func (d Dialect) replaceUndeclared(history []wire.Message, undeclared map[string]bool) []wire.Message {
	if undeclared == nil {
		return history
	}
	return wire.ReplaceToolChanges(history, func(p wire.Part) []wire.Part {
		changes := readToolChanges(p)
		if len(changes) == 0 || !undeclared[changes[0].ID] {
			return nil
		}
		note := d.Note(wire.DescribeToolChanges(changes...))
		note.Mark = p.Mark
		return []wire.Part{note}
	})
}
