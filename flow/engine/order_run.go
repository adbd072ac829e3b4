package engine

import (
	"context"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

const (
	// restartAfter is how long an attempt must have made no progress for a manual retry to restart it.
	restartAfter = 5 * time.Minute
	// cancelPatience is how long Cancel waits to learn what became of the attempts that it stopped.
	// It looks in the store every cancelLook, since they may run on another node.
	cancelPatience = 3 * time.Second
	cancelLook     = 20 * time.Millisecond

	mayHaveIt = "the partner may have it already"
)

// carryOut takes an order to its end, beside whoever else is doing so. It says whether this call confirmed it.
func (e *Engine) carryOut(ctx context.Context, id string, word store.Confirmation) (o store.Order, confirmed bool, err error) {
	if err := e.doubtReplayed(ctx, id, word); err != nil {
		return o, false, err
	}
	for o.State != store.OrderFinished {
		progress, err := e.advance(ctx, id, word)
		if err != nil {
			return o, confirmed, err
		}
		o, confirmed = progress.Order, confirmed || progress.Confirmed
	}
	if !e.Running() {
		err = e.settleBatches(ctx)
	}
	return o, confirmed, err
}

// doubtReplayed comes before an order to replay is confirmed, so that a crash can leave no failed step on offer beside a replay.
func (e *Engine) doubtReplayed(ctx context.Context, id string, word store.Confirmation) error {
	o, err := e.store.Order(ctx, id)
	if err != nil || o.Verb != replaying.verb || o.State != store.OrderOpen {
		return err
	}
	for _, taken := range []bool{true, false} {
		for s, err := range e.store.OrderedSteps(ctx, id, taken, 0) {
			if err == nil && (taken || s.Fate.NeedsForce() && (word.Force || o.Force)) {
				err = e.store.DoubtBeforeReplay(ctx, s.ID, o.At)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// finishOrders goes on with the orders that were cut off, as by a crash of the node that took them.
func (e *Engine) finishOrders(ctx context.Context) time.Time {
	if !e.cluster.onDuty("") {
		return time.Time{}
	}
	running, err := e.store.RunningOrders(ctx)
	if err != nil {
		return e.storeFailed(ctx, err)
	} else if len(running) == 0 {
		return time.Time{}
	}
	if _, err := e.advance(ctx, running[0], store.Confirmation{}); err != nil {
		return e.storeFailed(ctx, err)
	}
	return e.now()
}

// advance carries out the next part of an order.
func (e *Engine) advance(ctx context.Context, id string, word store.Confirmation) (store.OrderProgress, error) {
	p, err := e.store.AdvanceOrder(ctx, id, word, obey)
	if err != nil || !p.Advanced {
		return p, err
	}
	if slices.ContainsFunc(p.Steps, isBeingSent) {
		if err := e.reachAttempts(ctx, p.Order.Verb, p.Steps); err != nil {
			return p, err
		}
		p.Order, err = e.store.AmendOrder(ctx, id, p.Part, p.Steps)
	}
	if p.Part == p.Order.Parts-1 && p.Order.Taken() > 0 {
		e.logAction(p.Order.Entry())
	}
	return p, err
}

// obey applies an order to one of its steps, unless that is no longer as the operator saw it.
func obey(o *store.Order, ordered *store.OrderedStep, m rules.Machine, s *record.Step) rules.Changes {
	ordered.State = s.State
	now := rules.StandingOf(s)
	// Whoever stops a file wants no further attempt, whatever the last one did.
	stops := o.Verb == canceling.verb && ordered.Drawn.GoesOnAs(now)
	if change := ordered.Drawn.ChangeTo(now); o.Shown && change != "" && !stops {
		ordered.Fate, ordered.Remark = store.FateChanged, change
		return rules.Changes{}
	}
	a := actions[o.Verb]
	doubtful := a.doubts(s) || stops && rules.MayHaveArrived(s)
	changes, err := a.applyTo(m, s, rules.Order{By: o.By, Note: o.Note, Force: o.Force, Selected: ordered.Selected})
	ordered.Fate, ordered.State, ordered.Remark = store.FateDone, s.State, ""
	switch {
	case err != nil:
		ordered.Fate, ordered.Remark = store.FateRefused, err.Error()
	case o.Verb == replaying.verb:
		ordered.Remark = "a new step is queued; see it with: waybill show " + store.JobOf(s.ID)
	case doubtful:
		ordered.Remark = mayHaveIt
	}
	return changes
}

func isBeingSent(s store.OrderedStep) bool {
	return s.Fate == store.FateDone && s.State == record.Sending
}

// reachAttempts does what an action means for the steps that are being sent, and notes that in them.
func (e *Engine) reachAttempts(ctx context.Context, verb string, steps []store.OrderedStep) error {
	patience, cancel := context.WithTimeout(ctx, cancelPatience)
	defer cancel()
	for i := range steps {
		ordered := &steps[i]
		if !isBeingSent(*ordered) {
			continue
		}
		a := e.attemptOf(ordered.ID)
		switch {
		case verb == canceling.verb:
			if err := e.learnEnd(ctx, patience.Done(), ordered); err != nil {
				return err
			}
		case a != nil && a.idle() >= restartAfter:
			a.stop(errStopping)
			ordered.Remark = "its attempt had made no progress for " + flow.FormatDuration(a.idle()) + ", and is restarted"
		default:
			ordered.Remark = "it is being sent, so no second attempt starts; its cycle is reset"
		}
	}
	return nil
}

// attemptOf returns nil if the step's attempt has ended, or runs on another node.
func (e *Engine) attemptOf(step string) *attempt {
	for _, l := range e.allLanes() {
		if a := l.attempt(step); a != nil {
			return a
		}
	}
	return nil
}

// learnEnd waits to see what becomes of a step that was canceled while it was being sent.
func (e *Engine) learnEnd(ctx context.Context, giveUp <-chan struct{}, ordered *store.OrderedStep) error {
	for {
		step, err := e.store.Step(ctx, ordered.ID)
		if err != nil {
			return err
		}
		if step.State != record.Sending {
			ordered.State, ordered.Remark = step.State, "its attempt was stopped"
			if step.State == record.Succeeded {
				ordered.Fate, ordered.Remark = store.FateChanged, "its attempt succeeded before it could be stopped, and success wins"
			} else if step.Cycle.Unknown {
				ordered.Remark += ", and may have delivered"
			}
			return nil
		}
		select {
		case <-giveUp:
			ordered.Remark = "it is being sent: the attempt is being stopped, and if it succeeds all the same, success wins"
			return nil
		case <-time.After(cancelLook):
		}
	}
}
