package store

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// unfinishedItems is the condition of the index steps_order.
const unfinishedItems = `lineage IS NOT NULL AND state IN ('queued', 'sending', 'retrying', 'awaiting_ack')`

// keepsItsPlace is false for a step that awaits its first copy, which may in turn be waiting for later files.
const keepsItsPlace = `(state || '' <> 'retrying' OR class IS NOT NULL)`

// firstSteps selects a connector's first step in each unfinished state, and its first unfinished item.
var firstSteps = func() string {
	var firsts []string
	for _, state := range []record.StepState{record.Queued, record.Sending, record.Retrying, record.AwaitingAck} {
		firsts = append(firsts, fmt.Sprintf(`(SELECT min(id) FROM steps WHERE connector = $1 AND state = '%s' AND state <> 'succeeded' AND %s)`, state, keepsItsPlace))
	}
	firsts = append(firsts, `(SELECT id FROM steps WHERE connector = $1 AND `+unfinishedItems+` AND `+keepsItsPlace+` ORDER BY lineage, id LIMIT 1)`)
	return `WHERE id IN (` + strings.Join(firsts, ", ") + `)`
}()

// compareArrival orders steps by their jobs, and within a job as their items stood in the file. Their own
// keys would not do, since an item that passes a processor sooner gets a lower one.
func compareArrival(a, b *stepRow) int {
	return cmp.Or(cmp.Compare(a.job.key, b.job.key), bytes.Compare(a.lineage, b.lineage))
}

// claimHead starts only the first unfinished step, and only when nothing that arrived before it is on its way.
func (b *batch) claimHead(connector flow.Address, q *connectorQueue) {
	q.Due = time.Time{}
	if q.Rule.Remembers {
		q.Due = b.wakeDueCopies(connector)
	}
	firsts := b.findSteps(firstSteps, string(connector))
	if slices.ContainsFunc(firsts, func(s *stepRow) bool { return s.State == record.Sending }) {
		q.Held = true
		return
	}
	if len(firsts) == 0 {
		return
	}
	head := slices.MinFunc(firsts, func(a, b *stepRow) int { return cmp.Or(compareArrival(a, b), cmp.Compare(a.key, b.key)) })
	for _, barrier := range q.Rule.Barriers(connector, b.wentBack()) {
		if b.isHeldUp(head, barrier) {
			return // wakeOrdered follows when that moves on
		}
	}
	if head.State == record.Queued || !head.Due.After(b.now) {
		q.Held = !b.start(q, head) || head.State == record.Sending
	}
	q.Due = flow.Earliest(q.Due, head.Due)
	if !head.State.Waiting() {
		q.Due = b.now
	}
}

// isHeldUp says that something at the barrier arrived before head, and holds it up.
func (b *batch) isHeldUp(head *stepRow, barrier rules.Barrier) bool {
	if barrier.OnTheWay && b.hasEarlierOutputs(barrier.Connector, head) {
		return true
	}
	for s := range b.stepsAt(barrier, head.job) {
		if compareArrival(s, head) < 0 && barrier.HoldsUp(&s.Step) {
			return true
		}
	}
	return false
}

// stepsAt yields the steps at a barrier that could hold up those of a job: the first unfinished ones and,
// only while the store is in doubt, the failed ones up to that job.
func (b *batch) stepsAt(barrier rules.Barrier, upTo *jobRow) iter.Seq[*stepRow] {
	connector := string(barrier.Connector)
	return func(yield func(*stepRow) bool) {
		for _, s := range b.findSteps(firstSteps, connector) {
			if !yield(s) {
				return
			}
		}
		var after int64
		for more := barrier.InDoubt; more; {
			failed := b.findSteps(openSteps+`AND id > $3 ORDER BY id LIMIT $4`, connector, string(record.Failed), after, Chunk)
			for _, s := range failed {
				if s.job.key > upTo.key || !yield(s) {
					return
				}
				after = s.key
			}
			more = len(failed) == Chunk
		}
	}
}

// hasEarlierOutputs says that a processor has outputs that come before head, and have yet to become steps.
func (b *batch) hasEarlierOutputs(connector flow.Address, head *stepRow) bool {
	for _, s := range b.findSteps(`WHERE id = (SELECT min(step) FROM published WHERE connector = $1)`, string(connector)) {
		// Outputs are released in order, so those that are left of head's own file come after it.
		ownFile := s.job == head.job && bytes.HasPrefix(head.lineage, s.lineage)
		if !ownFile && compareArrival(s, head) < 0 {
			return true
		}
	}
	return false
}

// wakeOrdered has the ordered connectors that wait for this one look at their first step again.
func (b *batch) wakeOrdered(q *connectorQueue) {
	for _, connector := range q.Rule.HoldsUp {
		after := b.queueOf(connector)
		after.refill, after.Due = true, b.now
	}
}
