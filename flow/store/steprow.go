package store

import (
	"database/sql"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// A stepRow is a step as stored. Its cbor tags, beside those of record.Step, are the store's format.
type stepRow struct {
	record.Step
	// Spilled counts the step's rows in history.
	Spilled int64 `cbor:"100,keyasint,omitempty"`
	// Splitter is the processor that made the step's item.
	Splitter flow.Address `cbor:"101,keyasint,omitempty"`
	// HoldsUnit says that the step has a row in quota that it would give back.
	HoldsUnit bool `cbor:"102,keyasint,omitempty"`
	// KeptBy is the key of the last later job in which the step's item has come again.
	KeptBy int64 `cbor:"110,keyasint,omitempty"`
	// Behind lists steps of an older version of its item that were being sent when it was made.
	Behind []string `cbor:"111,keyasint,omitempty"`
	// Comparison is that of the outputs of an edit's step. It has come as far as NextChunk, until Compared.
	Comparison rules.Comparison `cbor:"120,keyasint,omitzero"`
	NextChunk  int64            `cbor:"121,keyasint,omitempty"`
	Compared   bool             `cbor:"122,keyasint,omitempty"`
	// ReplayedAt is set for a replay and what follows it. It is a key between the jobs that came before
	// the request and those that come after it.
	ReplayedAt int64 `cbor:"123,keyasint,omitempty"`
	// ReplayAsked is the time of that request, in Unix nanoseconds.
	ReplayAsked int64 `cbor:"124,keyasint,omitempty"`
	// HeldUnder is the wiring for which the step or one before it has been held, so that a person's retry is not.
	HeldUnder rules.WiringID `cbor:"125,keyasint,omitempty"`
	// MadeUnder is the wiring under which it was made, unless that is its job's.
	MadeUnder rules.WiringID `cbor:"129,keyasint,omitempty"`
	// FallbackOf are the steps that have fallen back on the way here, until a target has delivered or a person has been asked.
	FallbackOf []string `cbor:"126,keyasint,omitempty"`
	// ReliesOn are the steps of earlier copies whose outputs a processor's step has not made again. Those have its ID in ReliedOnBy.
	ReliesOn   []string `cbor:"127,keyasint,omitempty"`
	ReliedOnBy []string `cbor:"128,keyasint,omitempty"`
	// Trail is nil unless the step is after a unique key, or in a batch's job.
	Trail *trail `cbor:"160,keyasint,omitempty"`
	// Copies are the keys of the steps that wait to see whether this one leads to a delivery.
	Copies []int64 `cbor:"161,keyasint,omitempty"`
	// FirstCopy is the pass that the step waits for. It counts for this step even once its window is over.
	FirstCopy *pass `cbor:"162,keyasint,omitempty"`

	key     int64
	lineage lineage
	// ended is when the step took the state in which it has finished, or zero.
	ended   int64
	address flow.Address
	job     *jobRow
	version *version
	// payload may be at hand in the transaction that made the step.
	payload                   *Payload
	counted                   stepCounts
	touched, dirty, unwritten bool
}

// stepCounts is what the job's counts and the connector's tally and totals hold for a step.
type stepCounts struct {
	state       record.StepState
	outcome     bool
	tries       int
	ended, size int64
	answer      record.AnswerOutcome
}

func (s *stepRow) counts() stepCounts {
	return stepCounts{s.State, rules.IsOutcome(&s.Step), s.Tries, s.ended, s.Size, rules.AnswerOutcome(&s.Step)}
}

var (
	newSteps     = newTable("steps", []string{"id", "connector", "name", "item", "lineage", "state", "ended", "due", "class", "ref", "body"}, "")
	changedSteps = updating("steps", "state", "ended", "due", "class", "ref", "body")
	historyTable = newTable("history", []string{"step", "seq", "body"}, "")
)

const (
	stepColumns = `id, connector, state, ended, lineage, body`
	selectSteps = `SELECT ` + stepColumns + ` FROM steps `
)

// scanSteps reads the rows of selectSteps.
func scanSteps(list *[]*stepRow) func(*sql.Rows) error {
	return eachStep(func(s *stepRow) { *list = append(*list, s) })
}

func eachStep(do func(*stepRow)) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		s, err := scanStep(rows)
		if err == nil {
			do(s)
		}
		return err
	}
}

// scanStep reads stepColumns, and any that follow them into more.
func scanStep(rows *sql.Rows, more ...any) (*stepRow, error) {
	s := new(stepRow)
	var connector, state string
	err := rows.Scan(append([]any{&s.key, &connector, &state, &s.ended, (*[]byte)(&s.lineage), decoded{s}}, more...)...)
	if err != nil {
		return nil, err
	}
	s.address, s.State = flow.Address(connector), record.StepState(state)
	s.ConnectorID, s.Job = s.address, JobOf(s.ID)
	s.counted = s.counts()
	return s, nil
}

// findSteps returns the steps that match the end of a query, as this transaction has them.
func (b *batch) findSteps(where string, values ...any) []*stepRow {
	b.flush()
	keys := b.keys(`SELECT id FROM steps `+where, values...)
	b.loadSteps(slices.Clone(keys))
	found := make([]*stepRow, 0, len(keys))
	for _, key := range keys {
		if s := b.steps[key]; s != nil {
			found = append(found, s)
		}
	}
	return found
}

// loadSteps reads those of the steps that are not at hand, and their jobs.
func (b *batch) loadSteps(keys []int64) {
	keys = slices.DeleteFunc(keys, b.hasStep)
	if len(keys) == 0 {
		return
	}
	var found []*stepRow
	among, list := b.store.db.among(keys)
	b.each(selectSteps+`WHERE `+among, args{list}, scanSteps(&found))
	for i, key := range keys {
		keys[i] = jobKey(key)
	}
	b.loadJobs(slices.Compact(keys))
	for _, s := range found {
		b.holdStep(s)
	}
}

// holdStep puts a step that has been read in the cache, if its job is there.
func (b *batch) holdStep(s *stepRow) {
	s.job = b.jobs[jobKey(s.key)]
	if s.job != nil && !s.job.Purging {
		b.hold(s)
		b.touchStep(s)
		b.learnGroup(s)
	}
}

// hasStep says that a step is at hand, and then counts it as used.
func (b *batch) hasStep(key int64) bool {
	s := b.steps[key]
	if s != nil {
		b.touchStep(s)
	}
	return s != nil
}

// step returns nil if there is none with that ID.
func (b *batch) step(id string) *stepRow {
	stamp, key := parseID(id)
	if s := b.stepAt(key); s != nil && s.job.Stamp == stamp {
		return s
	}
	return nil
}

func (b *batch) stepAt(key int64) *stepRow {
	if !b.hasStep(key) {
		b.loadSteps([]int64{key})
	}
	return b.steps[key]
}

// newStep queues a message at a connector. from is nil for the source.
func (b *batch) newStep(j *jobRow, from *stepRow, to flow.Address, via record.Via, c record.Content) *stepRow {
	j.Steps++
	if j.Steps > MaxSteps {
		b.fail(fmt.Errorf("job %s has more than %d steps", j.id(), MaxSteps))
	}
	s := &stepRow{key: j.key + j.Steps, address: to, job: j, payload: b.payloads[c.Payload], unwritten: true}
	s.Step = record.Step{
		ID: makeID(j.Stamp, s.key), Job: j.id(), ConnectorID: to, Via: via, Content: c,
		State: record.Queued, Due: b.now, Received: j.Received, Cycle: record.Cycle{Started: b.now},
	}
	if from != nil {
		s.From, s.Splitter, s.Received = from.ID, from.Splitter, from.Received
		s.lineage, s.KeptBy = b.lineageOf(from), from.KeptBy
		s.AfterDelivery = b.machine(from).AfterDelivery(&from.Step, via)
		s.Forked, s.Displaced, s.HeldUnder = from.Forked, from.Displaced, from.HeldUnder
		s.FallbackOf = b.machine(from).FallbackOf(&from.Step, from.FallbackOf, via)
		if now := b.store.wiringID(); now != j.Wiring {
			s.MadeUnder = now
		}
		from.extendTrail(s)
		if c.Error != nil && c.Item == from.Item {
			from.RedSteps = append(from.RedSteps, s.ID)
		}
	}
	b.hold(s)
	b.visit(to, s.key)
	if c.Name != j.Original.Name && (from == nil || c.Name != from.Name) {
		b.noteName(s)
	}
	b.fresh = append(b.fresh, s)
	b.saveStep(s)
	return s
}

func (b *batch) touchStep(s *stepRow) {
	if s.touched {
		return
	}
	s.touched, b.touchedSteps = true, append(b.touchedSteps, s)
	if b.optimistic {
		b.store.cluster.turn.steps.relyOn(s.key, s.version)
		b.touchJob(s.job)
	}
}

// saveStep marks a step as changed, and brings all that counts it up to date.
func (b *batch) saveStep(s *stepRow) {
	b.touchStep(s)
	if !s.dirty {
		s.dirty, b.dirtySteps = true, append(b.dirtySteps, s)
	}
	if s.State != s.counted.state {
		s.noteEnd(b.now)
	}
	was, is := s.counted, s.counts()
	if was == is {
		return
	}
	s.counted = is
	j := s.job
	b.saveJob(j)
	j.Retries += max(is.tries-1, 0) - max(was.tries-1, 0)
	j.addCount(was, -1)
	j.addCount(is, 1)
	b.count(s, was, is)
	b.totalStep(s, was, -1)
	b.totalStep(s, is, 1)
	if was.state != is.state && was.state != "" {
		b.afterLeaving(s, was.state)
	}
}

// addCount adds a step to the job's counts n times.
func (j *jobRow) addCount(c stepCounts, n int) {
	if c.state != "" {
		j.Counts.Add(c.state, n)
	}
	if c.outcome {
		j.Outcomes.Add(c.state, n)
	}
}

// A row keeps this many attempts, and events to match, so that rewriting it stays cheap.
const (
	inlineAttempts = 16
	inlineEvents   = 3 * inlineAttempts
)

type history struct {
	Attempts []record.Attempt `cbor:"1,keyasint"`
	Events   []record.Event   `cbor:"2,keyasint"`
}

func (b *batch) putStep(s *stepRow) {
	s.dirty, s.version = false, b.version
	if len(s.Attempts) > inlineAttempts || len(s.Events) > inlineEvents {
		older := max(len(s.Attempts)-1, 0) // the rules still need the last attempt
		b.put(historyTable, s.key, s.Spilled, encode(history{s.Attempts[:older], s.Events}))
		s.Attempts, s.Events, s.Spilled = s.Attempts[older:], nil, s.Spilled+1
	}
	var item, due, class, ref any
	if s.Item != nil {
		item = optional(s.Item.Key)
	}
	if s.State.Waiting() {
		due = s.Due.UnixNano()
	}
	if s.Failure != nil {
		class = string(s.Failure.Class)
	}
	if s.Receipt != nil {
		ref = optional(s.Receipt.Ref)
	}
	if s.unwritten {
		b.put(newSteps, s.key, string(s.address), folded(s.Name), item, s.lineage.column(), string(s.State), s.ended, due, class, ref, encode(s))
	} else {
		b.put(changedSteps, string(s.State), s.ended, due, class, ref, encode(s), s.key)
	}
	s.unwritten = false
}
