package wire

import (
	"bytes"
	"slices"

	"github.com/maypok86/otter/v2"

	"example.com/ccproxy/internal/jsonspan"
)

const (
	catalogCacheBytes = 128 << 20
	// catalogPrefixBytes is the length of the prefix that indexes catalogEnds. Shorter catalogs are not cached.
	catalogPrefixBytes = 1024
	catalogSuffixBytes = 64
	// maxEndsPerPrefix and maxEnds bound the catalogEnds of one prefix and of all.
	maxEndsPerPrefix = 1024
	maxEnds          = 1 << 16
	// maxLookups bounds how often one request's bytes are hashed in search of its catalog.
	maxLookups = 4
)

// A catalogCache finds a parsed catalog by the hash of its bytes. To hash them without scanning them first, it
// keeps the lengths of the catalogs that share a prefix.
type catalogCache struct {
	bySum        *otter.Cache[uint64, *cachedCatalog]
	endsByPrefix *otter.Cache[uint64, []catalogEnd]
}

type cachedCatalog struct {
	raw        []byte
	catalog    *Catalog
	valueCount int
}

// A catalogEnd is the length of a catalog, and the hash of its last catalogSuffixBytes.
type catalogEnd struct {
	length    int
	suffixSum uint64
}

func newCatalogCache() *catalogCache {
	return &catalogCache{
		bySum: otter.Must(&otter.Options[uint64, *cachedCatalog]{
			MaximumWeight: catalogCacheBytes,
			Weigher:       func(_ uint64, c *cachedCatalog) uint32 { return uint32(2*len(c.raw) + 256*len(c.catalog.Tools)) },
		}),
		endsByPrefix: otter.Must(&otter.Options[uint64, []catalogEnd]{
			MaximumWeight: maxEnds,
			Weigher:       func(_ uint64, ends []catalogEnd) uint32 { return uint32(len(ends)) },
		}),
	}
}

func getCatalogEnd(raw []byte) catalogEnd {
	return catalogEnd{length: len(raw), suffixSum: Sum(raw[len(raw)-catalogSuffixBytes:])}
}

// get returns the cached catalog whose bytes are raw, or nil.
func (c *catalogCache) get(apiSum uint64, raw []byte) *cachedCatalog {
	cached, ok := c.bySum.GetIfPresent(Chain(apiSum, Sum(raw)))
	if !ok || !bytes.Equal(cached.raw, raw) {
		return nil
	}
	return cached
}

// findAtStart returns a cached catalog with which rest starts, or nil.
func (c *catalogCache) findAtStart(apiSum uint64, rest []byte) *cachedCatalog {
	if len(rest) < catalogPrefixBytes {
		return nil
	}
	ends, _ := c.endsByPrefix.GetIfPresent(Chain(apiSum, Sum(rest[:catalogPrefixBytes])))
	lookupCount := 0
	for _, end := range ends {
		if end.length > len(rest) || rest[end.length-1] != rest[0]+2 || getCatalogEnd(rest[:end.length]) != end {
			continue
		}
		lookupCount++
		if cached := c.get(apiSum, rest[:end.length]); cached != nil || lookupCount == maxLookups {
			return cached
		}
	}
	return nil
}

// add caches a catalog, and makes its end the first that findAtStart tries.
func (c *catalogCache) add(apiSum uint64, cached *cachedCatalog) {
	c.bySum.Set(Chain(apiSum, Sum(cached.raw)), cached)
	prefixSum := Chain(apiSum, Sum(cached.raw[:catalogPrefixBytes]))
	end := getCatalogEnd(cached.raw)
	c.endsByPrefix.Compute(prefixSum, func(ends []catalogEnd, _ bool) ([]catalogEnd, otter.ComputeOp) {
		others := slices.DeleteFunc(slices.Clone(ends), func(other catalogEnd) bool { return other == end })
		return slices.Insert(others[:min(len(others), maxEndsPerPrefix-1)], 0, end), otter.WriteOp
	})
}

// parseCatalog sets req.Catalog, unless the value at start declares no tools.
func (p *bodyParser) parseCatalog(start int) (int, error) {
	if cached := p.catalogs.findAtStart(p.apiSum, p.body[start:]); cached != nil {
		p.req.Catalog = cached.catalog
		p.meter.valueCount += cached.valueCount // requests share the catalog, so nothing is allocated for these
		return start + len(cached.raw), p.meter.addValues(len(cached.catalog.Tools))
	}
	var s jsonspan.Scanner
	s.Reset(p.body)
	member, err := p.scanValue(&s, start, 1)
	end := start + len(member.Raw)
	if err != nil || !member.IsArray() && !member.IsObject() {
		return end, err
	}
	cached := p.catalogs.get(p.apiSum, member.Raw)
	if cached == nil {
		if err := p.meter.addNewCatalog(member, s.ValueCount()); err != nil {
			return 0, err
		}
		member.Raw = bytes.Clone(member.Raw)
		cached = &cachedCatalog{raw: member.Raw, catalog: readCatalog(p.dialect, member), valueCount: s.ValueCount()}
	}
	if len(cached.catalog.Tools) > 0 {
		p.req.Catalog = cached.catalog
	}
	if cached.catalog.Shared {
		p.catalogs.add(p.apiSum, cached)
	}
	return end, nil
}

func readCatalog(d RequestReader, member jsonspan.Span) *Catalog {
	catalog := d.ReadTools(member)
	for i := range catalog.Rest {
		catalog.Rest[i].Value = catalog.Rest[i].Value.Detach()
	}
	catalog.Shared = len(catalog.Tools) > 0 && len(member.Raw) >= catalogPrefixBytes
	return &catalog
}
