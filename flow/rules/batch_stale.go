package rules

import (
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// NoteNewerItem marks a step of a batch, now that job has a newer version of one of its members. A retry sends
// the same bytes, and could put the old version over the new. It says whether the step has changed.
func (m Machine) NoteNewerItem(s *record.Step, job string) (changed bool) {
	if s.State == record.Succeeded || !m.maySendBatch(s) || s.Cycle.NewerItemIn != "" {
		return false
	}
	s.Cycle.NewerItemIn = job
	return true
}

// maySendBatch says that a step is on the way to a delivery, or is a wait that may resend.
func (m Machine) maySendBatch(s *record.Step) bool {
	return s.Error == nil && (!s.AfterDelivery || m.Waits())
}

// HoldStaleBatch throws a marked step in place of its next retry. At an ordered connector it goes on, since
// the newer version cannot overtake it.
func (m Machine) HoldStaleBatch(s *record.Step, ordered bool) (_ Changes, held bool) {
	tried := s.Tries > 0 || s.Failure != nil
	if s.Cycle.NewerItemIn == "" || !tried || ordered || m.Waits() {
		return Changes{}, false
	}
	cause := "it was not tried again, because " + newerItem(s)
	if s.Failure != nil {
		cause += "; the last failure was: " + s.Failure.Cause
	}
	s.Cycle.Unknown = MayHaveArrived(s)
	why := flow.Fail(flow.Temporary, "%s", cause).
		WithHint("It could put the old version over the new. Cancel it and send its other files again, or send it as it is. With ordered on the target, batches keep their turn.").
		WithCommand("To send it as it is", "waybill retry --force "+s.ID)
	return m.Hold(s, *why), true
}

func newerItem(s *record.Step) string {
	return "job " + s.Cycle.NewerItemIn + " has a newer version of an item in this batch"
}
