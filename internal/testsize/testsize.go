// Package testsize keeps `go test ./...` quick. Slow tests run whole only if the environment variable CI is
// set. The slowest also heed -short, with which CI runs the race detector.
package testsize

import (
	"hash/crc32"
	"os"
	"testing"
)

// IsCI reports whether CI is set.
func IsCI() bool { return os.Getenv("CI") != "" }

// IsFull reports whether CI is set and -short is not.
func IsFull() bool { return IsCI() && !testing.Short() }

// SkipUnlessCI skips t unless IsCI. reason says what makes t slow.
func SkipUnlessCI(t testing.TB, reason string) {
	t.Helper()
	if !IsCI() {
		t.Skip(reason + "; set CI=true to run it")
	}
}

// SkipUnlessFull skips t unless IsFull. reason says what makes t slow.
func SkipUnlessFull(t testing.TB, reason string) {
	t.Helper()
	if !IsFull() {
		t.Skip(reason + "; set CI=true and omit -short to run it")
	}
}

// SampleUnlessCI returns cases if IsCI, and otherwise count of them. The name of t selects those, so that
// different tests cover different cases, and a test covers the same ones in each run.
func SampleUnlessCI[T any](t testing.TB, cases []T, count int) []T {
	if IsCI() {
		return cases
	}
	return selectSample(t.Name(), cases, count)
}

// SampleUnlessFull is SampleUnlessCI, but also returns the sample under -short.
func SampleUnlessFull[T any](t testing.TB, cases []T, count int) []T {
	if IsFull() {
		return cases
	}
	return selectSample(t.Name(), cases, count)
}

// selectSample returns count evenly spaced cases, from an offset that depends on name.
func selectSample[T any](name string, cases []T, count int) []T {
	offset := int(crc32.ChecksumIEEE([]byte(name)) >> 8)
	sample := make([]T, min(count, len(cases)))
	for i := range sample {
		sample[i] = cases[(offset+i*len(cases)/len(sample))%len(cases)]
	}
	return sample
}
