package store

import (
	"context"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Rewind starts those waits of a connector afresh that began in the future, because the clock has
// since been set back. They would otherwise grow by as much, unseen by warn_after.
func (s *Store) Rewind(ctx context.Context, connector flow.Address) (steps int, err error) {
	for before := -1; before < steps && err == nil; {
		before = steps
		err = s.write(ctx, func(b *batch) error {
			for _, step := range b.findSteps(`WHERE connector = $1 AND due IS NOT NULL AND due > $2 ORDER BY due DESC LIMIT $3`,
				string(connector), b.now.UnixNano(), Chunk) {
				if rewind(&step.Step, b.now) {
					b.saveStep(step)
					steps++
				}
			}
			return nil
		})
	}
	return steps, err
}

func rewind(s *flow.Step, now time.Time) bool {
	began := s.Due
	if s.State != flow.Queued && len(s.Events) > 0 {
		began = s.Events[len(s.Events)-1].At
	}
	// Only a wait that would more than double is moved. It then ends before it began, so it moves only once.
	ahead, wait := began.Sub(now), s.Due.Sub(began)
	if wait < 0 || ahead <= max(wait, time.Second) {
		return false
	}
	for _, t := range []*time.Time{&s.Due, &s.Cycle.Started, &s.Cycle.Planned, &s.Cycle.ExtendedUntil} {
		if !t.IsZero() {
			*t = t.Add(-ahead)
		}
	}
	return true
}
