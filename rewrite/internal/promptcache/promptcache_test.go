package promptcache

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/ccproxy/cachemark"
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

var profile = &models.Profile{Markers: "cache_control", Lookback: 20, ShortMinutes: 5, LongMinutes: 60}

func newPrompt(n int) *cachemark.Prompt {
	point := cachemark.Point{Sum: wire.Chain(1, uint64(n)), Bytes: 9000, Positions: 1, Mark: wire.Short}
	return &cachemark.Prompt{Profile: profile, Points: []cachemark.Point{point}}
}

func TestExpiredEntriesDoNotDisplaceNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const newCount = 5000
		cache := NewCache()
		for n := range 2 * maxTableEntries {
			cache.RecordWrite(newPrompt(newCount+n%maxTableEntries), -1, time.Now(), 0)
			time.Sleep(time.Microsecond)
		}
		time.Sleep(6 * time.Minute)
		for n := range newCount {
			cache.RecordWrite(newPrompt(n), -1, time.Now(), 0)
		}
		for n := range newCount {
			if cache.FindHit(newPrompt(n), time.Now()) != 0 {
				t.Fatalf("entry %d was evicted", n)
			}
		}
		if cache.FindHit(newPrompt(newCount), time.Now()) == 0 {
			t.Error("an expired entry is a hit")
		}
	})
}

func TestOnlyRecordAccessChangesHints(t *testing.T) {
	stats := NewPrefixStats()
	source := &cachemark.Source{Profile: profile, Tools: cachemark.Tools{Bytes: 9000}}
	in := cachemark.PlanInput{Source: source, View: new(wire.View), Now: time.Now()}
	for range 2 {
		if hints := stats.GetHints(in); hints != (cachemark.Hints{}) {
			t.Fatalf("the hints before any access are %+v", hints)
		}
	}
	stats.RecordAccess(in, cachemark.Hints{})
	in.Now = in.Now.Add(time.Minute)
	expected := cachemark.PrefixHint{IsKnown: true, Age: time.Minute, UnusedWrites: 1}
	if hints := stats.GetHints(in); hints.Tools != expected || hints.Head != expected {
		t.Errorf("the hints are %+v, expected %+v for both prefixes", hints, expected)
	}
}
