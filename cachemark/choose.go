package cachemark

import (
	"slices"
	"time"

	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// A PlanInput describes the request that markers are planned for.
type PlanInput struct {
	Source *Source
	View   *wire.View
	// Past is the conversation's last request, or nil.
	Past *Trace
	// Continues is true if the request has earlier turns, in itself or stored upstream.
	Continues bool
	// Tail is the TTL that the user chose for the history, or Unmarked to derive it from Past.
	Tail wire.Lifetime
	Now  time.Time
}

// IsOneOff reports whether the request has neither tools nor earlier turns. Such a request is seldom continued.
func (in PlanInput) IsOneOff() bool { return in.Source.Tools.Bytes == 0 && !in.Continues }

// NewPlan returns the markers that are likely to pay. It is a pure function of in and hints.
func NewPlan(in PlanInput, hints Hints) Plan {
	source := in.Source
	profile := source.Profile
	plan := Plan{Profile: profile, Tools: source.Tools, Auto: source.Auto}
	if in.IsOneOff() {
		_, systemBytes := source.HeadSum(in.View)
		if wire.Tokens(systemBytes) >= profile.MinTokens && hints.Head.IsSeenWithin(profile.Short()) {
			plan.Head = wire.Short
		}
		return plan
	}

	// A prefix that changes with every request is never read, and neither is anything after it.
	isHeadVolatile := in.Past != nil && in.Past.churn > 0 && !hints.Head.IsSeenWithin(MaxTTL(profile))
	if !isHeadVolatile || hints.Tools.IsSeenWithin(MaxTTL(profile)) {
		plan.ForTools = choosePrefixTTL(profile, hints.Tools)
	}
	if !isHeadVolatile {
		plan.Head = min(choosePrefixTTL(profile, hints.Head), plan.ForTools)
		plan.Tail = in.chooseTailTTL()
		plan.SharedPrefixEnd = in.findSharedPrefixEnd(hints.LastSharedBlock)
	}
	return plan
}

// maxUnusedWrites is how many long writes are bought before one of them has to pay.
const maxUnusedWrites = 2

// choosePrefixTTL returns Long, unless the last few versions of the prefix were never read after a pause.
func choosePrefixTTL(profile *models.Profile, hint PrefixHint) wire.Lifetime {
	if profile.LongMinutes > 0 && hint.CountUnusedWrites(profile) <= maxUnusedWrites {
		return wire.Long
	}
	return wire.Short
}

func (in PlanInput) chooseTailTTL() wire.Lifetime {
	profile := in.Source.Profile
	prefersLong := in.Tail == wire.Long || in.Tail == wire.Unmarked && in.Past.pauses(profile, in.Now)
	if prefersLong && profile.LongMinutes > 0 {
		return wire.Long
	}
	return wire.Short
}

// findSharedPrefixEnd returns the block after which siblings are likely to differ, or nil. That is lastShared,
// unless it is nil or the tail. Otherwise it is the last cacheable block before the user's last text.
func (in PlanInput) findSharedPrefixEnd(lastShared *Block) *Block {
	var lastCacheable, beforeUserText *Block
	for _, block := range in.listNewBlocks() {
		if block.isUserText {
			beforeUserText = lastCacheable
		}
		if block.isCacheable {
			lastCacheable = &block.Block
		}
	}
	if lastShared != nil && lastCacheable != nil && *lastShared != *lastCacheable {
		return lastShared
	}
	return beforeUserText
}

// A newBlock is a block after the last assistant turn.
type newBlock struct {
	Block
	content    []byte
	isUserText bool
	// isCacheable is true if the block takes a marker, and the new blocks up to it reach the minimum size.
	isCacheable bool
}

// listNewBlocks returns the blocks after the last assistant turn, or nil for a request that has no siblings:
// a one-off request, or one that ends in a tool result.
func (in PlanInput) listNewBlocks() (blocks []newBlock) {
	messages := in.View.Messages
	isResult := func(part wire.Part) bool { return part.Kind == wire.Result }
	if in.IsOneOff() || len(messages) == 0 || slices.ContainsFunc(messages[len(messages)-1].Peek(), isResult) {
		return nil
	}
	_, start := wire.LastTurn(messages)
	byteCount := 0
	for i := start; i < len(messages); i++ {
		for j, part := range messages[i].Parts() {
			byteCount += len(part.Raw)
			blocks = append(blocks, newBlock{
				Block:       Block{i, j},
				content:     part.Content(),
				isUserText:  part.Kind == wire.TextPart && messages[i].Role == wire.User,
				isCacheable: part.Markable && wire.Tokens(byteCount) >= in.Source.Profile.MinTokens,
			})
		}
	}
	return blocks
}
