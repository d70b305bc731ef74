// Package plantest builds a plan.Input from a small JSON request, for the tests of plan and response.
package plantest

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/dialect/messages"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
	"example.com/ccproxy/rewrite/internal/plan"
	"example.com/ccproxy/rewrite/internal/record"
)

// Every Request with tools declares these two. Each requires the string id, and accepts note and filter.
const (
	ResidentTool = "mcp__crm__get_record_0"
	DeferredTool = "mcp__crm__get_record_1"
)

// UserMessage is the default history.
const UserMessage = `{"role":"user","content":"Find the customer."}`

// A Request describes a client's request. Its zero value is a first request on the Messages API, with
// 40 tools, for a generic provider.
type Request struct {
	Dialect               wire.Dialect
	Path, Provider, Model string
	// ToolCount is negative for a request without tools.
	ToolCount int
	// Messages is the elements of the history, and Members is other top-level members. Both are JSON.
	Messages, Members []string
}

// NewInput parses r, and returns its Input with the default policy and an empty journal.
func (r Request) NewInput(t testing.TB) plan.Input {
	t.Helper()
	if r.Dialect == nil {
		r.Dialect = messages.Dialect{}
	}
	request := &wire.Request{Path: cmp.Or(r.Path, "/v1/messages"), Header: http.Header{}}
	err := wire.NewSplitter().Split(r.Dialect, r.renderBody(), request, func(int) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	r.Dialect.Read(request)
	table, err := models.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Profile = table.Profile(cmp.Or(r.Provider, "generic"), r.Dialect.API().Name, request.Model)
	catalog := plan.NewCatalog(request.Catalog, func(_ any, _ int, build func() any) any { return build() })
	return plan.Input{
		Dialect:  r.Dialect,
		Request:  request,
		Catalog:  catalog,
		Identity: plan.NewIdentity(request, catalog, wire.KeyOf("credential"), wire.KeyOf("scope")),
		Snapshot: new(record.Snapshot),
		Policy: plan.Policy{
			ToolDeferral: true,
			Loading:      plan.LoadAuto,
			Tools:        &deferral.Policy{Resident: []string{ResidentTool}, AlwaysDefer: true},
			SearchLimit:  1,
			CacheMarkers: true,
		},
	}
}

func (r Request) renderBody() []byte {
	const schema = `{"type":"object","properties":{"id":{"type":"string"},"note":{"type":"string"},"filter":{"type":"object"}},"required":["id"]}`
	var tools []string
	for i := range cmp.Or(r.ToolCount, 40) {
		definition := r.Dialect.Declare(fmt.Sprint("mcp__crm__get_record_", i), "Returns a record.", []byte(schema))
		tools = append(tools, string(definition))
	}
	members := []string{
		fmt.Sprintf(`"model":%q`, cmp.Or(r.Model, "model")),
		`"messages":[` + cmp.Or(strings.Join(r.Messages, ","), UserMessage) + `]`,
	}
	if len(tools) > 0 {
		members = append(members, `"tools":[`+strings.Join(tools, ",")+`]`)
	}
	return []byte("{" + strings.Join(append(members, r.Members...), ",") + "}")
}
