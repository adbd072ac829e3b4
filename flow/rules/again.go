package rules

import (
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A failed step is on offer for a retry, by a person or by the error folder. Once its message has gone another
// way, that retry would be a second copy.

func (m Machine) wouldSendAgain(s *record.Step) bool { return s.State == record.Failed && m.sends(s) }

// sends leaves out red paths, and waits, whose retry sends nothing.
func (m Machine) sends(s *record.Step) bool {
	return s.Error == nil && s.Wait == nil && !m.Waits() && KindOf(s.Via).Work != List
}

// yieldToReplay supersedes a failed step that is being replayed.
func (m Machine) yieldToReplay(s *record.Step) Changes {
	if !m.wouldSendAgain(s) {
		return Changes{}
	}
	changes := m.Supersede(s, "a replay has taken its place")
	s.HandedOn = s.State == record.Superseded
	return changes
}

// TwinCause says how a failed job's file has come again.
func TwinCause(twin flow.FailedTwin, name string) string {
	if twin.SameBytes {
		return "the same bytes have come again in a later job, as " + name
	}
	return "a later job has its name and other bytes, which may be its correction or another file"
}

// HoldForTwin returns why a file must wait that may be that of an earlier job, or nil. That job's steps have been
// doubted, which is too late for those that have gone out since they failed.
func HoldForTwin(earlier record.Job, name string) *flow.Failure {
	if earlier.Counts.Failed+earlier.Counts.Canceled > 0 && earlier.Counts.Sending == 0 {
		return nil
	}
	return flow.Fail(flow.Rejected, "%s may be the file of job %s, moved back from the error folder, and a retry has sent that job since", name, earlier.ID).
		WithHint("If it is that file, cancel this job. If it is meant to go as well, retry.").MayRepeat()
}

// DoubtFailed has a person decide about a step whose message is put on its way a second time. It has failed, or waits
// for another attempt.
func (m Machine) DoubtFailed(s *record.Step, why string) Changes {
	if !m.isYetToSend(s) {
		return m.doubtFailed(s, why, true)
	}
	return m.holdWithoutRedPath(s, flow.Failure{Class: flow.Denied, Unknown: true, Cause: "it was stopped, since " + why, Next: flow.Action{HasTwin: true}})
}

// isYetToSend says that a step on a blue path waits for an attempt, or for its batch to close.
func (m Machine) isYetToSend(s *record.Step) bool {
	return (s.State.Waiting() || s.InOpenBatch()) && m.sends(s)
}

// HoldUnsent holds a step that is yet to send, and leaves any other alone.
func (m Machine) HoldUnsent(s *record.Step, why flow.Failure) Changes {
	if !m.isYetToSend(s) {
		return Changes{}
	}
	return m.holdWithoutRedPath(s, why)
}

// holdWithoutRedPath is Hold for a step at which nothing has failed.
func (m Machine) holdWithoutRedPath(s *record.Step, why flow.Failure) Changes {
	rule := *m.Rule
	rule.OnError = nil
	return rule.At(m.Now).Hold(s, why)
}

// doubtFailed leaves the step failed, since nothing shows that its message has arrived. Its alert is renewed, and its red path is not.
func (m Machine) doubtFailed(s *record.Step, why string, hasTwin bool) Changes {
	if !m.wouldSendAgain(s) || KindOf(s.Via).Malformed || s.Failure.Next.HasTwin || !hasTwin && s.Failure.Held && s.Failure.Unknown {
		return Changes{}
	}
	f := *s.Failure
	f.Cause += "; " + why
	f.Held, f.Unknown, f.Next.AskPartner, f.Next.HasTwin = true, true, true, hasTwin
	s.Failure, s.Cycle.Unknown = &f, true
	m.log(s, record.Event{Type: record.EventFailed, Detail: describe(&f)})
	if !s.Thrown || !m.Alerts {
		return Changes{}
	}
	return Changes{Notice: record.NoticeThrown}
}
