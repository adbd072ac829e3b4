package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// An Outage is a connector that is down.
type Outage struct {
	Since   time.Time    `json:"since" cbor:"1,keyasint"`
	Failure flow.Failure `json:"failure" cbor:"2,keyasint"`
	// NotTriedSince is set while nothing waits at a connector that cannot be probed, so it may well be up again.
	NotTriedSince time.Time `json:"not_tried_since,omitzero" cbor:"-"`
	// Settings is the digest of those that met the failure, or "" in store format 1.
	Settings string `json:"-" cbor:"3,keyasint,omitempty"`
}

// outdatedBy says that the connector's settings have changed since, so the failure says nothing of it.
func (o *Outage) outdatedBy(b *binding) bool {
	return b != nil && o.Settings != "" && o.Settings != b.SettingsDigest
}

// outage is what a lane knows of its partner. The lane's lock guards it.
type outage struct {
	// streak counts the failures in a row to connect or log in.
	streak int
	// answered is when the partner last did, on the monotonic clock.
	answered time.Time
	// current is set from going down until the waiting steps have been called forward. Any answer ends
	// the streak before that, but only a success calls them.
	current   *Outage
	recovered bool
	// verdict is nil while the next due step is to get a real try. latest outlives that, for its counts.
	verdict *rules.Verdict
	latest  rules.Verdict
	// tried is the time of the last try or probe, or zero if a probe is wanted now.
	tried time.Time
	// loaded is when an outage from before this start was read from the store.
	loaded time.Time
	// probed is the step that made the last extra try, and saved what the store holds.
	probed string
	saved  *Outage
}

func (o *outage) down() bool { return o.streak >= rules.FailuresToDown }

func (o *outage) nextProbe() time.Time {
	return o.tried.Add(rules.ProbeEvery(o.current.Failure.Outage))
}

func (o *outage) load(stored []byte, now time.Time) error {
	o.loaded = now
	o.current, o.streak = new(Outage), rules.FailuresToDown
	o.saved = o.current
	return store.Decode(stored, o.current)
}

// learn takes in the result of a real attempt.
func (l *lane) learn(a *attempt, r rules.Result) {
	if r.Failure != nil {
		l.bound.pace.refund(a.started)
	}
	if !r.Stopped && !r.Outdated {
		l.tried(a.started, r.Failure, a.Final)
	}
}

// tried takes in a real try, which is final if it was made for a step's last attempt.
func (l *lane) tried(started time.Time, f *flow.Failure, final bool) {
	o, now := &l.outage, l.engine.now()
	if f == nil || f.Outage == flow.NoOutage {
		o.streak, o.verdict, o.answered = 0, nil, time.Now()
		if o.current != nil && f == nil && !o.recovered {
			l.bound.log.Info("the connector is up again", "down_for", flow.FormatDuration(now.Sub(o.current.Since)))
			o.recovered = true
			l.probe.at(now)
		}
		return
	}
	o.streak++
	if !o.down() {
		return
	}
	o.recovered, o.tried = false, now
	if o.current == nil || o.current.Failure.Outage != f.Outage || o.current.outdatedBy(l.bound) {
		l.bound.log.Warn("the connector is down", "cause", f.Cause, "probe_every", flow.FormatDuration(rules.ProbeEvery(f.Outage)))
		o.current, o.latest = &Outage{Since: now, Failure: *f, Settings: l.bound.SettingsDigest}, rules.Verdict{}
		l.probe.at(now)
	}
	v := o.latest // a copy, since the store may be reading the last one
	v.DownSince, v.Failure, v.Started, v.Ended = o.current.Since, *f, started, now
	if final {
		v.Finals, v.FinalEnded = v.Finals+1, now
	}
	o.latest, o.verdict = v, &v
	l.probe.at(o.nextProbe())
}

func (l *lane) probeNow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outage.current != nil {
		l.outage.tried = time.Time{}
		l.probe.soon()
	}
}

// hasNothingToTry says that neither a step nor a probe can show whether the connector is up. A refused
// login is not tried for its own sake, since that may lock the account.
func (l *lane) hasNothingToTry() bool {
	if !l.active() {
		return true
	}
	_, probes := l.bound.connector.(flow.Prober)
	if o := l.outage.current; probes && o != nil && o.Failure.Outage == flow.ConnectOutage {
		return false
	}
	return l.due.IsZero() && l.workers == 0
}

// runProbe makes the extra tries of an outage, and calls the waiting steps forward at its end.
func (l *lane) runProbe(ctx context.Context) time.Time {
	l.mu.Lock()
	idle := l.hasNothingToTry()
	if o := &l.outage; idle && o.current != nil && o.current.outdatedBy(l.bound) {
		o.streak, o.verdict, o.recovered = 0, nil, true
	}
	o, b, now := l.outage, l.bound, l.engine.now()
	l.mu.Unlock()

	var err error
	switch {
	case o.current == nil:
		return time.Time{}
	case o.recovered:
		err = l.drain(ctx, o.current)
	case o.saved != o.current:
		err = l.saveOutage(ctx, o.current)
	case idle:
		return time.Time{} // the next failure, or a resume, sets the probes going again
	case !rules.Wait{Began: o.tried, Ends: o.nextProbe()}.Over(now):
		return o.nextProbe()
	default:
		l.mu.Lock()
		l.outage.tried = now
		l.mu.Unlock()
		err = l.probeOnce(ctx, b, o.probed)
	}
	if err != nil {
		return l.engine.storeFailed(ctx, err)
	}
	return now
}

func (l *lane) saveOutage(ctx context.Context, current *Outage) error {
	var stored []byte
	if current != nil {
		stored = store.Encode(current)
	}
	if err := l.engine.store.Put(ctx, l.address, stateOutage, stored); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outage.saved = current
	return nil
}

// probeOnce calls one step forward, a different one each time so that one bad file hides no recovery.
func (l *lane) probeOnce(ctx context.Context, b *binding, last string) error {
	answered := false
	if prober, ok := b.connector.(flow.Prober); ok {
		started, w := l.engine.now(), b.observe(ctx)
		defer w.end()
		err := guard(b.log, func() error { return prober.Probe(w.ctx) })
		answered = err == nil
		if err != nil && ctx.Err() == nil {
			if f := w.failure(err); f.Outage != flow.NoOutage {
				l.mu.Lock()
				defer l.mu.Unlock()
				if l.bound == b && !l.outage.recovered {
					l.tried(started, f, false)
				}
				return nil
			}
		}
	}
	var choice string
	seen := 0
	for step, err := range l.engine.store.Steps(ctx, l.retrying()) {
		if err != nil {
			return err
		}
		if step.Failure.Outage == flow.NoOutage {
			continue
		}
		if choice == "" || step.ID > last {
			choice = step.ID
		}
		seen++
		if step.ID > last || seen == store.Chunk {
			break
		}
	}
	l.mu.Lock()
	l.outage.probed, l.outage.verdict = choice, nil
	isBack := answered && choice == "" && l.bound == b && l.workers == 0
	if isBack { // no step is left to show it
		l.tried(l.engine.now(), nil, false)
	}
	l.mu.Unlock()
	if isBack {
		return l.engine.store.Notify(ctx, record.Notice{Type: record.NoticeBack, Connector: l.address})
	}
	return l.engine.store.Change(ctx, []string{choice}, rules.Machine.Hasten)
}

func (l *lane) retrying() store.Filter {
	return store.Filter{ConnectorID: l.address, Status: string(record.Retrying)}
}

func (l *lane) drain(ctx context.Context, ended *Outage) error {
	for ids, err := range chunks(l.engine.store.Steps(ctx, l.retrying())) {
		if err == nil {
			err = l.engine.store.Change(ctx, ids, func(m rules.Machine, s *record.Step) rules.Changes {
				return m.HastenAfter(s, ended.Since)
			})
		}
		if err != nil || l.down() != nil {
			return err
		}
	}
	if err := l.saveOutage(ctx, nil); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if o := &l.outage; o.recovered && o.current == ended {
		o.current, o.recovered = nil, false
	}
	return nil
}

func (l *lane) down() *Outage {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.outage.down() || l.outage.current.outdatedBy(l.bound) {
		return nil
	}
	outage := *l.outage.current
	if l.hasNothingToTry() {
		outage.NotTriedSince = cmp.Or(l.outage.latest.Ended, l.outage.loaded)
	}
	return &outage
}
