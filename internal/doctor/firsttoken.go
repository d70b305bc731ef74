package doctor

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// outputPaths locates text, reasoning or the start of a call in a streamed event of any API. Events such as
// message_start have none of these, and precede the model's first token.
var outputPaths = []string{
	"choices.0.delta.content", "choices.0.delta.reasoning", "choices.0.delta.reasoning_content", "choices.0.delta.tool_calls.0",
	"content_block.name", "delta.text", "delta.thinking",
	"item.name",
	"candidates.0.content.parts.0.text", "candidates.0.content.parts.0.functionCall",
}

// A firstTokenWriter notes when the first event with output is written to a server-sent event stream.
type firstTokenWriter struct {
	http.ResponseWriter
	// firstTokenTime is zero until then.
	firstTokenTime time.Time
	partialLine    []byte
}

func (w *firstTokenWriter) Write(data []byte) (int, error) {
	if w.firstTokenTime.IsZero() {
		lines := bytes.Split(append(w.partialLine, data...), []byte("\n"))
		w.partialLine = lines[len(lines)-1]
		if slices.ContainsFunc(lines[:len(lines)-1], hasOutput) {
			w.firstTokenTime = time.Now()
		}
	}
	return w.ResponseWriter.Write(data)
}

// Unwrap lets http.ResponseController flush.
func (w *firstTokenWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func hasOutput(line []byte) bool {
	event, isData := bytes.CutPrefix(line, []byte("data:"))
	if !isData {
		return false
	}
	// Only Responses has a delta that is a string.
	if gjson.GetBytes(event, "delta").Str != "" {
		return true
	}
	return slices.ContainsFunc(outputPaths, func(path string) bool { return gjson.GetBytes(event, path).String() != "" })
}
