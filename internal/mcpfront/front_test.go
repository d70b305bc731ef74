package mcpfront

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// behindFront serves upstream through a Front and a reverse proxy, and returns the URL.
func behindFront(t *testing.T, upstream http.Handler) string {
	t.Helper()
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	target, _ := url.Parse(server.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = New(2).Serve(w, r, func(w http.ResponseWriter, r *http.Request) error {
			proxy.ServeHTTP(w, r)
			return nil
		})
	}))
	t.Cleanup(front.Close)
	return front.URL
}

// serverOf returns a server that lists two tools a page. Each tool answers with its name.
func serverOf(names ...string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "server"}, &mcp.ServerOptions{PageSize: 2})
	for _, name := range names {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, map[string]any) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "ran " + name}}}, nil, nil
		})
	}
	return server
}

func serve(t *testing.T, server *mcp.Server, options *mcp.StreamableHTTPOptions) string {
	return behindFront(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
}

// A bearer sends a token with every request.
type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

type session struct {
	*mcp.ClientSession
	t *testing.T
}

func connect(t *testing.T, endpoint, version string, token bearer) session {
	t.Helper()
	transport := &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: &http.Client{Transport: token}}
	s, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, nil).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	if got := s.InitializeResult().ProtocolVersion; version != "" && got != version {
		t.Fatalf("the session speaks %s, not %s", got, version)
	}
	return session{s, t}
}

func (s session) lists(want ...string) {
	s.t.Helper()
	var got []string
	for tool, err := range s.Tools(s.t.Context(), nil) {
		if err != nil {
			s.t.Fatal(err)
		}
		got = append(got, tool.Name)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("listed %q, want %q", got, want)
	}
}

// answers calls a tool, and checks that the result's text holds want.
func (s session) answers(tool, query, want string) *mcp.CallToolResult {
	s.t.Helper()
	result, err := s.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]any{"query": query}})
	if err != nil {
		s.t.Fatal(err)
	}
	if text := result.Content[0].(*mcp.TextContent).Text; !strings.Contains(text, want) {
		s.t.Errorf("%s(%q) answers %q, want %q", tool, query, text, want)
	}
	return result
}

func TestSDKListsSearchesAndCalls(t *testing.T) {
	names := []string{"add_user", "book_room", "get_weather", "send_mail", "zip_folder"}
	for _, version := range mcp.SupportedProtocolVersions() {
		for mode, options := range map[string]mcp.StreamableHTTPOptions{
			"events":           {},
			"resumable":        {EventStore: mcp.NewMemoryEventStore(nil)},
			"json":             {JSONResponse: true},
			"stateless events": {Stateless: true},
			"stateless json":   {Stateless: true, JSONResponse: true},
		} {
			if version >= "2026-07-28" && !options.Stateless {
				continue // this protocol has no sessions
			}
			t.Run(fmt.Sprint(version, " ", mode), func(t *testing.T) {
				s := connect(t, serve(t, serverOf(names...), &options), version, "")
				s.lists(append(names, "search_tool_bm25")...)
				s.answers("search_tool_bm25", "zip a directory", "name.\n"+`{"name":"zip_folder","description":"","input_schema":{`)
				s.answers("search_tool_bm25", "sourdough", "No tool matches")
				if !s.answers("search_tool_bm25", " ", `Give "query"`).IsError {
					t.Error("an empty query is not an error")
				}
				s.answers("zip_folder", "", "ran zip_folder")
			})
		}
	}
}

func TestCallersFindOnlyTheirOwnTools(t *testing.T) {
	servers := map[string]*mcp.Server{"Bearer admin": serverOf("read_report", "erase_payroll"), "Bearer guest": serverOf("read_report")}
	for _, stateless := range []bool{true, false} {
		endpoint := behindFront(t, mcp.NewStreamableHTTPHandler(
			func(r *http.Request) *mcp.Server { return servers[r.Header.Get("Authorization")] },
			&mcp.StreamableHTTPOptions{Stateless: stateless}))
		admin, guest := connect(t, endpoint, "", "admin"), connect(t, endpoint, "", "guest")
		admin.answers("search_tool_bm25", "payroll", "erase_payroll")
		guest.answers("search_tool_bm25", "payroll", "No tool matches")
	}
}

func TestSearchFollowsTheServersChanges(t *testing.T) {
	server := serverOf("get_weather")
	s := connect(t, serve(t, server, nil), "", "")
	s.answers("search_tool_bm25", "weather", "get_weather")
	server.RemoveTools("get_weather")
	s.answers("search_tool_bm25", "weather", "No tool matches")
}

func TestServerKeepsItsOwnToolOfThatName(t *testing.T) {
	for _, names := range [][]string{{"search_tool_bm25", "zip_folder"}, {"a", "search_tool_bm25", "x", "y", "zip_folder"}} {
		s := connect(t, serve(t, serverOf(names...), nil), "", "")
		s.lists(append(names, "ccproxy_search_tool_bm25")...)
		s.answers("search_tool_bm25", "zip", "ran search_tool_bm25")
		s.answers("ccproxy_search_tool_bm25", "zip", `"zip_folder"`)
	}
	both := []string{"a", "ccproxy_search_tool_bm25", "search_tool_bm25"}
	s := connect(t, serve(t, serverOf(both...), nil), "", "")
	s.lists(both...)
	s.answers("ccproxy_search_tool_bm25", "a", "ran ccproxy_search_tool_bm25")
}

func TestServerCanAskTheClientWhileItLists(t *testing.T) {
	server := serverOf("search_tool_bm25", "zip_folder")
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			if method == "tools/list" {
				if err := r.GetSession().(*mcp.ServerSession).Ping(ctx, nil); err != nil {
					return nil, err
				}
			}
			return next(ctx, method, r)
		}
	})
	s := connect(t, serve(t, server, nil), "2025-11-25", "")
	s.lists("search_tool_bm25", "zip_folder", "ccproxy_search_tool_bm25")
	s.answers("ccproxy_search_tool_bm25", "zip", `"zip_folder"`)
	s.answers("search_tool_bm25", "zip", "ran search_tool_bm25")
}
