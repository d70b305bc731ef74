package gemini

import (
	"regexp"
	"strconv"
	"strings"

	"example.com/ccproxy/internal/jsonspan"
	"example.com/ccproxy/internal/wire"
)

// A node is a value in arguments that Vertex streams as partialArgs: scalars, each at a JSON path.
type node struct {
	scalar  []byte
	text    jsonspan.Joined
	items   []*node
	keys    []string
	members map[string]*node
}

// pathStep matches .name, [0], ['name'] or ["name"].
var pathStep = regexp.MustCompile(`^(?:\.([^.\[]+)|\[(\d+)\]|\['((?:[^'\\]|\\.)*)'\]|\["((?:[^"\\]|\\.)*)"\])`)

// singleQuoted turns the inside of a name in single quotes into that of a JSON string.
var singleQuoted = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`)

// add takes one of the partialArgs. It reports false if the path leads nowhere.
func (n *node) add(arg jsonspan.Span) bool {
	path, ok := strings.CutPrefix(arg.Get("jsonPath", "json_path").String(), "$")
	for depth := 0; ok && path != ""; depth++ {
		step := pathStep.FindStringSubmatch(path)
		if step == nil || depth == jsonspan.MaxDepth/2 {
			return false
		}
		path = path[len(step[0]):]
		if step[2] != "" {
			n = n.item(step[2])
		} else {
			n = n.member(step[1] + jsonspan.SpanOf([]byte(`"`+singleQuoted.Replace(step[3])+step[4]+`"`)).String())
		}
		ok = n != nil
	}
	if !ok {
		return false
	}
	for key, v := range arg.Members() {
		switch camel(string(key)) {
		case "stringValue":
			n.text.Add(v)
		case "numberValue", "boolValue":
			n.scalar = append(n.scalar[:0], v.Raw...)
		case "nullValue":
			n.scalar = []byte("null")
		}
	}
	return true
}

// item returns nil for an index that would leave a gap.
func (n *node) item(index string) *node {
	i, err := strconv.Atoi(index)
	if err != nil || i > len(n.items) {
		return nil
	}
	if i == len(n.items) {
		n.items = append(n.items, new(node))
	}
	return n.items[i]
}

func (n *node) member(key string) *node {
	if n.members == nil {
		n.members = map[string]*node{}
	}
	if n.members[key] == nil {
		n.members[key], n.keys = new(node), append(n.keys, key)
	}
	return n.members[key]
}

func (n *node) write(b *jsonspan.Body) {
	switch {
	case n.keys != nil:
		var members jsonspan.Fields
		for _, key := range n.keys {
			members = append(members, jsonspan.Write(key, func() { n.members[key].write(b) }))
		}
		b.Object(members)
	case n.items != nil:
		b.Array(func() {
			for _, item := range n.items {
				b.Item()
				item.write(b)
			}
		})
	case n.scalar != nil:
		b.Add(n.scalar)
	case n.text != nil:
		b.Add(n.text.JSON())
	default:
		b.Add([]byte(`""`))
	}
}

// A partialCall is a call that arrives in several parts.
type partialCall struct {
	part, call []byte // the members so far of the part, and of its functionCall
	args       node
	lost       bool // a piece could not be placed
}

// add takes the next part, and reports whether more are to come.
func (c *partialCall) add(part jsonspan.Span) (more bool) {
	f := part.Fields()
	call := f.Find("functionCall", "function_call")
	for _, m := range call.Value.Fields() {
		switch camel(m.Key) {
		case "willContinue":
			more = m.Value.Bool()
		case "partialArgs":
			for arg := range repeated(m.Value) {
				c.lost = !c.args.add(arg) || c.lost
			}
		default:
			if m.Value.Exists() && string(m.Value.Raw) != `""` {
				c.call = jsonspan.Edit(c.call, m)
			}
		}
	}
	c.part = jsonspan.Edit(jsonspan.Edit(c.part, f...), jsonspan.Delete(call.Key))
	return more
}

func (c *partialCall) whole() wire.Part {
	call := c.call
	switch {
	case c.lost:
		call = jsonspan.Edit(call, jsonspan.Set("args", jsonspan.Quote("the streamed arguments have a path that cannot be followed")))
	case c.args.keys != nil:
		var b jsonspan.Body
		c.args.write(&b)
		call = jsonspan.Edit(call, jsonspan.Set("args", b.Bytes()))
	}
	return partOf(jsonspan.Edit(c.part, jsonspan.Set("functionCall", call)))
}
