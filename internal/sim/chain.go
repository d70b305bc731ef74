package sim

// A link is a stored response: the blocks that it added to its parent's.
type link struct {
	parent *link
	blocks []block
	// size is that of the request body that the blocks keep in memory.
	size int
	// response is the body for a GET request.
	response raw
}

const maxChainBytes = 256 << 20

// chains holds the latest stored responses by id. The Provider's lock guards it.
type chains struct {
	links map[string]*link
	order []string
	size  int
}

func (l *link) appendTo(blocks []block) []block {
	if l == nil {
		return blocks
	}
	return append(l.parent.appendTo(blocks), l.blocks...)
}

func (p *Provider) chain(id string) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.chains.links[id]
}

func (p *Provider) keep(id string, l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &p.chains
	if c.links == nil {
		c.links = map[string]*link{}
	}
	c.links[id], c.order, c.size = l, append(c.order, id), c.size+l.size
	for c.size > maxChainBytes {
		c.remove(c.order[0])
		c.order = c.order[1:]
	}
}

func (c *chains) remove(id string) {
	if l := c.links[id]; l != nil {
		c.size -= l.size
		delete(c.links, id)
	}
}
