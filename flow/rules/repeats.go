package rules

import (
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A CopyState is what has become of a message that has passed under a unique key.
type CopyState int

// The states of a copy.
const (
	CopyDelivered   CopyState = iota // a delivery was seen
	CopyOnItsWay                     // it may yet be delivered, or not
	CopyFailed                       // it has failed before any delivery, and a retry may mend that
	CopyUndelivered                  // it was canceled, superseded or rejected before any delivery
	CopyInDoubt                      // it may have been delivered, or not all of its steps could be read
	CopyPartly                       // a delivery was seen, but another step has not succeeded; only for Trace.Whole
)

// A Trace works out a CopyState from the steps that follow from a message, red paths aside. The zero value is ready for use.
type Trace struct {
	// Incomplete says that some of the steps are left out.
	Incomplete bool
	// Whole counts a message as delivered only if every step has succeeded. Only then may its copy be dropped.
	Whole                                                           bool
	delivered, onItsWay, inDoubt, failed, batched, ended, discarded bool
}

// Add takes in a step of a connector with that rule.
// followed says that it has led to a step, and releasing that some of its outputs have yet to become steps.
func (t *Trace) Add(r *Rule, s *record.Step, followed, releasing bool) {
	switch {
	case s.State == record.Batched && s.InClosedBatch():
		t.batched = true // the steps of its batch show more
	case s.State.Unfinished() || releasing:
		t.onItsWay = true
	case s.State == record.Succeeded && r.Discards:
		t.discarded = true
	case s.State == record.Succeeded:
		// A processor that leads nowhere may be what delivers.
		passedOn := r.Mails || r.Processes && followed
		t.delivered = t.delivered || !passedOn
	case MayHaveArrived(s):
		t.inDoubt = true
	case s.State == record.Failed && (s.Failure.Class != flow.Rejected || s.Failure.Held):
		t.failed = true
	default:
		t.ended = true
	}
}

func (t *Trace) hasFault() bool { return t.inDoubt || t.failed || t.ended }

// Decided says that no further step can change the state.
func (t *Trace) Decided() bool { return t.delivered && (!t.Whole || t.hasFault()) }

// State returns what the steps so far show.
func (t *Trace) State() CopyState {
	switch {
	case t.delivered && t.Whole && t.hasFault():
		return CopyPartly
	case t.delivered && (!t.Whole || !t.onItsWay && !t.Incomplete):
		return CopyDelivered
	case t.onItsWay:
		return CopyOnItsWay
	case t.inDoubt:
		return CopyInDoubt
	case t.failed || t.batched && !t.delivered:
		return CopyFailed
	case t.Incomplete:
		return CopyInDoubt
	case t.ended || t.discarded:
		return CopyUndelivered
	}
	return CopyDelivered // to people, by mail
}

// An EarlierCopy is a message that has passed under the key of a new one, within the window.
type EarlierCopy struct {
	Job       string
	Passed    time.Time
	SameBytes bool
	// Edited says that the new message is of an edit of that job's file.
	Edited bool
	State  CopyState
}

// A CopyVerdict says what becomes of a message that may pass only once for its key.
type CopyVerdict int

// The verdicts.
const (
	CopyPasses CopyVerdict = iota
	CopyStops              // it is dropped, or throws
	CopyWaits              // for the job in Step.Repeats; the caller must apply AwaitFirstCopy
)

// JudgeCopy decides on a message whose attempt has had the result r. earlier is oldest first. It returns the
// result to end the attempt with.
func (m Machine) JudgeCopy(s *record.Step, u flow.Unique, earlier []EarlierCopy, r Result) (Result, CopyVerdict) {
	find := func(wanted func(EarlierCopy) bool) *EarlierCopy {
		if i := slices.IndexFunc(earlier, wanted); i >= 0 {
			return &earlier[i]
		}
		return nil
	}
	first := find(func(c EarlierCopy) bool { return c.State != CopyUndelivered })
	delivered := find(func(c EarlierCopy) bool { return c.SameBytes && c.State == CopyDelivered })
	onItsWay := find(func(c EarlierCopy) bool { return c.SameBytes && c.State == CopyOnItsWay })
	s.Repeats, s.Receipt = "", nil
	mayDrop := u.DropEqual && s.Displaced == "" // or both versions would end in silence
	switch {
	case first == nil:
		return r, CopyPasses
	case s.Cycle.LetThrough:
		s.Repeats, r.Receipt.Summary = first.Job, "let through by hand, although it repeats job "+first.Job
		return r, CopyPasses
	case mayDrop && delivered != nil:
		s.Repeats, r.Receipt.Summary = delivered.Job, "discarded: it has the same bytes as job "+delivered.Job
		return r, CopyStops
	case mayDrop && onItsWay != nil:
		s.Repeats = onItsWay.Job
		return r, CopyWaits
	}
	bytes := "other bytes"
	if first.SameBytes {
		bytes = "the same bytes"
	}
	hint := "It was not passed on. If it came twice by mistake, cancel it."
	switch {
	case s.Displaced != "":
		hint = "It was not passed on, but it has superseded steps of job " + s.Displaced +
			" that had not delivered. Replay those that are still wanted, and cancel this one."
	case first.Edited:
		hint = "It is an edit of that job's file, which the partner got and may have refused. It was not passed on, and nothing else brings the correction."
	case first.State == CopyFailed:
		hint = "It was not passed on, and the first has failed. Retry the first and cancel this one, or cancel the first and retry this one."
	case first.State == CopyPartly:
		hint = "It was not passed on. The first was delivered somewhere, but not all of its steps have succeeded. Retry those, and cancel this one."
	}
	s.Repeats = first.Job
	r.Failure = flow.Fail(flow.Rejected, "it repeats job %s, which passed at %s with the key %.100q and %s",
		first.Job, first.Passed.Format(time.RFC3339), u.Key, bytes).
		WithHint("%s", hint).
		WithCommand("To let it through", "waybill retry --force "+s.ID).ForAPerson()
	return r, CopyStops
}

// longestCopyWait is how often a copy that waits is judged again, even if nothing has woken it.
const longestCopyWait = time.Hour

// AwaitFirstCopy ends the attempt of a copy with the verdict CopyWaits, at no cost to its retry rule.
// watched says that WakeCopy will follow when a step of the first copy ends.
func (m Machine) AwaitFirstCopy(s *record.Step, watched bool) Changes {
	s.Running = nil
	if s.Cycle.Ending != "" {
		return m.end(s, s.Cycle.Ending)
	}
	s.Receipt = &flow.Receipt{Summary: "waits to see whether job " + s.Repeats + ", which has the same bytes, is delivered"}
	if len(s.Events) == 0 || s.Events[len(s.Events)-1].Detail != s.Receipt.Summary {
		m.log(s, record.Event{Type: record.EventDelaying, Detail: s.Receipt.Summary})
	}
	wait := longestCopyWait
	if !watched {
		wait = min(max(m.Now.Sub(s.Received)/4, time.Second), wait)
	}
	s.State, s.Due, s.Failure = record.Retrying, m.Now.Add(wait), nil
	return Changes{}
}

// WakeCopy has a copy that waits judged again, and says whether it was waiting.
func (m Machine) WakeCopy(s *record.Step) (woken bool) {
	if !s.AwaitsFirstCopy() {
		return false
	}
	s.State, s.Due, s.Cycle.Started = record.Queued, m.Now, m.Now
	return true
}

// Yield marks a step of a message that was not delivered, now that another copy has passed in its place.
// Otherwise a retry or replay of it would make the second delivery that the key is there to prevent.
func (m Machine) Yield(s *record.Step, job string) { s.Cycle.YieldedTo = job }

// insists says that an order is a person's word on this very step.
func (o Order) insists() bool { return o.Force && o.Selected == ByStep }
