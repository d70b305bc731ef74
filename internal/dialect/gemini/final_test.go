package gemini

import (
	"slices"
	"testing"

	"example.com/ccproxy/internal/wire"
)

func TestFinishReasonIsFinalUnlessEveryChunkMayHaveOne(t *testing.T) {
	const (
		text          = `data: {"candidates":[{"content":{"parts":[{"text":"a"}]}}]}`
		finish        = `]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":9}}`
		finishingText = `data: {"candidates":[{"content":{"parts":[{"text":"a"}` + finish
		finishingCall = `data: {"candidates":[{"content":{"parts":[{"functionCall":{"name":"read"}}` + finish
	)
	for _, test := range []struct {
		frames   []string
		expected []bool
	}{
		{[]string{text, finishingText}, []bool{false, true}},
		{[]string{finishingCall}, []bool{true}},
		{[]string{finishingText, finishingText, finishingCall}, []bool{false, false, false}},
	} {
		s := new(stream)
		var finals []bool
		for _, frame := range test.frames {
			finals = append(finals, slices.ContainsFunc(s.Read(nil, []byte(frame+"\n\n")), func(e wire.Event) bool { return e.Final }))
		}
		if !slices.Equal(finals, test.expected) {
			t.Errorf("%q: Final is %v, expected %v", test.frames, finals, test.expected)
		}
	}
}
