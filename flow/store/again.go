package store

import (
	"context"
	"errors"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// DoubtFailed applies rules.Machine.DoubtFailed to the steps of a job that have failed, or wait.
func (s *Store) DoubtFailed(ctx context.Context, job, why string) error {
	states := []record.StepState{record.Failed, record.Retrying, record.Queued}
	return s.changeEach(ctx, Filter{Job: job, States: states}, func(b *batch, step *stepRow) { b.doubtFailed(step, why) })
}

// DoubtBeforeReplay does so to the failed ones that have followed from a step, since its replay may go the same way.
func (s *Store) DoubtBeforeReplay(ctx context.Context, id string) error {
	_, replayed := parseID(id)
	return s.changeEach(ctx, Filter{Job: JobOf(id), States: []record.StepState{record.Failed}}, func(b *batch, failed *stepRow) {
		for child := failed; child != nil && child.key > replayed; child = b.step(child.From) {
			if child.From == id {
				b.doubtFailed(failed, "a replay of an earlier step was ordered, which may send it too")
			}
		}
	})
}

func (b *batch) doubtFailed(s *stepRow, why string) {
	b.store.label(s)
	b.follow(s, b.machine(s).DoubtFailed(&s.Step, why))
}

func (s *Store) changeEach(ctx context.Context, steps Filter, do func(*batch, *stepRow)) error {
	var ids []string
	for step, err := range s.Steps(ctx, steps) {
		if err != nil {
			return errors.Join(flow.ErrUnavailable, err)
		}
		ids = append(ids, step.ID)
	}
	return writeChunks(ctx, s, ids, func(id string) []string { return []string{id} }, func(b *batch, id string) {
		if step := b.step(id); step != nil {
			do(b, step)
		}
	})
}
