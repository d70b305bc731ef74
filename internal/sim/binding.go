package sim

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A seal is what a signature records. It travels in the signature, so checking needs no state.
type seal struct {
	sealHead
	// trail has a short hash of each earlier block, where deleting whole items is allowed.
	trail []byte
}

type sealHead struct{ Nonce, Previous, Model, Prefix, Text uint64 }

const (
	macSize  = 14
	stepSize = 3
)

func authenticate(data []byte) []byte {
	mac := hmac.New(sha256.New, []byte("simulated provider"))
	mac.Write(data)
	return mac.Sum(nil)[:macSize]
}

func (s seal) String() string {
	data, _ := binary.Append(nil, binary.BigEndian, s.sealHead) // A fixed-size struct cannot fail.
	data = append(data, s.trail...)
	return base64.StdEncoding.EncodeToString(append(data, authenticate(data)...))
}

func unseal(signature string) (s seal, ok bool) {
	data, err := base64.StdEncoding.DecodeString(signature)
	end := len(data) - macSize
	if err != nil || end < 0 || !hmac.Equal(data[end:], authenticate(data[:end])) {
		return s, false
	}
	n, err := binary.Decode(data[:end], binary.BigEndian, &s.sealHead)
	s.trail = data[n:end]
	return s, err == nil
}

// A binder follows the prefix that reasoning is bound to. Reasoning itself is no part of it.
type binder struct {
	binding Binding
	model   uint64
	prefix  uint64
	trail   []byte
	// previous is the nonce of the last reasoning that was kept.
	previous uint64
}

func (w *binder) add(b *block) {
	if w.binding == Unbound {
		return
	}
	var sum uint64
	switch {
	case b.role == roleTools && b.kind == kindOther:
		return // Deferred tools that nothing refers to do not count.
	case b.kind == kindTool && w.binding == BoundRefused:
		w.prefix += meaning(gjson.Parse(b.text)) // Their order is free.
		return
	case b.kind == kindCall && !b.freeform:
		sum = mix(digest(b.id, b.namespace, b.name), meaning(gjson.Parse(b.args)))
	default:
		sum = digest(b.role, b.kind, b.id, b.args, strings.TrimSpace(b.text))
	}
	if w.binding == BoundDropped && b.msg != head {
		w.trail = append(w.trail, byte(sum), byte(sum>>8), byte(sum>>16))
	} else {
		w.prefix = mix(w.prefix, sum)
	}
}

func (w *binder) sign(text string) string {
	var nonce [8]byte
	rand.Read(nonce[:])
	s := seal{sealHead{binary.BigEndian.Uint64(nonce[:]), w.previous, w.model, w.prefix, digest(text)}, w.trail}
	w.previous = s.Nonce
	return s.String()
}

// holds reports whether the prefix is the one that s recorded, less any whole items.
func (w *binder) holds(s seal) bool {
	rest := w.trail
	for step := range slices.Chunk(s.trail, stepSize) {
		if len(rest) > 0 && string(rest[:stepSize]) == string(step) {
			rest = rest[stepSize:]
		}
	}
	return s.Prefix == w.prefix && len(rest) == 0
}

// bind checks each piece of reasoning against its signature, and removes what the provider drops.
func (x *exchange) bind() {
	w := &x.binder
	*w = binder{binding: x.traits.Binding, model: digest(x.Model), prefix: digest(x.headSalt, x.body["safety_identifier"].Str)}
	kept := x.blocks[:0]
	turn, place, assistant := 0, 0, false
	for _, b := range x.blocks {
		// Claude's errors count merged turns, not the entries of the array.
		if b.msg != head && (b.role == roleAssistant) != assistant {
			turn, place, assistant = turn+1, 0, !assistant
		}
		if b.kind != kindReasoning {
			w.add(&b)
			kept = append(kept, b)
		} else if x.admit(&b, turn, place) && x.API != Gemini {
			kept = append(kept, b)
		}
		place++
	}
	x.blocks = kept
}

// admit reports whether a piece of reasoning stays in the prompt.
func (x *exchange) admit(b *block, turn, place int) bool {
	if x.API == DeepSeek || x.API == Responses && b.seal == "" || !x.hasRandomIDs() {
		return true
	}
	w := &x.binder
	s, ok := unseal(b.seal)
	claude := x.API != Responses && x.API != Gemini
	drop := func(reason string) bool {
		x.Dropped = append(x.Dropped, Drop{Path: pick(claude, fmt.Sprintf("messages.%d.content.%d", b.msg, b.idx), b.item), Reason: reason})
		return false
	}
	switch {
	case !ok && x.API == Responses:
		x.refuse("The encrypted content for item %s could not be verified.", b.item).code = "invalid_encrypted_content"
	case !ok && x.API == Gemini:
		x.refuse("Corrupted thought signature.")
	case !ok:
		x.refuse("messages.%d.content.%d: Invalid `signature` in `thinking` block", turn, place)
	case claude && s.Text != digest(b.text):
		x.refuse("messages.%d.content.%d: `thinking` or `redacted_thinking` blocks cannot be modified. Send them as they were received.", turn, place)
	case w.binding == Unbound:
	case s.Model != w.model:
		return drop(pick(claude, "model_binding_mismatch", "model_mismatch"))
	case w.holds(s) && (!claude || w.previous == 0 || w.previous == s.Previous):
	case w.binding == BoundDropped, x.dropMismatch:
		return drop(pick(claude, "prefix_binding_mismatch", "prefix_mismatch"))
	case claude:
		x.refuse("messages.%d.content.%d: Invalid `signature` in `thinking` block. The block is bound to a different conversation.", turn, place)
	default:
		x.refuse("Thought signature is not valid: the content before it has changed.")
	}
	w.previous = s.Nonce
	return true
}

// signOutput gives the model's reasoning its signatures.
func (x *exchange) signOutput() {
	for i := range x.output {
		if b := &x.output[i]; b.kind != kindReasoning {
			x.binder.add(b)
		} else if x.API != DeepSeek {
			b.seal = x.generateSignature(b.text, i)
		}
	}
}

// generateSignature signs the reasoning text at index in the response.
func (x *exchange) generateSignature(text string, index int) string {
	if x.hasRandomIDs() {
		return x.binder.sign(text)
	}
	return base64.StdEncoding.EncodeToString([]byte(x.generateID("", index)))
}
