package rules

import (
	"errors"
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// An Order is an operator's request.
type Order struct {
	By   string
	Note string
	// Force lifts a deadline that has passed. With a step's own ID it also lets a repeat through.
	Force    bool
	Selected Selection
}

// A Selection is how closely an operator pointed at a step.
type Selection int

// The selections.
const (
	ByFilter Selection = iota
	ByJob
	ByStep
)

// ErrLate is in the chain of a refusal for a deadline that has passed.
var ErrLate = errors.New("its deadline passed")

func (m Machine) logOrder(s *record.Step, event record.EventType, o Order) {
	s.Orders++
	m.log(s, record.Event{Type: event, By: o.By, Detail: o.Note})
}

// CanRetry returns why the step cannot be retried, or nil.
func (m Machine) CanRetry(s *record.Step, o Order) error {
	switch s.State {
	case record.Succeeded:
		return errors.New("it has succeeded; to send it again under a new operation ID, use replay")
	case record.Superseded:
		return errors.New("another step has taken its place; to send it all the same, use replay")
	}
	switch {
	case s.InOpenBatch():
		return fmt.Errorf("it waits for its batch to close; to close that now, run: waybill poll %s", s.Address())
	case s.InClosedBatch():
		return notAlone(s, "retry")
	case s.State == record.Canceled && s.Replayed && !o.insists():
		return errors.New("it has been replayed since; to send it as well, give the step's own ID and --force")
	case !s.State.Unfinished() && s.Failure != nil && s.Failure.Next.HasTwin && o.Selected != ByStep && !o.Force:
		return errors.New("a later job or a replay may have taken its place; if both are meant to go, give the step's own ID, or add --force")
	case !s.State.Unfinished() && s.Failure != nil && s.Failure.Next.NotInBulk && o.Selected == ByFilter && !o.Force:
		return errors.New("it may be a second copy; if it is meant to go, give its ID, or add --force")
	case s.State == record.Failed && s.Failure.Next.OneByOne && o.Selected != ByStep && !o.Force:
		return errors.New("it may have gone out already, or must not go this way; if it is meant to go, give the step's own ID, or add --force")
	}
	return m.canSend(s, o)
}

// CanReplay returns why the step cannot be sent again as a new step, or nil.
func (m Machine) CanReplay(s *record.Step, o Order) error {
	switch {
	case s.State.Unfinished():
		return fmt.Errorf("it is not finished but %s; use retry", s.State)
	case KindOf(s.Via).AtSource:
		return errors.New("it is the source's own step; replay a step that follows it")
	}
	return m.canSend(s, o)
}

func (m Machine) canSend(s *record.Step, o Order) error {
	switch {
	case KindOf(s.Via).Malformed:
		return errors.New("the item was refused as its file was split; remove the cause and send it in again, or cancel this step")
	case s.Cycle.YieldedTo != "" && !o.insists():
		return fmt.Errorf("the file has come again since, and job %s has taken its place; to send this copy too, give the step's own ID and --force",
			s.Cycle.YieldedTo)
	case s.Cycle.NewerItemIn != "" && !m.Waits() && !o.insists():
		return fmt.Errorf("%s; to send the batch as it is, old version included, give the step's own ID and --force", newerItem(s))
	case m.late(s) && !o.Force:
		return fmt.Errorf("%w at %s; add --force to send it late", ErrLate, m.Deadline.For(s.Received).Format(time.RFC3339))
	}
	return nil
}

// CanCancel returns why the step cannot be canceled, or nil.
func CanCancel(s *record.Step) error {
	if s.State == record.Batched && s.InClosedBatch() {
		return notAlone(s, "cancel")
	}
	if s.State.Unfinished() || s.State == record.Failed {
		return nil
	}
	return fmt.Errorf("it is already %s", s.State)
}

// RetryByHand starts a new cycle. A step that is being sent keeps its attempt.
func (m Machine) RetryByHand(s *record.Step, o Order) (Changes, error) {
	if err := m.CanRetry(s, o); err != nil {
		return Changes{}, err
	}
	old := s.Cycle
	s.Outdated = false
	s.Cycle = record.Cycle{
		Started: m.Now, Forced: old.Forced || o.Force, Refusal: old.Refusal,
		Unknown:    old.Unknown || s.State == record.AwaitingAck,
		LetThrough: s.Repeats != "" && o.insists(),
		// A filter takes in steps that nobody has asked the partner about.
		NotArrived: s.State == record.Failed && old.Unknown && o.Selected != ByFilter,
	}
	if o.Selected != ByFilter {
		s.SentTo = 0
	}
	m.logOrder(s, record.EventManualRetry, o)
	if s.State != record.Sending {
		s.State, s.Due = record.Queued, m.Now
	}
	return Changes{}, nil
}

// Requeue is RetryByHand for the error folder, which leaves alone what a person must decide.
func (m Machine) Requeue(s *record.Step, o Order) (Changes, error) {
	if s.State != record.Failed || s.Failure.Held || s.Failure.Unknown {
		return Changes{}, errors.New("only a person may start it again")
	}
	changes, err := m.RetryByHand(s, o)
	s.Cycle.Requeued = err == nil
	return changes, err
}

// Cancel ends a step on purpose: no red path, no alert. A running attempt may still succeed.
func (m Machine) Cancel(s *record.Step, o Order) (Changes, error) {
	if err := CanCancel(s); err != nil {
		return Changes{}, err
	}
	s.Cycle.Unknown = s.Cycle.Unknown || s.State == record.AwaitingAck
	m.logOrder(s, record.EventCanceled, o)
	return m.endOrMark(s, record.Canceled), nil
}

// Replay queues the message of a finished step at the same connector, as a new step. The caller first applies DoubtFailed
// to the steps that had followed from it.
func (m Machine) Replay(s *record.Step, o Order) (Changes, error) {
	if err := m.CanReplay(s, o); err != nil {
		return Changes{}, err
	}
	m.logOrder(s, record.EventReplayed, o)
	s.Cycle.Forced = s.Cycle.Forced || o.Force
	s.Replayed = true
	changes := m.yieldToReplay(s)
	changes.Queue, changes.Via = []flow.Address{s.ConnectorID}, record.ViaReplay
	return changes, nil
}
