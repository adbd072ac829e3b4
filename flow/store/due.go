package store

import (
	"database/sql"
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// selectDue has all that a claim needs in one statement, since other nodes wait for it: the due steps, their
// jobs, and when the first of the rest is due.
var selectDue = fmt.Sprintf(`SELECT %s, (SELECT body FROM jobs WHERE jobs.id = steps.id - steps.id %% %d),
	coalesce((SELECT CASE WHEN state = 'queued' THEN $2 ELSE due END FROM steps
		WHERE connector = $1 AND due IS NOT NULL AND due > $2 ORDER BY steps.due LIMIT 1), 0)
	FROM steps WHERE connector = $1 AND due IS NOT NULL AND due <= $2 ORDER BY due, id LIMIT $3`, stepColumns, MaxSteps+1)

// dueSteps returns a connector's first steps that are due, and when the next after those is, or zero.
func (b *batch) dueSteps(connector flow.Address, limit int) (steps []*stepRow, next time.Time) {
	b.flush()
	var found []*stepRow
	var later int64
	b.each(selectDue, args{string(connector), b.now.UnixNano(), limit + 1}, func(rows *sql.Rows) error {
		var job []byte
		s, err := scanStep(rows, &job, &later)
		found = append(found, s)
		if err != nil || job == nil || len(found) > limit || b.hasJob(jobKey(s.key)) {
			return err
		}
		j := &jobRow{key: jobKey(s.key)}
		if err := (decoded{j}).Scan(job); err != nil {
			return err
		}
		b.holdJob(j)
		return nil
	})
	if b.err != nil || len(found) == 0 {
		return b.queuedSteps(connector, limit)
	}
	next = timeOf(later)
	if len(found) > limit {
		found, next = found[:limit], b.now
	}
	for _, s := range found {
		if !b.hasStep(s.key) {
			b.holdStep(s)
		}
		if held := b.steps[s.key]; held != nil {
			steps = append(steps, held)
		}
	}
	return steps, next
}

// queuedSteps is dueSteps where no step's time has come. A queued one is due all the same: the clock may have been set back.
func (b *batch) queuedSteps(connector flow.Address, limit int) (steps []*stepRow, next time.Time) {
	var queued bool
	var first int64
	b.row(`SELECT EXISTS (SELECT 1 FROM steps `+openSteps+`),
		coalesce((SELECT due FROM steps WHERE connector = $1 AND due IS NOT NULL ORDER BY due LIMIT 1), 0)`,
		args{string(connector), string(record.Queued)}, &queued, &first)
	if !queued {
		return nil, timeOf(first)
	}
	return b.findSteps(openSteps+`ORDER BY id LIMIT $3`, string(connector), string(record.Queued), limit), b.now
}

// firstDueAtHand returns when the first of a connector's steps that this transaction has dealt with is due, or zero.
func (b *batch) firstDueAtHand(connector flow.Address) (first time.Time) {
	for _, s := range b.touchedSteps {
		switch {
		case s.address != connector:
		case s.State == record.Queued:
			first = flow.Earliest(first, b.now)
		case s.State.Waiting():
			first = flow.Earliest(first, s.Due)
		}
	}
	return first
}
