package wire

import (
	"maps"
	"slices"
	"strings"
)

// A ToolChange is a client's addition or removal of one tool, in the history.
type ToolChange struct {
	// ID is the ToolID.
	ID      string
	Removes bool
}

// ListWithdrawn returns, in sorted order, the ToolIDs whose last change in history is a removal. It calls
// readChanges only for parts with ChangesTools, and reads no other message.
func ListWithdrawn(history []Message, readChanges func(Part) []ToolChange) []string {
	withdrawn := map[string]bool{}
	for _, message := range history {
		if !message.ChangesTools {
			continue
		}
		for _, part := range message.Parts() {
			if !part.ChangesTools {
				continue
			}
			for _, change := range readChanges(part) {
				if change.Removes {
					withdrawn[change.ID] = true
				} else {
					delete(withdrawn, change.ID)
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(withdrawn))
}

// ReplaceToolChanges returns history with each part that has ChangesTools replaced by the result of replace,
// unless that is nil. It does not modify history.
func ReplaceToolChanges(history []Message, replace func(Part) []Part) []Message {
	var edited []Message
	for index, message := range history {
		if !message.ChangesTools {
			continue
		}
		var parts []Part
		isChanged := false
		for _, part := range message.Parts() {
			var replacement []Part
			if part.ChangesTools {
				replacement = replace(part)
			}
			if replacement == nil {
				parts = append(parts, part)
				continue
			}
			parts = append(parts, replacement...)
			isChanged = true
		}
		if !isChanged {
			continue
		}
		if edited == nil {
			edited = slices.Clone(history)
		}
		edited[index].Edited = parts
	}
	if edited == nil {
		return history
	}
	return edited
}

// DescribeToolChanges returns the text that replaces changes to tools that the upstream request does not
// declare. The journal does not store it, so other wording would edit the prompts of running conversations.
func DescribeToolChanges(changes ...ToolChange) string {
	lines := make([]string, len(changes))
	for index, change := range changes {
		if change.Removes {
			lines[index] = "The tool " + change.ID + " is no longer available."
		} else {
			lines[index] = "The tool " + change.ID + " is available."
		}
	}
	return strings.Join(lines, "\n")
}
