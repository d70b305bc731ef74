package deferral_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

func readData(tb testing.TB, name string) []byte {
	tb.Helper()
	dir := cmp.Or(os.Getenv("CCPROXY_DATA"), filepath.Join("..", "..", "shared", "data"))
	if _, err := os.Stat(dir); err != nil {
		tb.Skipf("no directory of catalogs and retrieval sets (%v); see docs/search.md for CCPROXY_DATA", err)
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// A naming is how a client spells a server's tool.
type naming func(server, name string) wire.Tool

func bare(_, name string) wire.Tool      { return wire.Tool{Name: name} }
func prefixed(s, name string) wire.Tool  { return wire.Tool{Name: "mcp__" + s + "__" + name} }
func namespace(s, name string) wire.Tool { return wire.Tool{Namespace: s, Name: name} }

func catalog(tb testing.TB, file string, as naming) []wire.Tool {
	tb.Helper()
	list, err := jsonspan.Parse(readData(tb, file))
	if err != nil {
		tb.Fatal(err)
	}
	var tools []wire.Tool
	for entry := range list.Elements() {
		t := as(entry.Get("server").String(), entry.Get("name").String())
		t.Description, t.Schema = entry.Get("description").String(), entry.Get("input_schema").Raw
		t.Raw = []byte(t.Line())
		tools = append(tools, t)
	}
	return tools
}

// sized returns n tools: the small catalog, or copies of the large one under other servers' names.
func sized(tb testing.TB, n int) []wire.Tool {
	if n == 126 {
		return catalog(tb, "catalog-126.json", prefixed)
	}
	var tools []wire.Tool
	for i := 0; len(tools) < n; i++ {
		tools = append(tools, catalog(tb, "catalog-500.json", func(server, name string) wire.Tool {
			return prefixed(fmt.Sprint(server, i), name)
		})...)
	}
	return tools[:n]
}

func TestSurfaceOfARealCatalogIsSmall(t *testing.T) {
	for name, as := range map[string]naming{"bare": bare, "prefixed": prefixed, "namespace": namespace} {
		t.Run(name, func(t *testing.T) {
			tools := catalog(t, "catalog-126.json", as)
			size := func(tools ...wire.Tool) (n int) {
				for i := range tools {
					n += len(tools[i].Line())
				}
				return n
			}
			var policy deferral.Policy
			split, names := policy.Split(tools, "", nil), deferral.OwnNames(tools)
			index := policy.Index(split.Withheld, names, false)
			ownBytes := size(names.SearchTool(), names.BridgeTool())
			added := ownBytes + len(index.Text)
			smaller := 1 - float64(size(split.Resident...)+added)/float64(size(tools...))
			t.Logf("%d resident; own tools and index %d tokens; %.1f%% smaller", len(split.Resident), wire.Tokens(added), 100*smaller)
			if smaller < 0.85 || !deferral.Pays(split, index, ownBytes, 0) {
				t.Error("expected deferral to pay, and a surface at least 85% smaller")
			}
		})
	}
}

func TestIndexListsEveryNameOfALargeCatalog(t *testing.T) {
	for _, as := range []naming{bare, prefixed, namespace} {
		tools := catalog(t, "catalog-500.json", as)
		index := deferral.Policy{}.Index(tools, own, false)
		_, lines, _ := strings.Cut(index.Text, "\n\n")
		listed, _ := readIndex(lines)
		t.Logf("%d tokens, %d signatures", wire.Tokens(len(index.Text)), len(index.SignedIDs()))
		for i := range tools {
			if !slices.Contains(listed, tools[i].ID()) {
				t.Errorf("%s is not listed", tools[i].ID())
			}
		}
	}
}

func TestRealToolsAreFoundByNameAndChecked(t *testing.T) {
	tools := catalog(t, "catalog-500.json", prefixed)
	c := deferral.NewCatalog(tools)
	for i := range tools {
		tool := &tools[i]
		if found := c.Search(tool.Name, 5); len(found) != 1 || found[0] != tool {
			t.Errorf("a search for %s finds %q", tool.Name, ids(found))
		}
		if _, fault := c.Check(t.Context(), tool, []byte(`{"no_such_key":1}`)); fault == "" {
			t.Errorf("%s takes a key that it does not name: %s", tool.Name, tool.Schema)
		}
	}
}

type labelled struct {
	Query    string
	Relevant []string
}

func queries(tb testing.TB, set string) (all []labelled) {
	tb.Helper()
	for line := range bytes.Lines(readData(tb, "retrieval/"+set+"/queries.jsonl")) {
		var q labelled
		if err := json.Unmarshal(line, &q); err != nil {
			tb.Fatal(err)
		}
		all = append(all, q)
	}
	return all
}

func TestRetrieval(t *testing.T) {
	for set, floor := range map[string]float64{"livemcp": 0.85, "metatool": 0.66, "mcpproxy": 0.87} {
		t.Run(set, func(t *testing.T) {
			c, all := deferral.NewCatalog(catalog(t, "retrieval/"+set+"/tools.json", namespace)), queries(t, set)
			var first, topFive, returned float64
			for _, q := range all {
				found := c.Search(q.Query, 5)
				returned += float64(len(found))
				switch slices.IndexFunc(found, func(t *wire.Tool) bool { return slices.Contains(q.Relevant, t.Name) }) {
				case -1:
				case 0:
					first++
					fallthrough
				default:
					topFive++
				}
			}
			n := float64(len(all))
			t.Logf("first %.1f%%, top five %.1f%%, %.1f tools a search", 100*first/n, 100*topFive/n, returned/n)
			if topFive/n < floor {
				t.Errorf("want a right tool in the top five for %.0f%%", 100*floor)
			}
		})
	}
}

func bySize(b *testing.B, run func(*testing.B, []wire.Tool)) {
	for _, n := range []int{126, 500, 1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			run(b, sized(b, n))
		})
	}
}

func BenchmarkSearch(b *testing.B) {
	bySize(b, func(b *testing.B, tools []wire.Tool) {
		c, all := deferral.NewCatalog(tools), queries(b, "livemcp")
		c.Search("", 5)
		for i := 0; b.Loop(); i++ {
			c.Search(all[i%len(all)].Query, 5)
		}
	})
}

func BenchmarkFirstSearch(b *testing.B) {
	bySize(b, func(b *testing.B, tools []wire.Tool) {
		for b.Loop() {
			deferral.NewCatalog(tools).Search("create an issue", 5)
		}
	})
}

func BenchmarkSurface(b *testing.B) {
	const sentence = "Read a file before you edit it, and prefer `rg` to other commands. "
	system := string(bytes.Repeat([]byte(sentence), 12_000/len(sentence)))
	bySize(b, func(b *testing.B, tools []wire.Tool) {
		var policy deferral.Policy
		for b.Loop() {
			policy.Index(policy.Split(tools, system, nil).Withheld, deferral.OwnNames(tools), false)
		}
	})
}

func ids(tools []*wire.Tool) (ids []string) {
	for _, t := range tools {
		ids = append(ids, t.ID())
	}
	return ids
}
