package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/option"
	"github.com/openai/openai-go/v4/responses"
)

func openAI(to target) openai.Client {
	return openai.NewClient(option.WithBaseURL(to.url+"/v1"), option.WithUnsafeAllowHTTP(), option.WithAPIKey(dummyKey), option.WithMaxRetries(0))
}

// onAzure uses Azure's v1 endpoint, which takes the plain client.
func onAzure(open func(*testing.T, target) sender) func(*testing.T, target) sender {
	return func(t *testing.T, to target) sender {
		to.url += "/openai"
		return open(t, to)
	}
}

func openChat(t *testing.T, to target) sender {
	client := openAI(to)
	params := openai.ChatCompletionNewParams{Model: to.model, Messages: []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(system)}}
	for _, tool := range catalog {
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name: tool.Name, Description: openai.String(tool.Description), Parameters: object(t, tool.Schema),
		}))
	}
	return func(ctx context.Context, text string, ran []call) (r reply, err error) {
		for _, c := range ran {
			params.Messages = append(params.Messages, openai.ToolMessage(c.result(), c.id))
		}
		if text != "" {
			params.Messages = append(params.Messages, openai.UserMessage(text))
		}

		var acc openai.ChatCompletionAccumulator
		completion := &acc.ChatCompletion
		if to.stream {
			err = accumulate(client.Chat.Completions.NewStreaming(ctx, params), func(chunk openai.ChatCompletionChunk) error {
				if !acc.AddChunk(chunk) {
					return fmt.Errorf("the accumulator refused %s", chunk.RawJSON())
				}
				return nil
			})
		} else {
			completion, err = client.Chat.Completions.New(ctx, params)
		}
		if err != nil {
			return r, err
		}
		choice := completion.Choices[0]
		params.Messages = append(params.Messages, choice.Message.ToParam())
		r.text = choice.Message.Content
		for _, c := range choice.Message.ToolCalls {
			r.calls = append(r.calls, call{c.ID, c.Function.Name, c.Function.Arguments})
		}
		return r, r.stoppedFor(choice.FinishReason == "tool_calls")
	}
}

func openResponses(chained bool) func(*testing.T, target) sender {
	return openResponsesWith(chained, streamResponse)
}

// openResponseEvents reads items from their events, as Codex does. The SDK's accumulator requires output_index.
var openResponseEvents = openResponsesWith(false, collectItems)

func collectItems(stream events[responses.ResponseStreamEventUnion]) (*responses.Response, error) {
	var response responses.Response
	var addedCount, finalCount int
	err := accumulate(stream, func(e responses.ResponseStreamEventUnion) error {
		switch e.Type {
		case "response.output_item.added":
			addedCount++
		case "response.output_item.done":
			response.Output = append(response.Output, e.Item)
		case "response.completed":
			finalCount = len(e.Response.Output)
		}
		return nil
	})
	if err == nil && (addedCount != len(response.Output) || finalCount != addedCount) {
		err = fmt.Errorf("%d items were added, %d finished and %d in the final output", addedCount, len(response.Output), finalCount)
	}
	return &response, err
}

func openResponsesWith(chained bool, readStream func(events[responses.ResponseStreamEventUnion]) (*responses.Response, error)) func(*testing.T, target) sender {
	return func(t *testing.T, to target) sender {
		client := openAI(to)
		params := responses.ResponseNewParams{Model: to.model, Instructions: openai.String(system), Store: openai.Bool(chained)}
		if !chained {
			params.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
		}
		for _, tool := range catalog {
			declared := responses.ToolParamOfFunction(tool.Name, object(t, tool.Schema), false)
			declared.OfFunction.Description = openai.String(tool.Description)
			params.Tools = append(params.Tools, declared)
		}
		input := &params.Input.OfInputItemList
		return func(ctx context.Context, text string, ran []call) (r reply, err error) {
			for _, c := range ran {
				result := &responses.ResponseInputItemFunctionCallOutputParam{CallID: openai.String(c.id)}
				result.Output.OfString = openai.String(c.result())
				*input = append(*input, responses.ResponseInputItemUnionParam{OfFunctionCallOutput: result})
			}
			if text != "" {
				*input = append(*input, responses.ResponseInputItemParamOfMessage(text, responses.EasyInputMessageRoleUser))
			}

			var response *responses.Response
			if to.stream {
				response, err = readStream(client.Responses.NewStreaming(ctx, params))
			} else {
				response, err = client.Responses.New(ctx, params)
			}
			if err != nil {
				return r, err
			}
			r.text = response.OutputText()
			for _, item := range response.Output {
				var echo responses.ResponseInputItemUnionParam
				switch v := item.AsAny().(type) {
				case responses.ResponseOutputMessage:
					echo.OfOutputMessage = new(v.ToParam())
				case responses.ResponseReasoningItem:
					echo.OfReasoning = new(v.ToParam())
				case responses.ResponseFunctionToolCall:
					echo.OfFunctionCall = new(v.ToParam())
					r.calls = append(r.calls, call{v.CallID, v.Name, v.Arguments})
				default:
					return r, fmt.Errorf("an item that the model did not make: %s", item.RawJSON())
				}
				*input = append(*input, echo)
			}
			if chained {
				*input, params.PreviousResponseID = nil, openai.String(response.ID)
			}
			return r, nil
		}
	}
}

// streamResponse returns the final response, if the deltas add up to the same text.
func streamResponse(stream events[responses.ResponseStreamEventUnion]) (*responses.Response, error) {
	var acc responses.ResponseAccumulator
	var deltas string
	if err := accumulate(stream, func(e responses.ResponseStreamEventUnion) error {
		if e.Type == "response.output_text.delta" {
			deltas += e.Delta
		}
		// The accumulator takes the WebSocket's type for the same events.
		var event responses.ResponsesServerEventUnion
		if err := json.Unmarshal([]byte(e.RawJSON()), &event); err != nil {
			return err
		}
		return acc.AddEvent(event)
	}); err != nil {
		return nil, err
	}
	response, err := acc.ReconstructedResponse()
	if err == nil && (response.Status != responses.ResponseStatusCompleted || response.OutputText() != deltas) {
		err = fmt.Errorf("the deltas %q ended in %s", deltas, response.RawJSON())
	}
	return response, err
}
