package store

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// firstDeadline finds the first wait of a connector that ends after a time. The || keeps it on the index steps_due.
const firstDeadline = `SELECT due FROM steps WHERE connector = $1 AND due IS NOT NULL AND due > $2 AND state || '' = 'awaiting_ack' ORDER BY due LIMIT 1`

// FirstDeadline returns when the first wait at a connector ends, of those that end after a time, or zero.
func (s *Store) FirstDeadline(ctx context.Context, connector flow.ConnectorID, after time.Time) (time.Time, error) {
	var due int64
	found, err := s.readers.row(ctx, firstDeadline, args{string(connector), timeColumn(after)}, &due)
	if !found {
		return time.Time{}, err
	}
	return timeOf(due), err
}

// OldestInWork returns when the oldest message arrived that is queued or being worked at one of the connectors,
// or whose outputs there have yet to become steps. It returns zero for none.
func (s *Store) OldestInWork(ctx context.Context, connectors []flow.ConnectorID) (oldest time.Time, _ error) {
	const query = selectSteps + `WHERE id IN (
		(SELECT min(id) FROM steps WHERE connector = $1 AND state = 'queued' AND state <> 'succeeded'),
		(SELECT min(id) FROM steps WHERE connector = $1 AND state = 'sending' AND state <> 'succeeded'),
		(SELECT min(step) FROM published WHERE connector = $1))`
	for _, connector := range connectors {
		err := s.readers.each(ctx, query, args{string(connector)}, eachStep(func(s *stepRow) { oldest = flow.Earliest(oldest, s.Received) }))
		if err != nil {
			return oldest, err
		}
	}
	return oldest, nil
}

// claimWaits is claim for a connector at which steps wait for answers. Overdue ones that may not end yet are left as they are.
func (b *batch) claimWaits(connector flow.Address, q *connectorQueue) {
	id, now, until := string(connector), b.now.UnixNano(), timeColumn(q.Listening.Until())
	ended := b.findSteps(`WHERE connector = $1 AND due IS NOT NULL AND due <= $2 AND state || '' = 'awaiting_ack' ORDER BY due, id LIMIT $3`,
		id, min(now, until), Chunk)
	b.endWaits(q, ended)

	limit := q.Free
	steps := slices.Concat(
		b.findSteps(openSteps+`AND +due <= $3 ORDER BY id LIMIT $4`, id, string(record.Retrying), now, limit),
		b.findSteps(openSteps+`ORDER BY id LIMIT $3`, id, string(record.Queued), limit))
	for _, s := range steps {
		q.Held = !b.start(q, s) || q.Held
	}
	if q.Held || len(steps) >= limit || len(ended) == Chunk {
		q.Due = b.now
		return
	}
	b.flush()
	for _, due := range b.keys(`SELECT due FROM steps `+openSteps+`ORDER BY +due LIMIT 1`, id, string(record.Retrying)) {
		q.Due = timeOf(due)
	}
	for _, due := range b.keys(firstDeadline, id, min(now, until)) {
		q.Overdue = due <= now
		if !q.Overdue {
			q.Due = flow.Earliest(q.Due, timeOf(due))
		}
	}
}

// endWaits deals with waits whose time is up.
func (b *batch) endWaits(q *connectorQueue, waits []*stepRow) {
	var unread []unreadAnswer
	if len(waits) > 0 && q.Rule.ActsOnSilence() {
		unread = b.unreadAnswers(q.Rule, slices.MinFunc(waits, compareArrival).job)
	}
	for _, s := range waits {
		if s.Wait == nil { // it awaits an ack from when the connector had another type
			q.Held = !b.start(q, s) || q.Held
			continue
		}
		var later []rules.UnreadAnswer
		for _, answer := range unread {
			if answer.job > s.job.key || answer.early {
				later = append(later, answer.UnreadAnswer)
			}
		}
		if changes, silent := b.machine(s).AwaitAnswers(&s.Step, q.Listening, later); silent {
			b.endSilence(s)
		} else {
			b.follow(s, changes)
		}
	}
}

type unreadAnswer struct {
	rules.UnreadAnswer
	job int64
	// early says that it is retried under known keys, so it counts for a file that came after it.
	early bool
}

// unreadAnswers returns what has come for a connector's waits after a job or is still retried, and has not been given to them.
func (b *batch) unreadAnswers(rule *rules.Rule, after *jobRow) (unread []unreadAnswer) {
	b.flush()
	for _, connector := range rule.AnsweredBy {
		for _, state := range []record.StepState{record.Queued, record.Sending, record.Retrying, record.Batched, record.Failed} {
			var steps []*stepRow
			from := after.key + MaxSteps
			if state == record.Retrying {
				from = 0
			}
			b.each(selectSteps+openSteps+`AND id > $3 ORDER BY id LIMIT $4`, args{string(connector), string(state), from, Chunk}, scanSteps(&steps))
			for i, s := range steps {
				answer := unreadAnswer{job: jobKey(s.key)}
				answer.UnreadAnswer = rules.UnreadAnswer{Job: s.Job, Connector: b.store.Names().Address(connector), Received: s.Received, Failed: state == record.Failed}
				switch {
				case i == Chunk-1: // it stands for those that were not read, too
					answer.job = math.MaxInt64
				case slices.Contains(rule.MatchedBy, connector):
					answer.Keys = rules.AnswerKeys(&s.Step)
					answer.early = state == record.Retrying && answer.Keys != nil
				}
				unread = append(unread, answer)
			}
		}
	}
	return unread
}

// endSilence deals with a wait whose silence counts.
func (b *batch) endSilence(s *stepRow) {
	m := b.machine(s)
	var sender *stepRow
	var sent *record.Step
	if m.Wait.OnSilence == flow.SilenceResends {
		sender = b.lastDelivery(s)
	}
	if sender != nil && !b.answeredBetween(sender, s) {
		sent = &sender.Step
	}
	changes, resend := m.Silence(&s.Step, sent)
	b.follow(s, changes)
	if resend {
		b.follow(sender, b.machine(sender).SendAgain(&sender.Step))
	}
}

// answeredBetween says that an earlier wait has had an answer for the sender's file, so the partner has it.
func (b *batch) answeredBetween(sender, wait *stepRow) bool {
	for s := b.step(wait.From); s.ID != sender.ID; s = b.step(s.From) {
		if s.Wait != nil && len(s.Wait.Answers) > 0 {
			return true
		}
	}
	return false
}
