package rules

import (
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// GivenUp says that a step had a sound message on a blue path, and that nothing may ever deliver it. One that has a twin
// is left for a person to cancel.
func GivenUp(s *record.Step) bool {
	return Undelivered(s) && !KindOf(s.Via).Malformed && s.Cycle.YieldedTo == "" && (s.State != record.Failed || s.Failure.Next.HasTwin)
}

// TakeOver keeps a step of an earlier copy from going by itself or in bulk, now that job has passed its part again.
// An edit has superseded such steps already.
func (m Machine) TakeOver(s *record.Step, t flow.Takeover, job string, byEdit bool) Changes {
	if t == flow.OutputStands || !m.sends(s) || !Undelivered(s) && !s.State.Waiting() {
		return Changes{}
	}
	if t == flow.OutputIsBrought {
		m.Yield(s, job)
	}
	if byEdit {
		return Changes{}
	}
	return m.DoubtFailed(s, "another copy of its file has been let through, in job "+job)
}

// RepeatedPart returns which of the earlier parts with its key a part of a step repeats, if any. They are oldest first. A person
// can let through one with other bytes, and one of whose copies something was given up.
func RepeatedPart(s *record.Step, earlier []flow.EarlierPart, givenUp map[string][]flow.Header) flow.EarlierPart {
	if len(earlier) == 0 {
		return flow.EarlierPart{}
	}
	for _, part := range slices.Backward(earlier) {
		if part.SameBytes {
			s.Repeats, part.GivenUp, part.LetThrough = part.Job, givenUp, len(givenUp) > 0 && s.Cycle.LetThrough
			return part
		}
	}
	s.Repeats = earlier[0].Job
	if s.Cycle.LetThrough {
		return flow.EarlierPart{LetThrough: true}
	}
	return earlier[0]
}
