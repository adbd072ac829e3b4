package store

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// yetToSend selects the steps of a job that have failed, or wait for an attempt.
func yetToSend(job string) Filter {
	return Filter{Job: job, States: []record.StepState{record.Failed, record.Retrying, record.Queued}}
}

// DoubtFailed applies rules.Machine.DoubtFailed to the steps of a job that have failed, or wait.
func (s *Store) DoubtFailed(ctx context.Context, job, why string) error {
	return s.changeEach(ctx, yetToSend(job), func(b *batch, step *stepRow) { b.doubtFailed(step, why) })
}

// DoubtBeforeReplay does so to those that have followed from a step, since its replay may go the same way. It spares
// those of a replay since the order was drawn, which may be this very order, confirmed twice at once.
func (s *Store) DoubtBeforeReplay(ctx context.Context, id string, drawn time.Time) error {
	_, replayed := parseID(id)
	return s.changeEach(ctx, yetToSend(JobOf(id)), func(b *batch, later *stepRow) {
		if later.State != record.Failed && later.ReplayAsked >= drawn.UnixNano() {
			return
		}
		for child := later; child != nil && child.key > replayed; child = b.step(child.From) {
			if child.From == id {
				b.doubtFailed(later, "a replay of an earlier step was ordered, which may send it too")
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
