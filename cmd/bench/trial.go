package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/flowtest"
)

var errUnavailable = errors.New("not available")

// A trial is one run of one side. It is as much of a testing.TB as the project's test servers need,
// and like a test it ends at its first failure and then undoes what it set up.
type trial struct {
	testing.TB
	*bench
	ctx       context.Context
	name, dir string
	err       error
	cleanups  []func()
	// keyed gives each post a random Idempotency-Key.
	keyed bool
}

func (t *trial) attempt(work func(*trial)) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(t)
	}()
	<-done
	return t.err
}

// inBackground runs work that sets nothing up beside t, and yields its failure.
func (t *trial) inBackground(work func(*trial)) <-chan error {
	done := make(chan error, 1)
	go func() { done <- (&trial{bench: t.bench, ctx: t.ctx}).attempt(work) }()
	return done
}

func (t *trial) cleanUp() {
	for _, undo := range slices.Backward(t.cleanups) {
		undo()
	}
}

func (t *trial) must(err error) {
	if err != nil {
		t.err = err
		runtime.Goexit()
	}
}

// try(f())(t) is the value of f, or the end of t.
func try[T any](value T, err error) func(*trial) T {
	return func(t *trial) T {
		t.must(err)
		return value
	}
}

func (t *trial) Helper()                           {}
func (t *trial) Context() context.Context          { return t.ctx }
func (t *trial) Failed() bool                      { return t.err != nil }
func (t *trial) Cleanup(undo func())               { t.cleanups = append(t.cleanups, undo) }
func (t *trial) Logf(format string, args ...any)   { fmt.Fprintf(t.progress, format+"\n", args...) }
func (t *trial) Fatal(args ...any)                 { t.must(errors.New(fmt.Sprint(args...))) }
func (t *trial) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }

func (t *trial) Skipf(format string, args ...any) {
	t.must(fmt.Errorf("%w: %s", errUnavailable, fmt.Sprintf(format, args...)))
}

func (t *trial) TempDir() string {
	dir := try(os.MkdirTemp("", "waybill-bench-"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// folder makes a folder for this trial.
func (t *trial) folder(name string) string {
	path := filepath.Join(t.dir, name)
	t.must(os.MkdirAll(path, 0o750))
	return path
}

// write makes a file for this trial.
func (t *trial) write(name, text string) string {
	path := filepath.Join(t.dir, name)
	t.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (t *trial) listen() net.Listener {
	listener := try(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func (t *trial) freeAddr() string {
	listener := try(flowtest.ReservePort())(t)
	t.must(listener.Close())
	return listener.Addr().String()
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		t.must(context.Cause(t.ctx))
	}
}

// until polls often at first and then seldom, which keeps both its error and its cost near 2%.
func (t *trial) until(what string, done func() bool) {
	for began := time.Now(); !done(); time.Sleep(min(time.Millisecond+time.Since(began)/50, time.Second/4)) {
		if t.ctx.Err() != nil {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func quantile(times []time.Duration, q float64) time.Duration {
	slices.Sort(times)
	return times[int(q*float64(len(times)))]
}
