package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

const (
	// hintDelay gathers a burst of watch events into one pass.
	hintDelay = 5 * time.Millisecond
	// oncePasses is the most passes that `run --once` gives files to settle.
	oncePasses = 4
	// unavailableRetry is the wait after a pass that could keep no file.
	unavailableRetry = time.Minute
)

// A poller schedules the passes of a source, and applies its retry rule to those that fail.
type poller struct {
	*binding
	source flow.Poller
	task   *task

	// listing is nil until it has been read from the store. Only the task uses it.
	listing *rules.FailedListing
	// rested is when the last pass ended, from which the next regular one counts, and last is its failure.
	rested time.Time
	last   *flow.Failure
	passes int
	// rechecked is when the last recheck ended.
	rechecked time.Time
	// unavailable says that the last pass could keep no file, for trouble of our own.
	unavailable bool
	// owed is for a source with a schedule, and request is the ID of an operator's pending request.
	owed    owedPass
	request string
	// unfinished is the pass whose files are settling, or zero.
	unfinished unfinishedPass

	mu sync.Mutex
	// asked is when a further pass is wanted, and took how long the last one did.
	asked time.Time
	took  time.Duration
	// unsettled is when a file that a recheck has found changed may be whole.
	unsettled time.Time
	// settling is when the files that this pass has left may be ready.
	settling time.Time
	// done and failed are the outcome of `run --once`.
	done, failed bool
}

func newPoller(b *binding, source flow.Poller) *poller {
	p := &poller{binding: b, source: source}
	p.task = b.engine.tasks.task(p.run)
	return p
}

func (p *poller) again(after time.Duration) {
	when := p.engine.now().Add(after)
	p.mu.Lock()
	p.asked, p.done = flow.Earliest(p.asked, when), false
	p.mu.Unlock()
	p.task.at(when)
}

// settles asks for a pass when files that this one leaves may be ready.
func (p *poller) settles(after time.Duration) {
	p.mu.Lock()
	p.settling = p.engine.now().Add(after)
	p.mu.Unlock()
	p.again(after)
}

// hint spends at most half the time on a folder that never rests.
func (p *poller) hint() {
	if p.Traits.Schedule != nil {
		return
	}
	p.mu.Lock()
	took := p.took
	p.mu.Unlock()
	p.again(hintDelay + min(took, p.Traits.Poll))
}

func (p *poller) run(ctx context.Context) time.Time {
	e := p.engine
	if !e.cluster.mayPoll(p.binding) {
		p.listing = nil // the node with the lease keeps it up to date
		return time.Time{}
	}
	if p.ctx.Err() != nil || !p.started.Load() {
		return time.Time{}
	}
	if p.listing == nil {
		if err := p.load(ctx); err != nil {
			return e.storeFailed(ctx, err)
		}
	}
	if !p.taking() {
		return p.watchSchedule(e.now())
	}
	if err := p.loadRequest(ctx); err != nil {
		return e.storeFailed(ctx, err)
	}
	if p.isDue(e.now()) {
		if err := p.poll(ctx); err != nil {
			return e.storeFailed(ctx, err)
		}
	}
	recheckAt, err := p.recheckTaken(ctx)
	if err != nil {
		return e.storeFailed(ctx, err)
	}
	alert := flow.Earliest(p.watchSchedule(e.now()), p.watchListing(e.now()))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.passes >= oncePasses && e.once {
		p.asked = time.Time{}
	}
	next := p.due(e.now())
	p.done = next.IsZero()
	return flow.Earliest(flow.Earliest(next, alert), recheckAt)
}

func (p *poller) load(ctx context.Context) error {
	stored, err := p.engine.store.Get(ctx, p.Address, statePoll)
	listing := new(rules.FailedListing)
	err = errors.Join(err, store.Decode(stored, listing), p.loadSchedule(ctx))
	if err != nil {
		return err
	}
	p.listing, p.rested = listing, p.engine.now()
	if p.Traits.Schedule == nil || p.engine.once {
		p.again(0)
	}
	return nil
}

// due returns the time of the next pass, or zero for none. The caller holds the lock.
func (p *poller) due(now time.Time) time.Time {
	return flow.Earliest(flow.Earliest(p.regular(now), p.asked), p.listing.Due)
}

func (p *poller) isDue(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if rules.Rewind(now, &p.rested) && !p.asked.IsZero() {
		p.asked = flow.Earliest(p.asked, now)
	}
	rules.RewindListing(p.listing, now)
	p.alignSchedule(now)
	if due := p.due(now); due.IsZero() || due.After(now) {
		return false
	}
	p.asked = time.Time{}
	return true
}

// regular returns the time of the pass that no retry or hint asks for.
func (p *poller) regular(now time.Time) time.Time {
	switch {
	case p.engine.once:
		return time.Time{}
	case p.unavailable && now.Before(p.rested.Add(unavailableRetry)) && (p.request != "" || p.Traits.Schedule != nil):
		return p.rested.Add(unavailableRetry)
	case p.request != "":
		return now
	case p.Traits.Schedule != nil:
		return p.scheduled(now)
	case p.last != nil && p.last.Outage == flow.LoginOutage:
		return p.rested.Add(max(rules.ProbeEvery(flow.LoginOutage), p.Traits.Poll))
	}
	return p.rested.Add(p.Traits.Poll)
}

// poll makes a pass and deals with its outcome. Its error is the store's.
func (p *poller) poll(ctx context.Context) error {
	e, w := p.engine, p.observe(p.ctx)
	defer w.end()
	began := e.now()
	ended := p.watchForStuck(w)
	err := p.pass(w.ctx)
	ended()
	p.passes++
	var f *flow.Failure
	if err != nil {
		f = w.failure(err)
	}
	p.rested, p.last = e.now(), f
	p.unavailable = errors.Is(err, flow.ErrUnavailable)
	p.mu.Lock()
	p.took, p.failed = time.Since(w.began), err != nil
	p.mu.Unlock()

	switch {
	case err == nil:
		err = errors.Join(p.listed(ctx), p.heard(ctx, began))
	case p.ctx.Err() != nil:
		return nil
	case p.unavailable:
		// Our own trouble, which has its own alert. A scheduled pass stays owed.
		p.log.Debug("cannot take files now", "cause", f.Cause)
		if !e.once && p.Traits.Schedule == nil {
			p.again(unavailableRetry)
		}
		if p.listing.State.Waiting() {
			p.listing.Due = e.now().Add(unavailableRetry)
		}
		return nil
	default:
		err = p.unlisted(ctx, began, *f)
	}
	if err != nil {
		return err
	}
	return errors.Join(p.passMade(ctx, began), p.answerRequest(ctx, f))
}

func (p *poller) pass(ctx context.Context) error {
	return p.exclusively(func() error { return p.pollSource(ctx) })
}

// exclusively runs a pass while no other does, on any node.
func (p *poller) exclusively(pass func() error) error {
	p.lane.polling.Lock()
	defer p.lane.polling.Unlock()
	if err := p.ctx.Err(); err != nil {
		return err
	}
	if !p.engine.cluster.mayPoll(p.binding) {
		return store.ErrNotLeased
	}
	return guard(p.log, pass)
}
