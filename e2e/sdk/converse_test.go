package sdk

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go/auth/bearer"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/sim"
)

const region = "us-east-1"

// The AWS SDK sends a bearer key only over HTTPS, so here Caddy serves httptest's certificate.
func TestConverseWithABearerKey(t *testing.T) {
	streamingAndNot(t, "aws converse", func(t *testing.T, stream bool) {
		issuer := httptest.NewUnstartedServer(nil)
		issuer.EnableHTTP2 = true
		issuer.StartTLS()
		issuer.Close()
		key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
		if err != nil {
			t.Fatal(err)
		}
		provider, proxy := &sim.Provider{Key: dummyKey}, harness.New(t)
		proxy.WriteFile("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
		proxy.WriteFile("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		proxy.Run(`{
			auto_https off
			ccproxy {
				state_dir {$STATE_DIR}
			}
		}
		https://:{$PORT} {
			bind 127.0.0.1
			tls cert.pem key.pem
			ccproxy bedrock
			reverse_proxy ` + listen(t, provider) + `
		}`)
		send := openConverse(func(o *bedrockruntime.Options) {
			o.BearerAuthTokenProvider = bearer.StaticTokenProvider{Token: bearer.Token{Value: dummyKey}}
			o.AuthSchemePreference = []string{"httpBearerAuth"}
			o.HTTPClient = issuer.Client()
		})(t, target{"https://" + proxy.Addr, sim.Converse.Model(), stream})
		wantDeferred(t, proxy, provider, converse(t, proxy, provider, send))
	})
}

func openConverse(auth func(*bedrockruntime.Options)) func(*testing.T, target) sender {
	return func(t *testing.T, to target) sender {
		client := bedrockruntime.New(bedrockruntime.Options{Region: region, BaseEndpoint: &to.url, Retryer: aws.NopRetryer{}}, auth)
		in := &bedrockruntime.ConverseInput{
			ModelId: &to.model, System: []types.SystemContentBlock{&types.SystemContentBlockMemberText{Value: system}}, ToolConfig: &types.ToolConfiguration{},
		}
		for _, tool := range catalog {
			in.ToolConfig.Tools = append(in.ToolConfig.Tools, &types.ToolMemberToolSpec{Value: types.ToolSpecification{
				Name: &tool.Name, Description: &tool.Description,
				InputSchema: &types.ToolInputSchemaMemberJson{Value: document.NewLazyDocument(object(t, tool.Schema))},
			}})
		}
		return func(ctx context.Context, text string, ran []call) (r reply, err error) {
			user := types.Message{Role: types.ConversationRoleUser}
			for _, c := range ran {
				user.Content = append(user.Content, &types.ContentBlockMemberToolResult{Value: types.ToolResultBlock{
					ToolUseId: &c.id, Content: []types.ToolResultContentBlock{&types.ToolResultContentBlockMemberText{Value: c.result()}},
				}})
			}
			if text != "" {
				user.Content = append(user.Content, &types.ContentBlockMemberText{Value: text})
			}
			in.Messages = append(in.Messages, user)

			var out *bedrockruntime.ConverseOutput
			if to.stream {
				out, err = streamConverse(ctx, t, client, in)
			} else {
				out, err = client.Converse(ctx, in)
			}
			if err != nil {
				return r, err
			}
			message := out.Output.(*types.ConverseOutputMemberMessage).Value
			in.Messages = append(in.Messages, message)
			for _, block := range message.Content {
				switch b := block.(type) {
				case *types.ContentBlockMemberText:
					r.text += b.Value
				case *types.ContentBlockMemberToolUse:
					args, err := b.Value.Input.MarshalSmithyDocument()
					if err != nil {
						return r, err
					}
					r.calls = append(r.calls, call{*b.Value.ToolUseId, *b.Value.Name, string(args)})
				}
			}
			return r, r.stoppedFor(out.StopReason == types.StopReasonToolUse)
		}
	}
}

// streamConverse accumulates a stream, for which this SDK has nothing of its own.
func streamConverse(ctx context.Context, t *testing.T, client *bedrockruntime.Client, in *bedrockruntime.ConverseInput) (*bedrockruntime.ConverseOutput, error) {
	stream, err := client.ConverseStream(ctx, &bedrockruntime.ConverseStreamInput{ModelId: in.ModelId, System: in.System, ToolConfig: in.ToolConfig, Messages: in.Messages})
	if err != nil {
		return nil, err
	}
	message := &types.ConverseOutputMemberMessage{}
	out := &bedrockruntime.ConverseOutput{Output: message}
	var open openBlock
	wantOpen := func(index *int32) {
		if int(*index) != len(message.Value.Content) {
			t.Errorf("an event of block %d came while block %d was due", *index, len(message.Value.Content))
		}
	}
	for event := range stream.GetStream().Events() {
		switch e := event.(type) {
		case *types.ConverseStreamOutputMemberMessageStart:
			message.Value.Role = e.Value.Role
		case *types.ConverseStreamOutputMemberContentBlockStart:
			wantOpen(e.Value.ContentBlockIndex)
			open.call = &e.Value.Start.(*types.ContentBlockStartMemberToolUse).Value
		case *types.ConverseStreamOutputMemberContentBlockDelta:
			wantOpen(e.Value.ContentBlockIndex)
			open.add(e.Value.Delta)
		case *types.ConverseStreamOutputMemberContentBlockStop:
			wantOpen(e.Value.ContentBlockIndex)
			message.Value.Content = append(message.Value.Content, open.close(t))
			open = openBlock{}
		case *types.ConverseStreamOutputMemberMessageStop:
			out.StopReason = e.Value.StopReason
		}
	}
	return out, stream.GetStream().Close()
}

// An openBlock is text, unless it has a call or a signature.
type openBlock struct {
	body, signature string
	call            *types.ToolUseBlockStart
}

func (b *openBlock) add(delta types.ContentBlockDelta) {
	switch d := delta.(type) {
	case *types.ContentBlockDeltaMemberText:
		b.body += d.Value
	case *types.ContentBlockDeltaMemberToolUse:
		b.body += *d.Value.Input
	case *types.ContentBlockDeltaMemberReasoningContent:
		switch r := d.Value.(type) {
		case *types.ReasoningContentBlockDeltaMemberText:
			b.body += r.Value
		case *types.ReasoningContentBlockDeltaMemberSignature:
			b.signature += r.Value
		}
	}
}

func (b *openBlock) close(t *testing.T) types.ContentBlock {
	switch {
	case b.call != nil:
		return &types.ContentBlockMemberToolUse{Value: types.ToolUseBlock{
			ToolUseId: b.call.ToolUseId, Name: b.call.Name, Input: document.NewLazyDocument(object(t, b.body)),
		}}
	case b.signature != "":
		return &types.ContentBlockMemberReasoningContent{Value: &types.ReasoningContentBlockMemberReasoningText{
			Value: types.ReasoningTextBlock{Text: new(b.body), Signature: new(b.signature)},
		}}
	}
	return &types.ContentBlockMemberText{Value: b.body}
}
