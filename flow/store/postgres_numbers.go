package store

import (
	"context"
	"fmt"
)

// A transaction draws the numbers of its jobs after their operations have come, and never keeps one for later.
// So a job that arrives after another was answered has a greater key, on whichever node. Jobs that arrive
// together may be committed out of order, and numbers that are not used are left out.

// jobNumbers are those that one transaction has drawn.
type jobNumbers struct {
	// first is the lowest of all. Those from next up to end are left.
	first, next, end int64
	// expected says that a draw waits in the pipeline.
	expected bool
	used     int
	// openedBlock is the block whose first number it has drawn, or zero.
	openedBlock int64
}

var drawJobNumbers = fmt.Sprintf(`INSERT INTO meta (name, value) SELECT 'last_job', (coalesce(max(id), 0) >> %d) + $1 FROM jobs
	ON CONFLICT (name) DO UPDATE SET value = greatest(meta.value::bigint + $1, excluded.value::bigint) RETURNING value::bigint`, stepBits)

func blockOfJob(number int64) int64 { return number << stepBits >> blockBits }

// expectJobs has numbers drawn in the next round trip.
func (db *postgres) expectJobs(ctx context.Context, count int) {
	n := &db.turn.numbers
	n.expected = true
	if !db.turn.asked {
		// The commit of the jobs syncs this too.
		db.pipeline.add(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED`)
		db.pipeline.add(ctx, `SET LOCAL synchronous_commit = off`)
		defer db.pipeline.add(ctx, `COMMIT`)
	}
	db.pipeline.ask(ctx, drawJobNumbers, args{count}, func(r *result) error {
		var last int64
		err := into(&last)(r)
		n.next, n.end, n.expected = last+1-int64(count), last+1, false
		if n.first == 0 {
			n.first = n.next
		}
		if blockOfJob(last) > blockOfJob(n.next-1) {
			n.openedBlock = blockOfJob(last)
		}
		return err
	})
}

func (db *postgres) nextJobNumber(b *batch) int64 {
	n := &db.turn.numbers
	if n.next == n.end && b.err == nil {
		if !n.expected {
			db.expectJobs(b.ctx, max(n.used, 1))
		}
		b.fail(db.send(b.ctx))
	}
	n.next++
	n.used++
	return n.next - 1
}

// closeBlocks keeps a job out of a block that was summed up after its number had been drawn. That is rare, since
// a block is summed up only when the next but one is opened.
func (db *postgres) closeBlocks(ctx context.Context) {
	n := db.turn.numbers
	if n.used > 0 && db.turn.optimistic {
		db.check(ctx, db.lastCount+1, `NOT EXISTS (SELECT FROM blocks WHERE block >= $1)`, blockOfJob(n.first))
	}
	if n.openedBlock > 0 {
		db.pipeline.add(ctx, summarizeBlocks, (n.openedBlock-1)<<blockBits)
	}
}
