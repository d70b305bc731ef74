package sim

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"
)

// A Script is what the model means to do. The model follows the latest one in the user's text, and
// works out how far it has come from the history after it. Past the last step it says "Done.", and
// with no script "OK.".
type Script []Step

// A Step is one thing that the model does. It takes several responses if the model has to search
// first, or is refused. A step with no Calls, Search, Forever or Recall ends the turn with its Text,
// and the steps after it wait for the user's next message.
//
// When it runs out of ways to reach a tool, the model ends the turn with text that starts with
// GaveUp, and leaves that step out afterwards.
type Step struct {
	// Text comes before the calls, in every response of the step, and After follows them.
	Text  string `json:"t,omitempty"`
	After string `json:"a,omitempty"`
	// Tokens pads the text until the response is about that long. A search is padded only with PadSearch.
	Tokens    int    `json:"n,omitempty"`
	PadSearch bool   `json:"p,omitempty"`
	Calls     []Call `json:"c,omitempty"`

	// Search is a query to search for once. With Calls, they share one mixed response. Like Forever
	// and Recall, it is left out where there is no search tool.
	Search string `json:"s,omitempty"`
	// Forever searches again and again, until search is closed.
	Forever bool `json:"f,omitempty"`
	// Recall searches for the text in backticks in the oldest result that starts with "[Pruned".
	Recall bool `json:"r,omitempty"`
	// Stubborn carries on after "Search is closed", where the model would end the turn with Closed.
	Stubborn bool `json:"b,omitempty"`
	// Cut lets the output limit end the response in the middle of its last call. The step is not repeated.
	Cut bool `json:"x,omitempty"`

	// Think is the text of the reasoning that opens each response, where the model reasons.
	Think string `json:"k,omitempty"`
	// NoThink leaves the reasoning out, Redacted hides its text, and Rethink adds more after Text.
	NoThink  bool `json:"o,omitempty"`
	Redacted bool `json:"d,omitempty"`
	Rethink  bool `json:"h,omitempty"`
}

// What the model says when it cannot follow its script.
const (
	GaveUp = "I cannot reach"
	Closed = "I will stop searching here."
)

// A Call is a call that the model means to make.
type Call struct {
	// Tool is the tool's name or the end of it, however the agent spells its prefix and separators.
	Tool string `json:"t"`
	// Args is the JSON of the right arguments. If empty, they are made up from the schema.
	Args  string `json:"a,omitempty"`
	Reach Reach  `json:"r,omitempty"`
	// Query is what to search for first. The tool's name is tried next.
	Query string `json:"q,omitempty"`
	// ByName makes the first direct call use the tool's own name, even where there is a bridge. On
	// Gemini that ends in UNEXPECTED_TOOL_CALL, until the model is corrected in user text.
	ByName bool `json:"n,omitempty"`
}

// Reach is how the model gets at a tool whose schema it has not seen. A direct call needs the name
// to be in the index or announced, and gives way to a search otherwise.
type Reach int

// The ways to reach a tool.
const (
	BySearch         Reach = iota
	Direct                 // with the right arguments
	DirectWrong            // with a key that the schema does not have
	DirectRepairable       // with numbers and booleans as strings
	Invented               // once, although nothing names the tool, and whatever the result
	// ByIndex is Direct if the index shows every one of the call's Args and none holds an object, and
	// BySearch otherwise. It is what a real model was seen to do.
	ByIndex
)

const scriptPrefix = "sim-script:"

// String returns the script as one word that needs no quoting.
func (s Script) String() string {
	var packed bytes.Buffer
	// None of these can fail: the level is valid, the value is plain data and the writer is memory.
	z, _ := flate.NewWriter(&packed, flate.DefaultCompression)
	_ = json.NewEncoder(z).Encode(s)
	_ = z.Close()
	return scriptPrefix + base64.RawURLEncoding.EncodeToString(packed.Bytes())
}

// Prompt returns a user's message that holds the script.
func (s Script) Prompt() string { return "Carry out " + s.String() + " now." }

// ParseScript finds the last script in text.
func ParseScript(text string) (s Script, ok bool) {
	_, word, found := strings.CutLast(text, scriptPrefix)
	if !found {
		return nil, false
	}
	if end := strings.IndexFunc(word, func(r rune) bool { return !nameRune(r) }); end >= 0 {
		word = word[:end]
	}
	z := flate.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(word)))
	err := json.NewDecoder(io.LimitReader(z, 1<<26)).Decode(&s)
	return s, err == nil
}
