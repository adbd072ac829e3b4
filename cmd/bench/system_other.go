//go:build !linux

package main

import (
	"fmt"
	"os"
	"time"
)

// Memory, syncs and processor time are measured on Linux alone.

type syncCounter struct{}

func countSyncs() syncCounter            { return syncCounter{} }
func (syncCounter) read() (uint64, bool) { return 0, false }
func (syncCounter) close()               {}
func peakMemory(int) int64               { return 0 }
func hardware() string                   { return "an unknown processor" }
func flushFolder(string) error           { return nil }

func cpuTime(int) (time.Duration, error) {
	return 0, fmt.Errorf("%w: processor time is read on Linux alone", errUnavailable)
}

func setFrozen(*os.Process, bool) error {
	return fmt.Errorf("%w: a process is frozen on Linux alone", errUnavailable)
}
