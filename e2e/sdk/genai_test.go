package sdk

import (
	"context"
	"encoding/json"
	"testing"

	"google.golang.org/genai"
)

const geminiAPI, vertexAI = genai.BackendGeminiAPI, genai.BackendVertexAI

// openGenai leaves the transcript to the SDK's Chat. With a key, neither backend looks for other credentials.
func openGenai(backend genai.Backend) func(*testing.T, target) sender {
	return func(t *testing.T, to target) sender {
		client, err := genai.NewClient(t.Context(), &genai.ClientConfig{APIKey: dummyKey, Backend: backend, HTTPOptions: genai.HTTPOptions{BaseURL: to.url}})
		if err != nil {
			t.Fatal(err)
		}
		tools := &genai.Tool{}
		for _, tool := range catalog {
			tools.FunctionDeclarations = append(tools.FunctionDeclarations,
				&genai.FunctionDeclaration{Name: tool.Name, Description: tool.Description, ParametersJsonSchema: tool.Schema})
		}
		chat, err := client.Chats.Create(t.Context(), to.model, &genai.GenerateContentConfig{
			SystemInstruction: genai.NewContentFromText(system, genai.RoleUser), Tools: []*genai.Tool{tools},
		}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return func(ctx context.Context, text string, ran []call) (r reply, err error) {
			var parts []*genai.Part
			for _, c := range ran {
				parts = append(parts, &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: c.id, Name: c.name, Response: map[string]any{"output": c.result()}}})
			}
			if text != "" {
				parts = append(parts, genai.NewPartFromText(text))
			}
			chunks := func(yield func(*genai.GenerateContentResponse, error) bool) { yield(chat.Send(ctx, parts...)) }
			if to.stream {
				chunks = chat.SendStream(ctx, parts...)
			}
			for chunk, err := range chunks {
				if err != nil {
					return r, err
				}
				for _, candidate := range chunk.Candidates {
					r.addContent(candidate.Content)
				}
			}
			return r, nil
		}
	}
}

func (r *reply) addContent(content *genai.Content) {
	if content == nil {
		return
	}
	for _, part := range content.Parts {
		if c := part.FunctionCall; c != nil {
			args, _ := json.Marshal(c.Args)
			r.calls = append(r.calls, call{c.ID, c.Name, string(args)})
		} else if !part.Thought {
			r.text += part.Text
		}
	}
}
