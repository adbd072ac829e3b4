package rules

import "github.com/waybill-flow/waybill/flow/record"

// A failed step is on offer for a retry, by a person or by the error folder. Once its message has gone another
// way, that retry would be a second copy.

// wouldSendAgain leaves out red paths, and waits, whose retry sends nothing.
func (m Machine) wouldSendAgain(s *record.Step) bool {
	return s.State == record.Failed && s.Error == nil && s.Wait == nil && !m.Waits() && KindOf(s.Via).Work != List
}

// Redone supersedes a failed step whose work a replay does again.
func (m Machine) Redone(s *record.Step) Changes {
	if !m.wouldSendAgain(s) {
		return Changes{}
	}
	changes := m.Supersede(s, "a replay has taken its place")
	s.HandedOn = s.State == record.Superseded
	return changes
}

// CameAgain deals with a failed step whose file has come again, unchanged, as another job. moved is as in flow.FailedCopy.
func (m Machine) CameAgain(s *record.Step, job string, moved bool) Changes {
	if moved && m.wouldSendAgain(s) {
		return m.Supersede(s, "the file was put back, and goes again as job "+job)
	}
	return m.doubtFailed(s, "the same file has come again as job "+job)
}

// doubtFailed has a person ask the partner before a failed step goes again. The step's alert is renewed, and its
// red path is not.
func (m Machine) doubtFailed(s *record.Step, why string) Changes {
	if !m.wouldSendAgain(s) || KindOf(s.Via).Malformed || s.Failure.Held && s.Failure.Unknown {
		return Changes{}
	}
	f := *s.Failure
	f.Cause += "; " + why
	f.Held, f.Unknown, f.Next.AskPartner = true, true, true
	s.Failure, s.Cycle.Unknown = &f, true
	m.log(s, record.Event{Type: record.EventFailed, Detail: describe(&f)})
	if !s.Thrown || !m.Alerts {
		return Changes{}
	}
	return Changes{Notice: record.NoticeThrown}
}
