package sdk

import (
	"testing"

	"example.com/ccproxy/e2e/harness"
	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/testsize"
)

func stats(t *testing.T, proxy *harness.Proxy) *ledger.Summary {
	t.Helper()
	return decode[*ledger.Summary](t, []byte(proxy.Stats()))
}

func TestStatsEqualTheBill(t *testing.T) {
	providers := map[sim.API]string{
		sim.Messages: "anthropic", sim.Vertex: "vertex", sim.Bedrock: "bedrock", sim.Converse: "bedrock", sim.Gemini: "gemini",
		sim.Chat: "openai", sim.Responses: "openai", sim.Azure: "azure", sim.OpenRouter: "openrouter", sim.DeepSeek: "generic", sim.Local: "generic",
	}
	for _, api := range testsize.SampleUnlessCI(t, sim.APIs, 2) {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			provider := &sim.Provider{}
			proxy := serve(t, harness.New(t), provider, "--provider", providers[api])
			// Each life of the proxy serves one turn of a conversation that streams, and of one that does not.
			plain := &sim.Agent{API: api, URL: proxy.URL, Tools: catalog, System: system}
			streaming := &sim.Agent{API: api, URL: proxy.URL, Tools: catalog, System: system, Stream: true, NoUsage: true}
			for i, script := range turns {
				if i > 0 {
					proxy.Start()
				}
				for _, agent := range []*sim.Agent{plain, streaming} {
					if _, err := agent.Run(t.Context(), script); err != nil {
						t.Fatal(err)
					}
				}
				proxy.Stop()

				got, bill, replies := stats(t, proxy), provider.Bill(), len(plain.Replies)+len(streaming.Replies)
				want := ledger.Tokens{Input: int64(bill.Input), Read: int64(bill.Read), Write: int64(bill.Written()), Output: int64(bill.Output)}
				if got.Tokens != want {
					t.Errorf("after turn %d stats has %+v, and the bill %+v", i, got.Tokens, want)
				}
				if int(got.Requests) != replies || got.HiddenRounds == 0 || int(got.Requests+got.HiddenRounds) != bill.Requests {
					t.Errorf("after turn %d stats has %d requests and %d hidden rounds; the agents sent %d, and the provider got %d",
						i, got.Requests, got.HiddenRounds, replies, bill.Requests)
				}
			}
		})
	}
}
