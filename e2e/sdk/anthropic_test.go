package sdk

import (
	"context"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/bedrock"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/vertex"
	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

func firstParty(context.Context) option.RequestOption { return option.WithAPIKey(dummyKey) }

func onBedrock(context.Context) option.RequestOption {
	return bedrock.WithConfig(aws.Config{Region: region, BearerAuthTokenProvider: bedrock.NewStaticBearerTokenProvider(dummyKey)})
}

func onVertex(ctx context.Context) option.RequestOption {
	token := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: dummyKey})
	return vertex.WithCredentials(ctx, "us-east5", "dummy-project", &google.Credentials{TokenSource: token})
}

func openMessages(platform func(context.Context) option.RequestOption) func(*testing.T, target) sender {
	return func(t *testing.T, to target) sender {
		client := anthropic.NewClient(option.WithoutEnvironmentDefaults(), platform(t.Context()), option.WithBaseURL(to.url), option.WithMaxRetries(0))
		params := anthropic.MessageNewParams{Model: to.model, MaxTokens: 4096, System: []anthropic.TextBlockParam{{Text: system}}}
		for _, tool := range catalog {
			params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
				Name: tool.Name, Description: anthropic.String(tool.Description), InputSchema: decode[anthropic.ToolInputSchemaParam](t, tool.Schema),
			}})
		}
		return func(ctx context.Context, text string, ran []call) (r reply, err error) {
			var blocks []anthropic.ContentBlockParamUnion
			for _, c := range ran {
				blocks = append(blocks, anthropic.NewToolResultBlock(c.id, c.result(), false))
			}
			if text != "" {
				blocks = append(blocks, anthropic.NewTextBlock(text))
			}
			params.Messages = append(params.Messages, anthropic.NewUserMessage(blocks...))

			message := &anthropic.Message{}
			if to.stream {
				err = accumulate(client.Messages.NewStreaming(ctx, params), message.Accumulate)
			} else {
				message, err = client.Messages.New(ctx, params)
			}
			if err != nil {
				return r, err
			}
			params.Messages = append(params.Messages, message.ToParam())
			for _, block := range message.Content {
				switch b := block.AsAny().(type) {
				case anthropic.TextBlock:
					r.text += b.Text
				case anthropic.ToolUseBlock:
					r.calls = append(r.calls, call{b.ID, b.Name, string(b.Input)})
				}
			}
			return r, r.stoppedFor(message.StopReason == anthropic.StopReasonToolUse)
		}
	}
}
