package cachemark

import (
	"time"

	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// Hints is what earlier traffic says about the prefixes of a request. The zero value means that all are new.
type Hints struct {
	// Tools describes the prefix that ends with the tools, and Head the one that ends with the system prompt.
	Tools, Head PrefixHint
	// LastSharedBlock is the last of Prefixes.Blocks that another request sent within the short TTL, or nil.
	LastSharedBlock *Block
}

// A PrefixHint is the history of one prefix, before the request that is being planned.
type PrefixHint struct {
	// IsKnown is true if an earlier request had the prefix. Age is then the time since the last one.
	IsKnown bool
	Age     time.Duration
	// UnusedWrites counts the new prefixes with the same parent since one of them last returned after a
	// pause that only the long TTL covers.
	UnusedWrites int
}

// IsSeenWithin reports whether the last request with the prefix is at most ttl old.
func (h PrefixHint) IsSeenWithin(ttl time.Duration) bool { return h.IsKnown && h.Age <= ttl }

// CountUnusedWrites returns UnusedWrites with the current request included.
func (h PrefixHint) CountUnusedWrites(profile *models.Profile) int {
	switch {
	case !h.IsSeenWithin(MaxTTL(profile)):
		return h.UnusedWrites + 1
	case h.Age > profile.Short():
		return 0
	}
	return h.UnusedWrites
}

// Prefixes holds the hashes under which the statistics for a request's Hints are kept.
type Prefixes struct {
	// Root is the parent of Tools, and Tools the parent of Head. Without a system prompt, Head equals Tools.
	Root, Tools, Head uint64
	// Blocks holds the prefixes that end in the messages after the last assistant turn.
	Blocks []BlockPrefix
}

// A BlockPrefix is the hash of a prompt up to and including Block.
type BlockPrefix struct {
	Block Block
	Sum   uint64
}

// maxComparedBlocks is how many blocks after the last assistant turn are compared with other requests' blocks.
const maxComparedBlocks = 32

// HashPrefixes returns the prefixes whose statistics NewPlan needs.
func (in PlanInput) HashPrefixes() Prefixes {
	prefixes := Prefixes{Root: in.Source.Root, Tools: in.Source.toolsSum()}
	prefixes.Head, _ = in.Source.HeadSum(in.View)
	blocks := in.listNewBlocks()
	if len(blocks) == 0 {
		return prefixes
	}
	sum := prefixes.Head
	for _, m := range in.View.Messages[:blocks[0].Message] {
		sum = wire.Chain(sum, m.Sum)
	}
	for _, block := range blocks[:min(len(blocks), maxComparedBlocks)] {
		sum = wire.Chain(sum, wire.Sum(block.content))
		if block.isCacheable {
			prefixes.Blocks = append(prefixes.Blocks, BlockPrefix{block.Block, sum})
		}
	}
	return prefixes
}
