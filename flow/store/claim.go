package store

import (
	"context"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// A connectorQueue is what one transaction knows of a connector's queue: which steps may start, and what
// the engine must be told after the commit.
type connectorQueue struct {
	Terms
	QueueNews
	// refill asks for the stored steps that are due, if any may be. claim asks in any case.
	refill, claim bool
	// nonePublished is set once the table published is known to have no row of the connector.
	nonePublished bool
	payloads      *payloadGroup
}

// goneRule serves the steps of a connector that is not in the flow file. Nothing says that its partner
// could tell a second copy from the first.
var goneRule = &rules.Rule{Gone: true, Alerts: true, Retry: rules.Retry{FailOnUnknown: true}}

func (b *batch) queueOf(connector flow.Address) *connectorQueue {
	q := b.queues[connector]
	if q == nil {
		q = new(connectorQueue)
		if d := b.store.dispatcher.Load(); d != nil {
			q.Terms = (*d).Terms(connector)
		}
		if q.Rule == nil {
			q.Rule = goneRule
		}
		if b.optimistic && q.needsTurnFirst() {
			b.fail(errConflict)
		}
		b.queues[connector] = q
	}
	return q
}

// Claim starts the due steps of a connector, as far as its terms allow. New steps and ended attempts
// do the same by themselves; this is for the passing of time.
func (s *Store) Claim(ctx context.Context, connector flow.Address) error {
	return s.submit(ctx, op{overlaps: true, run: func(b *batch) error {
		b.queueOf(connector).claim = true
		return nil
	}})
}

// afterLeaving frees what a step held in the state that it has just left: a worker, its place in the order, a unit of quota.
func (b *batch) afterLeaving(s *stepRow, state record.StepState) {
	q := b.queueOf(s.address)
	if state.Unfinished() && !s.State.Unfinished() {
		q.Ended, q.refill = true, true
		b.wakeOrdered(q)
	}
	if !s.State.Unfinished() {
		b.wakeCopies(s)
	}
	if s.State == record.Batched || s.AwaitsFirstCopy() { // neither holds up an ordered connector
		q.Ended = true
		b.wakeOrdered(q)
	}
	if state == record.Batched && s.InOpenBatch() {
		b.leaveGroup(s)
	}
	if state == record.Failed { // it may have held up later steps
		q.refill = true
		b.wakeOrdered(q)
	}
	if s.HoldsUnit && s.State != record.Sending && s.State != record.AwaitingAck {
		s.HoldsUnit, q.refill = false, true
		if s.State != record.Succeeded {
			b.exec(`DELETE FROM quota WHERE step = $1`, s.key)
		}
	}
}

// dispatch claims at the end of a transaction, so that a claim costs no sync of its own and a new
// step that can start at once is written only once.
func (b *batch) dispatch() {
	for _, s := range b.fresh {
		q := b.queueOf(s.address)
		switch {
		case s.State != record.Queued:
			continue
		case q.startsFromTable():
			q.refill = true
		case q.Free > 0 || q.Verdict != nil:
			b.start(q, s)
		}
	}
	b.fresh = nil
	var due []flow.Address
	for connector, q := range b.queues {
		switch {
		case !q.wantsClaim():
			continue
		case q.Free > 0 || q.Verdict != nil:
			due = append(due, connector)
		default:
			q.Due = b.now // ask again when one may start
		}
	}
	slices.Sort(due)
	for _, connector := range due {
		if q := b.queues[connector]; q.Rule.Batch.IsZero() {
			b.claim(connector, q)
		} else {
			b.claimWithGroups(connector, q)
		}
	}
}

func (q *connectorQueue) wantsClaim() bool { return q.claim || q.refill && q.startsFromTable() }

// startsFromTable says that a new step cannot start at once, since stored ones may have to go first.
func (q *connectorQueue) startsFromTable() bool {
	return q.Backlog || q.Ordered || q.Quota > 0 || q.Rate.Interval > 0
}

// claim starts the stored steps of a connector that are due, and notes when the next will be.
func (b *batch) claim(connector flow.Address, q *connectorQueue) {
	q.Complete = true
	if q.Rate.Interval > 0 {
		b.claimAtRate(connector, q)
	} else {
		b.claimStored(connector, q)
	}
}

func (b *batch) claimStored(connector flow.Address, q *connectorQueue) {
	if q.Quota > 0 && !b.withinQuota(connector, q) {
		return
	}
	if q.Ordered {
		b.claimHead(connector, q)
		return
	}
	if q.Rule.Waits() {
		b.claimWaits(connector, q)
		return
	}
	limit := q.Free
	if q.Verdict != nil {
		limit = Chunk
	}
	steps, next := b.dueSteps(connector, limit)
	for _, s := range steps {
		if !b.start(q, s) {
			q.Held = true
			if q.Verdict == nil {
				break
			}
		}
	}
	q.Due = flow.Earliest(next, b.firstDueAtHand(connector))
}

// openSteps repeats the condition of the index steps_open, so that it is used.
const openSteps = `WHERE connector = $1 AND state = $2 AND state <> 'succeeded' `

// start takes a due step out of the queue, or returns false if it must wait for a running attempt.
func (b *batch) start(q *connectorQueue, s *stepRow) bool {
	if !s.State.Waiting() {
		return true
	}
	if b.holdAtRewiring(s) || b.holdSecondVersion(s) || b.holdForestalled(s) {
		return true
	}
	if changes, held := b.machine(s).HoldStaleBatch(&s.Step, q.Ordered); held {
		b.follow(s, changes)
		return true
	}
	need := b.standIn(q, s)
	if need == rules.NeedsNothing {
		return true
	}
	alone := rules.RunsAlone(&s.Step)
	if q.Free <= 0 || alone && (q.Busy || len(q.Claims) > 0) {
		return false
	}
	// Only now, since a connector that is parked or gone has no recipient to compare.
	if changes, held := b.machine(s).HoldRedirected(&s.Step); held {
		b.follow(s, changes)
		return true
	}
	changes := b.machine(s).Start(&s.Step, rules.NewAttemptID())
	b.follow(s, changes)
	if s.State != record.Sending {
		return true
	}
	s.Running.Node = b.store.nodeID()
	q.Free--
	if alone {
		q.Free = 0
	}
	if q.Quota > 0 {
		s.HoldsUnit = true
		b.exec(`INSERT INTO quota (step, connector, at) VALUES ($1, $2, $3) ON CONFLICT (step) DO UPDATE SET at = excluded.at`,
			s.key, string(s.address), b.now.UnixNano())
	}
	c := &Claim{
		Step: s.ID, Job: s.Job, Attempt: s.Running.ID, Connector: s.address, Via: s.Via, Content: s.Content,
		Received: s.Received, Checkpoint: s.Checkpoint, NotArrived: s.Cycle.NotArrived,
		Takeovers: s.Takeovers, Repeated: s.Tries > 0, Key: s.job.Key, Alone: alone,
		Loaded: s.payload, Behind: s.Behind, Final: need == rules.NeedsFinalTry, PassedOn: s.PassedOn, ToAnswer: s.ToAnswer,
	}
	q.groupPayload(c)
	q.Claims = append(q.Claims, c)
	return true
}

// standIn lets the connector's outage verdict deal with the step if it can, and says what the step still needs.
func (b *batch) standIn(q *connectorQueue, s *stepRow) rules.Need {
	if q.Verdict == nil {
		return rules.NeedsTry
	}
	changes, need := b.machine(s).StandIn(&s.Step, q.Verdict)
	if need == rules.NeedsNothing {
		b.follow(s, changes)
	}
	return need
}

// sumUpQueues fills in the news of each connector.
func (b *batch) sumUpQueues() {
	for _, s := range b.touchedSteps {
		if !s.State.Unfinished() {
			continue
		}
		q := b.queueOf(s.address)
		q.Oldest = flow.Earliest(q.Oldest, s.Received)
		if s.State.Waiting() && !q.Complete {
			q.Due = flow.Earliest(q.Due, s.Due)
		}
	}
	// Claims and reports may have queued steps at a connector that was already complete.
	for _, s := range b.fresh {
		q := b.queueOf(s.address)
		if s.State == record.Queued {
			q.Due = flow.Earliest(q.Due, s.Due)
		}
	}
	b.news.Queues = make(map[flow.Address]QueueNews, len(b.queues))
	for connector, q := range b.queues {
		b.news.Queues[connector] = q.QueueNews
	}
}
