package app

import (
	"os"
	"runtime/debug"
)

// tuneGarbageCollector lets the heap grow by a fifth between collections, which with the ballast is at least 14 MiB.
// Go's own rule would collect Waybill's usual few megabytes hundreds of times a second, and let a large heap double,
// past the 1 GiB in which processors must fit.
// GOGC overrides this.
//
// The caller must keep the ballast alive. It counts as live heap, but nothing touches it, so it takes no physical memory.
func tuneGarbageCollector() (ballast [][]byte) {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	debug.SetGCPercent(-1)
	defer debug.SetGCPercent(20)
	// It is in pieces, since Go clears all of one that overlaps memory which has been used before.
	for range 70 {
		ballast = append(ballast, make([]byte, 1<<20))
	}
	return ballast
}
