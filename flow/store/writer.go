package store

import (
	"fmt"
	"runtime"
	"strings"
)

// run is the writer. It carries out operations until the store is closed.
func (b *batch) run() {
	defer close(b.store.stopped)
	defer b.disconnect()
	ops := make([]op, 0, maxBatch)
	var answered answered
	for first := range b.store.ops {
		ops = b.awaitFollowers(append(ops[:0], first), answered)
		b.gather()
		ops = b.takeWaiting(ops)
		b.optimistic = b.mayOverlap(ops)
		b.begin()
		if !b.optimistic {
			ops = b.takeWaiting(ops) // they have come while it waited for the turn
		}
		b.carryOut(ops)
		b.store.failing.Store(allFailed(ops))
		answered = b.noteAnswered(ops)
		for _, o := range ops {
			o.done <- o.err
		}
		clear(ops)
	}
}

func (b *batch) takeWaiting(ops []op) []op {
	for len(ops) < maxBatch && len(b.store.ops) > 0 {
		ops = append(ops, <-b.store.ops)
	}
	return ops
}

// gather lets all else that can run go first, for as long as that brings more operations. On a busy
// machine many then share the commit, and on a quiet one nothing waits.
func (b *batch) gather() {
	for waiting := -1; waiting < len(b.store.ops) && waiting < enoughToCommit; {
		waiting = len(b.store.ops)
		runtime.Gosched()
	}
}

// carryOut commits operations in the transaction that has begun, and sets their errors. If it fails and
// is surely undone, each half gets a transaction of its own, until the operation at fault fails alone.
// A savepoint for each operation would spare the repeats, but would slow every transaction that works.
func (b *batch) carryOut(ops []op) {
	began := b.err == nil
	err := b.commit(ops...)
	if err == nil {
		if rest := ops[b.ran:]; len(rest) > 0 {
			b.optimistic = b.mayOverlap(rest)
			b.begin()
			b.carryOut(rest)
		}
		return
	}
	if b.beginAgain() {
		b.carryOut(ops)
		return
	}
	undone := b.disconnect()
	if !began || !undone || len(ops) == 1 {
		for i := range ops {
			ops[i].err = err
		}
		return
	}
	half := len(ops) / 2
	b.begin()
	b.carryOut(ops[:half])
	b.begin()
	b.carryOut(ops[half:])
}

func allFailed(ops []op) bool {
	for _, o := range ops {
		if o.err == nil {
			return false
		}
	}
	return true
}

// catchPanic, when deferred, makes a panic the transaction's error.
func (b *batch) catchPanic() {
	if cause := recover(); cause != nil {
		b.fail(fmt.Errorf("a bug in Waybill caused a panic in %s: %v", panicSite(), cause))
	}
}

// panicSite names the function that panicked, when called by a deferred one.
func panicSite() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") {
			return fmt.Sprintf("%s:%d", frame.Function, frame.Line)
		}
	}
}
