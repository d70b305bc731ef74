package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// maxListedNames is the most names in one message to the model.
const maxListedNames = 200

// planNotice sets Notice if deferred tools were added or removed since the model was last told.
func (p *Plan) planNotice() {
	latest := p.Snapshot.Latest
	if !p.Defers() || latest == nil {
		return
	}
	if latest.ToolSet != p.ToolSetKey {
		if p.Request.Previous != "" { // upstream stores the old index, which cannot be replaced
			p.Notice = &record.Notice{Parts: record.NewParts(p.Dialect.Note(p.ToolSet.Index))}
		}
		return
	}
	if p.Layout.matchesIndex && len(p.Notices) == 0 {
		return
	}
	if !canAppendNote(p.Request.Messages) {
		p.Announced = latest.Announced
		return
	}
	isAvailable := p.listAnnouncedTools()
	added := slices.DeleteFunc(listToolIDs(p.Layout.Deferred), func(id string) bool { return isAvailable[id] })
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(isAvailable)), func(id string) bool { return !isAvailable[id] || p.Catalog.Declares(id) })
	if len(added)+len(removed) > 0 {
		note := p.Dialect.Note(formatToolChanges(p.ToolSet, added, removed))
		p.Notice = &record.Notice{Parts: record.NewParts(note), Added: added, Removed: removed}
	}
}

// listAnnouncedTools returns every deferred tool that the model was told of, as true unless it was told of its removal.
func (p *Plan) listAnnouncedTools() map[string]bool {
	isAvailable := make(map[string]bool, len(p.ToolSet.Deferred))
	for _, id := range p.ToolSet.Deferred {
		isAvailable[id] = true
	}
	for _, notice := range p.Notices {
		for _, id := range notice.Added {
			isAvailable[id] = true
		}
		for _, id := range notice.Removed {
			isAvailable[id] = false
		}
	}
	return isAvailable
}

// ListRemovedTools returns the IDs that the model knows from the index, a notice or a load, and that the
// request no longer declares.
func (p *Plan) ListRemovedTools() []string {
	ids := slices.Collect(maps.Keys(p.listAnnouncedTools()))
	ids = slices.AppendSeq(ids, maps.Keys(p.Loaded.latest))
	return slices.DeleteFunc(ids, p.Catalog.Declares)
}

// canAppendNote reports whether messages end in a user's reply to which text may be added.
func canAppendNote(messages []wire.Message) bool {
	hasUserMessage := false
	for _, message := range slices.Backward(messages) {
		if message.Role == wire.Assistant {
			return hasUserMessage && !hasOpenServerCall(message.Outline())
		}
		hasUserMessage = hasUserMessage || message.Role == wire.User
	}
	return hasUserMessage
}

func formatToolChanges(toolSet *record.ToolSet, added, removed []string) string {
	text := "The set of tools has changed."
	if len(added) > 0 {
		text += fmt.Sprintf("\nNow available, like those in the tool index (%s gives their schemas): %s", toolSet.Search.Name, JoinNames(added))
	}
	if len(removed) > 0 {
		text += "\nNo longer available: " + JoinNames(removed)
	}
	return text
}

// JoinNames lists tool IDs for the model. It only counts those beyond maxListedNames, and those that could
// read as more than a name.
func JoinNames(ids []string) string {
	var names []string
	for _, id := range ids {
		name, ok := deferral.FormatName(id)
		if ok && len(names) < maxListedNames {
			names = append(names, name)
		}
	}
	switch len(names) {
	case len(ids):
		return strings.Join(names, ", ")
	case 0:
		return fmt.Sprintf("%d whose names cannot be shown", len(ids))
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(ids)-len(names))
}
