package rules

import (
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// CarriedSoundMessage says that a step is on a blue path, and is no item that could not be read.
func CarriedSoundMessage(s *record.Step) bool { return s.Error == nil && !KindOf(s.Via).Malformed }

// RepeatedPart returns which of the earlier parts with its key a part of a step repeats, if any. A person
// can let through one with other bytes, and one whose first copy was canceled.
func RepeatedPart(s *record.Step, earlier []flow.EarlierPart) flow.EarlierPart {
	if len(earlier) == 0 {
		return flow.EarlierPart{}
	}
	for _, part := range earlier {
		if part.SameBytes {
			s.Repeats, part.LetThrough = part.Job, part.Canceled && s.Cycle.LetThrough
			return part
		}
	}
	s.Repeats = earlier[0].Job
	if s.Cycle.LetThrough {
		return flow.EarlierPart{}
	}
	return earlier[0]
}
