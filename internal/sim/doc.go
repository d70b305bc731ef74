// Package sim simulates model providers and the agents that talk to them. It shares no code with
// the proxy, so that one mistake cannot hide in both.
//
// A [Provider] serves every API by path. It refuses what the real API refuses, binds reasoning to
// its prefix, keeps a prefix cache and bills. Its model follows a [Script] that it finds in the
// user's text, and knows only what its prompt shows. An [Agent] is a client with a transcript of
// its own, which checks every response as an SDK would.
//
//	provider := &sim.Provider{}                 // an http.Handler; the zero value works
//	tools := sim.Catalog(126, 1)                // Read, Write, ..., then mcp__server__verb_noun
//	agent := &sim.Agent{
//		API:     sim.Messages,                  // or any of sim.APIs
//		Client:  sim.Client(proxy.Wrap(provider)), // no sockets; or set URL to reach a server
//		Tools:   tools,
//		System:  sim.Prose(3000, 1),
//		Stream:  true,
//		Markers: sim.Marked,
//	}
//	text, err := agent.Run(ctx, sim.Script{
//		{Text: "Reading.", Calls: []sim.Call{tools[0].Call(sim.BySearch)}},
//		{Calls: []sim.Call{tools[40].Call(sim.BySearch), tools[70].Call(sim.DirectWrong)}},
//		{Search: "zzzz", Calls: []sim.Call{tools[1].Call(sim.Direct)}}, // a mixed response
//		{Text: "All done."},
//	})
//	// agent.Calls holds the four calls, and agent.Replies what each response said.
//	log := provider.Requests()
//	err = log[1].Extends(log[0])                // nil if the prompt only grew
//	bill := provider.Bill()                     // bill.Refusals, bill.Dropped, bill.Cost(0.1)
//
// For a real agent, serve the provider with httptest and pass [Script.Prompt] as the prompt.
// Inside testing/synctest, [Provider.Latency], [Agent.Pause] and cache lifetimes take no real time.
package sim
