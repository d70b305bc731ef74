package wire

import (
	"cmp"
	"errors"
	"slices"

	"example.com/ccproxy/internal/jsonspan"
)

// ErrAmbiguous is the fault of a body that repeats a top-level key: parsers disagree on which counts.
var ErrAmbiguous = errors.New("a top-level key is repeated")

// A Splitter splits bodies into spans. It caches the catalogs and messages that it has parsed, so the cost of a
// request follows what is new in it. Its memory is bounded, and it is safe for concurrent use.
type Splitter struct {
	runs     *runCache
	catalogs *catalogCache
}

// NewSplitter returns a Splitter with empty caches.
func NewSplitter() *Splitter { return &Splitter{runs: newRunCache(), catalogs: newCatalogCache()} }

// Split validates body, and fills in the Fields, Catalog and Messages of req. Fields and Messages point into body.
// The error is ErrSyntax, ErrDepth, ErrMany, ErrAmbiguous or that of reserve.
func (sp *Splitter) Split(d Dialect, body []byte, req *Request, reserve ReserveFunc) error {
	p := bodyParser{Splitter: sp, dialect: d, apiSum: SumText(d.API().Name), body: body, req: req, meter: meter{reserve: reserve}}
	start, first := jsonspan.SkipSpace(body, 0)
	if first != '{' {
		_, err := jsonspan.Parse(body)
		return cmp.Or(err, jsonspan.ErrSyntax)
	}
	p.fieldScanner.Reset(body)
	end, err := p.parseContainer(start, p.parseField)
	if err != nil {
		return err
	}
	if rest, _ := jsonspan.SkipSpace(body, end); rest != len(body) {
		return jsonspan.ErrSyntax
	}
	seen := map[string]bool{}
	for _, field := range req.Fields {
		if seen[field.Key] {
			return ErrAmbiguous
		}
		seen[field.Key] = true
	}
	return nil
}

// A bodyParser parses one body. Its parse methods take the offset of a value, and return the offset after it.
type bodyParser struct {
	*Splitter
	dialect Dialect
	// apiSum keeps the cache entries of different dialects apart.
	apiSum uint64
	body   []byte
	req    *Request
	meter  meter
	// fieldScanner holds the tokens of req.Fields.
	fieldScanner jsonspan.Scanner
}

// scanValue validates and counts the value at start, which lies inside depth containers.
func (p *bodyParser) scanValue(s *jsonspan.Scanner, start, depth int) (jsonspan.Span, error) {
	value, err := s.ScanValue(start, depth)
	if err != nil {
		return jsonspan.Span{}, err
	}
	return value, p.meter.addValues(s.ValueCount())
}

// parseContainer calls parseItem for each item of an object or an array. In an array, key is empty.
func (p *bodyParser) parseContainer(start int, parseItem func(key []byte, start int) (int, error)) (int, error) {
	closer := p.body[start] + 2 // '}' and ']' both follow their opener by two
	offset, next := jsonspan.SkipSpace(p.body, start+1)
	if next == closer {
		return offset + 1, nil
	}
	for {
		var key []byte
		if closer == '}' {
			var err error
			key, offset, err = p.fieldScanner.ScanKey(offset)
			if err != nil {
				return 0, err
			}
			offset, _ = jsonspan.SkipSpace(p.body, offset)
		}
		if err := p.meter.addItems(1); err != nil {
			return 0, err
		}
		end, err := parseItem(key, offset)
		if err != nil {
			return 0, err
		}
		offset, next = jsonspan.SkipSpace(p.body, end)
		if next == closer {
			return offset + 1, nil
		}
		if next != ',' {
			return 0, jsonspan.ErrSyntax
		}
		offset, _ = jsonspan.SkipSpace(p.body, offset+1)
	}
}

func (p *bodyParser) parseField(key []byte, start int) (end int, err error) {
	api := p.dialect.API()
	field := jsonspan.Field{Key: string(key)}
	_, first := jsonspan.SkipSpace(p.body, start)
	switch {
	case first == '[' && slices.Contains(api.History, field.Key):
		end, err = p.parseHistory(start)
	case slices.Contains(api.Tools, field.Key):
		end, err = p.parseCatalog(start)
	default:
		field.Value, err = p.scanOtherField(start)
		end = start + len(field.Value.Raw)
	}
	if err != nil {
		return 0, err
	}
	field.Value.Raw = p.body[start:end]
	p.req.Fields = append(p.req.Fields, field)
	return end, nil
}

// scanOtherField scans a top-level value of which Dialect.Read may make parts, such as the system prompt.
func (p *bodyParser) scanOtherField(start int) (jsonspan.Span, error) {
	value, err := p.scanValue(&p.fieldScanner, start, 1)
	if err != nil {
		return jsonspan.Span{}, err
	}
	return value, p.meter.addItems(countArrayElements(value, 2))
}
