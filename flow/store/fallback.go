package store

import (
	"slices"

	"github.com/waybill-flow/waybill/flow/rules"
)

// holdForestalled says whether it has held a fallback's step, because one that it stands in for has succeeded.
func (b *batch) holdForestalled(s *stepRow) bool {
	for _, id := range s.FallbackOf {
		first := b.step(id)
		if first == nil {
			continue
		}
		b.store.label(first)
		if changes, held := b.machine(s).HoldForestalled(&s.Step, &first.Step); held {
			s.FallbackOf = nil
			b.follow(s, changes)
			return true
		}
	}
	return false
}

// holdForestalledMembers follows the late success of a step that had fallen back. Members of batches make no further attempt, at
// which they would be held.
func (b *batch) holdForestalledMembers(first *stepRow) {
	b.eachOpenStepAfter(first.ID, func(s, _ *stepRow) bool {
		if s.InOpenBatch() {
			b.holdForestalled(s)
		} else if s.InClosedBatch() && slices.Contains(s.FallbackOf, first.ID) {
			b.holdUnsent(s, rules.ForestalledMember(&first.Step))
		}
		return true
	})
}
