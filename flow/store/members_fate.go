package store

import (
	"slices"

	"github.com/waybill-flow/waybill/flow/record"
)

// A canceled batch may have reached a partner first. Its members are canceled either way, so only the
// steps of the batch's job tell whether one of them has gone out.

// stepsOfBatch returns the first steps of the job of a member's closed batch.
func (b *batch) stepsOfBatch(member *stepRow) []*stepRow {
	_, job := parseID(member.Batch.Job)
	return b.findSteps(`WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3`, job, job+MaxSteps, Chunk)
}

// wentInBatch says that a step is in a closed batch that has gone out, or may have, or still can.
func (b *batch) wentInBatch(s *stepRow) bool {
	if !s.InClosedBatch() {
		return false
	}
	if s.State != record.Canceled && s.State != record.Superseded {
		return true
	}
	steps := b.stepsOfBatch(s)
	return len(steps) == 0 || len(steps) == Chunk || slices.ContainsFunc(steps, b.wentOut)
}

// wentOut is Machine.WentOut, and also looks into the step's batch.
func (b *batch) wentOut(s *stepRow) bool {
	return b.machine(s).WentOut(&s.Step) || s.Error == nil && b.wentInBatch(s)
}

// yieldBatch comes before a member of a canceled batch goes another way, for job. A retry of that batch
// would then send it twice.
func (b *batch) yieldBatch(member *stepRow, job string) {
	if !member.InClosedBatch() || member.State != record.Canceled {
		return
	}
	for _, s := range b.stepsOfBatch(member) {
		if s.State == record.Canceled && !s.AfterDelivery {
			b.machine(s).Yield(&s.Step, job)
			b.saveStep(s)
			b.yieldBatch(s, job)
		}
	}
}

// outdateBatch comes when job has a newer version of a step that may be in a closed batch, which keeps the old one.
func (b *batch) outdateBatch(member *stepRow, job string) {
	if !member.InClosedBatch() {
		return
	}
	for _, s := range b.stepsOfBatch(member) {
		if b.machine(s).NoteNewerItem(&s.Step, job) {
			b.saveStep(s)
			b.outdateBatch(s, job)
		}
	}
}
