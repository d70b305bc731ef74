package wire

import (
	"slices"

	"github.com/maypok86/otter/v2"

	"example.com/ccproxy/internal/jsonspan"
)

const (
	maxRunLength = 16
	// runCacheBytes holds about 150,000 messages.
	runCacheBytes = 64 << 20
	// maxRunBytes keeps a few huge messages from evicting many conversations.
	maxRunBytes = 256 << 10
	// runOverheadBytes is about what the cache itself allocates for a run.
	runOverheadBytes = 128
)

// A run is consecutive messages of a history. One cache lookup serves them all, which is faster than one for each.
// Its key is a hash of its first message's bytes and of the preceding message's content. A cached run is immutable.
type run []cachedMessage

type runCache = otter.Cache[uint64, run]

type cachedMessage struct {
	shape *Shape
	// rawSum and length identify the message's bytes.
	rawSum uint64
	length int
	// valueCount and partCount are what the meter counted.
	valueCount, partCount int32
}

func newRunCache() *runCache {
	return otter.Must(&otter.Options[uint64, run]{
		MaximumWeight: runCacheBytes,
		Weigher:       func(_ uint64, r run) uint32 { return uint32(r.estimateSize()) },
		Executor:      func(maintain func()) { maintain() },
	})
}

func (r run) estimateSize() int {
	size := runOverheadBytes
	for _, message := range r {
		size += message.shape.estimateSize()
	}
	return size
}

// isAtStart reports whether rest starts with the message. Only an object is sure to end where a copy of it does:
// 12 is a prefix of 123.
func (m *cachedMessage) isAtStart(rest []byte) bool {
	return m.length <= len(rest) && rest[0] == '{' && Sum(rest[:m.length]) == m.rawSum
}

// A historyParser parses the messages of one request.
type historyParser struct {
	*bodyParser
	scanner jsonspan.Scanner
	reader  messageReader

	// run is the current run, and runKey its key. position is the index in it of the next message.
	run      run
	runKey   uint64
	position int
	// isModified says that run is a private copy, which the cache does not have yet.
	isModified bool
}

// parseHistory sets req.Messages.
func (p *bodyParser) parseHistory(start int) (int, error) {
	// Growing the list as it fills would allocate four times its size.
	const typicalMessageBytes, maxInitialCapacity = 1024, 4096
	p.req.Messages = make([]Message, 0, min((len(p.body)-start)/typicalMessageBytes, maxInitialCapacity))
	h := historyParser{bodyParser: p, reader: messageReader{dialect: p.dialect}}
	end, err := p.parseContainer(start, h.parseMessage)
	h.saveRun()
	return end, err
}

func (h *historyParser) parseMessage(_ []byte, start int) (int, error) {
	var err error
	if h.position < len(h.run) && h.run[h.position].isAtStart(h.body[start:]) {
		cached := &h.run[h.position]
		err = h.meter.addValues(int(cached.valueCount))
		if err == nil {
			err = h.meter.addItems(int(cached.partCount))
		}
	} else {
		err = h.scanMessage(start)
	}
	if err != nil {
		return 0, err
	}
	message := &h.run[h.position]
	h.position++
	end := start + message.length
	h.req.Messages = append(h.req.Messages, Message{Shape: message.shape, Raw: h.body[start:end]})
	return end, nil
}

// scanMessage makes run[position] describe the message at start, which the current run does not have.
func (h *historyParser) scanMessage(start int) error {
	h.scanner.Reset(h.body)
	element, err := h.scanValue(&h.scanner, start, 2)
	if err != nil {
		return err
	}
	partCount := countArrayElements(element, 2)
	if err := h.meter.addItems(partCount); err != nil {
		return err
	}
	message := cachedMessage{rawSum: Sum(element.Raw), length: len(element.Raw), valueCount: int32(h.scanner.ValueCount()), partCount: int32(partCount)}
	if h.position == 0 || h.position == maxRunLength {
		h.startRun(message.rawSum)
		if len(h.run) > 0 {
			return nil
		}
	}
	message.shape = h.reader.readShape(element)
	// A message with the same content, such as one whose marker moved, replaces the cached one. Other content is
	// another conversation with the same opening: it continues in a run of its own, so neither evicts the other.
	if h.position < len(h.run) && h.run[h.position].shape.Sum != message.shape.Sum {
		h.startRun(message.rawSum)
		if len(h.run) > 0 {
			return nil
		}
	}
	h.setMessage(message)
	return nil
}

// startRun saves the current run, and looks up the one whose first message has the hash rawSum.
func (h *historyParser) startRun(rawSum uint64) {
	h.saveRun()
	h.runKey = Chain(h.apiSum, rawSum)
	if count := len(h.req.Messages); count > 0 {
		h.runKey = Chain(h.runKey, h.req.Messages[count-1].Sum)
	}
	h.run, _ = h.runs.GetIfPresent(h.runKey)
	h.position = 0
}

// setMessage replaces or appends run[position].
func (h *historyParser) setMessage(message cachedMessage) {
	if !h.isModified {
		h.run = append(make(run, 0, maxRunLength), h.run...)
		h.isModified = true
	}
	if h.position < len(h.run) {
		h.run[h.position] = message
	} else {
		h.run = append(h.run, message)
	}
}

func (h *historyParser) saveRun() {
	if h.isModified && h.run.estimateSize() <= maxRunBytes {
		h.runs.Set(h.runKey, slices.Clone(h.run))
	}
	h.isModified = false
}
