package demo

import (
	"math"
	"strings"
	"testing"

	"example.com/ccproxy/internal/ledger"
	"example.com/ccproxy/internal/sim"
	"example.com/ccproxy/internal/terminal"
)

func TestTheDemoSavesAndItsLedgerEqualsTheBill(t *testing.T) {
	result, entries, err := Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var bill, direct sim.Usage
	for _, row := range result.Rows {
		if row.Proxied.Cost(0.1) >= row.Direct.Cost(0.1) || row.Proxied.Refusals+row.Direct.Refusals > 0 {
			t.Errorf("%+v", row)
		}
		bill.Add(row.Proxied.Usage)
		direct.Add(row.Direct.Usage)
	}
	var totals ledger.Summary
	for _, e := range entries {
		totals.Add(e)
	}
	if want := (ledger.Tokens{Input: int64(bill.Input), Read: int64(bill.Read), Write: int64(bill.Written()), Output: int64(bill.Output)}); totals.Tokens != want {
		t.Errorf("the ledger has %+v, and the bill %+v", totals.Tokens, want)
	}
	if saved := direct.Cost(0.1) - bill.Cost(0.1); math.Abs(totals.Saved.Units/saved-1) > 0.15 {
		t.Errorf("the saving is estimated at %.0f, but the bills differ by %.0f", totals.Saved.Units, saved)
	}
	if totals.Losses["system_changed"].Misses != 1 {
		t.Errorf("the new system prompt is not among %+v", totals.Losses)
	}
	var page terminal.Page
	var text strings.Builder
	result.Describe(&page)
	if err := page.Print(&text); err != nil || !strings.HasPrefix(text.String(), "SIMULATED") || !strings.Contains(text.String(), terminal.Count(bill.Prompt())) {
		t.Errorf("%v in:\n%s", err, &text)
	}
}
