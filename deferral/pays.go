package deferral

import "example.com/ccproxy/internal/wire"

// leastSaving is the fewest tokens, net of the proxy's additions, that are worth withholding.
const leastSaving = 2000

// What a typical conversation does. Prices are multiples of a cache read, which is what a withheld token
// would have cost in each request.
const (
	// firstUseRate is the share of requests that call a withheld tool for the first time.
	firstUseRate = 0.55
	// minSearchRate is the share of first uses that follow a search although the tool has a signature.
	minSearchRate = 0.15
	// Tools without a signature are often the ones that complete a task, so their share of first uses
	// is taken to be double their share of the catalog, but at most maxUnsignedExcess more.
	maxUnsignedExcess = 0.12
	// loadPrice is the price of a loaded definition's token: one cache write, and the later reads.
	loadPrice   = 15
	outputPrice = 50
	// searchTokens is the output of a hidden round, and historyTokens the history that it reads again.
	searchTokens  = 150
	historyTokens = 2000
)

// Pays reports whether withholding the tools saves more than the index, the proxy's own tools, the loads
// and the hidden rounds to expect will cost. ownBytes and systemBytes are the sizes of the proxy's own
// tools and of the system prompt.
func Pays(split Split, index Index, ownBytes, systemBytes int) bool {
	count := len(split.Withheld)
	if count == 0 || count+len(split.Resident) <= Threshold {
		return false
	}
	if split.alwaysDefer {
		return true
	}
	withheld := countTokens(split.Withheld)
	added := float64(wire.Tokens(len(index.Text) + ownBytes))
	prompt := countTokens(split.Resident) + added + float64(wire.Tokens(systemBytes)) + historyTokens

	unsignedShare := 1 - float64(len(index.shown))/float64(count)
	searchRate := min(minSearchRate+unsignedShare+min(unsignedShare, maxUnsignedExcess), 1)
	loadCost := loadPrice * withheld / float64(count)
	searchCost := prompt + outputPrice*searchTokens
	overhead := firstUseRate * (loadCost + searchRate*searchCost)
	return withheld-added >= max(leastSaving, overhead)
}

func countTokens(tools []wire.Tool) float64 {
	total := 0
	for i := range tools {
		t := &tools[i]
		total += max(t.Size(), len(t.Name)+len(t.Description))
	}
	return float64(wire.Tokens(total))
}
