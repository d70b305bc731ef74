package llamacpp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	contextLength = 32768
	// pieceLength is the usual size of a token in bytes. A shorter remainder joins the preceding token.
	pieceLength = 12
	endTokenID  = 2
)

// specialTokens are never split or joined with other text. The server suspends the grammar until it samples
// </think>, and aborts if the token that triggers the grammar also holds part of an undeclared name.
var specialTokens = []string{"</think>", "<tool_call>\n{\"name\": \"", "<tool_call>\n<function=", "[TOOL_CALLS]", "<|tool_call>"}

// The GGUF token types.
const (
	tokenNormal      = 1
	tokenControl     = 3
	tokenUserDefined = 4
	tokenByte        = 6
)

// A scriptedModel is a one-layer llama model whose next token depends only on the last token. Its attention,
// feed-forward and output weights are zero. Each completion is a LoRA adapter on the output matrix that maps
// each of its tokens to the next, so a test selects a completion without changing the request, on any API.
// The server's grammar still filters every token.
type scriptedModel struct {
	tokens     []string
	tokenTypes []int32
	// firstPieceID is the ID of the first token that belongs to a completion. A prompt ends in an earlier one.
	firstPieceID int
}

func newScriptedModel(completions []string) *scriptedModel {
	m := new(scriptedModel)
	for _, text := range []string{"<unk>", "<s>", "</s>"} {
		m.addToken(text, tokenControl)
	}
	for value := range 256 {
		m.addToken(fmt.Sprintf("<0x%02X>", value), tokenByte)
	}
	m.addToken("▁", tokenNormal) // SentencePiece's space
	m.firstPieceID = len(m.tokens)
	for _, text := range specialTokens {
		m.addToken(text, tokenUserDefined)
	}
	for _, completion := range completions {
		for _, piece := range splitCompletion(completion) {
			m.addToken(piece, tokenNormal)
		}
	}
	return m
}

func (m *scriptedModel) addToken(text string, tokenType int32) {
	if !slices.Contains(m.tokens, text) {
		m.tokens = append(m.tokens, text)
		m.tokenTypes = append(m.tokenTypes, tokenType)
	}
}

// splitCompletion returns the tokens of a completion. None occurs twice, since each has one successor.
func splitCompletion(completion string) []string {
	if completion == "" {
		return nil
	}
	for _, token := range specialTokens {
		if before, after, found := strings.Cut(completion, token); found {
			return slices.Concat(splitCompletion(before), []string{token}, splitCompletion(after))
		}
	}
	var pieces []string
	for len(completion) >= 2*pieceLength {
		length := pieceLength
		for slices.Contains(pieces, completion[:length]) {
			length++
		}
		pieces = append(pieces, completion[:length])
		completion = completion[length:]
	}
	return append(pieces, completion)
}

// getFeature returns the index of the 1 in a token's one-hot embedding. The tokens before firstPieceID share index 0.
func (m *scriptedModel) getFeature(tokenID int) int { return max(0, tokenID-m.firstPieceID+1) }

func (m *scriptedModel) getWidth() int { return m.getFeature(len(m.tokens)) }

func (m *scriptedModel) writeModel(t *testing.T, path string) {
	const headWidth = 8
	width := m.getWidth()
	embeddings := newTensor(len(m.tokens), width)
	for id := range m.tokens {
		embeddings.set(id, m.getFeature(id), 1)
	}
	ones := tensor{width, slices.Repeat([]float32{1}, width)}
	writeGGUF(t, path, map[string]any{
		"general.architecture":                   "llama",
		"llama.block_count":                      1,
		"llama.context_length":                   contextLength,
		"llama.embedding_length":                 width,
		"llama.feed_forward_length":              headWidth,
		"llama.attention.head_count":             1,
		"llama.attention.key_length":             headWidth,
		"llama.attention.value_length":           headWidth,
		"llama.attention.layer_norm_rms_epsilon": 1e-5,
		"llama.rope.dimension_count":             headWidth,
		"tokenizer.ggml.model":                   "llama",
		"tokenizer.ggml.tokens":                  m.tokens,
		"tokenizer.ggml.token_type":              m.tokenTypes,
		"tokenizer.ggml.eos_token_id":            endTokenID,
		"tokenizer.ggml.add_space_prefix":        false,
	}, map[string]tensor{
		"token_embd.weight":        embeddings,
		"output_norm.weight":       ones,
		"output.weight":            newTensor(len(m.tokens), width),
		"blk.0.attn_norm.weight":   ones,
		"blk.0.attn_q.weight":      newTensor(headWidth, width),
		"blk.0.attn_k.weight":      newTensor(headWidth, width),
		"blk.0.attn_v.weight":      newTensor(headWidth, width),
		"blk.0.attn_output.weight": newTensor(width, headWidth),
		"blk.0.ffn_norm.weight":    ones,
		"blk.0.ffn_gate.weight":    newTensor(headWidth, width),
		"blk.0.ffn_up.weight":      newTensor(headWidth, width),
		"blk.0.ffn_down.weight":    newTensor(width, headWidth),
	})
}

// writeAdapter writes the adapter that makes the model generate completion and then the end token.
func (m *scriptedModel) writeAdapter(t *testing.T, path, completion string) {
	const weight = 10
	var tokenIDs []int
	for _, piece := range splitCompletion(completion) {
		tokenIDs = append(tokenIDs, slices.Index(m.tokens, piece))
	}
	tokenIDs = append(tokenIDs, endTokenID)

	rank := len(tokenIDs)
	current := newTensor(rank, m.getWidth())
	next := newTensor(len(m.tokens), rank)
	previousFeature := 0
	for position, id := range tokenIDs {
		current.set(position, previousFeature, 1)
		next.set(id, position, weight)
		previousFeature = m.getFeature(id)
	}
	writeGGUF(t, path, map[string]any{
		"general.architecture": "llama",
		"general.type":         "adapter",
		"adapter.type":         "lora",
		"adapter.lora.alpha":   float64(rank),
	}, map[string]tensor{"output.weight.lora_a": current, "output.weight.lora_b": next})
}
