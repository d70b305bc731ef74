package plan

import (
	"crypto/subtle"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/record"
)

// A Memo caches the results of pure functions. key is comparable, and covers all the input of build.
// size estimates the bytes that the result keeps alive.
type Memo func(key any, size int, build func() any) any

// A Catalog is the tools that a request declares, with their digests. Requests share it, so it is immutable.
type Catalog struct {
	*wire.Catalog
	// Finder searches the tools, and checks arguments.
	Finder *deferral.Catalog

	memo Memo
	// byteCount estimates the memory of the definitions.
	byteCount int
	// digests has the digest of each tool's definition, by index, and digestByID by ID.
	digests    []wire.Key
	digestByID map[string]wire.Key
	// definitionsDigest and namesDigest cover all tools, in any order.
	definitionsDigest, namesDigest wire.Key
	// isDeferredByClient says that the client defers tools by itself.
	isDeferredByClient bool
}

type catalogKey[K comparable] struct {
	catalog *wire.Catalog
	key     K
}

// memoize returns the result of build, which depends only on c and key. sizeFactor is the result's size
// as a multiple of the catalog's.
func memoize[K comparable, V any](c *Catalog, key K, sizeFactor float64, build func() V) V {
	if !c.Shared {
		return build()
	}
	return c.memo(catalogKey[K]{c.Catalog, key}, int(sizeFactor*float64(c.byteCount)), func() any { return build() }).(V)
}

// NewCatalog returns the Catalog of declared, or nil if that is nil.
func NewCatalog(declared *wire.Catalog, memo Memo) *Catalog {
	if declared == nil {
		return nil
	}
	const toolOverhead = 256
	c := &Catalog{Catalog: declared, memo: memo, byteCount: countToolBytes(declared.Tools) + toolOverhead*len(declared.Tools)}
	return memoize(c, struct{}{}, 2, func() *Catalog {
		c.Finder = deferral.NewCatalog(c.Tools)
		c.isDeferredByClient = deferral.ClientDefers(c.Tools)
		c.digestByID = make(map[string]wire.Key, len(c.Tools))
		for i := range c.Tools {
			tool := &c.Tools[i]
			digest := digestTool(tool)
			c.digests = append(c.digests, digest)
			c.digestByID[tool.ID()] = digest
			nameDigest := wire.KeyOf(tool.ID())
			subtle.XORBytes(c.definitionsDigest[:], c.definitionsDigest[:], digest[:])
			subtle.XORBytes(c.namesDigest[:], c.namesDigest[:], nameDigest[:])
		}
		return c
	})
}

func digestTool(tool *wire.Tool) wire.Key {
	return record.Digest(jsonspan.Canonicalize(tool.Raw), jsonspan.Canonicalize(tool.Group))
}

func countToolBytes(tools []wire.Tool) int {
	total := 0
	for i := range tools {
		total += len(tools[i].Raw)
	}
	return total
}

// normalizeDigest converts a stored digest of a definition to the form in digests. The first release
// digested the JSON as it was spelled.
func (c *Catalog) normalizeDigest(stored wire.Key) wire.Key {
	type spellingKey struct{}
	bySpelling := memoize(c, spellingKey{}, 0.5, func() map[wire.Key]wire.Key {
		digests := make(map[wire.Key]wire.Key, len(c.Tools))
		for i := range c.Tools {
			digests[record.Digest(c.Tools[i].Raw, c.Tools[i].Group)] = c.digests[i]
		}
		return digests
	})
	if digest, ok := bySpelling[stored]; ok {
		return digest
	}
	return stored
}

// isCurrent reports whether the catalog still has the definition that load showed.
func (c *Catalog) isCurrent(load *record.Load) bool {
	digest, isDeclared := c.digestByID[load.ID()]
	return isDeclared && (load.Sum == digest || c.normalizeDigest(load.Sum) == digest)
}

// Declares reports whether the catalog has a tool with id.
func (c *Catalog) Declares(id string) bool {
	_, isDeclared := c.digestByID[id]
	return isDeclared
}

// Resolve returns the tool that call means, or nil.
func (c *Catalog) Resolve(call wire.Call) *wire.Tool {
	tool := c.Finder.Resolve(call.Namespace, call.Name)
	if tool == nil && call.Namespace == call.Name { // Responses marks a loaded tool without a namespace this way
		return c.Finder.Resolve("", call.Name)
	}
	return tool
}
