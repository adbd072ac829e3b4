package rules

import (
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// GivenUp says that a step had a sound message on a blue path, and that nothing may ever deliver it. One that has a twin,
// or that an edit holds, is left for a person to end.
func GivenUp(s *record.Step) bool {
	return Undelivered(s) && !KindOf(s.Via).Malformed && (s.State != record.Failed || s.Failure.Next.HasTwin || Undecided(s))
}

// RepeatedPart returns which of the earlier parts with its key a part of a step repeats, if any. They are oldest first. A person
// can let through one with other bytes, and one whose earlier copies have all given something up.
func RepeatedPart(s *record.Step, earlier []flow.EarlierPart) flow.EarlierPart {
	if len(earlier) == 0 {
		return flow.EarlierPart{}
	}
	for _, part := range slices.Backward(earlier) {
		if part.SameBytes {
			s.Repeats, part.LetThrough = part.Job, part.LacksOutputs() && s.Cycle.LetThrough
			return part
		}
	}
	s.Repeats = earlier[0].Job
	if s.Cycle.LetThrough {
		return flow.EarlierPart{LetThrough: true}
	}
	return earlier[0]
}

// Displace keeps a step of an earlier copy from going by itself or in bulk, now that a person has let job through.
func (m Machine) Displace(s *record.Step, job string) Changes {
	if s.State != record.Canceled && s.State != record.Superseded {
		return m.DoubtFailed(s, "job "+job+" has been let through under the same number, and may have this document too or lack it")
	}
	if m.sends(s) && Undelivered(s) {
		m.Yield(s, job)
	}
	return Changes{}
}
