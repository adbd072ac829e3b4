package alerts

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

const (
	// alarmAfter is how long the store must fail before the sinks are told directly.
	alarmAfter = time.Minute
	// alarmCalm is the time without a failure that ends one spell of them. It is longer than a try at a sink.
	alarmCalm = 5 * time.Minute
	// alarmAgain is the least time between alarms that got out.
	alarmAgain = 4 * time.Hour
)

// An alarm is the one alert that cannot go by way of the store.
type alarm struct {
	sync.Mutex
	// first is when this spell of failures began, and calm the wait that would end it.
	first time.Time
	calm  rules.Wait
	// quiet is the wait until the sinks may be told again.
	quiet rules.Wait
}

// StoreFailed is for each failure to store a notice. Once they have gone on for a minute it tells
// the sinks directly, which may take as long as they do.
func (s *Sink) StoreFailed(ctx context.Context, cause error) {
	a, now := &s.alarm, s.now()
	if !a.TryLock() {
		return
	}
	defer a.Unlock()
	if a.calm.Over(now) {
		a.first = now
	}
	a.calm = rules.WaitFor(alarmCalm, now)
	a.quiet = rules.Wait{Began: now, Ends: a.quiet.Due(now)}
	if now.Sub(a.first) < alarmAfter || !a.quiet.Over(now) {
		return
	}

	t := &tracker{settings: s.settings.Load(), now: now}
	alert := t.compose(&incident{Form: formCondition, Incident: Incident{
		ID: uuid.NewString(), Kind: record.ConditionStore, Severity: config.SeverityFailed, Opened: a.first,
		Cause: display.Prose(t.mask(cause.Error())), Hint: "Check the space and the health of the disk or the database.",
	}}, dueNews)
	alert.Letter.Footer = signature()
	channels := slices.DeleteFunc(slices.Clone(t.channels), func(c channel) bool { return !c.hears(alert) })
	results, _ := s.broadcast(ctx, t.settings, channels, alert, t.recipients(alert))
	a.quiet = rules.WaitFor(maxRetry, now)
	if slices.ContainsFunc(results, func(r Result) bool { return r.Detail != "" }) {
		a.quiet = rules.WaitFor(alarmAgain, now)
	}
}
