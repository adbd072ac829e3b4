package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/waybill-flow/waybill/flow"
)

// Limits on the outside text that is kept with an attempt.
const (
	maxText  = 5000
	maxNotes = 100
)

var (
	errStopping = errors.New("stopped")
	errIdle     = errors.New("idle")
)

// An observer follows one attempt or pass: it keeps its notes, and ends it when it makes no progress.
type observer struct {
	engine *Engine
	ctx    context.Context
	stop   context.CancelCauseFunc
	began  time.Time
	// progress is the time of the last, from began on the monotonic clock.
	progress atomic.Int64

	mu      sync.Mutex
	limit   time.Duration
	timer   *time.Timer
	lines   []string
	dropped int
}

func newObserver(parent context.Context, e *Engine) *observer {
	o := &observer{engine: e, began: time.Now()}
	o.ctx, o.stop = context.WithCancelCause(parent)
	o.ctx = flow.Observe(o.ctx, o)
	return o
}

func (b *binding) observe(parent context.Context) *observer {
	o := newObserver(parent, b.engine)
	o.watch(b.IdleTimeout)
	return o
}

// watch starts the idle time-out, unless it is zero.
func (o *observer) watch(limit time.Duration) {
	o.Progress()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.limit = limit
	if limit > 0 {
		o.timer = time.AfterFunc(limit, o.check)
	}
}

func (o *observer) check() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if left := o.limit - o.idle(); left <= 0 {
		o.stop(errIdle)
	} else if o.ctx.Err() == nil {
		o.timer.Reset(left)
	}
}

func (o *observer) idle() time.Duration {
	return time.Since(o.began) - time.Duration(o.progress.Load())
}

func (o *observer) end() {
	o.stop(nil)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.timer != nil {
		o.timer.Stop()
	}
}

func (o *observer) Progress() { o.progress.Store(int64(time.Since(o.began))) }

// Note keeps the last lines, where a program says why it failed.
func (o *observer) Note(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines = append(o.lines, o.engine.cleanText(line))
	if len(o.lines) > maxNotes {
		o.lines, o.dropped = o.lines[1:], o.dropped+1
	}
}

func (o *observer) notes() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.dropped > 0 {
		return append([]string{"(" + flow.Plural(o.dropped, "earlier line") + " left out)"}, o.lines...)
	}
	return o.lines
}

// failure classes what the connector returned, naming the time-out if that ended it.
func (o *observer) failure(err error) *flow.Failure {
	f := flow.AsFailure(err)
	if errors.Is(context.Cause(o.ctx), errIdle) {
		cause := strings.TrimSuffix(strings.TrimSuffix(f.Cause, context.Canceled.Error()), errIdle.Error())
		f.Cause = fmt.Sprintf("%sno progress for %s", cause, flow.FormatDuration(o.limit))
		if cause != "" && !strings.HasSuffix(cause, " ") {
			f.Cause = fmt.Sprintf("%s (no progress for %s)", cause, flow.FormatDuration(o.limit))
		}
		if f.Hint == "" {
			f.Hint = "If the partner is only slow, raise idle_timeout."
		}
	}
	return o.engine.clean(f)
}

// clean makes a failure fit to store and show.
func (e *Engine) clean(f *flow.Failure) *flow.Failure {
	if f == nil {
		return nil
	}
	cleaned := &flow.Failure{
		Class: f.Class, Cause: e.cleanText(f.Cause), Hint: e.cleanText(f.Hint),
		Next:    flow.Action{Retry: f.Next.Retry, NotInBulk: f.Next.NotInBulk, Command: e.cleanText(f.Next.Command), Purpose: e.cleanText(f.Next.Purpose)},
		Unknown: f.Unknown, Held: f.Held, Wait: f.Wait, Outage: f.Outage, RetryAfter: f.RetryAfter,
	}
	if len(f.AnswerKey) <= maxText {
		cleaned.AnswerKey = f.AnswerKey
	}
	return cleaned
}

// cleanText masks secrets in a text and makes one line of it, so that no name or answer in it can
// pass for a line of ours, wherever it is shown.
func (e *Engine) cleanText(text string) string { return flow.Line(e.maskText(text)) }

func (e *Engine) maskText(text string) string {
	// Masking takes time and memory for each byte. This leaves room for a secret that crosses the cut.
	const mostMasked = maxText + 64<<10
	text = e.graph.Load().redactor.Replace(text[:min(len(text), mostMasked)])
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "\uFFFD") + "…"
	}
	return text
}

// cleanReceipt leaves the reference, by which the step is found, and the evidence as they came.
func (e *Engine) cleanReceipt(r flow.Receipt) flow.Receipt {
	r.Summary = e.cleanText(r.Summary)
	r.Disposition = e.cleanText(r.Disposition)
	r.MIC = e.cleanText(r.MIC)
	return r
}

// guard turns a connector's panic into a failure, so that one bad file does not end every flow.
func guard(log hclog.Logger, call func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			log.Error("the connector crashed", "panic", r, "stack", string(debug.Stack()))
			err = flow.Fail(flow.Temporary, "the connector crashed: %v", r).MayHaveDelivered().
				WithHint("This is a fault in the connector's code; `waybill log` has the details to report.")
		}
	}()
	err = call()
	if f, ok := errors.AsType[*flow.Failure](err); ok && f == nil {
		panic("it returned a nil *flow.Failure as an error")
	}
	return err
}
