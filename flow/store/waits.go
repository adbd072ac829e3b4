package store

import (
	"context"
	"database/sql"
	"math"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// The table waits has a row for each key under which a step has waited. Of the rows for one key, the last
// is that of the step that took it last. A row stays as long as its step, since a refusal may follow an acceptance.

const latestWait = `SELECT step FROM waits WHERE connector = $1 AND hash = $2 AND step <= $3 ORDER BY step DESC LIMIT 1`

// anyStep is the bound in latestWait that leaves out no step.
const anyStep int64 = math.MaxInt64

// takeKeys gives a step its keys, all or none, and returns why it cannot have them.
func (b *batch) takeKeys(s *stepRow, keys flow.WaitKeys) *flow.Failure {
	beforeEdit := b.waitsBeforeEdit(s)
	if len(beforeEdit) > 0 {
		if sender := b.lastDelivery(s); sender != nil && sender.Tries == 0 {
			return rules.UnsentEdit(&beforeEdit[len(beforeEdit)-1].Step)
		}
	}
	holders := map[string]int64{}
	for _, key := range slices.Concat(keys.Parts, keys.Whole) {
		var step int64
		if b.row(latestWait, args{string(s.address), hashOf(key), anyStep}, &step) {
			if inUse := b.keyInUse(key, s, step); inUse != nil {
				return inUse
			}
		}
		holders[key] = step
	}
	for key, holder := range holders {
		if holder > s.key {
			b.exec(`DELETE FROM waits WHERE connector = $1 AND hash = $2 AND step > $3`, string(s.address), hashOf(key), s.key)
		}
		b.exec(`INSERT INTO waits (connector, hash, step) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, string(s.address), hashOf(key), s.key)
	}
	for _, old := range beforeEdit {
		b.supersede(old, "job "+s.Job+" has sent a newer version of the file")
	}
	return nil
}

// waitsBeforeEdit returns the steps at which earlier versions of a whole file have waited, at the connector of s.
func (b *batch) waitsBeforeEdit(s *stepRow) (waits []*stepRow) {
	if s.Item != nil {
		return nil
	}
	for _, earlier := range b.earlierEdits(s.job) {
		waits = append(waits, b.findSteps(`WHERE id BETWEEN $1 AND $2 AND connector || '' = $3 AND lineage IS NULL`, earlier, earlier+MaxSteps, string(s.address))...)
	}
	return slices.DeleteFunc(waits, func(old *stepRow) bool { return old.Wait == nil })
}

func (b *batch) keyInUse(key string, s *stepRow, holder int64) *flow.Failure {
	if step := b.stepAt(holder); step != nil {
		return rules.KeyInUse(key, &s.Step, &step.Step)
	}
	return nil
}

// Answers are what an attempt has to say to waits. They are applied in the transaction that ends it, so
// no crash can apply one twice.
type Answers struct {
	// At is the connector at which the steps wait.
	At flow.ConnectorID
	// SHA256 and Evidence are of the attempt's payload. Evidence is nil if that is too large to copy.
	SHA256   []byte
	Evidence []byte

	list []foundAnswer
}

type foundAnswer struct {
	flow.Answer
	// wait is the row key of the step that it is for.
	wait int64
}

// A FoundWait is the step that an answer is for. The zero value is none.
type FoundWait struct {
	// Waiting says that the step has not ended.
	Waiting bool
	key     int64
	// name is the file's, as the column has it.
	name string
}

// Add takes an answer, or returns false if no step was found for it.
func (a *Answers) Add(answer flow.Answer, to FoundWait) bool {
	if to.key != 0 {
		a.list = append(a.list, foundAnswer{answer, to.key})
	}
	return to.key != 0
}

// FindWait returns the step at a connector that the answer of a claim means by a key.
//
// That is the latest step with the key, leaving out files that arrived after the answer unless there is no
// other. So an answer that was held up or is replayed cannot settle a later file with the same key.
func (s *Store) FindWait(ctx context.Context, c *Claim, at flow.ConnectorID, key string) (wait FoundWait, _ error) {
	_, own := parseID(c.Step)
	for _, last := range []int64{jobKey(own) + MaxSteps, anyStep} {
		var state record.StepState
		found, err := s.readers.row(ctx, `SELECT id, state, name FROM steps WHERE id = (`+latestWait+`)`,
			args{string(at), hashOf(key), last}, &wait.key, &state, &wait.name)
		if found || err != nil {
			wait.Waiting = state.Unfinished()
			return wait, err
		}
	}
	return wait, nil
}

// SendingBetween says that one of the connectors is sending a file that arrived after that of a wait, and
// no later than the answer of a claim.
func (s *Store) SendingBetween(ctx context.Context, connectors []flow.ConnectorID, wait FoundWait, c *Claim) (bool, error) {
	_, own := parseID(c.Step)
	values := args{wait.key, jobKey(own) + MaxSteps, own}
	places := make([]string, len(connectors))
	for i, connector := range connectors {
		places[i] = values.add(string(connector))
	}
	return s.readers.row(ctx, `SELECT id FROM steps WHERE connector IN (`+strings.Join(places, ", ")+`)
		AND state = 'sending' AND state <> 'succeeded' AND +id > $1 AND +id <= $2 AND id <> $3 LIMIT 1`, values, new(int64))
}

// ApproachingBetween returns a step at one of the connectors whose file has yet to wait, and may take the key
// from a wait that has ended. It arrived after that one, and no later than the answer of a claim. The key of such a
// file is not known, so before at, where the waits are, only one of the same name counts.
func (s *Store) ApproachingBetween(ctx context.Context, connectors []flow.ConnectorID, at flow.ConnectorID, wait FoundWait, c *Claim) (found *record.Step, _ error) {
	const query = selectSteps + `WHERE id IN (SELECT id FROM steps WHERE connector = $1 AND state <> 'succeeded'
		AND state IN ('queued', 'sending', 'retrying', $2, $3) AND id > $4 AND id <= $5 LIMIT $6) AND (name = $7 OR connector = $8)`
	_, own := parseID(c.Step)
	for _, connector := range connectors {
		awaiting, failed := record.AwaitingAck, record.Failed
		if connector == at { // those have their keys
			awaiting, failed = record.Queued, record.Queued
		}
		values := args{string(connector), string(awaiting), string(failed), jobKey(wait.key) + MaxSteps, jobKey(own) - 1, Chunk, wait.name, string(at)}
		err := s.readers.each(ctx, query, values, eachStep(func(step *stepRow) {
			if rules.MayBeAnswered(&step.Step) {
				s.label(step)
				found = &step.Step
			}
		}))
		if found != nil || err != nil {
			return found, err
		}
	}
	return nil, nil
}

// prefetched returns what op.steps needs for the steps that the answers are for.
func (a *Answers) prefetched() (steps []string) {
	if a == nil {
		return nil
	}
	for _, found := range a.list {
		steps = append(steps, makeID(0, found.wait))
	}
	return steps
}

// settleWaits does what a running attempt that has not failed asks of waits, and returns its result after that.
func (b *batch) settleWaits(s *stepRow, e Ending) rules.Result {
	result := e.Result
	switch {
	case result.Failure != nil:
	case result.Waits != nil && s.Cycle.Ending == "":
		result.Failure = b.takeKeys(s, *result.Waits)
	case e.Answers != nil:
		result.Failure = b.answer(s, e.Answers)
		if result.Failure == nil {
			result.Receipt.Summary = rules.AnswersSummary(s.Answered)
		}
	}
	return result
}

// answer applies all the answers of a step, or returns why it applies none.
func (b *batch) answer(s *stepRow, answers *Answers) *flow.Failure {
	for _, a := range answers.list {
		// Retention or a reload may have come since the step was found.
		if wait := b.stepAt(a.wait); wait == nil || wait.Wait == nil || !b.machine(wait).Waits() {
			return rules.NoWaitFor(a.Key, b.store.Names().Address(answers.At))
		}
	}
	s.Answered = nil
	for _, a := range answers.list {
		wait := b.stepAt(a.wait)
		b.store.label(wait)
		if report, due := b.machine(wait).AnswerContradicts(&wait.Step, a.Answer); due {
			b.notice(report)
		}
		heard := record.LinkedAnswer{Answer: a.Answer, Job: s.Job, Step: s.ID, Name: s.Name, SHA256: answers.SHA256}
		changes := b.machine(wait).Answer(&wait.Step, heard, answers.Evidence)
		b.follow(wait, changes)
		if changes.Throws() && wait.PassedOn {
			b.holdBluePath(wait)
		}
		taken := wait.Wait.Answers[len(wait.Wait.Answers)-1].Answer
		s.Answered = append(s.Answered, record.LinkedAnswer{Answer: taken, At: b.now, Job: wait.Job, Step: wait.ID, Name: wait.Name})
	}
	return nil
}

// holdBluePath stops what has yet to follow from an acceptance that the partner has taken back.
func (b *batch) holdBluePath(wait *stepRow) {
	b.eachOpenStepAfter(wait.ID, func(s, first *stepRow) bool {
		if first.Via == record.ViaNext {
			b.holdUnsent(s, rules.RefusedSince(&wait.Step))
		}
		return true
	})
}

// holdUnsent holds a step that has yet to send, or the closed batch that it is in.
func (b *batch) holdUnsent(s *stepRow, why flow.Failure) {
	if !s.InClosedBatch() {
		b.follow(s, b.machine(s).HoldUnsent(&s.Step, why))
		return
	}
	for _, ofBatch := range b.stepsOfBatch(s) {
		if !ofBatch.AfterDelivery {
			b.holdUnsent(ofBatch, why)
		}
	}
}

// lastDelivery returns the step at the last target on the path that led to s, or nil.
func (b *batch) lastDelivery(s *stepRow) *stepRow {
	for s != nil && s.AfterDelivery {
		from := b.step(s.From)
		if from != nil && rules.KindOf(s.Via).FollowsSuccess && b.machine(from).SendsFiles() {
			return from
		}
		s = from
	}
	return nil
}

// callOffResend keeps a further copy from going once its wait needs none.
func (b *batch) callOffResend(wait *stepRow) {
	if sender := b.step(wait.Wait.Resender); sender != nil {
		b.follow(sender, b.machine(sender).CallOff(&sender.Step))
	}
}

func (b *batch) moveWaits(from, successor flow.ConnectorID) int {
	return int(b.changes(`UPDATE waits SET connector = $2 WHERE connector = $1
		AND (hash, step) IN (SELECT hash, step FROM waits WHERE connector = $1 LIMIT $3)`, string(from), string(successor), Chunk))
}

// auditWaits compares the table with the keys of the steps. A step that has ended may have lost a key to an earlier one.
func (a *rowAudit) auditWaits(ctx context.Context) error {
	var strays []int64
	err := a.sql.each(ctx, `SELECT DISTINCT step FROM waits WHERE NOT EXISTS (SELECT 1 FROM steps WHERE id = step) LIMIT $1`, args{maxFaults}, collect(&strays))
	for _, step := range strays {
		a.fault("a key is kept for a wait that is gone, in row %d", step)
	}
	for after, more := int64(0), true; err == nil && more; {
		var keys []int64
		err = a.sql.each(ctx, `SELECT id FROM steps WHERE state = 'awaiting_ack' AND id > $1 ORDER BY id LIMIT $2`, args{after, Chunk}, collect(&keys))
		more = len(keys) > 0
		if err == nil && more {
			after = keys[len(keys)-1]
			err = a.auditWaitsBetween(ctx, keys[0], after)
		}
	}
	return err
}

func (a *rowAudit) auditWaitsBetween(ctx context.Context, first, last int64) error {
	var steps []*stepRow
	err := a.sql.each(ctx, selectSteps+`WHERE state = 'awaiting_ack' AND id BETWEEN $1 AND $2`, args{first, last}, func(rows *sql.Rows) error {
		_ = scanSteps(&steps)(rows) // page has told of a step that cannot be read
		return nil
	})
	for _, s := range steps {
		if err == nil && s.Wait != nil {
			err = a.auditKeys(ctx, s)
		}
	}
	return err
}

func (a *rowAudit) auditKeys(ctx context.Context, s *stepRow) error {
	for _, key := range s.Wait.Keys {
		// The row's connector is not compared, since a rename moves rows and steps in turn.
		found, err := a.sql.row(ctx, `SELECT step FROM waits WHERE step = $1 AND hash = $2 AND NOT EXISTS
			(SELECT 1 FROM waits later WHERE later.connector = waits.connector AND later.hash = $2 AND later.step > $1)`, args{s.key, hashOf(key.Key)}, new(int64))
		if err != nil {
			return err
		}
		if !found {
			a.fault("step %s waits under the key %.100q, but no answer would find it", s.ID, key.Key)
		}
	}
	return nil
}
