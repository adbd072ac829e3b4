package rules

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A message that joins a batch is a step in the state Batched. While the batch is open, the step can be
// canceled or superseded, and leaves it. Closing makes a new job, and from then on the step only follows that job.

// Batching says when a connector's batches close. The zero value is for one that makes none.
type Batching struct {
	flow.BatchLimits
	// Zone is that of the schedule.
	Zone *time.Location
}

// An OpenBatch is what is known of the members so far. Its cbor tags are the store's format.
type OpenBatch struct {
	Group   string    `cbor:"1,keyasint,omitempty"`
	Shape   string    `cbor:"2,keyasint,omitempty"`
	Opened  time.Time `cbor:"3,keyasint"`
	Members int       `cbor:"4,keyasint"`
	Bytes   int64     `cbor:"5,keyasint"`
	// Header has those that all members share.
	Header   flow.Header `cbor:"6,keyasint,omitempty"`
	Encoding string      `cbor:"7,keyasint,omitempty"`
	// Likeness is the first member's.
	Likeness int `cbor:"9,keyasint,omitempty"`
	// Rival is nil unless the only member has one. None of the above counts it.
	Rival *Rival `cbor:"8,keyasint,omitempty"`
}

// A Rival has come second to a batch, with another shape than the first. Either may be the bad one, so it waits in the
// batch until a third agrees with one of them. If none does, the first is taken to be right.
type Rival struct {
	Step   string      `cbor:"1,keyasint"`
	Member flow.Member `cbor:"2,keyasint"`
}

// TakesAsRival says that a message cannot be judged yet.
func (o *OpenBatch) TakesAsRival(m flow.Member) bool {
	return o.Members == 1 && o.Rival == nil && m.Shape != o.Shape
}

// LikelierShape returns the shape of the member or of its rival if that needs no third to be right, or "".
func (o *OpenBatch) LikelierShape() string {
	switch {
	case o.Rival == nil || o.Rival.Member.Likeness == o.Likeness:
		return ""
	case o.Rival.Member.Likeness > o.Likeness:
		return o.Rival.Member.Shape
	}
	return o.Shape
}

// Files counts all that wait in the batch.
func (o *OpenBatch) Files() int {
	if o.Rival != nil {
		return o.Members + 1
	}
	return o.Members
}

// NewBatch returns the batch that a message opens, before it has joined.
func NewBatch(first *record.Step, m flow.Member, now time.Time) OpenBatch {
	header := maps.Clone(first.Header)
	delete(header, flow.ReportHeader) // a batch of reports is no report
	delete(header, flow.SummaryHeader)
	return OpenBatch{Group: m.Group, Shape: m.Shape, Likeness: m.Likeness, Opened: now, Header: header}
}

// Add takes a member in.
func (o *OpenBatch) Add(s *record.Step, m flow.Member) {
	o.Members++
	o.Bytes += m.Size
	o.Encoding = cmp.Or(o.Encoding, m.Encoding)
	maps.DeleteFunc(o.Header, func(name, value string) bool { return s.Header[name] != value })
}

// Remove lets a member out.
func (o *OpenBatch) Remove(m *record.Membership) {
	o.Members--
	o.Bytes -= m.Size
}

// Closes returns when a batch closes at the latest, or the zero time if it waits until it is full. It is
// worked out each time, so a reload applies to the batches that are open.
func (b Batching) Closes(o OpenBatch) (at time.Time) {
	if b.Wait > 0 {
		at = o.Opened.Add(b.Wait)
	}
	if b.Schedule != nil {
		at = flow.Earliest(at, b.Schedule.Next(o.Opened.In(b.Zone)).UTC())
	}
	return at
}

// WhyClose returns the reason for which a batch closes now, or "". A time that was missed counts however late.
func (m Machine) WhyClose(o OpenBatch) string {
	closes := m.Batch.Closes(o)
	switch {
	case m.Batch.IsZero():
		return ""
	case o.Members >= m.Batch.Count:
		return "it has reached its count"
	case m.Batch.Size > 0 && o.Bytes >= int64(m.Batch.Size):
		return "it has reached its size"
	case closes.IsZero() || closes.After(m.Now):
		return ""
	case closes.Equal(o.Opened.Add(m.Batch.Wait)):
		return "it has waited " + flow.FormatDuration(m.Batch.Wait)
	}
	return "its schedule says so"
}

// WhyCloseBefore is WhyClose for a batch that a message is about to join. One that would be refused closes nothing.
func (m Machine) WhyCloseBefore(o OpenBatch, next flow.Member) string {
	if why := m.WhyClose(o); why != "" {
		return why
	}
	if m.Batch.Size > 0 && o.Bytes+next.Size > int64(m.Batch.Size) && o.Misfit(next) == nil {
		return "the next file would take it past its size"
	}
	return ""
}

// Misfit returns why a message cannot join the members, or nil.
func (o *OpenBatch) Misfit(m flow.Member) *flow.Failure {
	switch {
	case m.Shape != o.Shape:
		return Unlike(m.Shape, o.Shape)
	case m.Encoding != "" && o.Encoding != "" && m.Encoding != o.Encoding:
		return Unlike(m.Encoding, o.Encoding)
	}
	return nil
}

// Unlike is the failure of a message that differs from the others in its batch.
func Unlike(its, theirs string) *flow.Failure {
	return flow.Fail(flow.Rejected, "it has %s, but the others in its batch have %s", its, theirs).
		WithHint("Send it in corrected, or set group so that each kind has a batch of its own. If the others are wrong, cancel them and retry this one.")
}

// join ends the attempt that has admitted a message. Nothing has gone out, so a cancel meanwhile holds.
func (m Machine) join(s *record.Step) Changes {
	m.record(s, record.OutcomeSucceeded, nil)
	if s.Cycle.Ending != "" {
		return m.end(s, s.Cycle.Ending)
	}
	m.log(s, record.Event{Type: record.EventBatched})
	s.State, s.Failure = record.Batched, nil
	return Changes{}
}

// BatchName is what a batch's job is called until it is packed.
func BatchName(o OpenBatch) string { return "batch of " + flow.Plural(o.Members, "file") }

// Closed notes on the first step of a batch's job why there is one. by is the operator, or "".
func (m Machine) Closed(pack *record.Step, why, by string) {
	m.log(pack, record.Event{Type: record.EventBatchClosed, Detail: why, By: by})
}

// Outvote throws a step in an open batch that has turned out not to fit the others.
func (m Machine) Outvote(s *record.Step, why *flow.Failure) Changes { return m.throw(s, *why) }

// Eject throws a member that its batch cannot be packed with, so that the others can go.
func (m Machine) Eject(s *record.Step, why flow.Failure) Changes {
	why.Cause = fmt.Sprintf("it was taken out of the batch %s: %s", s.Batch.Job, why.Cause)
	s.Batch = nil
	return m.throw(s, why)
}

// StateOfMembers returns the state in which the members of a batch belong, given the outcomes of its job and
// their state so far. They wait while the batch has failed: it has the alert, and only it can be retried.
func StateOfMembers(outcomes record.Counts, now record.StepState) record.StepState {
	switch {
	case outcomes.Failed > 0:
		return record.Batched
	case outcomes.Unfinished() > 0 && now == record.Succeeded: // a replay takes no delivery back
		return now
	case outcomes.Unfinished() > 0:
		return record.Batched
	case outcomes.Canceled > 0:
		return record.Canceled
	case outcomes.Succeeded == 0:
		return record.Superseded
	}
	return record.Succeeded
}

// FollowBatch puts a member of a closed batch in the state that StateOfMembers has given.
func (m Machine) FollowBatch(s *record.Step, state record.StepState, batchName string) Changes {
	if s.State == state {
		return Changes{}
	}
	batch := fmt.Sprintf("%s (job %s)", flow.Line(batchName), s.Batch.Job)
	s.Receipt = nil
	switch state {
	case record.Batched:
		m.log(s, record.Event{Type: record.EventBatched, Detail: "it waits again for " + batch})
		s.State = state
		return Changes{}
	case record.Canceled:
		m.log(s, record.Event{Type: record.EventCanceled, Detail: "with " + batch})
	case record.Superseded:
		m.log(s, record.Event{Type: record.EventSuperseded, Detail: "with " + batch})
	default:
		s.Receipt = &flow.Receipt{Summary: "went in " + batch}
		m.log(s, record.Event{Type: record.EventSendSuccess, Detail: s.Receipt.Summary})
	}
	changes := m.end(s, state)
	changes.DropRed = state == record.Succeeded
	return changes
}

// notAlone is why an operator cannot act on one member of a closed batch.
func notAlone(s *record.Step, verb string) error {
	return fmt.Errorf("it is in a batch that has closed, which goes only as a whole; %s that, which is job %s", verb, s.Batch.Job)
}

// EditOfMember is why an edited file is held when the original is in a closed batch that has gone out or is on its way.
func EditOfMember(member *record.Step) *flow.Failure {
	return flow.Fail(flow.Rejected, "%s was edited, but the original is in a batch that has closed (job %s)", member.Name, member.Batch.Job).
		WithHint("A retry sends the edited file as well. To leave it at the original, cancel this step.")
}
