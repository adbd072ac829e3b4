package store

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
)

// A unique key (flow.Unique) is a lasting row of arrivals, with its processor in place of a source. The row
// lists the messages that have passed. What became of one is not written there, which would cost every
// delivery a write: it is traced through the steps when a repeat comes.

const (
	// mostTraced is how many steps one trace reads.
	mostTraced = 10_000
	// mostPasses is how many passes of one key are kept, beside those that stand.
	mostPasses = 16
	// mostCopies is how many waiting copies one step wakes. Further ones look again by themselves.
	mostCopies = 100
)

// A pass is one message that has passed under a key. Its cbor tags are the store's format.
type pass struct {
	Step string    `cbor:"1,keyasint"`
	At   time.Time `cbor:"2,keyasint"`
	// Untraced says that no trace can show a whole delivery, or that there was none. Retention has removed steps
	// that left it open, or its items rest on those of other jobs.
	Untraced bool     `cbor:"3,keyasint,omitempty"`
	SHA256   [32]byte `cbor:"4,keyasint"`
	// ReservedBy is the attempt that has yet to succeed for this pass to count. See parts.go.
	ReservedBy string `cbor:"5,keyasint,omitempty"`
}

// A trail is kept on the steps from which a trace may start, and on all that follow them on a blue path.
// Its cbor tags are the store's format.
type trail struct {
	// Starts are the keys of the steps from which a trace leads here.
	Starts []int64 `cbor:"1,keyasint"`
	// Followers counts the steps that follow this one directly. Their keys lie from First to Last.
	Followers int   `cbor:"2,keyasint,omitempty"`
	First     int64 `cbor:"3,keyasint,omitempty"`
	Last      int64 `cbor:"4,keyasint,omitempty"`
	// UniqueKey is the one under which the step has passed.
	UniqueKey string `cbor:"5,keyasint,omitempty"`
}

func (s *stepRow) startTrail() {
	s.Trail = cmp.Or(s.Trail, new(trail))
	s.Trail.Starts = append(slices.Clip(s.Trail.Starts), s.key)
}

// extendTrail notes a new step that follows s.
func (s *stepRow) extendTrail(next *stepRow) {
	if s.Trail == nil || rules.KindOf(next.Via).FollowsThrow {
		return
	}
	next.Trail = &trail{Starts: s.Trail.Starts}
	s.Trail.Followers++
	s.Trail.First, s.Trail.Last = cmp.Or(s.Trail.First, next.key), next.key
}

// uniqueKey returns the zero key unless the attempt's output has one.
func (e Ending) uniqueKey() arrivalKey {
	if e.Outputs == nil || e.Outputs.unique == nil {
		return arrivalKey{}
	}
	return arrivalKey{e.Claim.Connector, e.Outputs.unique.Key}
}

// checkUnique returns the ending of an attempt whose output has a unique key, as it is to be stored.
func (b *batch) checkUnique(s *stepRow, e Ending) Ending {
	u, sum := *e.Outputs.unique, e.Outputs.chunk[0].Blob.Sum
	passes := slices.DeleteFunc(b.passesOf(e.Claim.Connector, u.Key), func(p pass) bool { return b.now.Sub(p.At) >= u.Window })
	if first := s.FirstCopy; first != nil && b.now.Sub(first.At) >= u.Window {
		_, key := parseID(first.Step)
		first.Untraced = first.Untraced || b.job(jobKey(key)) == nil
		passes = slices.Insert(passes, 0, *first)
	}
	s.FirstCopy = nil

	var kept []pass
	var replaced []int64
	earlier, found := make([]rules.EarlierCopy, len(passes)), make([]traced, len(passes))
	for i, p := range passes {
		found[i] = b.stateOf(p, s, u.DropEqual && p.SHA256 == sum)
		earlier[i] = rules.EarlierCopy{Job: JobOf(p.Step), Passed: p.At, SameBytes: p.SHA256 == sum, Edited: b.isEditOf(s, p.Step), State: found[i].state}
		if found[i].state == rules.CopyUndelivered {
			replaced = append(replaced, found[i].steps...)
		}
		// An undelivered one stays for a while, since a person may yet send it.
		if found[i].state != rules.CopyUndelivered || len(passes)-i < mostPasses {
			kept = append(kept, p)
		}
	}
	var verdict rules.CopyVerdict
	e.Result, verdict = b.machine(s).JudgeCopy(&s.Step, u, earlier, e.Result)
	if verdict == rules.CopyWaits {
		i := slices.IndexFunc(earlier, func(c rules.EarlierCopy) bool { return c.SameBytes && c.State == rules.CopyOnItsWay })
		watched := b.watch(found[i].unfinished, s)
		s.FirstCopy = &passes[i]
		b.follow(s, b.machine(s).AwaitFirstCopy(&s.Step, watched))
	}
	if verdict != rules.CopyPasses {
		e.Outputs, e.dropped = nil, true
		return e
	}
	b.loadSteps(slices.Clone(replaced))
	for _, key := range replaced {
		if old := b.steps[key]; old != nil {
			b.machine(old).Yield(&old.Step, s.Job)
			b.saveStep(old)
		}
	}
	s.startTrail()
	s.Trail.UniqueKey = u.Key
	b.rememberRandom(e.uniqueKey(), &arrivalRow{Key: u.Key, Passes: append(kept, pass{Step: s.ID, At: b.now, SHA256: sum})}, true)
	return e
}

// watch has the first few of the steps wake a copy when they end, and says whether any will.
func (b *batch) watch(steps []int64, waiting *stepRow) (watched bool) {
	const most = 8
	for _, key := range steps[:min(len(steps), most)] {
		s := b.stepAt(key)
		switch {
		case s == nil:
		case slices.Contains(s.Copies, waiting.key):
			watched = true
		case len(s.Copies) < mostCopies:
			s.Copies, watched = append(s.Copies, waiting.key), true
			b.saveStep(s)
		}
	}
	return watched
}

// wakeCopies follows the end of a step.
func (b *batch) wakeCopies(s *stepRow) {
	copies := s.Copies
	s.Copies = nil
	for _, key := range copies {
		if waiting := b.stepAt(key); waiting != nil && b.machine(waiting).WakeCopy(&waiting.Step) {
			b.saveStep(waiting)
		}
	}
}

// wakeDueCopies is for an ordered connector, where copies that wait stand aside. It returns when the next is due.
func (b *batch) wakeDueCopies(connector flow.Address) time.Time {
	for {
		next := b.findSteps(`WHERE connector = $1 AND due IS NOT NULL AND NOT `+keepsItsPlace+` ORDER BY due LIMIT 1`, string(connector))
		switch {
		case len(next) == 0:
			return time.Time{}
		case next[0].Due.After(b.now) || !b.machine(next[0]).WakeCopy(&next[0].Step):
			return next[0].Due
		}
		b.saveStep(next[0])
	}
}

// traced is the state of a copy, with the keys of its steps, and of those of them that go on.
type traced struct {
	state             rules.CopyState
	steps, unfinished []int64
}

// stateOf spares the trace where a job's counts tell enough. toDrop says that the copy which asks waits for this one, and is then dropped.
func (b *batch) stateOf(p pass, asking *stepRow, toDrop bool) traced {
	_, key := parseID(p.Step)
	j := b.job(jobKey(key))
	switch {
	case p.Untraced:
		return traced{state: rules.CopyInDoubt}
	case j == nil || j.Purging: // forgetUndelivered has had its turn
		return traced{state: rules.CopyDelivered}
	case j.Counts.Failed+j.Counts.Canceled+j.Counts.Superseded+j.Counts.Batched > 0:
		return b.trace(key, asking.key, toDrop)
	case j.Counts.Unfinished() == 0:
		return traced{state: rules.CopyDelivered}
	case !toDrop:
		return traced{state: rules.CopyOnItsWay}
	}
	found := b.trace(key, asking.key, true)
	if found.state == rules.CopyInDoubt && j != asking.job { // it has too many steps, and its counts will tell
		found.state = rules.CopyOnItsWay
	}
	return found
}

// trace follows the trail from a step, leaving out the step with the key skip. whole is as in rules.Trace.
func (b *batch) trace(start, skip int64, whole bool) (found traced) {
	b.flush()
	t := rules.Trace{Whole: whole}
	budget := mostTraced
	read := func(first, last int64) (steps []*stepRow) {
		b.each(selectSteps+`WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3`, args{first, last, budget}, scanSteps(&steps))
		budget -= len(steps)
		return steps
	}
	unreleased := b.keys(`SELECT step FROM published WHERE step BETWEEN $1 AND $2`, jobKey(start), jobKey(start)+MaxSteps)
	queue := read(start, start)
	for ; len(queue) > 0 && !t.Decided(); queue = queue[1:] {
		s := queue[0]
		if s.key == skip {
			continue
		}
		trail := cmp.Or(s.Trail, new(trail))
		t.Add(b.queueOf(s.address).Rule, &s.Step, trail.Followers > 0, slices.Contains(unreleased, s.key))
		found.steps = append(found.steps, s.key)
		if s.State.Unfinished() {
			found.unfinished = append(found.unfinished, s.key)
		}
		if trail.Followers > 0 && !t.Decided() {
			followers := slices.DeleteFunc(read(trail.First, trail.Last), func(next *stepRow) bool { return next.From != s.ID || next.Trail == nil })
			t.Incomplete = t.Incomplete || len(followers) < trail.Followers
			queue = append(queue, followers...)
		}
		// A batch may have been canceled after it had reached one of its targets.
		if s.InClosedBatch() && !t.Decided() {
			_, job := parseID(s.Batch.Job)
			pack := read(job+1, job+1)
			t.Incomplete = t.Incomplete || len(pack) == 0
			queue = append(queue, pack...)
		}
	}
	found.state = t.State()
	return found
}

// forgetUndelivered comes before retention removes steps. Without them, nothing would show that a message had not
// been delivered, and its next copy would be taken for a repeat.
func (b *batch) forgetUndelivered(first, last int64) {
	var steps []*stepRow
	b.each(selectSteps+`WHERE id BETWEEN $1 AND $2 AND state || '' <> 'succeeded'`, args{first, last}, scanSteps(&steps))
	var starts []int64
	for _, s := range steps {
		if s.Trail != nil {
			starts = append(starts, s.Trail.Starts...)
		}
	}
	slices.Sort(starts)
	for _, start := range slices.Compact(starts) {
		var found []*stepRow
		b.each(selectSteps+`WHERE id = $1`, args{start}, scanSteps(&found))
		if len(found) == 1 && found[0].Trail.UniqueKey != "" {
			b.settlePass(found[0], func() rules.CopyState { return b.trace(start, 0, true).state })
		}
	}
}

// doubtPasses comes when an output of s has kept steps of an earlier job that have not succeeded. No trail leads to those.
func (b *batch) doubtPasses(s *stepRow) {
	if s.Trail == nil {
		return
	}
	for _, start := range s.Trail.Starts {
		if passed := b.stepAt(start); passed != nil && passed.Trail.UniqueKey != "" {
			b.settlePass(passed, func() rules.CopyState { return rules.CopyInDoubt })
		}
	}
}

// forgetDiscarded follows the success of a step at a discard, which a job's counts would pass off as a delivery.
// The items of one message are traced only with the last of them.
func (b *batch) forgetDiscarded(s *stepRow) {
	for _, start := range s.Trail.Starts {
		passed := b.stepAt(start)
		if passed == nil || passed.Trail.UniqueKey == "" || s.job.Counts.Unfinished() > 0 && !bytes.Equal(passed.lineage, s.lineage) {
			continue
		}
		b.settlePass(passed, func() rules.CopyState { return b.trace(start, 0, false).state })
	}
}

// settlePass writes into a key's row that a step which has passed was not delivered, or not for certain.
func (b *batch) settlePass(s *stepRow, state func() rules.CopyState) {
	connector := cmp.Or(b.store.Names().Successors[s.address], s.address)
	known := b.arrival(arrivalKey{connector, s.Trail.UniqueKey})
	if known == nil {
		return
	}
	i := slices.IndexFunc(known.Passes, func(p pass) bool { return p.Step == s.ID })
	if i < 0 || known.Passes[i].Untraced {
		return
	}
	switch state() {
	case rules.CopyDelivered, rules.CopyOnItsWay, rules.CopyFailed:
		return
	case rules.CopyUndelivered:
		known.Passes = slices.Delete(known.Passes, i, i+1)
	case rules.CopyInDoubt, rules.CopyPartly:
		known.Passes[i].Untraced = true
	}
	b.remember(connector, known, true)
}

// PruneUnique forgets the keys under which nothing has passed a processor since cutoff.
func (s *Store) PruneUnique(ctx context.Context, processor flow.ConnectorID, cutoff time.Time) error {
	if may, err := s.mayDelete(ctx); !may {
		return err
	}
	for _, t := range []*table{newArrivalsTable, arrivalsTable} {
		if err := s.pruneUniqueIn(ctx, t, processor, cutoff); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) pruneUniqueIn(ctx context.Context, t *table, processor flow.ConnectorID, cutoff time.Time) error {
	isOld := func(known *arrivalRow) bool {
		return known != nil && !slices.ContainsFunc(known.Passes, func(p pass) bool { return !p.At.Before(cutoff) })
	}
	after, end := arrivalRange(processor)
	for read := Chunk; read == Chunk; {
		var old []string
		read = 0
		err := s.readers.each(ctx, `SELECT hash, body FROM `+t.name+` WHERE hash > $1 AND hash < $2 ORDER BY hash LIMIT $3`,
			args{after, end, Chunk}, func(rows *sql.Rows) error {
				var known arrivalRow
				err := rows.Scan(&after, decoded{&known})
				read++
				if isOld(&known) {
					old = append(old, known.Key)
				}
				return err
			})
		if err == nil && len(old) > 0 {
			err = s.write(ctx, func(b *batch) error {
				b.flush()
				b.loadArrivals(processor, old...)
				stillOld := slices.DeleteFunc(slices.Clone(old), func(key string) bool { return !isOld(b.arrival(arrivalKey{processor, key})) })
				if len(stillOld) > 0 {
					b.dropArrivals(processor, "TRUE", stillOld...)
				}
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
