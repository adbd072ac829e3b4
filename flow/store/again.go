package store

import (
	"context"
	"errors"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// ChangeFailed applies a transition to the failed steps of a job.
func (s *Store) ChangeFailed(ctx context.Context, job string, change Transition) error {
	return s.eachFailed(ctx, job, func(b *batch, step *stepRow) { b.apply(step, change) })
}

// SupersedeReplayed ends the failed steps that had followed from one before its latest replay, which does their work again.
func (s *Store) SupersedeReplayed(ctx context.Context, id string) error {
	return s.eachFailed(ctx, JobOf(id), func(b *batch, failed *stepRow) {
		replayed := b.step(id)
		for child := failed; replayed != nil && child != nil && child.key > replayed.key; child = b.step(child.From) {
			if child.From == id && child.key < replayed.LatestReplay {
				b.apply(failed, rules.Machine.Redone)
			}
		}
	})
}

func (s *Store) eachFailed(ctx context.Context, job string, do func(*batch, *stepRow)) error {
	var ids []string
	for step, err := range s.Steps(ctx, Filter{Job: job, Status: string(record.Failed)}) {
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
