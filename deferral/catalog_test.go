package deferral_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/ccproxy/deferral"
	"example.com/ccproxy/internal/wire"
)

func TestResolveByNamespaceAndName(t *testing.T) {
	c := deferral.NewCatalog(named("read a/read a/find a/close b/close c.d"))
	for _, call := range [][3]string{
		{"", "read", "read"},
		{"a", "read", "a.read"},
		{"", "a.read", "a.read"},
		{"a", "a.read", "a.read"},
		{"", "find", "a.find"},
		{"functions", "read", "read"},
		{"", "c.d", "c.d"},
		{"", "close", ""},
		{"b", "find", ""},
		{"", "Read", ""},
	} {
		got := ""
		if tool := c.Resolve(call[0], call[1]); tool != nil {
			got = tool.ID()
		}
		if got != call[2] {
			t.Errorf("%q gives %q", call, got)
		}
	}
}

func searchable() []wire.Tool {
	return []wire.Tool{
		{Name: "mcp__github__create_issue", Description: "Open a new issue in a repository."},
		{Name: "mcp__gitlab__create_issue", Description: "Open a new issue in a project."},
		{Name: "mcp__github__create_issue_comment", Description: "Comment on an issue. Use create_issue to create an issue first."},
		{Name: "mcp__github__delete_branch", Description: "Delete a branch of a repository."},
		{Name: "getHTTPStatus", Description: "Probe a host."},
		{Name: "webfetch", Description: "Download a document."},
		{Name: "search", Description: "Look things up in the wiki."},
		{Name: "tenki", Description: "東京の天気予報を取得します"},
		{Name: "piao", Description: "查询火车票余票"},
		{Name: "menu", Description: "Carte du café"},
		{Name: "insert_before", Description: "Insert a paragraph."},
		{Name: "insert_after", Description: "Insert a paragraph."},
		{Namespace: "maps", Name: "route", Description: "Plan a way.", Schema: []byte(
			`{"properties":{"legs":{"items":{"properties":{"avoidTolls":{},"mode":{"enum":["bicycle"],"description":"Kind of vehicle"}}}}}}`)},
	}
}

func TestSearchPutsTheRightToolFirst(t *testing.T) {
	c := deferral.NewCatalog(searchable())
	for query, want := range map[string]string{
		"deleting branches":                  "mcp__github__delete_branch",
		"remove a branch":                    "mcp__github__delete_branch",
		"delet brnach":                       "mcp__github__delete_branch",
		"mcp__github__delte_branch":          "mcp__github__delete_branch",
		"gitlab issue":                       "mcp__gitlab__create_issue",
		"create_issue on GitLab":             "mcp__gitlab__create_issue",
		"create an issue in a repo":          "mcp__github__create_issue",
		"use webfetch to open a new issue":   "mcp__github__create_issue",
		"use `webfetch` to open a new issue": "webfetch",
		"search for an issue comment":        "mcp__github__create_issue_comment",
		"search":                             "search",
		"http status":                        "getHTTPStatus",
		"httpstatus":                         "getHTTPStatus",
		"fetch":                              "webfetch",
		"deletebranch now":                   "mcp__github__delete_branch",
		"web fetch page":                     "webfetch",
		"天気":                                 "tenki",
		"买火车票":                               "piao",
		"票":                                  "piao",
		"CAFE":                               "menu",
		"ｃａｆé":                               "menu",
		"the wiki page about sourdough":      "search",
		"tolls":                              "maps.route",
		"bicycle":                            "maps.route",
		"vehicle":                            "maps.route",
		"insert text before a heading":       "insert_before",
		"insert text after a heading":        "insert_after",
	} {
		if found := ids(c.Search(query, 5)); len(found) == 0 || found[0] != want {
			t.Errorf("%q finds %q, want %s first", query, found, want)
		}
	}
}

func TestSearchReturnsNamedToolsAndNoWeakMatch(t *testing.T) {
	c := deferral.NewCatalog(searchable())
	for query, want := range map[string]string{
		"mcp__gitlab__create_issue":       "mcp__gitlab__create_issue",
		"create_issue":                    "mcp__github__create_issue mcp__gitlab__create_issue",
		"select:webfetch,maps.route":      "webfetch maps.route",
		"deleteBranch, get_http_status":   "mcp__github__delete_branch getHTTPStatus",
		"delete a branch of a repository": "mcp__github__delete_branch",
		"mcp":                             "",
		"rouge":                           "",
		"bake sourdough":                  "",
		"what is the":                     "",
		"bake it before the party":        "",
		"":                                "",
		strings.Repeat("\xff字x", 1<<16):   "",
	} {
		if got := strings.Join(ids(c.Search(query, 5)), " "); got != want {
			t.Errorf("%.40q finds %q, want %q", query, got, want)
		}
	}
	for limit := -1; limit < 3; limit++ {
		if found := c.Search("issue", limit); len(found) != max(limit, 0) {
			t.Errorf("limit %d gives %q", limit, ids(found))
		}
	}
}

func TestSearchReturnsUpTo25NamedToolsWhateverTheLimit(t *testing.T) {
	tools := numbered("get_record_%d", 40)
	c := deferral.NewCatalog(tools)
	for count, expected := range map[int]int{2: 2, 12: 12, 25: 25, 40: 25} {
		var names []string
		for _, tool := range tools[:count] {
			names = append(names, tool.Name)
		}
		for _, separator := range []string{", ", " ", "\n"} {
			if got := ids(c.Search(strings.Join(names, separator), 5)); !slices.Equal(got, names[:expected]) {
				t.Errorf("%d names joined by %q find %q", count, separator, got)
			}
		}
	}
}

func TestSearchFindsListedNamesBesideUnknownAndShortenedOnes(t *testing.T) {
	c := deferral.NewCatalog(named("cd mv cp du wc tail slack_post_message slack_add_reaction slack_get_users"))
	got := strings.Join(ids(c.Search("cd, mv, cp, du, zzzz, wc, post_message, add_reaction", 5)), " ")
	if expected := "cd mv cp du wc slack_post_message slack_add_reaction"; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestSearchIgnoresOrderAndOtherCallers(t *testing.T) {
	reversed := searchable()
	slices.Reverse(reversed)
	c := deferral.NewCatalog(reversed)
	var searches sync.WaitGroup
	for _, query := range []string{"insert", "new issue", "repository", "create"} {
		want := ids(deferral.NewCatalog(searchable()).Search(query, 5))
		searches.Go(func() {
			for range 100 {
				if got := ids(c.Search(query, 5)); !slices.Equal(got, want) {
					t.Errorf("%q finds %q, want %q", query, got, want)
					return
				}
			}
		})
	}
	searches.Wait()
}

func FuzzSearch(f *testing.F) {
	f.Add("getHTTPStatus2", "東京 café", "select:get_http_status2")
	f.Fuzz(func(t *testing.T, name, description, query string) {
		c := deferral.NewCatalog(append(named("other_tool"), wire.Tool{Name: name, Description: description}))
		if found := c.Search(query, 5); len(found) > 2 || len(found) == 2 && found[0] == found[1] {
			t.Errorf("found %q", ids(found))
		}
	})
}

func TestSearchCorrectsOnlyMisspeltNames(t *testing.T) {
	c := deferral.NewCatalog(named("delete_file remove_line"))
	for query, want := range map[string]string{"delete_line": "remove_line", "delete_lile": "delete_file"} {
		if found := ids(c.Search(query, 1)); !slices.Equal(found, []string{want}) {
			t.Errorf("%s finds %q, want %s", query, found, want)
		}
	}
}
