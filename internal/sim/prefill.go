package sim

import "slices"

// AddPrefill adds an assistant message for the next response to continue.
func (a *Agent) AddPrefill(text string) {
	a.add(block{role: roleAssistant, kind: kindText, text: text})
}

// joinPrefill applies Agent.JoinPrefill: it moves a prefill from the transcript to the start of response's text.
func (a *Agent) joinPrefill(response []block) []block {
	last := len(a.transcript) - 1
	if !a.JoinPrefill || len(response) == 0 || response[0].kind != kindText || a.transcript[last][0].role != roleAssistant {
		return response
	}
	response[0].text = a.transcript[last][0].text + response[0].text
	a.transcript = slices.Clip(a.transcript[:last])
	return response
}

// trimPrefill returns blocks without a final assistant text that follows a user's block. The model does not
// count that text as a response of its own.
func trimPrefill(blocks []block) []block {
	last := len(blocks) - 1
	if last > 0 && blocks[last].role == roleAssistant && blocks[last].kind == kindText && blocks[last-1].role != roleAssistant {
		return blocks[:last]
	}
	return blocks
}
