package rewrite_test

import (
	"flag"
	"hash/fnv"
	"math/rand/v2"
)

var seedFlag = flag.Uint64("seed", 1, "the seed of the isolation scenarios and of the transcripts")

// newNamedRandom returns the generator that name and -seed select.
func newNamedRandom(name string) *rand.Rand {
	nameHash := fnv.New64a()
	nameHash.Write([]byte(name))
	return rand.New(rand.NewPCG(nameHash.Sum64(), *seedFlag))
}
