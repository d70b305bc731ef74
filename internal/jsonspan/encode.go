package jsonspan

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strconv"
)

// Quote returns text as a JSON string.
func Quote(text string) []byte { return JSON(text) }

// encodingOptions is part of the journal's format, since some keys are digests of JSON.
var encodingOptions = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))

// JSON encodes a value of the proxy's own, leaving <, > and & as they are.
func JSON(v any) []byte {
	data, err := json.Marshal(v, encodingOptions)
	if err != nil {
		panic(err)
	}
	return data
}

// Number returns n as JSON.
func Number[N int | int64](n N) []byte { return strconv.AppendInt(nil, int64(n), 10) }
