package deferral

import "example.com/ccproxy/internal/wire"

// A Tool is one tool of a catalog. Name, Description and Schema, the JSON Schema of its arguments, are
// enough to search, index and check it.
type Tool = wire.Tool
