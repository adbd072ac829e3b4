package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// stateHeard is when a source's last good pass began. It is stored only while a wait is overdue, and in the
// store because another node may be the one that polls.
const stateHeard = "waybill.heard"

// runListen gathers the evidence for the lane's overdue waits, until rules.Listen lets them end.
func (l *lane) runListen(ctx context.Context) time.Time {
	e := l.engine
	l.mu.Lock()
	b, before := l.bound, l.listeningAt(e.now())
	l.mu.Unlock()
	if b == nil || !b.Rule.Waits() {
		return time.Time{}
	}
	deadline, err := e.store.FirstDeadline(ctx, l.address, before.Until())
	if err != nil {
		return e.storeFailed(ctx, err)
	}
	if deadline.IsZero() || deadline.After(e.now()) {
		l.claim.soon() // which sets the timer
		return time.Time{}
	}
	m := b.Rule.At(e.now())
	overdue := rules.Overdue{Deadline: deadline, Started: b.warmingSince(m.Now)}
	overdue.Sources, err = b.hearings(ctx, m)
	if err == nil {
		overdue.Unread, err = e.store.OldestInWork(ctx, b.Rule.AnsweredBy)
	}
	if err != nil {
		return e.storeFailed(ctx, err)
	}
	after := b.Rule.At(e.now()).Listen(before, overdue)
	l.mu.Lock()
	if l.bound == b {
		l.listening = after
	}
	l.mu.Unlock()
	if after.Until().After(before.Until()) {
		l.wake()
		return time.Time{}
	}
	next := m.Now.Add(min(max(m.Now.Sub(deadline)/10, 100*time.Millisecond), 30*time.Second))
	if warm := b.made.Add(m.WarmUp()); warm.After(m.Now) {
		return flow.Earliest(next, warm)
	}
	return next
}

// listeningAt forgets what was learned before the clock was set back. The caller holds the lock.
func (l *lane) listeningAt(now time.Time) rules.Listening {
	if l.listening.Until().After(now) {
		l.listening = rules.Listening{}
	}
	return l.listening
}

// warmingSince is rules.Overdue.Started. RunOnce is warming up until it has worked all that the sources held.
func (b *binding) warmingSince(now time.Time) time.Time {
	switch {
	case !b.engine.once:
		return b.made
	case b.engine.answersRead.Load():
		return time.Time{}
	}
	return now
}

// hearings describes the sources of a wait's answers. With none, they are submitted to Waybill itself.
func (b *binding) hearings(ctx context.Context, m rules.Machine) (all []rules.Hearing, _ error) {
	for _, id := range b.Rule.AnsweredBy {
		source := b.engine.lane(id).binding()
		if source == nil || source.Type.Role != flow.RoleSource {
			continue
		}
		h, err := source.hearing(ctx, m)
		if err != nil {
			return nil, err
		}
		all = append(all, h)
	}
	if len(all) == 0 {
		all = append(all, m.ListenerHearing(b.warmingSince(m.Now)))
	}
	return all, nil
}

func (b *binding) hearing(ctx context.Context, m rules.Machine) (rules.Hearing, error) {
	e := b.engine
	held := b.lane.holdReason()
	if b.poll != nil {
		var passed time.Time
		var listing rules.FailedListing
		var left flow.Left
		storedPass, passErr := e.store.Get(ctx, b.Address, stateHeard)
		storedListing, listingErr := e.store.Get(ctx, b.Address, statePoll)
		storedLeft, leftErr := e.store.Get(ctx, b.Address, stateLeft) // after the pass, which stores it first
		err := errors.Join(passErr, listingErr, leftErr,
			store.Decode(storedPass, &passed), store.Decode(storedListing, &listing), store.Decode(storedLeft, &left))
		h := m.PollerHearing(b.name, passed, listing, left.Wanted)
		if held != "" {
			h.Trouble = fmt.Sprint(b.name, " ", held)
		}
		return h, err
	}
	_, onSharedPort := b.connector.(flow.Receiver)
	switch {
	case held != "":
	case e.once:
		held = "does not listen between runs"
	case e.trouble.isOpen(b.Address, record.ConditionListen) || onSharedPort && e.trouble.isOpen("", record.ConditionListen):
		held = "cannot serve its port"
	case e.room() != nil:
		held = "has no room for files"
	default:
		return m.ListenerHearing(b.lane.upSince(b)), nil
	}
	b.lane.turnedAway()
	return rules.Hearing{Trouble: fmt.Sprint(b.name, " ", held)}, nil
}

// turnedAway notes that the lane's source has not been taking files until now.
func (l *lane) turnedAway() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastDown = l.engine.now()
}

func (l *lane) upSince(b *binding) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lastDown.After(b.made) {
		return l.lastDown
	}
	return b.made
}

// An unfinishedPass is a good one that has left files to settle until a time.
type unfinishedPass struct{ began, settled time.Time }

// heard tells the overdue waits that the source answers of a good pass. One that has left files to settle
// counts only once a later one has come back for them.
func (p *poller) heard(ctx context.Context, began time.Time) error {
	p.mu.Lock()
	settled := p.settling
	p.settling = time.Time{}
	p.mu.Unlock()
	earlier := p.unfinished
	switch {
	case settled.IsZero():
		p.unfinished = unfinishedPass{}
	case earlier.began.IsZero() || began.Before(earlier.began):
		p.unfinished = unfinishedPass{began, settled}
		return nil
	case began.Before(earlier.settled):
		return nil
	default:
		p.unfinished = unfinishedPass{began, settled}
		began = earlier.began
	}
	for _, wait := range p.Rule.BringsAnswersTo {
		deadline, err := p.engine.store.FirstDeadline(ctx, wait, time.Time{})
		if err == nil && !deadline.IsZero() && !deadline.After(began) {
			err = p.engine.store.Put(ctx, p.Address, stateHeard, store.Encode(began))
			p.engine.lane(wait).listen.soon()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
