package rules

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A Machine applies a rule at one moment. Its methods change a step and return what else must change
// in the same transaction.
type Machine struct {
	*Rule
	Now time.Time
}

// At returns the machine for a moment.
func (r *Rule) At(now time.Time) Machine { return Machine{r, now} }

// Changes is what a transition does beyond its own step.
type Changes struct {
	// Queue gets a new step each, which come by Via.
	Queue []flow.Address
	Via   record.Via
	// Notice goes to the global sink, unless it is "".
	Notice record.NoticeType
	// DropRed supersedes the step's red steps that have not succeeded.
	DropRed bool
}

// Supersede ends a step because another has taken its place. A running attempt may still succeed, a
// closed batch keeps its members, and waits and answers go on.
func (m Machine) Supersede(s *record.Step, why string) Changes {
	if !s.State.Unfinished() && s.State != record.Failed || s.InClosedBatch() || m.followsUp(s) {
		return Changes{}
	}
	m.log(s, record.Event{Type: record.EventSuperseded, Detail: why})
	s.Outdated = s.State == record.Sending
	return m.endOrMark(s, record.Superseded)
}

// Expire throws a waiting step whose deadline has passed.
func (m Machine) Expire(s *record.Step) Changes {
	if !s.State.Waiting() || !m.late(s) {
		return Changes{}
	}
	cause := "the deadline passed at " + m.Deadline.For(s.Received).Format(time.RFC3339)
	if s.Failure != nil {
		cause += "; the last failure was: " + s.Failure.Cause
	}
	s.Cycle.Unknown = s.Cycle.Unknown || s.State == record.AwaitingAck
	f := flow.Failure{Class: flow.Expired, Cause: cause}
	if !s.Cycle.Unknown && !s.PassedOn && !s.AfterDelivery { // otherwise this would invite a second copy
		f.Hint = "To send it late, retry with --force."
	}
	return m.throw(s, f)
}

func (m Machine) late(s *record.Step) bool {
	deadline := m.DeadlineOf(s)
	return !deadline.IsZero() && !m.Now.Before(deadline)
}

// Resolve ends the step of a failed listing, now that its source lists again.
func (m Machine) Resolve(s *record.Step) Changes {
	if KindOf(s.Via).Work != List || !s.State.Waiting() && s.State != record.Failed {
		return Changes{}
	}
	m.log(s, record.Event{Type: record.EventSendSuccess, Detail: "the source lists again"})
	return m.succeed(s)
}

// Reject throws a step that needs no attempt to fail, such as an item that could not be read.
func (m Machine) Reject(s *record.Step, f flow.Failure) Changes { return m.throw(s, f) }

// Hold throws a waiting step so that a person decides what becomes of it.
func (m Machine) Hold(s *record.Step, why flow.Failure) Changes {
	if !s.State.Waiting() && !s.InOpenBatch() {
		return Changes{}
	}
	why.Held = true
	s.Cycle.Unknown = s.Cycle.Unknown || why.Unknown
	return m.throw(s, why)
}

func (m Machine) succeed(s *record.Step) Changes {
	feeds := !KindOf(s.Via).EndsPath && s.State != record.Canceled && s.State != record.Superseded
	changes := m.end(s, record.Succeeded)
	s.Failure, changes.DropRed = nil, true
	if m.Mails && s.Error != nil && changes.Notice == "" {
		changes.Notice = record.NoticeTold
	}
	if feeds {
		m.passOn(s, &changes)
	}
	return changes
}

// passOn takes the blue path, which a step does only once.
func (m Machine) passOn(s *record.Step, changes *Changes) {
	if s.PassedOn {
		s.HandedOn = true
		return
	}
	changes.Queue, changes.Via = m.Next, record.ViaNext
}

// fail counts a failed attempt, and plans the next or throws.
func (m Machine) fail(s *record.Step, f flow.Failure) Changes {
	s.Failure = &f
	if !m.Retry.covers(f) || m.mustNotRepeat(s, f.Unknown) {
		return m.throw(s, f)
	}
	c := &s.Cycle
	if m.extra(s) {
		s.State, s.Due, c.Planned = record.Retrying, c.Planned, time.Time{}
		return Changes{}
	}
	next, ok := m.planRetry(c, s.ID, s.Tries, f)
	if !ok {
		return m.throw(s, f)
	}
	m.log(s, next.event)
	next.noteIn(s.Attempts)
	s.State, s.Due = record.Retrying, next.due
	return Changes{}
}

// extra says that the step was called forward, and its time on the timetable has not come.
func (m Machine) extra(s *record.Step) bool { return m.Now.Before(s.Cycle.Planned) }

func (m Machine) mustNotRepeat(s *record.Step, unknown bool) bool {
	return unknown && m.Retry.FailOnUnknown && !m.repeatIsSafe(s)
}

func (m Machine) repeatIsSafe(s *record.Step) bool {
	return m.Repeat == flow.RepeatSafe || KindOf(s.Via).SafeToRepeat
}

func (m Machine) throw(s *record.Step, f flow.Failure) Changes {
	if m.Waits() {
		f = waitFailure(s, f)
	} else {
		f.Unknown = s.Cycle.Unknown
	}
	f.Next.AskPartner = f.Unknown
	f.Next.SentBefore = m.Delivers && s.PassedOn
	f.Next.AfterDelivery = s.AfterDelivery && !m.Waits() && !f.Next.SentBefore
	f.Next.Forked = s.Forked && f.Class == flow.Rejected
	f.Next.Malformed = KindOf(s.Via).Malformed
	if f.Next.AfterDelivery && f.Class == flow.Rejected && !f.Next.Retry && !f.Held {
		f.Hint = "" // it asks for a corrected file, which would be delivered a second time
	}
	s.Failure = &f
	if m.fallsBack(s, f) {
		m.log(s, record.Event{Type: record.EventFallback, Detail: string(m.Fallback) + " takes over"})
		changes := m.end(s, record.Superseded)
		changes.Queue, changes.Via = []flow.Address{m.Fallback}, record.ViaFallback
		return changes
	}
	s.State, s.Due = record.Failed, time.Time{}
	m.log(s, record.Event{Type: record.EventFailed, Detail: describe(&f)})
	red := m.OnError
	if s.Cycle.Requeued && len(s.RedSteps) > 0 {
		red = nil // it has the file already, and would get a second copy under another operation ID
	}
	for _, to := range red {
		m.log(s, record.Event{Type: record.EventErrorPath, Detail: "to " + string(to)})
	}
	changes := Changes{Queue: red, Via: record.ViaError}
	if m.Alerts {
		s.Thrown, changes.Notice = true, record.NoticeThrown
	} else if KindOf(s.Via).Work != List { // those whom a red path tells are owed its end
		s.Thrown, changes.Notice = true, record.NoticeKeptOut
	}
	return changes
}

// end puts a step in a state that is no failure, which closes its alert.
func (m Machine) end(s *record.Step, state record.StepState) Changes {
	s.State, s.Due, s.Cycle.Ending = state, time.Time{}, ""
	if !s.Thrown {
		return Changes{}
	}
	s.Thrown = false
	return Changes{Notice: record.NoticeMended}
}

// endOrMark leaves a step that is being sent to its attempt, since success wins.
func (m Machine) endOrMark(s *record.Step, state record.StepState) Changes {
	if s.State == record.Sending {
		s.Cycle.Ending = state
		return Changes{}
	}
	return m.end(s, state)
}

func (m Machine) log(s *record.Step, e record.Event) {
	e.At = m.Now
	s.Events = append(s.Events, e)
}
