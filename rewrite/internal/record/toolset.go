package record

import (
	"slices"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A ToolSet is what the model sees of a catalog. A conversation keeps the one that it began with.
type ToolSet struct {
	// Plain, if set, is why the model sees the client's tools unchanged. Names is then the only other field.
	Plain wire.Reason `json:"plain,omitempty"`
	// Names is a digest of the catalog's tool IDs.
	Names wire.Key `json:"names,omitzero"`

	// Loading is the way in which a schema is put in the model's view.
	Loading string `json:"loading,omitempty"`
	// Resident lists the digests of the resident tools' definitions, in the order of their declaration.
	Resident []wire.Key `json:"resident,omitempty"`
	// Search and Bridge are the proxy's own tools. If Bridge is nil, deferred tools are called by name.
	Search *OwnTool `json:"search,omitempty"`
	Bridge *OwnTool `json:"bridge,omitempty"`
	// Index is the text that lists the deferred tools.
	Index string `json:"index,omitempty"`
	// Deferred lists the IDs of the tools that Index stands for.
	Deferred []string `json:"withheld,omitempty"`
	// Signed lists, in sorted order, the IDs of the tools that have a signature in Index.
	Signed []string `json:"signed,omitempty"`
	// Portable is wire.View.PortableLayout. It is false in the tool sets of the first release.
	Portable bool `json:"portable,omitempty"`
	// IndexInInstructions is wire.View.IndexInInstructions.
	IndexInInstructions bool `json:"index_in_instructions,omitempty"`
}

// Defers reports whether any tool is deferred. It is false for a nil ToolSet.
func (s *ToolSet) Defers() bool { return s != nil && s.Plain == "" }

// HasSignature reports whether Index shows the parameters of the tool with toolID.
func (s *ToolSet) HasSignature(toolID string) bool {
	_, found := slices.BinarySearch(s.Signed, toolID)
	return found
}

// ListOwnNames returns the names of the proxy's tools.
func (s *ToolSet) ListOwnNames() []string {
	var names []string
	for _, tool := range []*OwnTool{s.Search, s.Bridge} {
		if tool != nil {
			names = append(names, tool.Name)
		}
	}
	return names
}

// ComputeKey returns the key under which the tool set is stored.
func (s *ToolSet) ComputeKey() wire.Key { return Digest([]byte("surface"), jsonspan.JSON(s)) }

// An OwnTool is a tool that the proxy declares and answers.
type OwnTool struct {
	Name string `json:"name"`
	// Raw is the definition in the dialect's form.
	Raw []byte `json:"raw"`
}
