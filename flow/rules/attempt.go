package rules

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

const (
	// CrashesToRunAlone is how many crashes in a row make a step run alone on its connector.
	CrashesToRunAlone = 3
	// CrashesToThrow is how many make it throw.
	CrashesToThrow = 10
)

// RunsAlone says that the step may be what ends the process, so no other attempt may run beside it.
func RunsAlone(s *record.Step) bool { return s.Cycle.Crashes >= CrashesToRunAlone }

// A Result is how an attempt came out.
type Result struct {
	Receipt flow.Receipt
	// Failure is nil for success.
	Failure *flow.Failure
	// Stopped says that we cut the attempt off, so its failure costs no attempt.
	Stopped bool
	// Outdated says that nothing was sent, because a newer step has the same destination.
	Outdated bool
	// Waits is set if the attempt has found the keys under which the step is to wait.
	Waits *flow.WaitKeys
	// Joins says that success puts the step in a batch.
	Joins bool
	Log   []string
}

// Start begins an attempt at a waiting step that is due, leaving it Sending. A step with no time or
// resend left throws instead.
func (m Machine) Start(s *record.Step, attemptID string) Changes {
	c := &s.Cycle
	switch {
	case !s.State.Waiting():
		return Changes{}
	case m.late(s):
		return m.Expire(s)
	case s.AwaitsFirstCopy():
		c.Started = m.Now // warn_after does not count that wait
	case s.State == record.AwaitingAck:
		*c = record.Cycle{Started: c.Started, Forced: c.Forced, Resends: c.Resends + 1, Unknown: true, IgnoredAck: c.IgnoredAck}
		waited := flow.FormatDuration(m.Resend.Interval)
		m.log(s, record.Event{Type: record.EventAckTimeout, Detail: "no ack within " + waited})
		if m.Resend.MaxAttempts > 0 && c.Resends >= m.Resend.MaxAttempts {
			return m.throw(s, unacknowledged(c, waited))
		}
		m.log(s, record.Event{Type: record.EventResending, Attempt: s.Tries + 1, Detail: fmt.Sprintf("send %d", c.Resends+1)})
	case pastExtension(c, m.fellDue(s)):
		return m.throw(s, *s.Failure)
	}
	s.State, s.Due, s.SentTo, c.FellDue = record.Sending, time.Time{}, m.Recipient, time.Time{}
	s.Running = &record.Attempt{ID: attemptID, Number: s.Tries + 1, Started: m.Now, Outcome: record.OutcomeRunning, Risky: !m.repeatIsSafe(s)}
	return Changes{}
}

func unacknowledged(c *record.Cycle, waited string) flow.Failure {
	after := fmt.Sprintf("after %s, with a wait of %s for each", flow.Plural(c.Resends, "send"), waited)
	f := flow.Failure{Class: flow.Unacknowledged, Cause: "no ack came " + after, Hint: "Check that the partner can reach public_url."}
	if why := c.IgnoredAck; why != nil {
		f.Cause, f.Hint = "no valid ack came "+after+": "+why.Cause, why.Hint
	}
	f.Hint += " A late ack still counts."
	return f
}

// IgnoreAck notes why an ack did not count. It changes no state and no time, and logs only the first
// of a cycle, since anyone may have sent it.
func (m Machine) IgnoreAck(s *record.Step, why flow.Failure) Changes {
	if !s.State.Unfinished() {
		return Changes{}
	}
	if s.Cycle.IgnoredAck == nil {
		m.log(s, record.Event{Type: record.EventAckIgnored, Detail: why.Cause})
	}
	s.Cycle.IgnoredAck = &why
	return Changes{}
}

// Finish ends the attempt with the given ID. It does nothing if an ack or a recovery has ended it.
func (m Machine) Finish(s *record.Step, attemptID string, r Result) Changes {
	if s.Running == nil || s.Running.ID != attemptID {
		if s.Receipt != nil && s.Receipt.Ref == "" {
			s.Receipt.Ref = r.Receipt.Ref
		}
		return Changes{}
	}
	c, f := &s.Cycle, r.Failure
	refusal := c.Refusal
	c.Crashes, c.Refusal, c.NotArrived = 0, nil, false
	s.Running.Log = r.Log
	if refusal == nil {
		keepReceipt(s, r.Receipt)
	} else if !r.Outdated {
		// The partner has spoken of this send, whatever became of its answer.
		f, r.Stopped = refusal, false
	}

	switch {
	case r.Outdated:
		s.Running = nil
		m.log(s, record.Event{Type: record.EventSuperseded, Detail: "a newer file has the same destination"})
		return m.end(s, record.Superseded)
	case f == nil && r.Waits != nil:
		return m.beginWait(s, *r.Waits)
	case f == nil && r.Joins:
		return m.join(s)
	case f == nil:
		m.sent(s, r.Receipt.Summary)
		if !r.Receipt.AwaitAck {
			return m.succeed(s)
		}
		if c.Ending != "" {
			c.Unknown = true
			return m.end(s, c.Ending)
		}
		s.State, s.Due, s.Failure, c.Planned = record.AwaitingAck, m.Now.Add(m.Resend.Interval), nil, time.Time{}
		return Changes{}
	case r.Stopped:
		return m.interrupt(s, "the attempt was stopped", f.Unknown)
	}

	c.Unknown = c.Unknown || f.Unknown
	if f.Held && f.Unknown {
		// The connector has learned all it can from the checkpoint. A person's retry starts afresh.
		s.Checkpoint = nil
	}
	if m.extra(s) && f.Outage != flow.NoOutage && !f.Unknown {
		s.Running = nil // it reached nobody, and would only swell the history
	} else {
		m.record(s, outcomeOf(f.Unknown, record.OutcomeFailed), f)
		m.log(s, record.Event{Type: record.EventSendFailure, Detail: describe(f)})
	}
	if c.Ending != "" {
		return m.end(s, c.Ending)
	}
	return m.fail(s, *f)
}

// Recover deals with a step whose attempt was cut off by a crash.
func (m Machine) Recover(s *record.Step) Changes {
	if s.Running == nil {
		return Changes{}
	}
	s.Cycle.Crashes, s.Cycle.Refusal, s.Takeovers = s.Cycle.Crashes+1, nil, s.Takeovers+1
	cause := "Waybill ended during the attempt"
	if s.Running.Node != "" {
		cause += ", or lost its connection to the store"
	}
	return m.interrupt(s, cause, s.Running.Risky || !m.repeatIsSafe(s) || s.Checkpoint != nil)
}

func (m Machine) interrupt(s *record.Step, cause string, unknown bool) Changes {
	c := &s.Cycle
	c.Unknown, c.NotArrived = c.Unknown || unknown, false
	f := flow.Failure{Class: flow.Temporary, Cause: cause}
	m.record(s, outcomeOf(unknown, record.OutcomeInterrupted), &f)
	m.log(s, record.Event{Type: record.EventInterrupted, Detail: cause})
	switch {
	case c.Ending != "":
		return m.end(s, c.Ending)
	case m.mustNotRepeat(s, unknown):
		return m.throw(s, f)
	case c.Crashes >= CrashesToThrow:
		f.Cause = fmt.Sprintf("Waybill ended during %d attempts in a row", c.Crashes)
		f.Hint = "This file may be what ends it: look in the system log for a crash or a lack of memory."
		f.Held = true
		return m.throw(s, f)
	}
	s.State, s.Due = record.Queued, m.Now
	return Changes{}
}

// NewAttemptID returns an ID for Start. It is the one thing here that is not pure.
func NewAttemptID() string { return uuid.Must(uuid.NewV7()).String() }

// Failed records an attempt that began without a claim, and has failed.
func (m Machine) Failed(s *record.Step, attemptID string, started time.Time, f flow.Failure, log ...string) Changes {
	changes := m.Start(s, attemptID)
	if s.State != record.Sending {
		return changes
	}
	s.Running.Started, f.Unknown = started, false
	return m.Finish(s, attemptID, Result{Failure: &f, Log: log})
}

// Ack applies a positive ack, or with a refusal a negative one.
func (m Machine) Ack(s *record.Step, r flow.Receipt, refusal *flow.Failure) Changes {
	if s.Wait != nil {
		return m.answerByID(s, refusal)
	}
	if refusal == nil {
		if s.State == record.Succeeded {
			m.log(s, record.Event{Type: record.EventAckReceived, Detail: "repeated"})
			return Changes{}
		}
		if s.Running != nil {
			m.sent(s, "")
		}
		keepReceipt(s, r)
		m.log(s, record.Event{Type: record.EventAckReceived, Detail: r.Summary})
		return m.succeed(s)
	}
	return m.negativeAck(s, r, refusal)
}

// negativeAck applies a refusal. One that is Unknown says that the partner may have the file, as an
// MDN with another digest does.
func (m Machine) negativeAck(s *record.Step, r flow.Receipt, refusal *flow.Failure) Changes {
	m.log(s, record.Event{Type: record.EventAckRefused, Detail: refusal.Cause})
	if s.State.Unfinished() || s.State == record.Failed {
		// A partner may ignore the repeats that follow, and this is then all that it has said.
		s.Cycle.IgnoredAck = refusal
		s.Cycle.Unknown = s.Cycle.Unknown || refusal.Unknown
	}
	switch {
	case s.State == record.Sending && s.Cycle.Refusal == nil:
		keepReceipt(s, r)
		s.Cycle.Refusal = refusal
	case s.State == record.AwaitingAck:
		keepReceipt(s, r)
		last := &s.Attempts[len(s.Attempts)-1]
		last.Outcome = outcomeOf(refusal.Unknown, record.OutcomeFailed)
		last.Class, last.Error, last.Hint = refusal.Class, refusal.Cause, refusal.Advice().String()
		m.log(s, record.Event{Type: record.EventSendFailure, Detail: describe(refusal)})
		return m.fail(s, *refusal)
	case s.State == record.Failed && (s.Failure.Class == flow.Unacknowledged || refusal.Unknown):
		keepReceipt(s, r)
		f := *s.Failure
		f.Cause, f.Hint = "a late ack did not confirm it: "+refusal.Cause, refusal.Hint
		f.Unknown, f.Next.AskPartner = s.Cycle.Unknown, s.Cycle.Unknown
		s.Failure = &f
	}
	return Changes{}
}

func (m Machine) sent(s *record.Step, summary string) {
	m.record(s, record.OutcomeSucceeded, nil)
	m.log(s, record.Event{Type: record.EventSendSuccess, Detail: summary})
}

// record moves the running attempt into the history.
func (m Machine) record(s *record.Step, outcome record.Outcome, f *flow.Failure) {
	a := *s.Running
	a.Ended, a.Outcome, a.Risky = m.Now, outcome, false
	if f != nil {
		a.Class, a.Error, a.Hint = f.Class, f.Cause, f.Advice().String()
	}
	s.Attempts, s.Running = append(s.Attempts, a), nil
	s.Tries, s.Retries = a.Number, a.Number-1
}

func outcomeOf(unknown bool, otherwise record.Outcome) record.Outcome {
	if unknown {
		return record.OutcomeUnknown
	}
	return otherwise
}

// keepReceipt replaces the receipt with a newer one that says anything, keeping the partner's ID.
func keepReceipt(s *record.Step, r flow.Receipt) {
	if r.Summary == "" && r.Ref == "" && r.Evidence == nil {
		return
	}
	if s.Receipt != nil {
		r.Ref = cmp.Or(r.Ref, s.Receipt.Ref)
	}
	r.AwaitAck, r.Output = false, nil
	s.Receipt = &r
}
