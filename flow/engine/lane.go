package engine

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// The names under which a connector's state holds the engine's own.
const (
	statePaused = store.StatePaused
	stateOutage = "waybill.outage"
	statePoll   = store.StatePoll
)

// A lane runs the steps of one connector. The steps wait in the store: a lane knows only when the
// first is due. It outlives reloads, and has no binding while its connector is gone.
type lane struct {
	engine                      *Engine
	address                     flow.ConnectorID
	claim, watch, probe, listen *task
	// polling and handlingFailures keep an old binding's work apart from a new one's.
	polling, handlingFailures sync.Mutex
	destinations              destinationQueue
	timing                    Timing

	mu     sync.Mutex
	bound  *binding
	paused bool
	// due is no later than the first waiting step. held says that it waits for a running attempt.
	due  time.Time
	held bool
	// workers counts those in use. An attempt gives its worker back before its end is stored.
	workers int
	alone   bool
	running map[string]*attempt
	outage  outage
	// watched is when the watch task last ran, and slow says that it found an overdue step.
	watched time.Time
	slow    bool
	// listening is for a connector that waits for answers, and lastDown for a source that may bring them.
	listening rules.Listening
	lastDown  time.Time
}

func newLane(e *Engine, address flow.Address) *lane {
	l := &lane{engine: e, address: address, timing: newTiming(), running: map[string]*attempt{}}
	l.claim, l.watch, l.probe = e.tasks.task(l.runClaim), e.tasks.task(l.runWatch), e.tasks.task(l.runProbe)
	l.listen = e.tasks.task(l.runListen)
	return l
}

func (e *Engine) loadOutages(ctx context.Context) error {
	outages, err := e.store.GetAll(ctx, stateOutage)
	for connector, stored := range outages {
		if err := e.lane(connector).outage.load(stored, e.now()); err != nil {
			return err
		}
	}
	return err
}

func (l *lane) binding() *binding {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bound
}

func (l *lane) bind(b *binding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bound != b {
		// What the old settings met says nothing of the new.
		l.bound, l.outage.verdict, l.listening = b, nil, rules.Listening{}
	}
}

// holdReason says why nothing starts at the connector, or returns "".
func (l *lane) holdReason() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holdReasonLocked()
}

const isPaused = "is paused"

func (l *lane) holdReasonLocked() string {
	switch {
	case l.bound == nil:
		return "is not in the flow file"
	case !l.bound.Enabled:
		return "has enabled: false"
	case l.bound.Unusable != nil:
		return "cannot start"
	case l.paused:
		return isPaused
	}
	return ""
}

// wake makes the lane look at the store afresh.
func (l *lane) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.engine.now()
	l.due, l.held = now, false
	l.claim.at(now)
	l.watch.at(now)
	l.probe.at(now)
}

func (l *lane) runClaim(ctx context.Context) time.Time {
	if err := l.engine.store.Claim(ctx, l.address); err != nil {
		return l.engine.storeFailed(ctx, err)
	}
	return time.Time{}
}

func (l *lane) terms() store.Terms {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.bound
	if b == nil {
		for _, a := range l.running {
			if a.binding != nil {
				return store.Terms{Rule: &a.binding.Rule} // or its end would have no path to follow
			}
		}
		return store.Terms{}
	}
	now := l.engine.now()
	t := store.Terms{
		Rule: &b.Rule, Busy: l.workers > 0, Backlog: l.hasBacklog(now),
		Ordered: b.Ordered, Quota: b.Quota.Count, QuotaPeriod: b.Quota.Period, Listening: l.listeningAt(now),
	}
	if l.active() {
		t.Free, _ = b.pace.allow(now, l.freeWorkers(), l.workers)
		t.Verdict = l.outage.verdict
	}
	if l.engine.store.Shared() {
		t.Rate, t.Digest = b.pace.rate, b.pace.burst.Count > 0 && t.Free == maxDigest
	}
	return t
}

func (l *lane) hasBacklog(now time.Time) bool { return !l.due.IsZero() && !l.due.After(now) }

func (l *lane) active() bool {
	if !l.engine.Running() || l.holdReasonLocked() != "" {
		return false
	}
	if l.bound.poll != nil { // its steps list and fetch from its folder
		return l.engine.cluster.mayPoll(l.bound)
	}
	return l.engine.cluster.leased()
}

func (l *lane) freeWorkers() int {
	switch {
	case l.alone:
		return 0
	case !l.bound.Rule.Batch.IsZero() && l.workers == 0:
		return batchRun
	case !l.bound.Rule.Batch.IsZero():
		return 0
	case l.outage.down():
		return 1 - l.workers
	case l.bound.Traits.ColdWorkers > 0 && time.Since(l.outage.answered) > time.Second:
		return l.bound.Traits.ColdWorkers - l.workers
	}
	return l.bound.Workers - l.workers
}

// hear launches what the store has claimed, and sets the timers for what it has left waiting.
func (l *lane) hear(news store.QueueNews, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if news.Complete {
		l.due, l.held = news.Due, news.Held
	} else {
		l.due = flow.Earliest(l.due, news.Due)
	}
	if len(news.Claims) > 0 {
		l.launch(news.Claims, now)
	}
	for _, step := range news.Canceled {
		if a := l.running[step]; a != nil {
			a.stop(errStopping)
		}
	}
	if l.bound == nil {
		l.engine.housekeeping.parked.at(now)
		return
	}
	l.planWatch(news, now)
	if news.Overdue {
		l.listen.at(now)
	}
	if l.due.IsZero() || !l.active() {
		return
	}
	// With every worker in use no timer is needed: the end of an attempt claims the next.
	free := l.freeWorkers()
	if l.due.After(now) {
		l.claim.at(l.due)
	} else if l.workers == 0 || !l.held && (free > 0 || l.outage.verdict != nil) {
		_, opens := l.bound.pace.allow(now, max(free, 1), l.workers)
		l.claim.at(opens)
	}
}

func (l *lane) launch(claims []*store.Claim, now time.Time) {
	b := l.bound
	attempts := make([]*attempt, len(claims))
	for i, claim := range claims {
		attempts[i] = newAttempt(l, b, claim, now)
		l.running[claim.Step], l.alone = attempts[i], l.alone || claim.Alone
	}
	size := 1
	if b != nil && (b.pace.take(now, len(claims)) || !b.Rule.Batch.IsZero()) {
		size = len(claims)
	}
	for ; len(attempts) > 0; attempts = attempts[size:] {
		l.workers++
		l.engine.tasks.hold()
		if b != nil {
			b.attempts.Add(1)
		}
		go l.work(b, attempts[:size])
	}
}

// work is one worker: it makes one attempt, or many as a digest or a batcher's run, and stores the end.
func (l *lane) work(b *binding, attempts []*attempt) {
	e := l.engine
	defer e.tasks.done()
	growStack()
	endings := perform(b, attempts)
	if b != nil {
		b.attempts.Done()
	}

	l.timing.add(attempts, endings, e.now())

	l.mu.Lock()
	l.workers--
	l.alone = l.alone && l.workers > 0
	if b != nil && b == l.bound {
		l.learn(attempts[0], endings[0].Result)
	}
	l.mu.Unlock()

	// Until its end is stored the step counts as being sent, so this must get through.
	for err := e.store.Finish(context.Background(), endings...); err != nil; err = e.store.Finish(context.Background(), endings...) {
		e.storeFailed(e.attempts, err)
		if !sleep(e.attempts, storeRetry) {
			break
		}
	}

	l.mu.Lock()
	for _, a := range attempts {
		if l.running[a.Step] == a {
			delete(l.running, a.Step)
		}
	}
	l.mu.Unlock()
	for i, a := range attempts {
		a.ended(endings[i].Result)
	}
}

func (l *lane) attempt(step string) *attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.running[step]
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
