// The JSON of the Go package ledger. A figure that nobody reported is null.

export type Figure = number | null;
export type Causes = Record<string, { title: string; advice: string }>;
export interface About { simulated: boolean; causes: Causes; stand_downs: Record<string, string> }
export type Counts = Record<string, number>;

export interface Usage { input: Figure; cache_read: Figure; cache_write: Figure; output: Figure }
export interface Saving { estimates: number; dollars: Figure; units: Figure; share: Figure }
export interface Loss { misses: number; tokens: number; units: number; dollars: Figure; where?: string; conversation?: string }

export interface Summary {
  requests: number; failed: number; warm_ups: number; hidden_rounds: number; deferred: number; markers: number;
  hidden_rounds_per_request: Figure; hidden_seconds: Figure; timed_hidden_rounds: number;
  waits: number; wait_seconds: number; pruned_tokens: number; dropped_reasoning: number; empty_searches: number;
  tokens: Usage; cache_rate: Figure; cost: Figure; units: number;
  coverage: { billable: number; usage: number; cache: number; price: number };
  saved: Saving; would_have_saved: Saving;
  stand_downs: Counts; activations: Counts; recoveries: Counts; losses: Record<string, Loss>;
}

export interface Overview {
  range: string; empty: boolean; totals: Summary; start: string; step_seconds: number; points: (Summary | null)[];
  empty_searches: { time: string; conversation: string; query: string }[];
}

export interface ToolCost { name: string; tokens: number }
export interface Suggestion extends ToolCost { called: number; loaded: number; withheld: number }
export interface Listing {
  id: string; time: string; provider: string; model: string; stand_down?: string; requests: number; misses: number; loaded: string[]; called: string[];
  cache_rate: Figure; cost: Figure; saved: Figure; would_have_saved: Figure;
}
export interface Page { conversations: Listing[]; older: number; suggestions: Suggestion[] }

export interface Surface { id: string; loading: string; index: string; resident: ToolCost[] | null; own: ToolCost[] | null; withheld: ToolCost[] | null }
export interface Turn {
  time: string; provider: string; api?: string; model?: string; status: number; usage: Usage; cost: Figure; surface?: string;
  warm_up?: boolean; observed?: boolean; stand_down?: string; hidden_rounds?: number; hidden_duration?: number; wait?: number; pruned?: number;
  recoveries?: string[]; dropped_reasoning?: number; empty_searches?: string[];
  activations?: { tool: string; trigger: string }[];
  miss?: { cause: string; where?: string; tokens: number };
}
export interface Conversation { id: string; turns: Turn[]; earlier: number; totals: Summary; surfaces: Record<string, Surface> }

export type Child = Node | string | false | null | undefined;
/** A part of a page. It is built again only when its data has changed, so that it keeps focus and scrolling. */
export interface Section { data: unknown; build: () => Child }
