package rewrite_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/sim"
)

// A transcript is the observable behaviour of a proxy during one conversation, as lines of text.
type transcript struct {
	text strings.Builder
	// chunkNumbers holds the number of each piece of a request body that has been written.
	chunkNumbers map[string]int
}

func newTranscript() *transcript { return &transcript{chunkNumbers: map[string]int{}} }

func (s *transcript) writeLine(format string, args ...any) {
	fmt.Fprintf(&s.text, format+"\n", args...)
}

func (s *transcript) writeHeader(header http.Header) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		s.writeLine("  %s: %q", name, header[name])
	}
}

// writeUpstreamRequest writes request without loss. The body is split between array elements, and a chunk
// that an earlier request had is written as its number.
func (s *transcript) writeUpstreamRequest(request *sim.Request) {
	s.writeLine("upstream request %d: %s, status %d", request.N, request.URL, request.Status)
	s.writeHeader(request.Header)
	var numbers []int
	for chunk := range strings.SplitAfterSeq(request.Body, "},") {
		if s.chunkNumbers[chunk] == 0 {
			s.chunkNumbers[chunk] = len(s.chunkNumbers) + 1
			s.writeLine("  chunk %d: %s", s.chunkNumbers[chunk], chunk)
		}
		numbers = append(numbers, s.chunkNumbers[chunk])
	}
	s.writeLine("  body: chunks %v", numbers)
}

// writeReply writes what the client got. How much of an interrupted response's body arrives depends on the
// sizes of the proxy's writes, so only the content that the agent read is written for it.
func (s *transcript) writeReply(reply *sim.Reply, err error, isInterrupted bool) {
	s.writeLine("client response: error status %d, failed %t", statusOf(err), err != nil)
	if reply == nil {
		return
	}
	s.writeHeader(reply.Header)
	switch {
	case isInterrupted:
		s.writeLine("  interrupted after text %q and calls %+v", reply.Text, reply.Calls)
	case strings.Contains(reply.Header.Get("Content-Type"), "amazon.eventstream"):
		s.writeEventStream([]byte(reply.Body))
	default:
		s.writeLine("%s", reply.Body)
	}
}

var bedrockChunk = regexp.MustCompile(`"bytes":"([^"]*)"`)

// writeEventStream writes the headers and payload of each AWS event stream frame, with Bedrock's base64
// decoded. The agent has verified the checksums.
func (s *transcript) writeEventStream(stream []byte) {
	const preludeSize, checksumSize = 12, 4
	for len(stream) > 0 {
		size := binary.BigEndian.Uint32(stream)
		content := bedrockChunk.ReplaceAllFunc(stream[preludeSize:size-checksumSize], func(member []byte) []byte {
			decoded, _ := base64.StdEncoding.AppendDecode(nil, bedrockChunk.FindSubmatch(member)[1])
			return decoded
		})
		s.writeLine("  %q", content)
		stream = stream[size:]
	}
}

// writeEntry writes the stored form of entry, without its times and with its conversation's ID left out.
func (s *transcript) writeEntry(entry *ledger.Entry) {
	var members map[string]json.RawMessage
	data, _ := json.Marshal(entry)
	_ = json.Unmarshal(data, &members)
	for _, name := range []string{"time", "duration", "hidden_duration", "wait", "conversation"} {
		delete(members, name)
	}
	data, _ = json.Marshal(members)
	s.writeLine("ledger entry: %s", data)
}

// mintedCallID matches a call id of the proxy's, whole or shortened for another model.
var mintedCallID = regexp.MustCompile(`call_[A-Z2-7]{26}\b|"[A-Z2-7]{9}"`)

// String returns the text, with the proxy's call ids numbered in the order of their first occurrence.
func (s *transcript) String() string {
	numbers := map[string]int{}
	return mintedCallID.ReplaceAllStringFunc(s.text.String(), func(id string) string {
		if numbers[id] == 0 {
			numbers[id] = len(numbers) + 1
		}
		return fmt.Sprintf("<minted id %d>", numbers[id])
	})
}
