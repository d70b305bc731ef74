package deferral

import (
	"strings"
	"sync"

	"example.com/ccproxy/deferral/internal/rank"
	"example.com/ccproxy/internal/wire"
)

// A Catalog finds and checks the tools that a request declares. It is safe for concurrent use.
type Catalog struct {
	// byName has the other spellings of tools in namespaces, and nil for one that several share.
	names  func() (byID, byName map[string]*wire.Tool)
	ranker func() (*rank.Index, []*wire.Tool)
}

// NewCatalog returns the catalog of these tools, which must not change afterwards. The work is
// left to the first use of each method.
func NewCatalog(tools []wire.Tool) *Catalog {
	return &Catalog{
		names: sync.OnceValues(func() (byID, byName map[string]*wire.Tool) {
			byID, byName = make(map[string]*wire.Tool, len(tools)), map[string]*wire.Tool{}
			for i := range tools {
				t := &tools[i]
				if id := t.Namespace + "\x00" + t.Name; byID[id] == nil {
					byID[id] = t
				}
				if t.Namespace == "" {
					continue
				}
				for _, name := range []string{t.ID(), t.Name} {
					if _, taken := byName[name]; taken {
						byName[name] = nil
					} else {
						byName[name] = t
					}
				}
			}
			return byID, byName
		}),
		ranker: sync.OnceValues(func() (*rank.Index, []*wire.Tool) {
			order := sorted(tools)
			return rank.New(order), order
		}),
	}
}

// Resolve returns the tool that a call means, or nil. The name may be "namespace.name", or a bare
// name that only one tool has.
func (c *Catalog) Resolve(namespace, name string) *wire.Tool {
	byID, byName := c.names()
	if t := byID[namespace+"\x00"+name]; t != nil {
		return t
	}
	switch namespace {
	case "":
		return byName[name]
	case "functions": // where OpenAI's models see the tools that have no namespace
		return c.Resolve("", name)
	}
	return byID[namespace+"\x00"+strings.TrimPrefix(name, namespace+".")]
}

// Search returns the best matches for a query, best first. The tools that the query names come
// first, up to 25 of them. Others follow while there are fewer than limit, without weak matches.
func (c *Catalog) Search(query string, limit int) []*wire.Tool {
	index, tools := c.ranker()
	var found []*wire.Tool
	for _, i := range index.Search(query, limit) {
		found = append(found, tools[i])
	}
	return found
}

// SearchAtMost is Search with a limit that holds for the tools that the query names too.
func (c *Catalog) SearchAtMost(query string, limit int) []*wire.Tool {
	found := c.Search(query, limit)
	return found[:min(len(found), max(limit, 0))]
}
