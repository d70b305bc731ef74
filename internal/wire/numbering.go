package wire

// Numbering gives the parts that a client sees consecutive indexes across rounds.
type Numbering struct {
	next       int
	seen       map[int]int
	roundCount int
	observed   []observedPart // in the first round
}

type observedPart struct{ index, upstreamIndex int }

// Begin starts a round, whose own indexes start again.
func (n *Numbering) Begin() {
	clear(n.seen)
	n.roundCount++
	n.observed = nil
}

// Observe notes that a part opened, and the index that its frames have.
func (n *Numbering) Observe(index, upstreamIndex int) {
	if n.roundCount == 1 {
		n.observed = append(n.observed, observedPart{index, upstreamIndex})
	}
}

// Of returns the client's index for a part of this round, which is the next free one at first.
//
// While no part is hidden or changed, the client may have got upstream's own frames. A gap in their
// indexes is then kept, or a later part would get an index that is in use.
func (n *Numbering) Of(index int, changed bool) int {
	if clientIndex, ok := n.seen[index]; ok {
		return clientIndex
	}
	if position := len(n.seen); !changed && position < len(n.observed) && n.observed[position].index == index {
		n.next = max(n.next, n.observed[position].upstreamIndex)
	}
	if n.seen == nil {
		n.seen = map[int]int{}
	}
	n.seen[index] = n.Allocate()
	return n.seen[index]
}

// Allocate returns the next free index, for a part that upstream did not send.
func (n *Numbering) Allocate() int {
	n.next++
	return n.next - 1
}
