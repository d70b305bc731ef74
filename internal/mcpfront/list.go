package mcpfront

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
)

// definition is the search tool, less its name.
const definition = `"title":"Search tools",` +
	`"description":"Find which of this server's tools fit a task. Describes the best matches, with their input schemas. It runs none of them.",` +
	`"inputSchema":{"type":"object","properties":{"query":{"type":"string",` +
	`"description":"Tool names, or a few keywords for what you need to do"}},"required":["query"]},` +
	`"annotations":{"readOnlyHint":true,"idempotentHint":true,"openWorldHint":false}}`

// cursorMark starts a cursor that also tells which of toolNames were on earlier pages. Only a
// listing with such a clash gets these cursors, and they let any node serve its last page.
const cursorMark = "ccproxy-taken-"

// taken has a bit for each of toolNames that the server lists.
type taken uint8

func (t *taken) note(name string) {
	if i := slices.Index(toolNames, name); i >= 0 {
		*t |= 1 << i
	}
}

// free returns the name for the search tool, or "" if the server has them all.
func (t taken) free() string {
	for i, name := range toolNames {
		if t&(1<<i) == 0 {
			return name
		}
	}
	return ""
}

// list relays one page of tools/list. The last page gains the search tool.
func list(w http.ResponseWriter, req *request) error {
	var names taken
	body := req.body
	if rest, marked := strings.CutPrefix(req.params.Get("cursor").String(), cursorMark); marked {
		bits, cursor, _ := strings.Cut(rest, "-")
		if n, err := strconv.ParseUint(bits, 10, 8); err == nil {
			names = taken(n)
			body = jsonspan.Edit(body, jsonspan.Set("params", jsonspan.Edit(req.params.Raw, jsonspan.Set("cursor", jsonspan.Quote(cursor)))))
		}
	}
	return relay(w, req.with(body), req.next, func(message jsonspan.Span) []byte {
		page := extend(message.Get("result"), names)
		if page == nil {
			return nil
		}
		return jsonspan.Edit(message.Raw, jsonspan.Set("result", page))
	})
}

// extend returns a page as the client is to get it, or nil if that is the page as it is.
func extend(page jsonspan.Span, names taken) []byte {
	listed := page.Get("tools")
	if !listed.IsArray() {
		return nil
	}
	var tools [][]byte
	for tool := range listed.Elements() {
		names.note(tool.Get("name").String())
		tools = append(tools, tool.Raw)
	}
	switch cursor := page.Get("nextCursor").String(); {
	case cursor == "" && names.free() != "":
		tools = append(tools, []byte(`{"name":"`+names.free()+`",`+definition))
		return jsonspan.Edit(page.Raw, jsonspan.Set("tools", jsonspan.Array(tools...)))
	case cursor != "" && names != 0 || strings.HasPrefix(cursor, cursorMark):
		return jsonspan.Edit(page.Raw, jsonspan.Set("nextCursor", jsonspan.Quote(cursorMark+strconv.Itoa(int(names))+"-"+cursor)))
	}
	return nil
}
