package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

const (
	// mostLate is how many late steps the warning counts, and lateNamed how many of the latest it names.
	mostLate  = store.Chunk
	lateNamed = 9
)

// warn keeps the lane's warning open while a step is late, and returns when a further one will be.
func (l *lane) warn(ctx context.Context, b *binding, now time.Time) (time.Time, error) {
	late, next, err := l.lateSteps(ctx, b, now)
	if err != nil {
		return next, err
	}
	l.mu.Lock()
	l.slow = len(late) > 0
	l.mu.Unlock()
	if len(late) == 0 {
		l.engine.trouble.of(l.address).Clear(record.ConditionSlow)
		return next, nil
	}
	title := late[0].Name
	if item := late[0].Item; item != nil {
		job, err := l.engine.store.Summary(ctx, late[0].Job)
		if err != nil {
			return next, err
		}
		title = item.Title(title, job.Name)
	}
	l.engine.trouble.raise(l.slowNotice(late, title, b))
	// While the lane is slow, a new step sets no timer of its own.
	return flow.Earliest(next, now.Add(b.WarnAfter)), nil
}

// lateSteps returns the first steps that are unfinished past warnAfter, and when the next will be.
func (l *lane) lateSteps(ctx context.Context, b *binding, now time.Time) (late []record.Step, next time.Time, err error) {
	warnAfter := b.WarnAfter
	if warnAfter == 0 {
		return nil, next, nil
	}
	seen := 0
	for step, err := range l.engine.store.Steps(ctx, store.Filter{ConnectorID: l.address, States: b.Rule.StatesThatCanBeLate()}) {
		if err != nil {
			return nil, next, err
		}
		if step.AwaitsFirstCopy() { // that one has a warning of its own
			continue
		}
		if due := step.Cycle.Started.Add(warnAfter); due.After(now) {
			next = flow.Earliest(next, due)
		} else {
			late = append(late, step)
		}
		// No later step was queued before this one's job arrived.
		if bound := step.Received.Add(warnAfter); bound.After(now) {
			return late, flow.Earliest(next, bound), nil
		}
		seen++
		if seen == watchDepth || len(late) == mostLate {
			break
		}
	}
	return late, next, nil
}

// slowNotice names the first of the late steps by its title.
func (l *lane) slowNotice(late []record.Step, title string, b *binding) record.Notice {
	s := &late[0]
	state := s.State
	if state == record.Sending && s.Failure != nil {
		state = record.Retrying // one more attempt is no news
	}
	f := flow.Failure{
		Class: flow.Temporary,
		Cause: fmt.Sprintf("%s is still %s after %s", title, state, flow.FormatDuration(b.WarnAfter)),
		Hint:  "It is kept, and goes on by itself.",
		Next:  flow.Action{Purpose: "To see it", Command: "waybill show " + s.Job},
	}
	if unusable := b.cannotStart(); unusable != nil {
		f.Cause += ", because the connector cannot start: " + unusable.Cause
		f.Hint, f.Next = unusable.Hint, unusable.Next
	} else if reason := l.holdReason(); reason != "" {
		f.Cause += ", because the connector " + reason
		f.Hint = "It is kept, and goes on once the connector is enabled and resumed."
		f.Next = flow.Action{Purpose: "To resume it", Command: "waybill resume " + string(b.name)}
	} else if s.Failure != nil {
		f.Class, f.Cause = s.Failure.Class, f.Cause+": "+s.Failure.Cause
	}
	if len(late) > 1 {
		f.Cause += "; " + alsoLate(late)
	}
	n := s.Notice(record.NoticeRaised)
	n.Kind, n.Failure = record.ConditionSlow, f
	return n
}

func alsoLate(late []record.Step) string {
	var names []string
	for _, s := range late[max(1, len(late)-lateNamed):] {
		names = append(names, s.Name)
	}
	count := flow.Plural(len(late), "file")
	if late[0].Item != nil {
		count = flow.Plural(len(late), "item")
	}
	if len(late) == mostLate {
		count = "At least " + count
	}
	return fmt.Sprintf("%s are late, among them %s", count, strings.Join(names, ", "))
}
