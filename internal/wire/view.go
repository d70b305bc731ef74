package wire

// A View is a request as the provider is to see it.
type View struct {
	// Tools is the result of RenderTools, or nil to leave the client's member as it is.
	Tools []byte
	// System is Request.System, perhaps with other marks.
	System []Part
	// Index, unless nil, is a JSON string to end the system prompt, and IndexMark is its marker.
	Index     []byte
	IndexMark Lifetime
	// Messages is the history. An edited message may hold parts of any kind that suit its role, where
	// the API wants several elements. Marks that differ from the client's are in edited messages only.
	Messages []Message
	// Undeclared has the ToolIDs of the client's tools that Tools leaves out. It is nil if there are none.
	Undeclared map[string]bool
	// PortableLayout places the proxy's text where strict chat templates accept it. It is false for a
	// conversation whose stored tool set does not have it, since that must keep its upstream bytes.
	PortableLayout bool
	// NativeLoading says that the conversation loads tools in the API's own way.
	NativeLoading bool
	// IndexInInstructions appends Index to the member that Request.HasInstructions is about. Index is then set
	// with Previous too.
	IndexInInstructions bool
	// Previous replaces Request.Previous.
	Previous string
	// Later says that this is not the client's own round, so its single-use tokens, such as Request.Resumes,
	// are spent.
	Later bool
	// Session is the sandbox of an earlier round of the turn, which this one must go on in.
	Session string
	// Extras allows additions that the client did not ask for, such as usage in a stream.
	Extras bool
	// CacheKey, unless empty, is a key that routes requests with this prefix to one cache.
	CacheKey string
	// Warm asks for the provider's request that renews the cache and generates nothing, not streamed.
	Warm bool
	// Clear, if set, asks the provider to clear old tool results itself.
	Clear *Clearing
}

// Clearing is the settings of a provider's own pruning, in tokens and results.
type Clearing struct {
	Trigger, AtLeast, Keep int
	Spare                  []string
}
