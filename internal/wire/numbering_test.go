package wire

import "testing"

func TestNumberingKeepsOnlyGapsThatTheClientMayHaveSeen(t *testing.T) {
	var n Numbering
	n.Begin()
	for index := range 4 {
		n.Observe(index, index+1)
	}
	got := [4]int{n.Of(0, false), n.Of(1, true), n.Of(3, false)} // part 2 is hidden
	n.Begin()
	n.Observe(0, 9)
	got[3] = n.Of(0, false)
	if expected := [4]int{1, 2, 3, 4}; got != expected {
		t.Errorf("got indexes %v, expected %v", got, expected)
	}
}
